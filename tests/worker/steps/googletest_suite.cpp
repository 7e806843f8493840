// A googletest program whose tests are the words of the variable TESTS. A word's start says how the test behaves.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

static std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

static bool is_first_run(const std::string& name) {
  bool is_first = true;
  std::ifstream earlier(variable("RAN"));
  for (std::string word; earlier >> word;) is_first &= word != name;
  std::ofstream(variable("RAN"), std::ios::app) << name << "\n";
  return is_first;
}

static bool is_dirty = false;

struct Gemm : testing::Test {
  explicit Gemm(std::string name) : name(name) {}
  static void TearDownTestSuite() { EXPECT_FALSE(is_dirty); }
  bool is(const char* kind) const { return name.rfind(kind, 0) == 0; }
  void TestBody() override {
    bool first = is_first_run(name + variable("MODE"));
    if (is("known_crash") || (is("crashes_once") && first)) std::abort();
    if (is("known") || is("broken") || variable("BROKEN") == name) FAIL() << "always";
    if ((is("flaky") || is("skips_later")) && first) FAIL() << "by chance";
    if (is("skips_later")) GTEST_SKIP();
    if (is("exits")) std::exit(0);
    if (is("slow")) sleep(1);
    if (is("dirty")) is_dirty = true;
    // This is what LeakSanitizer does.
    if (is("leaks")) std::atexit([] { std::puts("detected memory leaks"), std::fflush(stdout), _exit(1); });
  }
  std::string name;
};

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  std::istringstream names(variable("TESTS"));
  for (std::string name; names >> name;) {
    testing::RegisterTest("Gemm", name.c_str(), nullptr, nullptr, __FILE__, __LINE__, [=] { return new Gemm(name); });
  }
  return RUN_ALL_TESTS();
}

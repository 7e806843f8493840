// Each test is one way in which googletest can end a test. make.sh turns them into the reports beside this file.
#include <gtest/gtest.h>

#include <cstdlib>
#include <stdexcept>

TEST(Gemm, Passes) {}
TEST(Gemm, FailsTwice) {
  EXPECT_EQ(1, 2) << "first";
  EXPECT_EQ(3, 4) << "second";
}
TEST(Gemm, Throws) { throw std::runtime_error("out of memory"); }
TEST(Gemm, Skips) { GTEST_SKIP() << "no GPU"; }
TEST(Gemm, FailsAndSkips) {
  ADD_FAILURE() << "before the skip";
  GTEST_SKIP() << "no GPU";
}
TEST(Gemm, DISABLED_Later) {}

struct Sort : testing::Test {
  static void SetUpTestSuite() { FAIL() << "no device for Sort"; }
};
TEST_F(Sort, Runs) {}

struct Scan : testing::Test {
  static void TearDownTestSuite() { FAIL() << "Scan leaks"; }
};
TEST_F(Scan, Runs) {}

struct Tiles : testing::TestWithParam<int> {};
TEST_P(Tiles, Fit) { EXPECT_LT(GetParam(), 100); }
INSTANTIATE_TEST_SUITE_P(Sizes, Tiles, testing::Values(64, 128));

struct Driver : testing::Environment {
  void SetUp() override { ASSERT_FALSE(std::getenv("NO_DRIVER")) << "no driver"; }
};
auto* driver = testing::AddGlobalTestEnvironment(new Driver);

// Each test is one way in which Catch2 can end a test. make.sh turns them into the reports beside this file.
#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <stdexcept>

TEST_CASE("passes", "[green]") { CHECK(true); }
TEST_CASE("skips", "[green]") { SKIP("no GPU"); }
TEST_CASE("may fail", "[green][!mayfail]") {
  CHECK(1 == 2);
  CHECK(3 == 4);
}
TEST_CASE("should fail", "[green][!shouldfail]") { REQUIRE(1 == 2); }
TEST_CASE("may throw", "[green][!mayfail]") { throw std::runtime_error("known"); }
TEST_CASE("may fail in a section", "[green][!mayfail]") {
  SECTION("half") { CHECK(1 == 2); }
}
TEST_CASE("fails without failing", "[green]") { CHECK_NOFAIL(1 == 2); }
TEST_CASE("asks", "[green]") {
  CHECKED_IF(1 == 2) {}
}

TEST_CASE("fails twice", "[red]") {
  int sum = 1;
  CHECK(sum == 2);
  CHECK(sum == 3);
}
TEST_CASE("fails with words", "[red]") { FAIL("tile too large"); }
TEST_CASE("throws", "[red]") { throw std::runtime_error("out of memory"); }
TEST_CASE("fails and skips", "[red]") {
  CHECK(1 == 2);
  SKIP("no GPU");
}
TEST_CASE("sections", "[red]") {
  SECTION("float") { CHECK(true); }
  SECTION("half") { CHECK(1 == 2); }
}

TEST_CASE("may fail and crashes", "[crash][!mayfail]") { std::raise(SIGSEGV); }

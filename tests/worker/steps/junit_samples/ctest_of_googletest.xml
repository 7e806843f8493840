<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="1"
	failures="1"
	disabled="0"
	skipped="0"
	hostname=""
	time="0"
	timestamp="2026-12-27T11:26:02"
	>
	<testcase name="unit" classname="unit" time="0.0260428" status="fail">
		<failure message="Failed"/>
		<properties/>
		<system-out>Running main() from /home/conda/feedstock_root/build_artifacts/bld/rattler-build_gtest_1786419392/work/googletest/src/gtest_main.cc
Note: Google Test filter = Gemm.Passes:Gemm.FailsTwice
[==========] Running 2 tests from 1 test suite.
[----------] Global test environment set-up.
[----------] 2 tests from Gemm
[ RUN      ] Gemm.Passes
[       OK ] Gemm.Passes (0 ms)
[ RUN      ] Gemm.FailsTwice
googletest.cpp:9: Failure
Expected equality of these values:
  1
  2
first

googletest.cpp:10: Failure
Expected equality of these values:
  3
  4
second

[  FAILED  ] Gemm.FailsTwice (0 ms)
[----------] 2 tests from Gemm (0 ms total)

[----------] Global test environment tear-down
[==========] 2 tests from 1 test suite ran. (4 ms total)
[  PASSED  ] 1 test.
[  FAILED  ] 1 test, listed below:
[  FAILED  ] Gemm.FailsTwice

 1 FAILED TEST
</system-out>
	</testcase>
</testsuite>

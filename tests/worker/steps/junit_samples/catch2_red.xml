<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="unit" errors="1" failures="5" skipped="1" tests="8" hostname="tbd" time="0.000" timestamp="2026-12-27T11:26:02Z">
    <properties>
      <property name="random-seed" value="120723286"/>
      <property name="filters" value="[red]"/>
    </properties>
    <testcase classname="unit.global" name="fails twice" time="0.000" status="run">
      <failure message="sum == 2" type="CHECK">
FAILED:
  CHECK( sum == 2 )
with expansion:
  1 == 2
at catch2.cpp:24
      </failure>
    </testcase>
    <testcase classname="unit.global" name="fails with words" time="0.000" status="run">
      <failure type="FAIL">
FAILED:
tile too large
at catch2.cpp:27
      </failure>
    </testcase>
    <testcase classname="unit.global" name="throws" time="0.000" status="run">
      <error type="TEST_CASE">
FAILED:
out of memory
at catch2.cpp:28
      </error>
    </testcase>
    <testcase classname="unit.global" name="fails and skips" time="0.000" status="run">
      <failure message="1 == 2" type="CHECK">
FAILED:
  CHECK( 1 == 2 )
at catch2.cpp:30
      </failure>
    </testcase>
    <testcase classname="unit.global" name="sections" time="0.000" status="run"/>
    <testcase classname="unit.global" name="sections/float" time="0.000" status="run"/>
    <testcase classname="unit.global" name="sections/half" time="0.000" status="run">
      <failure message="1 == 2" type="CHECK">
FAILED:
  CHECK( 1 == 2 )
at catch2.cpp:35
      </failure>
    </testcase>
    <system-out/>
    <system-err/>
  </testsuite>
</testsuites>

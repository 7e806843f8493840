<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="unit" errors="0" failures="0" skipped="1" tests="7" hostname="tbd" time="0.000" timestamp="2026-12-27T11:26:02Z">
    <properties>
      <property name="random-seed" value="2200736894"/>
      <property name="filters" value="[green]"/>
    </properties>
    <testcase classname="unit.global" name="passes" time="0.000" status="run"/>
    <testcase classname="unit.global" name="skips" time="0.000" status="run">
      <skipped type="SKIP">
SKIPPED
no GPU
at catch2.cpp:7
      </skipped>
    </testcase>
    <testcase classname="unit.global" name="may fail" time="0.000" status="run">
      <skipped message="TEST_CASE tagged with !mayfail"/>
      <failure message="1 == 2" type="CHECK">
FAILED:
  CHECK( 1 == 2 )
at catch2.cpp:9
      </failure>
    </testcase>
    <testcase classname="unit.global" name="should fail" time="0.000" status="run">
      <skipped message="TEST_CASE tagged with !mayfail"/>
      <failure message="1 == 2" type="REQUIRE">
FAILED:
  REQUIRE( 1 == 2 )
at catch2.cpp:12
      </failure>
    </testcase>
    <testcase classname="unit.global" name="may throw" time="0.000" status="run">
      <skipped message="TEST_CASE tagged with !mayfail"/>
      <error type="TEST_CASE">
FAILED:
known
at catch2.cpp:13
      </error>
    </testcase>
    <testcase classname="unit.global" name="may fail in a section" time="0.000" status="run">
      <skipped message="TEST_CASE tagged with !mayfail"/>
    </testcase>
    <testcase classname="unit.global" name="may fail in a section/half" time="0.000" status="run">
      <skipped message="TEST_CASE tagged with !mayfail"/>
      <failure message="1 == 2" type="CHECK">
FAILED:
  CHECK( 1 == 2 )
at catch2.cpp:15
      </failure>
    </testcase>
    <system-out/>
    <system-err/>
  </testsuite>
</testsuites>

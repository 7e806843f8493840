<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="unit" errors="0" failures="0" skipped="0" tests="1" hostname="tbd" time="0.004" timestamp="2026-12-27T11:26:02Z">
    <properties>
      <property name="random-seed" value="3593079835"/>
      <property name="filters" value="[crash]"/>
    </properties>
    <testcase classname="unit.global" name="may fail and crashes" time="0.000" status="run">
      <error type="TEST_CASE">
FAILED:
SIGSEGV - Segmentation violation signal
at catch2.cpp:38
      </error>
    </testcase>
    <system-out/>
    <system-err/>
  </testsuite>
</testsuites>
<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="0" disabled="0" errors="0" time="0." timestamp="2026-12-27T11:26:02.299" name="AllTests">
  <testsuite name="Gemm" tests="1" failures="0" disabled="0" skipped="1" errors="0" time="0." timestamp="1970-01-01T00:00:00.000">
    <testcase name="Passes" file="googletest.cpp" line="7" status="run" result="skipped" time="0." timestamp="1970-01-01T00:00:00.000" classname="Gemm">
      <skipped message="googletest.cpp:7&#x0A;"><![CDATA[googletest.cpp:7
]]></skipped>
    </testcase>
  </testsuite>
  <testsuite name="NonTestSuiteFailure" tests="1" failures="1" disabled="0" skipped="0" errors="0" time="0." timestamp="1970-01-01T00:00:00.000">    <testcase name="" status="run" result="completed" classname="" time="0." timestamp="1970-01-01T00:00:00.000">
      <failure message="googletest.cpp:35&#x0A;Value of: std::getenv(&quot;NO_DRIVER&quot;)&#x0A;  Actual: true&#x0A;Expected: false&#x0A;no driver&#x0A;" type=""><![CDATA[googletest.cpp:35
Value of: std::getenv("NO_DRIVER")
  Actual: true
Expected: false
no driver
]]></failure>
    </testcase>
  </testsuite>
</testsuites>

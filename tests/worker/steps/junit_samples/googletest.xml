<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="10" failures="4" disabled="1" errors="0" time="0." timestamp="2026-12-27T11:26:02.277" name="AllTests">
  <testsuite name="Gemm" tests="6" failures="3" disabled="1" skipped="1" errors="0" time="0." timestamp="2026-12-27T11:26:02.277">
    <testcase name="Passes" file="googletest.cpp" line="7" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Gemm" />
    <testcase name="FailsTwice" file="googletest.cpp" line="8" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Gemm">
      <failure message="googletest.cpp:9&#x0A;Expected equality of these values:&#x0A;  1&#x0A;  2&#x0A;first&#x0A;" type=""><![CDATA[googletest.cpp:9
Expected equality of these values:
  1
  2
first
]]></failure>
      <failure message="googletest.cpp:10&#x0A;Expected equality of these values:&#x0A;  3&#x0A;  4&#x0A;second&#x0A;" type=""><![CDATA[googletest.cpp:10
Expected equality of these values:
  3
  4
second
]]></failure>
    </testcase>
    <testcase name="Throws" file="googletest.cpp" line="12" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Gemm">
      <failure message="unknown file&#x0A;C++ exception with description &quot;out of memory&quot; thrown in the test body.&#x0A;" type=""><![CDATA[unknown file
C++ exception with description "out of memory" thrown in the test body.
]]></failure>
    </testcase>
    <testcase name="Skips" file="googletest.cpp" line="13" status="run" result="skipped" time="0." timestamp="2026-12-27T11:26:02.277" classname="Gemm">
      <skipped message="googletest.cpp:13&#x0A;no GPU&#x0A;"><![CDATA[googletest.cpp:13
no GPU
]]></skipped>
    </testcase>
    <testcase name="FailsAndSkips" file="googletest.cpp" line="14" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Gemm">
      <failure message="googletest.cpp:15&#x0A;Failed&#x0A;before the skip&#x0A;" type=""><![CDATA[googletest.cpp:15
Failed
before the skip
]]></failure>
      <skipped message="googletest.cpp:16&#x0A;no GPU&#x0A;"><![CDATA[googletest.cpp:16
no GPU
]]></skipped>
    </testcase>
    <testcase name="DISABLED_Later" file="googletest.cpp" line="18" status="notrun" result="suppressed" time="0." timestamp="1970-01-01T00:00:00.000" classname="Gemm" />
  </testsuite>
  <testsuite name="Sort" tests="1" failures="0" disabled="0" skipped="1" errors="0" time="0." timestamp="2026-12-27T11:26:02.277">
    <testcase name="Runs" file="googletest.cpp" line="23" status="run" result="skipped" time="0." timestamp="1970-01-01T00:00:00.000" classname="Sort">
      <skipped message="googletest.cpp:23&#x0A;"><![CDATA[googletest.cpp:23
]]></skipped>
    </testcase>
    <testcase name="" status="run" result="completed" classname="" time="0." timestamp="1970-01-01T00:00:00.000">
      <failure message="googletest.cpp:21&#x0A;Failed&#x0A;no device for Sort&#x0A;" type=""><![CDATA[googletest.cpp:21
Failed
no device for Sort
]]></failure>
    </testcase>
  </testsuite>
  <testsuite name="Scan" tests="1" failures="0" disabled="0" skipped="0" errors="0" time="0." timestamp="2026-12-27T11:26:02.277">
    <testcase name="Runs" file="googletest.cpp" line="28" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Scan" />
    <testcase name="" status="run" result="completed" classname="" time="0." timestamp="1970-01-01T00:00:00.000">
      <failure message="googletest.cpp:26&#x0A;Failed&#x0A;Scan leaks&#x0A;" type=""><![CDATA[googletest.cpp:26
Failed
Scan leaks
]]></failure>
    </testcase>
  </testsuite>
  <testsuite name="Sizes/Tiles" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0." timestamp="2026-12-27T11:26:02.277">
    <testcase name="Fit/0" value_param="64" file="googletest.cpp" line="31" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Sizes/Tiles" />
    <testcase name="Fit/1" value_param="128" file="googletest.cpp" line="31" status="run" result="completed" time="0." timestamp="2026-12-27T11:26:02.277" classname="Sizes/Tiles">
      <failure message="googletest.cpp:31&#x0A;Expected: (GetParam()) &lt; (100), actual: 128 vs 100&#x0A;" type=""><![CDATA[googletest.cpp:31
Expected: (GetParam()) < (100), actual: 128 vs 100
]]></failure>
    </testcase>
  </testsuite>
</testsuites>

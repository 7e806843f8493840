<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="16"
	failures="6"
	disabled="1"
	skipped="7"
	hostname=""
	time="0"
	timestamp="2026-12-27T11:26:02"
	>
	<testcase name="passes" classname="passes" time="0.00393512" status="run">
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="fails" classname="fails" time="0.00284931" status="fail">
		<failure message="Failed"/>
		<properties/>
		<system-out>starting
gemm is off by 0.5
</system-out>
	</testcase>
	<testcase name="crashes" classname="crashes" time="0.00380514" status="fail">
		<failure message="SEGFAULT"/>
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="hangs" classname="hangs" time="0.208578" status="fail">
		<failure message="Timeout"/>
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="will_fail" classname="will_fail" time="0.00321084" status="run">
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="will_fail_and_passes" classname="will_fail_and_passes" time="0.00336469" status="fail">
		<failure message="Failed"/>
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="prints_a_mismatch" classname="prints_a_mismatch" time="0.00634536" status="fail">
		<failure message="Failed"/>
		<properties/>
		<system-out>mismatch
</system-out>
	</testcase>
	<testcase name="not_built" classname="not_built" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<properties/>
		<system-out>Unable to find executable: ./not_built</system-out>
	</testcase>
	<testcase name="lacks_a_file" classname="lacks_a_file" time="0" status="notrun">
		<skipped message="Required Files Missing"/>
		<properties/>
		<system-out>Unable to find required file: weights.bin</system-out>
	</testcase>
	<testcase name="fixture" classname="fixture" time="0.00502901" status="fail">
		<failure message="Failed"/>
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="needs_the_fixture" classname="needs_the_fixture" time="0" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<properties/>
		<system-out>Failed test dependencies: fixture</system-out>
	</testcase>
	<testcase name="no_folder" classname="no_folder" time="0" status="notrun">
		<skipped message="Failed to change working directory"/>
		<properties/>
		<system-out>Failed to change working directory to "/no/such/folder": No such file or directory</system-out>
	</testcase>
	<testcase name="other_configuration" classname="other_configuration" time="0" status="notrun">
		<skipped message="Missing Configuration"/>
		<properties/>
		<system-out>Test not available without configuration.  (Missing "-C &lt;config&gt;"?)</system-out>
	</testcase>
	<testcase name="skips_by_status" classname="skips_by_status" time="0.0054169" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<properties/>
		<system-out></system-out>
	</testcase>
	<testcase name="skips_by_output" classname="skips_by_output" time="0.00578933" status="notrun">
		<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>
		<properties/>
		<system-out>no GPU
</system-out>
	</testcase>
	<testcase name="disabled" classname="disabled" time="0" status="disabled">
		<properties/>
		<system-out>Disabled</system-out>
	</testcase>
</testsuite>

"""JUnit XML as pytest, CTest, googletest and Catch2 write it. `junit_samples/make.sh` makes the stored reports."""

import sys
from pathlib import Path

import pytest

from ci_bot.render.comparison import compare_tests
from ci_bot.worker.steps.run_test.junit import read_reports
from tests.worker.rig import said
from tests.worker.steps.test_junit import read

SAMPLES = Path(__file__).parent / "junit_samples"
PYTEST = f'{sys.executable} -m pytest -p no:cacheprovider --junitxml "$CI_BOT_OUT/junit.xml"'


def sample(name):
    return (SAMPLES / f"{name}.xml").read_text()


def reasons(report):
    return {test.name: " ".join(test.message.split()) for test in report.failed}


def test_catch2s_expected_failures_ran_and_pass(rig):
    report = read_reports(SAMPLES, ["catch2_green.xml"])
    assert (report.tests, report.skipped, report.failures, report.unread) == (7, 1, 0, [])
    result = rig.test(f'cp {SAMPLES}/catch2_green.xml "$CI_BOT_OUT"')
    assert (result.state, result.ran_no_test, result.junit_reports) == ("passed", False, 1)


def test_an_expected_failure_does_not_excuse_the_exit_status(rig):
    assert rig.test(f'cp {SAMPLES}/catch2_green.xml "$CI_BOT_OUT"; exit 42').state == "failed"


def test_an_expected_failure_does_not_excuse_a_failure_that_the_suite_counts(rig):
    rig.project.write({"report.xml": sample("catch2_green").replace('failures="0"', 'failures="1"')})
    result = rig.test('cp report.xml "$CI_BOT_OUT"')
    assert (result.state, 'the suite "unit" counts 1 failure' in said(result)) == ("failed", True)


@pytest.mark.parametrize(
    "report",
    [
        '<testsuite name="s" failures="1"><testcase name="t"/></testsuite>',
        '<testsuites errors="1"><testsuite name="s"><testcase name="t"/></testsuite></testsuites>',
        '<testsuite name="s"><testcase name="t" status="failed"/></testsuite>',
    ],
)
def test_a_failure_that_is_only_counted_or_marked_fails_the_job(rig, report):
    rig.project.write({"report.xml": report})
    assert rig.test('cp report.xml "$CI_BOT_OUT"').state == "failed"


def test_a_crash_is_no_expected_failure(tmp_path):
    assert "SIGSEGV" in reasons(read(tmp_path, sample("catch2_crash")))["unit.global.may fail and crashes"]


def test_a_skip_that_only_speaks_of_the_tag_excuses_nothing(tmp_path):
    report = read(tmp_path, sample("googletest").replace("no GPU", "TEST_CASE tagged with !mayfail"))
    assert "Gemm.FailsAndSkips" in reasons(report)


def test_catch2s_reasons_are_in_the_text(tmp_path):
    report = read(tmp_path, sample("catch2_red"))
    assert reasons(report) == {
        "unit.global.fails twice": "CHECK( sum == 2 ) with expansion: 1 == 2 at catch2.cpp:24",
        "unit.global.fails with words": "tile too large at catch2.cpp:27",
        "unit.global.throws": "out of memory at catch2.cpp:28",
        "unit.global.fails and skips": "CHECK( 1 == 2 ) at catch2.cpp:30",
        "unit.global.sections/half": "CHECK( 1 == 2 ) at catch2.cpp:35",
    }
    assert ["counts 1 failure that it does not describe" in problem.message for problem in report.unread] == [True]


def test_ctests_not_run_is_a_failure_and_its_skips_are_not(tmp_path):
    report = read(tmp_path, sample("ctest"))
    assert reasons(report) == {
        "fails": "Failed: starting gemm is off by 0.5",
        "crashes": "SEGFAULT",
        "hangs": "Timeout",
        "will_fail_and_passes": "Failed",
        "prints_a_mismatch": "Failed: mismatch",
        "not_built": "Not Run: Unable to find executable: ./not_built",
        "lacks_a_file": "Not Run: Unable to find required file: weights.bin",
        "fixture": "Failed",
        "needs_the_fixture": "Not Run: Failed test dependencies: fixture",
        "no_folder": 'Not Run: Failed to change working directory to "/no/such/folder": No such file or directory',
        "other_configuration": 'Not Run: Test not available without configuration. (Missing "-C <config>"?)',
    }
    assert (report.tests, report.skipped, report.unread) == (16, 3, [])


def test_not_run_fails_the_job_even_if_ctests_status_and_summary_are_lost(rig):
    rig.project.write({"CTestTestfile.cmake": "add_test(passes true)\nadd_test(gemm ./gemm)\n"})
    result = rig.test('ctest -Q --output-junit "$CI_BOT_OUT/junit.xml" || true')
    assert (result.state, [test.name for test in result.failed_tests]) == ("failed", ["gemm"])


def test_a_program_under_ctest_gives_its_own_failures(tmp_path):
    assert reasons(read(tmp_path, sample("ctest_of_googletest")))["unit"].startswith(
        "Failed: googletest.cpp:9: Failure Expected equality of these values: 1 2 first"
    )


def test_googletest(tmp_path):
    report = read(tmp_path, sample("googletest"))
    found = reasons(report)
    assert list(found) == [
        *("Gemm.FailsTwice", "Gemm.Throws", "Gemm.FailsAndSkips"),
        *("Sort (set-up or tear-down)", "Scan (set-up or tear-down)", "Sizes/Tiles.Fit/1"),
    ]
    assert found["Gemm.FailsTwice"].startswith("2 failures: googletest.cpp:9 ")
    assert found["Gemm.FailsTwice"].endswith("3 4 second")
    assert (report.skipped, report.unread) == (3, [])
    (reason,) = reasons(read(tmp_path, sample("googletest_environment"))).values()
    assert reason.endswith("no driver")


def test_pytest(rig):
    tests = """
        import pytest

        @pytest.fixture
        def leak():
            yield
            raise RuntimeError("leak")

        def test_fails_and_leaks(leak): assert 1 == 2
        def test_skips_and_leaks(leak): pytest.skip("tagged with !mayfail")
        def test_xfails_and_leaks(leak): pytest.xfail()

        @pytest.mark.xfail
        def test_xfails(): assert False

        @pytest.mark.xfail(strict=True, reason="rounding")
        def test_must_fail(): pass
    """
    rig.project.write({"test_a.py": tests, "test_b.py": "import no_such_module"})
    result = rig.test(f"{PYTEST} --continue-on-collection-errors >/dev/null || true")
    leak = 'failed on teardown with "RuntimeError: leak"'
    assert result.state == "failed"
    assert [(test.name, test.message) for test in result.failed_tests] == [
        ("test_b", "collection failure: ModuleNotFoundError: No module named 'no_such_module'"),
        ("test_a.test_fails_and_leaks", "assert 1 == 2"),
        ("test_a.test_fails_and_leaks", leak),
        ("test_a.test_skips_and_leaks", leak),
        ("test_a.test_xfails_and_leaks", leak),
        ("test_a.test_must_fail", "[XPASS(strict)] rounding"),
    ]


@pytest.mark.parametrize(("run", "ran_no_test"), [(True, False), (False, True)])
def test_an_expected_failure_counts_as_a_test_only_if_it_ran(rig, run, ran_no_test):
    rig.project.write({"test_a.py": f"import pytest\n@pytest.mark.xfail(run={run})\ndef test_a(): assert False\n"})
    result = rig.test(PYTEST)
    assert (result.state, result.ran_no_test) == ("passed", ran_no_test)


def suite(*cases, name="s"):
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'


def case(*messages, name="a"):
    return f'<testcase name="{name}">' + "".join(f'<failure message="{each}"/>' for each in messages) + "</testcase>"


def novelties(tmp_path, base, own):
    return set(compare_tests(read(tmp_path, *own).failed, read(tmp_path, *base).failed).values())


UNDER_CTEST = sample("ctest_of_googletest")


@pytest.mark.parametrize(
    ("base", "own"),
    [
        ([sample("googletest")], [sample("googletest").replace("Sort", "Reduce")]),
        ([suite(case("off by 1"))], [suite(case("off by 1", "off by 2"))]),
        ([suite(case("off by 1"))], [suite(case("off by 1"), case("off by 1"))]),
        ([suite(case(*["off"] * 60))], [suite(case(*["off"] * 61))]),
        ([suite(case("off by 1"))], [suite(case("illegal address"))]),
        ([suite(case("fp16 is off"))], [suite(case("fp8 is off"))]),
        ([suite(case("x" * 600 + " off"))], [suite(case("x" * 600 + " hangs"))]),
        ([suite(case("off", name="n" * 600 + "1"))], [suite(case("off", name="n" * 600 + "2"))]),
        ([suite(case("off")), suite(case())], [suite(case()), suite(case("off"))]),
        ([suite(case("off"), name="float")], [suite(case("off"), name="half")]),
        ([UNDER_CTEST], [UNDER_CTEST.replace("FailsTwice", "Passes")]),
        ([UNDER_CTEST.replace("FailsTwice", "Fit/0")], [UNDER_CTEST.replace("FailsTwice", "Fit/1")]),
        ([UNDER_CTEST], [UNDER_CTEST.replace('message="Failed"', 'message="SEGFAULT"')]),
    ],
    ids=[
        *("another set-up", "a second failure", "a second entry", "one more of many", "another reason"),
        *("another type", "a long reason", "a long name", "another report", "another suite"),
        *("another test under CTest", "another parameter under CTest", "a crash under CTest"),
    ],
)
def test_a_new_failure_is_not_the_bases(tmp_path, base, own):
    assert novelties(tmp_path, base, own) != {"on the base too"}


@pytest.mark.parametrize(
    ("base", "own"),
    [
        (suite(case("/w/1f/a.cu:9 off by 1.5e-3 at 0x7fa0")), suite(case("/w/e2/a.cu:12 off by -0.2 at 0x55be"))),
        (suite(case("off", "hangs")), suite(case("hangs"))),
        (UNDER_CTEST.replace("1 FAILED TEST", "2 FAILED TESTS"), UNDER_CTEST.replace("] Gemm.Passes", "] Gemm.Errors")),
    ],
    ids=["other numbers and folders", "one failure fewer", "other tests that pass"],
)
def test_the_same_failure_is_the_bases(tmp_path, base, own):
    assert novelties(tmp_path, [base], [own]) == {"on the base too"}


def test_tests_with_one_name_are_told_apart(tmp_path):
    report = read(tmp_path, suite(case(), case("off", name="b")), suite(case("off")))
    assert list(reasons(report)) == ["b", "a (1.xml, s)"]

"""Shards, retries and the quarantine under the real googletest, alone and under CTest."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.project import ROOT
from tests.worker.rig import said, warned
from tests.worker.steps.suites import Suite, names, states

XML = ' --gtest_output="xml:$CI_BOT_OUT/junit.xml"'
NINE = [f"ok{n}" for n in range(9)]
EACH_OF_NINE_ONCE = dict.fromkeys(NINE, 1)
needs_ctest = pytest.mark.skipif(not shutil.which("ctest"), reason="CTest is not installed. See .ci/run.")


@pytest.fixture(scope="session")
def _program(tmp_path_factory):
    if not (home := ROOT / ".tools/googletest").exists():
        pytest.skip("googletest is not installed. See .ci/run.")
    program, source = tmp_path_factory.mktemp("googletest") / "suite", Path(__file__).with_name("googletest_suite.cpp")
    flags = ["-std=c++17", f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lgtest"]
    subprocess.run(["g++", source, *flags, "-o", program], check=True)
    return program


@pytest.fixture
def gtest(_program):
    """Returns the command that runs a program with these tests."""
    return lambda *tests: f"TESTS='{' '.join(tests)}' {_program}"


@pytest.fixture
def suite(rig, tmp_path):
    return Suite(rig, tmp_path)


@pytest.fixture
def ctest_file(project, _program):
    def write(tests, *, one_by_one):
        """`one_by_one` adds the tests as gtest_discover_tests does. Otherwise the program is one test of CTest."""
        entries = (
            {f"Gemm.{name}": f"--gtest_filter=Gemm.{name}" for name in tests.split()} if one_by_one else {"all": ""}
        )
        lines = [f'add_test({name} env "TESTS={tests}" {_program} {flag})\n' for name, flag in entries.items()]
        project.write({"CTestTestfile.cmake": "".join(lines)})

    return write


def test_shards_run_each_test_of_several_programs_once(suite, gtest):
    results = suite.shards(f"{gtest(*NINE[:7])} --gtest_shuffle\n{gtest(*NINE[7:])}", 3)
    assert (states(results), suite.ran, warned(results[0])) == (["passed"] * 3, EACH_OF_NINE_ONCE, "")


@pytest.mark.parametrize("options", ["", XML])
def test_more_shards_than_tests_is_fine_and_no_test_is_not(suite, gtest, options):
    assert states(suite.shards(gtest("ok") + options, 3)) == ["passed"] * 3
    assert "found no test" in said(suite.shards(gtest(), 3)[0])


@pytest.mark.parametrize("options", ["", " --gtest_fail_fast", XML, " --gtest_color=yes"])
def test_a_retry_leaves_out_what_passed_and_reaches_the_rest(suite, gtest, options):
    result = suite.job(gtest("ok1 flaky ok2") + options, retries=1)
    assert (result.state, names(result.flaky_tests)) == ("passed", ["flaky"])
    assert (suite.ran, "by chance" in result.flaky_tests[0].message) == ({"ok1": 1, "flaky": 2, "ok2": 1}, True)


def test_a_retry_after_a_crash_finds_the_failure_behind_it(suite, gtest):
    result = suite.job(gtest("ok crashes_once broken"), retries=1)
    assert (result.state, names(result.failed_tests)) == ("failed", ["broken"])
    assert suite.ran == {"ok": 1, "crashes_once": 2, "broken": 1}


def test_a_retry_keeps_the_targets_own_filter(suite, gtest):
    result = suite.job(gtest("ok flaky broken"), retries=1, env="GTEST_FILTER: 'Gemm.*-*.broken'")
    assert (result.state, suite.ran) == ("passed", {"ok": 1, "flaky": 2})


@pytest.mark.parametrize("hide", ["", " > log"])
def test_a_namesake_in_a_program_that_was_never_reached_still_runs(suite, gtest, hide):
    result = suite.job(f"{gtest('ok flaky')}\nMODE=b BROKEN=ok {gtest('ok ok2')}{hide}", retries=1)
    assert (result.state, suite.ran["okb"]) == ("failed", 1)


def test_a_retry_of_several_programs_passes(suite, gtest):
    result = suite.job(f"{gtest('ok1')}\n{gtest('ok2 flaky')}\n{gtest('ok3')}", retries=1)
    assert (result.state, result.retries, suite.ran["ok3"]) == ("passed", 1, 1)


def test_programs_that_run_together_are_not_taken_for_crashed(suite, gtest):
    script = f"{gtest('slow1 ok1')} & {gtest('slow2 flaky')} || status=1; wait $!; exit $status"
    assert (suite.job(script, retries=1).state, suite.ran["flaky"]) == ("passed", 2)


@pytest.mark.parametrize(("test", "cause"), [("skips_later", "did not show a pass"), ("exits", "never ended")])
def test_a_test_must_be_seen_to_pass(suite, gtest, test, cause):
    assert cause in said(suite.job(gtest("ok", test), retries=1))


@pytest.mark.parametrize("culprit", ["dirty", "leaks"])
def test_a_failure_in_a_tear_down_or_at_the_exit_repeats_everything(suite, gtest, culprit):
    assert (suite.job(gtest(culprit, "flaky"), retries=1).state, suite.ran) == ("failed", {culprit: 2, "flaky": 2})


def test_under_brief_only_the_xml_shows_a_pass(suite, gtest):
    assert suite.job(gtest("ok flaky1") + " --gtest_brief=1", retries=1).state == "failed"
    assert suite.job(gtest("ok flaky2") + " --gtest_brief=1" + XML, retries=1).state == "passed"


def test_a_retry_moves_no_test_to_another_shard(suite, gtest):
    results = suite.shards(gtest(*NINE[:4], "flaky", *NINE[4:]) + " --gtest_fail_fast", 3, retries=1)
    assert (states(results), suite.ran) == (["passed"] * 3, {**EACH_OF_NINE_ONCE, "ok1": 2, "flaky": 2})


def test_a_retry_adds_no_filter_to_the_projects_own_shards(suite, gtest):
    script = "GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=0 " + gtest("ok1 ok2 crashes_once ok3 broken")
    assert names(suite.job(script, retries=1).failed_tests) == ["broken"]


def test_a_quarantined_test_runs_and_stops_nothing(suite, gtest):
    script = f"{gtest('ok1 known1 ok2')} --gtest_fail_fast{XML}\necho after >> $RAN"
    result = suite.job(script, quarantine=["*.known?", "Gemm.ok2"])
    assert (result.state, result.retries, suite.ran) == ("passed", 0, {"ok1": 1, "known1": 1, "ok2": 1, "after": 1})
    assert [(test.name, test.passed) for test in result.quarantined_tests] == [
        ("Gemm.known1", False),
        ("Gemm.ok2", True),
    ]


@pytest.mark.parametrize(
    "tests", ["known broken", "known_crash broken", "leaks known", "dirty known", "dirty known_crash"]
)
@pytest.mark.parametrize("shards", [1, 2])
def test_the_quarantine_hides_no_other_failure(suite, gtest, tests, shards):
    assert "failed" in states(suite.shards(gtest(tests) + " --gtest_fail_fast", shards, quarantine=["*known*"]))


def test_the_quarantine_hides_no_later_program(suite, gtest):
    result = suite.job(f"{gtest('ok known')}\nBROKEN=ok {gtest('ok ok2')}", quarantine=["*known"])
    assert (result.state, names(result.failed_tests)) == ("failed", ["ok"])


def test_shards_with_a_quarantine_run_each_test_once(suite, gtest):
    results = suite.shards(gtest(*NINE[:2], "known_crash", *NINE[2:]) + XML, 3, quarantine=["*known*", "*a.py::*"])
    assert (states(results), suite.ran) == (["passed"] * 3, {**EACH_OF_NINE_ONCE, "known_crash": 1})
    assert [names(result.quarantined_tests) for result in results] == [["known_crash"], [], []]
    assert "ok0" in (suite.rig.out / "t-1/junit.xml").read_text()


def test_a_filter_that_overrides_the_bots_fails_the_job_with_the_cause(suite, gtest):
    result = suite.job(gtest("ok known") + " --gtest_filter='Gemm.*'", quarantine=["*known"])
    assert (result.state, "Set GTEST_FILTER" in said(result), suite.ran["ok"]) == ("failed", True, 1)


@needs_ctest
@pytest.mark.parametrize("one_by_one", [False, True])
class TestUnderCTest:
    def test_a_flaky_test_is_retried(self, suite, ctest_file, one_by_one):
        ctest_file("ok flaky", one_by_one=one_by_one)
        result = suite.job('ctest --output-on-failure --output-junit "$CI_BOT_OUT/junit.xml"', retries=1)
        assert (result.state, names(result.flaky_tests)) == ("passed", ["flaky" if one_by_one else "all"])

    @pytest.mark.parametrize(("other", "state"), [("ok", "passed"), ("broken", "failed")])
    @pytest.mark.parametrize("known", ["known", "known_crash"])
    def test_the_quarantine_covers_only_its_test(self, suite, ctest_file, one_by_one, known, other, state):
        ctest_file(f"{known} {other}", one_by_one=one_by_one)
        result = suite.job('cd . && ctest --output-junit "$CI_BOT_OUT/junit.xml"', quarantine=["*known*"])
        assert (result.state, names(result.quarantined_tests), other in suite.ran) == (state, [known], True)

    @pytest.mark.parametrize("script", ["ctest --stop-on-failure", "ctest\nfalse"])
    def test_the_quarantine_hides_nothing_that_was_not_reached(self, suite, ctest_file, one_by_one, script):
        ctest_file("known " + ("ok" if "false" in script else "broken"), one_by_one=one_by_one)
        assert suite.job(script, quarantine=["*known"]).state == "failed"

    def test_shards_run_each_test_once(self, suite, ctest_file, one_by_one):
        ctest_file(" ".join(NINE), one_by_one=one_by_one)
        results = suite.shards("ctest", 2)
        assert (states(results), suite.ran) == (["passed"] * 2, EACH_OF_NINE_ONCE)
        assert "-I $CI_BOT_SHARD,,$CI_BOT_SHARDS" in warned(results[0])


@needs_ctest
def test_what_ctest_splits_is_not_split_again(suite, ctest_file):
    ctest_file(" ".join(NINE), one_by_one=True)
    results = suite.shards("ctest -I $CI_BOT_SHARD,,$CI_BOT_SHARDS", 2)
    assert (states(results), suite.ran, warned(results[0])) == (["passed"] * 2, EACH_OF_NINE_ONCE, "")

"""Shards, retries and the quarantine for a test runner that the bot cannot talk to."""

import pytest

from ci_bot.worker.steps.run_test.pytest_calls import keeping_the_plugin
from ci_bot.worker.steps.run_test.script_text import splits_its_own_tests, with_named_scripts
from tests.worker.rig import H100, said, warned
from tests.worker.steps.suites import Suite, names, states

FIRST_TIME = 'first=$(cat "$RAN"); echo run >> "$RAN"\n'


@pytest.fixture
def suite(rig, tmp_path):
    return Suite(rig, tmp_path)


def report(inside, name="a"):
    return f"""echo '<testsuite><testcase name="{name}">{inside}</testcase></testsuite>' > "$CI_BOT_OUT/junit.xml\""""


def test_a_job_without_the_keys_gets_none_of_the_variables(rig):
    assert rig.test("! env | grep -E '^(CI_BOT_(SHARD|PYT)|GTEST_|PYTHONPATH=.*unfinished)'").state == "passed"


def test_each_shard_gets_its_number(project, suite):
    project.write({"run.sh": 'printf "%s/%s " $CI_BOT_SHARD $CI_BOT_SHARDS >> $RAN'})
    results = suite.shards("bash run.sh", 2)
    assert (suite.ran, warned(results[0])) == ({"1/2": 1, "2/2": 1}, "")


def test_a_command_that_ignores_its_shard_gets_a_warning(suite):
    results = suite.shards("true", 2)
    assert (states(results), "ignores `shards`" in warned(results[1])) == (["passed"] * 2, True)


def test_the_whole_command_is_repeated_as_often_as_allowed(suite):
    result = suite.job(FIRST_TIME + "false", retries=2)
    assert (result.state, result.retries, suite.ran) == ("failed", 2, {"run": 3})


@pytest.mark.parametrize(
    ("retry", "state"),
    [(report(""), "passed"), (report("<skipped/>"), "failed"), (report("", name="b"), "failed"), ("true", "failed")],
)
def test_a_test_that_failed_in_the_xml_must_pass_in_it(suite, retry, state):
    result = suite.job(f'{FIRST_TIME}if [ "$first" ]; then {retry}; else {report("<failure/>")}; false; fi', retries=1)
    assert (result.state, names(result.flaky_tests if state == "passed" else result.failed_tests)) == (state, ["a"])


def test_a_retry_that_finds_no_test_has_not_passed(suite):
    result = suite.job(FIRST_TIME + '[ "$first" ]\necho "Ran 0 tests in 0.000s"', retries=1)
    assert "found no test" in said(result)


def test_a_quarantined_failure_fails_the_job_with_the_cause(suite):
    result = suite.job(report("<failure/>") + "; false", quarantine=["a"])
    assert (result.state, "is quarantined, but its failure may hide another" in said(result)) == ("failed", True)


def test_a_runner_fault_is_not_retried(suite, driver):
    result = suite.job(FIRST_TIME + 'echo miscounts > "$FAKE_TROUBLE"; false', retries=2, runner=H100)
    assert (result.fault, suite.ran) == ("runner", {"run": 1})


@pytest.mark.parametrize(
    ("text", "splits"),
    [
        ("pytest --splits 4 --group $CI_BOT_SHARD", True),
        ("pytest $(cat list-$CI_BOT_SHARD.txt)", True),
        ("echo tests/$CI_BOT_SHARD | xargs pytest", True),
        ("echo tests/$CI_BOT_SHARD > list; pytest @list", True),
        ('echo "shard $CI_BOT_SHARD"\npytest', False),
        ("pytest --junitxml $CI_BOT_OUT/$CI_BOT_SHARD.xml > log$CI_BOT_SHARD", False),
    ],
)
def test_which_commands_split_their_own_tests(text, splits):
    assert splits_its_own_tests(text) == splits


@pytest.mark.parametrize(
    ("script", "path", "is_read"),
    [
        ("cd ci && ./run.sh", "ci/run.sh", True),
        ("cd build && ../ci/run.sh", "ci/run.sh", True),
        ('"$(dirname "$0")/run.sh"', "ci/run.sh", True),
        ("${ROOT}/ci/run.sh", "ci/run.sh", True),
        ("make -C tests", "tests/Makefile", True),
        ("python -m ci.run", "ci/run.py", True),
        ("python -m ci", "src/ci/__main__.py", True),
        ("python ci/test_all.py", "ci/test_all.py", True),
        ("tox -e gpu", "tox.ini", True),
        ("other/run.sh", "ci/run.sh", False),
        ("./run.sh", "ci/rerun.sh", False),
    ],
)
def test_which_scripts_a_command_names(script, path, is_read):
    assert with_named_scripts(script, [path], lambda _: "CI_BOT_SHARDS")[1:] == ["CI_BOT_SHARDS"] * is_read


def test_python_code_within_the_command_is_left_alone():
    script = """python -c 'run(env=dict(os.environ, PYTHONPATH="a")); dict(PYTHONPATH="b")'"""
    assert keeping_the_plugin(script) == script

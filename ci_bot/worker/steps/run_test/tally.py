"""Finds out what a `test` that exited with 0 really did, from the summaries that test runners print.

The script may have run no test at all, or it may have lost the exit status of a test that failed.
"""

import re
from dataclasses import dataclass, field

from ci_bot.errors import quoted
from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.steps.run_test.junit import JunitSummary
from ci_bot.worker.steps.run_test.unittest_progress import UnittestProgress

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_CTEST_BEGINS = "Test project "
_CTEST_FOUND_NONE = ("No tests were found!!!", "No test configuration file found!")
_CTEST_TEST = re.compile(r" *\d+/\d+ +Test +#\d+: ")
_CTEST_DID_NOT_RUN = re.compile(r"\*\*\*(Skipped|Not Run)")
_PYTEST_SUMMARY = re.compile(r"=* ?(\d+(/\d+)? [a-z]+|no tests)[\w ,()]* in [\d.]+s( \([\d:]+\))?( =+)?$")
_PYTEST_COUNT = re.compile(r"(\d+) (passed|failed|xfailed|xpassed|skipped|tests? collected)\b")
_PYTEST_WORD = re.compile(r"passed|failed|skipped|deselected|collected|error|warning|no tests ran")
_GOOGLETEST_RAN = re.compile(r"\[=+\] (\d+) tests? from \d+ test \w+ ran\.")
_GOOGLETEST_SKIPPED = re.compile(r"\[  SKIPPED \] (\d+) tests?[,.]")
_GOOGLETEST_FAILED = re.compile(r"\[  FAILED  \] \S+.* \(\d+ ms\)$")
# Given a flag that it does not know, googletest prints its help, runs nothing and exits with 0.
_GOOGLETEST_HELP = "This program contains tests written using Google Test."
_GOOGLETEST_DISABLED = re.compile(r" +YOU HAVE (\d+) DISABLED TESTS?$")
_UNITTEST_RAN = re.compile(r"Ran (\d+) tests? in [\d.]+s$")
_UNITTEST_SKIPPED = re.compile(r"(?:OK|NO TESTS RAN) \(skipped=(\d+)")
_FAILURE = re.compile(
    r"=* ?(\d+ [a-z ]+, )*\d+ (failed|errors?)\b.* in [\d.]+s|\d+% tests passed, [1-9]\d* tests failed out of"
    r"|\[  FAILED  \] \d+ tests?, listed below|FAILED \((failures|errors)=\d+"
)
_LONGEST_SUMMARY = 400


@dataclass
class PrintedTestCounts:
    """The numbers of tests that CTest, googletest, pytest and unittest have printed in a log, read line by line."""

    #: All tests, including the skipped ones. It is None until the log shows that one of these test runners ran.
    tests: int | None = None
    skipped: int = 0
    ctest_found_none: bool = False
    pytest_calls: int = 0
    #: The last summary line that reported a failure.
    failure: str = ""
    #: Whether any test ran after that line, as it does in a retry.
    ran_after_failure: bool = False
    _tests_in_this_ctest: int = 0
    _tests_in_this_unittest: int = 0
    _this_unittest_had_a_pass: bool = False
    _unittest_progress: UnittestProgress = field(default_factory=UnittestProgress)
    _failed_googletest: str = ""

    def read(self, line: str) -> None:
        line = _COLOURS.sub("", line[:_LONGEST_SUMMARY]).rstrip()
        for read_as in (self._ctest, self._pytest, self._googletest, self._unittest):
            read_as(line)
        if _FAILURE.match(line):
            self.failure, self.ran_after_failure = line.strip("= "), False

    def _ctest(self, line: str) -> None:
        if line.startswith(_CTEST_BEGINS):
            self._tests_in_this_ctest = 0
            self._add(0)
        elif line in _CTEST_FOUND_NONE:
            # CTest also prints this when all its tests are disabled, but then it has listed them first.
            self.ctest_found_none |= not self._tests_in_this_ctest
        elif _CTEST_TEST.match(line):
            self._tests_in_this_ctest += 1
            self._add(1, skipped=bool(_CTEST_DID_NOT_RUN.search(line)))

    def _pytest(self, line: str) -> None:
        if _PYTEST_SUMMARY.match(line) and _PYTEST_WORD.search(line):
            self.pytest_calls += 1
            self._add(0)
            for number, outcome in _PYTEST_COUNT.findall(line):
                self._add(int(number), skipped=int(number) if outcome.endswith(("skipped", "collected")) else 0)

    def _googletest(self, line: str) -> None:
        if ran := _GOOGLETEST_RAN.match(line):
            self._add(int(ran[1]))
            # Under --gtest_brief no summary of the failures follows, so the failed test's own line serves as one.
            if self._failed_googletest:
                self.failure, self.ran_after_failure, self._failed_googletest = self._failed_googletest, False, ""
        elif _GOOGLETEST_FAILED.match(line):
            self._failed_googletest = line
        elif line.startswith(_GOOGLETEST_HELP):
            self._add(0)
        elif skipped := _GOOGLETEST_SKIPPED.match(line):
            self._add(0, skipped=int(skipped[1]))
        elif disabled := _GOOGLETEST_DISABLED.match(line):
            self._add(int(disabled[1]), skipped=int(disabled[1]))

    def _unittest(self, line: str) -> None:
        self._unittest_progress.read(line)
        if ran := _UNITTEST_RAN.match(line):
            self._tests_in_this_unittest = int(ran[1])
            self._this_unittest_had_a_pass = int(ran[1]) > 0 and self._unittest_progress.saw_a_pass
            self._unittest_progress = UnittestProgress()
            self._add(int(ran[1]))
        elif skipped := _UNITTEST_SKIPPED.match(line):
            # unittest counts a class that skips itself as skipped, but not as run. So the total is raised until it
            # covers the skips, and one more if a test passed.
            count = int(skipped[1])
            self._add(max(count + self._this_unittest_had_a_pass - self._tests_in_this_unittest, 0), skipped=count)

    def _add(self, tests: int, *, skipped: int = 0) -> None:
        self.tests = (self.tests or 0) + tests
        self.skipped += skipped
        self.ran_after_failure |= tests > skipped


def check_for_hidden_failure(printed: PrintedTestCounts) -> list[Problem]:
    """Fails the job if its test exited with 0 although the log reports a failure.

    That can happen because bash goes on when `a` fails in `a && b`, unless that is the script's last line. If more
    tests ran after the failure, they may have been a retry, so this returns a warning instead.
    """
    if not printed.failure:
        return []
    cause = f"the test exited with status 0, but its log says {quoted(printed.failure)}"
    if printed.ran_after_failure:
        return [Problem(f"{cause}. Unless that was retried, give each command a line of its own.")]
    remedy = "Give each command a line of its own, with no `&&`. If the failure is meant, send its output to a file."
    raise JobFailed(Problem(f"{cause}. {remedy}"))


def why_untested(recipe: Recipe, junit: JunitSummary, printed: PrintedTestCounts) -> str:
    """Returns why a `test` that has not failed ran no test. Returns "" if a test ran, or if there is no way to tell.

    It fails the job instead where the target's `if_no_tests` does not allow the case.
    """
    tally = junit if junit.files else printed
    if printed.ctest_found_none or tally.tests == 0:
        runner = "ctest" if printed.ctest_found_none else "the test runner"
        cause = (
            "the JUnit XML in CI_BOT_OUT lists no test"
            if junit.files and not junit.tests
            else f"{runner} found no test"
        )
        if recipe.if_no_tests != "pass":
            remedy = "Check the command's paths and filters, and `inputs`. If that is meant, set `if_no_tests: pass`."
            raise JobFailed(Problem(f"{cause}. {remedy}"))
        return "" if (tally.tests or 0) > tally.skipped else cause
    if tally.tests is None or tally.tests > tally.skipped:
        return ""
    cause = f"every test was skipped or disabled ({tally.tests} in all)"
    if recipe.if_no_tests == "fail":
        raise JobFailed(Problem(f"{cause}, and the target has `if_no_tests: fail`. See the log for the reason."))
    return cause

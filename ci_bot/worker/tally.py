"""Whether a job's `test` ran any test. Most test runners exit with 0 when they have run none."""

import re
from dataclasses import dataclass

from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.junit import Report

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_CTEST_BEGINS = "Test project "
_CTEST_FOUND_NONE = ("No tests were found!!!", "No test configuration file found!")
_CTEST_TEST = re.compile(r" *\d+/\d+ +Test +#\d+: ")
_CTEST_DID_NOT_RUN = re.compile(r"\*\*\*(Skipped|Not Run)")
_PYTEST_SUMMARY = re.compile(r"=* ?(?:\d+ [a-z]+, )*\d+ [a-z]+ in [\d.]+s")
_PYTEST_COUNT = re.compile(r"(\d+) (passed|failed|xfailed|xpassed|skipped)\b")
#: Lines of googletest and unittest, and what their number adds to the tests that were found and that were skipped.
_COUNTS = (
    (re.compile(r"\[=+\] (\d+) tests? from \d+ test \w+ ran\."), 1, 0),
    (re.compile(r"\[  SKIPPED \] (\d+) tests?, listed below"), 0, 1),
    (re.compile(r" +YOU HAVE (\d+) DISABLED TESTS?$"), 1, 1),
    (re.compile(r"Ran (\d+) tests? in [\d.]+s$"), 1, 0),
    (re.compile(r"OK \(skipped=(\d+)"), 0, 1),
)
_LONGEST_SUMMARY = 400


@dataclass
class PrintedTally:
    """What CTest, googletest, pytest and unittest say of themselves in the log, for a test that leaves no report."""

    #: None until one of them has spoken.
    tests: int | None = None
    skipped: int = 0
    ctest_found_none: bool = False
    _in_this_ctest: int = 0

    def read(self, line: str) -> None:
        line = _COLOURS.sub("", line[:_LONGEST_SUMMARY]).rstrip()
        if line.startswith(_CTEST_BEGINS):
            self._in_this_ctest = 0
        elif line in _CTEST_FOUND_NONE:
            # CTest says the same where all its tests are disabled.
            self.ctest_found_none |= not self._in_this_ctest
        elif _CTEST_TEST.match(line):
            self._in_this_ctest += 1
            self._add(1, bool(_CTEST_DID_NOT_RUN.search(line)))
        elif _PYTEST_SUMMARY.match(line):
            for number, outcome in _PYTEST_COUNT.findall(line):
                self._add(int(number), int(number) * (outcome == "skipped"))
        else:
            for pattern, tests, skipped in _COUNTS:
                if count := pattern.match(line):
                    self._add(int(count[1]) * tests, int(count[1]) * skipped)

    def _add(self, tests: int, skipped: int) -> None:
        self.tests = (self.tests or 0) + tests
        self.skipped += skipped


def why_untested(recipe: Recipe, report: Report, printed: PrintedTally) -> str:
    """For a test that has not failed otherwise: empty if a test ran, or if nothing tells. It may fail the job."""
    tally = report if report.files else printed
    if printed.ctest_found_none or tally.tests == 0:
        runner = "ctest" if printed.ctest_found_none else "the test runner"
        cause = "the JUnit XML lists no test" if report.files and not report.tests else f"{runner} found no test"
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

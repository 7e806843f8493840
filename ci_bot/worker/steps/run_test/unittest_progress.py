"""Tells from the lines that unittest prints while it runs whether one of its tests passed.

unittest's summary does not always tell, because it counts a class that skips itself as skipped but not as run. So
"Ran 1 test" with "skipped=1" is either one skipped test, or one skipped class and one pass.

unittest marks a pass with a dot, or under `-v` with "ok". A build or a test can print those too, so a mark counts only
in the place where unittest would put it.
"""

import re

# Without `-v`, each test adds a character to one line: "." for a pass, "x" for an expected failure, "s" for a skip.
_MARKS_WITH_A_PASS = re.compile(r"s*[.x][.sx]*")
_RULE_ABOVE_THE_SUMMARY = "-" * 70
# Under `-v`, a test begins with "test_a (module.Class.test_a)". Before Python 3.11 it is "test_a (module.Class)".
_TEST_BEGINS = re.compile(r"(?P<name>test\w*|runTest) \((?P<place>[\w.]+)\)( \.\.\.|$)")
_OK = re.compile(r"(.* \.\.\. )?ok")
_SKIPPED = re.compile(r"(.* \.\.\. )?skipped ['\"]")


class UnittestProgress:
    """What the log has shown of one call of unittest, before its summary."""

    def __init__(self) -> None:
        self._previous_line = ""
        self._is_sure_of_a_pass = False
        #: The heading of the latest test under `-v`. It is None once that test is known to be skipped.
        self._test: re.Match[str] | None = None
        self._test_ended_in_ok = False

    @property
    def saw_a_pass(self) -> bool:
        return self._is_sure_of_a_pass or self._test_ended_in_ok

    def read(self, line: str) -> None:
        if line == _RULE_ABOVE_THE_SUMMARY and _MARKS_WITH_A_PASS.fullmatch(self._previous_line):
            self._is_sure_of_a_pass = True
        self._previous_line = line
        if heading := _TEST_BEGINS.search(line):
            self._is_sure_of_a_pass, self._test, self._test_ended_in_ok = self.saw_a_pass, heading, False
        if not self._test:
            return
        if _OK.fullmatch(line):
            self._test_ended_in_ok = True
        elif _SKIPPED.match(line):
            # A "skipped" without a name is this test's result, so an "ok" before it was only the test's own output.
            # That holds from Python 3.11 on. Earlier versions print the same line for a class that skips itself.
            if line.startswith("skipped") and self._test["place"].endswith(f".{self._test['name']}"):
                self._test_ended_in_ok = False
            self._test = None

"""Follows googletest and CTest test by test, in the log. Their XML would not do, because a crash leaves none."""

import re
from collections.abc import Callable
from dataclasses import replace

from ci_bot.worker.steps.run_test.calls import UNFINISHED_MESSAGE, CaseState, RunnerCall, SeenCase

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_FILTER = re.compile(r"Note: Google Test filter = (.*)")
_SHARD = "Note: This is test shard "
_BEGINS = re.compile(r"\[==========\] Running (\d+) tests? from")
_ENDS = re.compile(r"\[==========\] \d+ tests? from \d+ test \w+ ran\.")
_TEST_BEGINS = re.compile(r"\[ RUN      \] (\S+)$")
_TEST_ENDS = re.compile(r"\[(       OK |  FAILED  |  SKIPPED )\] ([^\s,]+)")
_FAILURE = re.compile(r"(:\d+|unknown file): Failure$")
_LAST_LINE = re.compile(r" *(\d+ FAILED TESTS?|YOU HAVE \d+ DISABLED TESTS?)")
_CTEST_BEGINS = "Test project "
_CTEST_TEST = re.compile(r" *(?:\d+/(\d+))? +Test +#\d+: (.+?) \.+ *(?:Passed|(\S.*?)) *[\d.]+ sec$")
_CTEST_SKIPS = ("Skipped", "Not Run (Disabled)")
_CTEST_ENDS = re.compile(r"\d+% tests passed")
_STATES: dict[str, CaseState] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_LONGEST_LINE = 4000
_MESSAGE_LINES = 8

OWN_FILTER = "its own filter takes the place of the bot's. Set GTEST_FILTER in `env` instead of --gtest_filter"
OWN_SHARDS = "googletest numbers its shards after its filter, so that would move other tests. Use `shards` alone"
CTEST = "CTest takes no filter from the bot. Make one `ctest` the last command, and let it run every test"
BRIEF = "the log does not name each test. Run it without --gtest_brief"


class GoogletestLog:
    """Reads one attempt's log line by line. `given_filter` is the GTEST_FILTER that the attempt was started with."""

    def __init__(self, given_filter: str) -> None:
        self._given_filter = given_filter[: _LONGEST_LINE // 2]
        self._calls: list[RunnerCall] = []
        #: By the key of a call of googletest, the test of CTest that it was printed under.
        self._ctest_test_of: dict[str, str] = {}
        #: The names of CTest's failed tests, also of those that `calls` replaces.
        self.ctest_names: set[str] = set()
        self.ends_with_googletest = False
        self._call: RunnerCall | None = None
        self._announced = 0
        self._obstacle = ""
        self._test = ""
        self._message: list[str] = []
        self._ctest: RunnerCall | None = None
        self._ctest_test = ""
        self._ctest_total = 0
        #: How many programs have begun and not ended, whether that was ever more than one, and every test's result.
        self._running, self._ran_together, self._results = 0, False, dict[str, SeenCase]()

    def calls(self, is_quarantined: Callable[[SeenCase], bool]) -> list[RunnerCall]:
        ctests = [call for call in self._calls if call.runner == "ctest"]
        programs = [call for call in self._calls if call.runner == "googletest" and call.key not in self._ctest_test_of]
        if self._ran_together and not self._running and not ctests:
            obstacle = next((call.obstacle for call in programs if call.obstacle not in ("", BRIEF)), "")
            errors = [error for call in programs for error in call.errors]
            return [
                RunnerCall(
                    "googletest", "googletest mixed", self._results, errors=errors, obstacle=obstacle, is_mixed=True
                )
            ]
        # A test of CTest stands for all that its program ran. Only the quarantined tests in it are kept apart, and
        # take its place if nothing else in it has failed.
        for call in self._calls:
            failed = [case for case in call.cases.values() if case.state == "failed"]
            known = {case.name: case for case in failed if is_quarantined(case)}
            name = self._ctest_test_of.get(call.key, "")
            for ctest in ctests:
                if known and (outer := ctest.cases.get(name)) and outer.state == "failed" and not is_quarantined(outer):
                    programs.append(replace(call, cases=known))
                    if len(known) == len(failed) and not call.errors:
                        del ctest.cases[name]
        return [*ctests, *programs]

    def read(self, line: str) -> None:
        # A test's own output may have no line end, so that googletest's words come at the end of a long line.
        whole = _COLOURS.sub("", line).rstrip()
        if note := _FILTER.match(whole):
            self._obstacle = "" if note[1][: _LONGEST_LINE // 2] == self._given_filter else OWN_FILTER
        elif line := whole[-_LONGEST_LINE:]:
            self.ends_with_googletest = bool(_LAST_LINE.fullmatch(line))
            self._read_ctest(line)
            self._read_googletest(line)

    def _read_googletest(self, line: str) -> None:
        ended = _TEST_ENDS.search(line)
        if ended and line.endswith(" ms)") and (ended[2] not in self._results or ended[1].strip() == "FAILED"):
            self._results[ended[2]] = SeenCase(ended[2], _STATES[ended[1].strip()])
        if self._call and ended and ended[2] == self._test:
            self._record(self._call, SeenCase(self._test, _STATES[ended[1].strip()], " ".join(self._message)))
            self._test = ""
        elif line.startswith(_SHARD):
            self._obstacle = OWN_SHARDS
        elif begins := _BEGINS.search(line):
            self._call, self._announced, self._test = self._new_call(self._obstacle), int(begins[1]), ""
            self._obstacle, self._ran_together = "", self._ran_together or self._running > 0
            self._running += 1
        elif _ENDS.search(line):
            self._running = max(self._running - 1, 0)
            call = self._call or self._new_call(BRIEF)
            call.is_complete, self._call, self._test = len(call.cases) == self._announced, None, ""
        elif self._call and (begins := _TEST_BEGINS.search(line)):
            self._test, self._message = begins[1], []
            self._call.cases[self._test] = SeenCase(self._test, "failed", UNFINISHED_MESSAGE, is_unfinished=True)
        elif not self._call and ended and ended[1].strip() == "FAILED" and line.endswith(" ms)"):
            self._record(self._new_call(BRIEF), SeenCase(ended[2], "failed"))
        elif self._call and not self._test and _FAILURE.search(line):
            self._call.errors.append("")
        elif self._test and (self._message or _FAILURE.search(line)) and len(self._message) < _MESSAGE_LINES:
            self._message.append(line.strip())

    def _record(self, call: RunnerCall, case: SeenCase) -> None:
        call.cases[case.name] = case
        # Under --gtest_fail_fast, googletest reports the tests that it never reached as skipped, or not at all.
        if case.state == "skipped" and any(other.state == "failed" for other in call.cases.values()):
            self._announced = -1

    def _new_call(self, obstacle: str) -> RunnerCall:
        key = f"googletest {sum(call.runner == 'googletest' for call in self._calls)}"
        self._calls.append(RunnerCall("googletest", key, obstacle=obstacle))
        if self._ctest:
            self._ctest_test_of[key] = self._ctest_test
        return self._calls[-1]

    def _read_ctest(self, line: str) -> None:
        if line.startswith(_CTEST_BEGINS):
            key = f"ctest {sum(call.runner == 'ctest' for call in self._calls)}"
            self._ctest = RunnerCall("ctest", key, obstacle=CTEST)
            self._calls.append(self._ctest)
        elif self._ctest and (test := _CTEST_TEST.match(line)):
            total, name, how = test[1], test[2], " ".join((test[3] or "").replace("***", " ").split())
            state: CaseState = "passed" if not how else "skipped" if how in _CTEST_SKIPS else "failed"
            if state == "failed":
                self.ctest_names.add(name)
            if name not in self._ctest.cases or self._ctest.cases[name].state != "failed":
                self._ctest.cases[name] = SeenCase(name, state, how)
            self._ctest_test, self._ctest_total, self._call, self._test = name, int(total or 0), None, ""
        elif self._ctest and _CTEST_ENDS.match(line):
            self._ctest.is_complete, self._ctest = len(self._ctest.cases) == self._ctest_total, None

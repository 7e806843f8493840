"""Decides, from the attempts so far, what the next one may leave out and whether the job has passed. It does no I/O.

A test is left out only if it is known to have passed in this job, or if it is quarantined and has failed already. A
command that has failed at a quarantined test may have stopped there, so it runs again without it, and must then pass.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ci_bot.worker.steps.run_test.calls import LeftOut, RunnerCall, SeenAttempt, SeenCase
from ci_bot.worker.steps.run_test.googletest_log import BRIEF, OWN_SHARDS
from ci_bot.worker.steps.run_test.googletest_variables import names_that_fit
from ci_bot.worker.steps.run_test.quarantine import Quarantine

_CTEST_TESTS_FAILED = 8
#: How a command exits when tests fail: with 2 from make or from xdist's `-x`, and with 0 if it drops the status.
_STATUSES_OF_FAILED_TESTS = (0, 1, 2, _CTEST_TESTS_FAILED)


@dataclass
class _KnownOfCall:
    """What the attempts so far have shown of one call of a test runner."""

    passed: set[str] = field(default_factory=set)
    #: The names that were left out each time that googletest got to its end. None if it has never got there.
    never_asked_for: frozenset[str] | None = None

    def is_done_with(self, name: str) -> bool:
        """Whether the test has passed in this call, or the call had the chance to run it."""
        return name in self.passed or (self.never_asked_for is not None and name not in self.never_asked_for)


class AttemptHistory:
    """The attempts of one job. `googletest_is_sharded` and `may_hide_output` are facts about its command."""

    def __init__(self, quarantine: Quarantine, *, googletest_is_sharded: bool, may_hide_output: bool) -> None:
        self._quarantine, self._googletest_is_sharded = quarantine, googletest_is_sharded
        self._may_leave_out_googletest_passes = not (googletest_is_sharded or may_hide_output)
        self._pytest: dict[str, _KnownOfCall] = defaultdict(_KnownOfCall)
        self._googletest: dict[str, _KnownOfCall] = defaultdict(_KnownOfCall)
        self._excused: set[str] = set()
        self._keys: set[str] = set()
        #: The tests that pytest set out to run in the attempts that failed.
        self._selected: set[str] = set()
        #: By call and name, the tests that have failed and have not been seen to pass since.
        self.unresolved: dict[tuple[str, str], SeenCase] = {}
        #: By name, the failures of the tests that have passed in a later attempt.
        self.flaky: dict[str, SeenCase] = {}
        #: By name, the quarantined tests that have run. A failure takes the place of a pass.
        self.quarantined: dict[str, SeenCase] = {}
        #: Whether a test has run whose result still counts, and whether any has run at all.
        self.has_run_a_test = self.has_ever_run_a_test = False

    def add(self, attempt: SeenAttempt) -> None:
        self._resolve(attempt)
        self._keys.update(call.key for call in attempt.calls)
        if attempt.has_failed:
            self._selected.update(*(call.selected for call in attempt.calls))
        self.note_quarantined(attempt)
        for call, case in attempt.cases("failed", "excused"):
            if not self._quarantine.covers(case):
                # A command that passes in spite of a failed test is judged as it is without retries.
                if attempt.has_failed:
                    self.unresolved[call.key, case.name] = case
            elif not self._obstacle(call):
                self._excused.add(case.name)
        self.has_run_a_test |= any(attempt.cases("passed", "failed", "excused"))
        self.has_ever_run_a_test |= self.has_run_a_test
        if attempt.has_failed and not self._failed_tests_explain(attempt):
            self.has_run_a_test = bool(self.quarantined)
            self._pytest.clear()
            self._googletest.clear()
        else:
            self._note_passes(attempt)

    def note_quarantined(self, attempt: SeenAttempt) -> None:
        for _, case in attempt.cases("passed", "failed", "excused"):
            if self._quarantine.covers(case) and (case.state != "passed" or case.name not in self.quarantined):
                self.quarantined[case.name] = case

    def left_out(self) -> LeftOut:
        failed = {name for _, name in self.unresolved}
        calls = list(self._googletest.values()) if self._may_leave_out_googletest_passes else []
        passes = {name for call in calls for name in call.passed if all(each.is_done_with(name) for each in calls)}
        return LeftOut(
            {key: sorted(call.passed) for key, call in self._pytest.items()},
            names_that_fit(passes - failed),
            frozenset(self._excused - failed),
        )

    def left_out_too_much(self, attempt: SeenAttempt) -> bool:
        """Whether the filter reached a googletest program that may have a test of the same name as one that passed."""
        calls = [self._googletest[call.key] for call in attempt.calls_of("googletest")]
        return any(
            not (self._may_leave_out_googletest_passes and all(call.is_done_with(name) for call in calls))
            for name in attempt.left_out.googletest_passes
        )

    def lost_tests(self, attempt: SeenAttempt) -> list[str]:
        """The tests of earlier attempts that this one did not run, although the bot had not left them out.

        pytest's `--last-failed` does that. A test with a random parameter is not lost: it is back under a new id.
        """
        ran = {name for call in attempt.calls_of("pytest") for name in call.cases}
        renamed = {name.partition("[")[0] for name in ran - self._selected}
        lost = self._selected.difference(ran, attempt.left_out.excused, *attempt.left_out.pytest_passes.values())
        return sorted(name for name in lost if name.partition("[")[0] not in renamed)

    def failed_only_in_quarantine(self, attempt: SeenAttempt) -> bool:
        failed = [case for _, case in attempt.cases("failed")]
        has_errors = any(call.errors for call in attempt.calls)
        return bool(failed) and not has_errors and all(map(self._quarantine.covers, failed))

    def ctest_failed_only_in_quarantine(self, attempt: SeenAttempt) -> bool:
        """Whether the command failed as CTest does, which ran every test, and only quarantined ones failed.

        This is the one exit status that is forgiven, because CTest cannot be told to leave a test out. It runs each
        test in a process of its own, so a failure is that test's alone.
        """
        ctests = attempt.calls_of("ctest")
        is_whole = len(ctests) == 1 and ctests[0].is_complete and attempt.status == _CTEST_TESTS_FAILED
        only_in_ctest = all(call.runner == "ctest" for call, _ in attempt.cases("failed"))
        return is_whole and only_in_ctest and self.failed_only_in_quarantine(attempt)

    def why_not_excused(self, attempt: SeenAttempt) -> Iterator[tuple[SeenCase, str]]:
        """The quarantined tests that have failed and cannot be left out of the next attempt, each with the cause."""
        for call, case in attempt.cases("failed"):
            if self._quarantine.reason_for(case) is None:
                continue
            if case.failed_in_teardown:
                yield case, "it failed in its teardown, which also ends the fixtures of other tests"
            elif obstacle := self._obstacle(call):
                yield case, f"the bot cannot run the command without it: {obstacle}"
            elif case.name in attempt.left_out.excused:
                yield case, "it ran although the bot had left it out"

    def _obstacle(self, call: RunnerCall) -> str:
        return call.obstacle or (OWN_SHARDS if call.runner == "googletest" and self._googletest_is_sharded else "")

    def _resolve(self, attempt: SeenAttempt) -> None:
        """A pass counts in the call that had the failure. If that call is gone, it counts in a call that is new.

        That happens if an argument or a variable of pytest is another one each time, such as a temporary folder.
        """
        calls = {call.key: call for call in attempt.calls}
        new = [call for call in attempt.calls if call.key not in self._keys]
        for key, name in list(self.unresolved):
            homes = [calls[key]] if key in calls else new
            if not homes or any(call.obstacle == BRIEF for call in attempt.calls):
                # Under --gtest_brief, only the XML names the tests that pass.
                homes = [*homes, *attempt.calls_of("junit")]
            if {call.cases[name].state for call in homes if name in call.cases} in ({"passed"}, {"excused"}):
                self.flaky.setdefault(name, self.unresolved.pop((key, name)))

    def _failed_tests_explain(self, attempt: SeenAttempt) -> bool:
        """Whether failed tests are all that went wrong. If not, a test that passed may have caused the rest."""
        failed = [case for call, case in attempt.cases("failed") if call.runner in ("pytest", "googletest")]
        if not failed or any(call.errors for call in attempt.calls) or any(case.failed_in_teardown for case in failed):
            return False
        if attempt.may_have_sanitizer_error:
            return False
        if self.failed_only_in_quarantine(attempt):
            # Such a failure may come in every run, so what it hides would never be found. That calls for more proof.
            return attempt.status == 1 and attempt.ends_with_googletest
        if any(case.is_unfinished for case in failed):
            return True
        # A sanitizer reports at the exit, and with the same status as a failed test.
        has_more_to_say = not attempt.ends_with_googletest and any(
            call.runner == "googletest" for call, _ in attempt.cases("failed")
        )
        return attempt.status in _STATUSES_OF_FAILED_TESTS and not has_more_to_say

    def _note_passes(self, attempt: SeenAttempt) -> None:
        googletests = attempt.calls_of("googletest")
        # CTest hides the output of a program that passes. And a program that is cut short by the start of the next
        # may be running beside it. In both cases the bot cannot tell which program a pass belongs to.
        is_cut_short = any(case.is_unfinished for call in googletests[:-1] for case in call.cases.values())
        if attempt.calls_of("ctest") or is_cut_short or any(call.obstacle or call.is_mixed for call in googletests):
            self._may_leave_out_googletest_passes = False
        for call in (*attempt.calls_of("pytest"), *googletests):
            known = (self._pytest if call.runner == "pytest" else self._googletest)[call.key]
            known.passed -= call.cases.keys()
            known.passed |= {name for name, case in call.cases.items() if case.state == "passed"}
            if call.is_complete:
                names = attempt.left_out.googletest_passes
                known.never_asked_for = names if known.never_asked_for is None else names & known.never_asked_for

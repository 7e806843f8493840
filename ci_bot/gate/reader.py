"""Fetches status histories and job records from the forge, and remembers them to save requests.

GitHub's list of a run's jobs can be behind. That is dangerous in one way: while a failure is not listed yet, an earlier
pass of the same job looks like its latest result. So a list that is known to be behind is read again, and if it stays
behind, no verdict is drawn from it.
"""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ci_bot.configuration import Configuration
from ci_bot.errors import EnvironmentFault
from ci_bot.forge import Forge
from ci_bot.gate.deleted_runs import without_overturned_passes
from ci_bot.gate.evidence import (
    Evidence,
    are_accounted_for,
    are_finished,
    are_repeats_finished,
    count_results,
    latest_results,
)
from ci_bot.gate.history import HistoryEntry, StatusHistory
from ci_bot.gate.same_bytes import with_results_on_same_bytes
from ci_bot.model.record import JobRecord, Time
from ci_bot.model.required import RequiredJob
from ci_bot.model.status import CommitStatus

#: Once a run has been over for this long, its list of jobs is taken as it is.
LONGEST_LAG_SECONDS = 5 * 60

_log = logging.getLogger(__name__)


@dataclass
class EvidenceReader:
    """Reads each list once. Call `reread_statuses` or `forget_runs` when someone else may have changed one."""

    forge: Forge
    config: Configuration
    _statuses: dict[str, list[CommitStatus]] = field(default_factory=dict)
    _records: dict[int, list[JobRecord]] = field(default_factory=dict)
    _ends: dict[int, Time | None] = field(default_factory=dict)
    _attempts: dict[int, int] = field(default_factory=dict)

    def history(self, commit: str, context: str | None = None) -> StatusHistory:
        """The history of one of the commit's statuses. Without `context`, it is the gate's."""
        return StatusHistory.of(self._statuses_of(commit), context or self.config.policy.gate)

    def histories(self, commit: str) -> dict[str, StatusHistory]:
        """By context, the histories of the gate and of the tiers, as far as the commit has those statuses."""
        gate, contexts = self.config.policy.gate, {status.context for status in self._statuses_of(commit)}
        own = sorted(context for context in contexts if context == gate or context.startswith(f"{gate}/"))
        return {context: self.history(commit, context) for context in own}

    def reread_statuses(self, commit: str) -> None:
        self._statuses[commit] = self.forge.statuses(commit)

    def records(self, runs: Iterable[int]) -> tuple[JobRecord, ...]:
        unique = sorted(set(runs))
        for run_id in unique:
            if run_id not in self._records:
                self._records[run_id] = self.forge.jobs(run_id)
        return tuple(record for run_id in unique for record in self._records[run_id])

    def runs_to_read(self, history: StatusHistory) -> list[int]:
        """The runs that the history names, and any older run in it that someone has re-run since its last report.

        A re-run writes no status until it ends, so the history alone cannot know of it.
        """
        named = history.runs_to_read
        older = [entry for entry in history.entries if entry.started and entry.pull and entry.run_id not in named]
        if unknown := {entry.run_id for entry in older} - self._attempts.keys() - self._records.keys():
            self._attempts |= dict.fromkeys(unknown, 0) | self.forge.attempts(unknown)
        return sorted([*named, *(entry.run_id for entry in older if self._attempt(entry) > max(entry.reported, 1))])

    def evidence(self, history: StatusHistory) -> Evidence:
        """All that this history's verdict needs. Raises if a list of jobs is behind in a way that could mislead."""
        runs = self.runs_to_read(history)
        own = [entry for entry in history.entries if entry.run_id in runs]
        running = frozenset(entry.run_id for entry in own if self._is_running(entry))
        repeating = frozenset(run_id for run_id in runs if not history.entry_of(run_id) and self._is_repeating(run_id))
        pull = history.deciding.pull if history.deciding and history.is_only_on(history.deciding.pull) else None
        return replace(self.results_of(runs, [history], pull), running=running, repeating=repeating)

    def results_of(self, runs: Sequence[int], histories: Sequence[StatusHistory], pull: int | None = None) -> Evidence:
        """The records of these runs, as they count for this pull request or, with None, for any other commit.

        `histories` tell which passes no longer count if a run is deleted, and which tests had the same bytes.
        """
        deleted = frozenset(run_id for run_id in runs if not self.records([run_id]) and self._end(run_id) == 0)
        evidence = without_overturned_passes(Evidence(self.records(runs), deleted=deleted), histories)
        return with_results_on_same_bytes(evidence, histories, pull)

    def ran_no_test(self, jobs: Iterable[RequiredJob], records: Iterable[JobRecord]) -> frozenset[str]:
        """The fingerprints of the passed jobs whose job result says that no test ran, where that can be fetched."""
        latest, wanted = latest_results(records), dict[int, dict[str, str]]()
        for job in jobs:
            if (job.tests or job.is_bench) and (record := latest.get(job.fingerprint)) and record.state == "passed":
                wanted.setdefault(record.run_id, {})[record.own_fingerprint] = job.fingerprint
        untested = set()
        with suppress(EnvironmentFault):
            for run_id, counts_for in wanted.items():
                said = {result.fingerprint: result.ran_no_test for result in self.forge.results(run_id, [*counts_for])}
                untested |= {counts_for[ran_as] for ran_as in counts_for if said.get(ran_as)}
        return frozenset(untested)

    def awaits_report(self, entry: HistoryEntry) -> bool:
        """Whether the run has jobs, of its first attempt or of a re-run, that no report has covered."""
        if not entry.started or not entry.reported:
            return bool(entry.started)
        return any(record.fingerprint and record.attempt > entry.reported for record in self.records([entry.run_id]))

    def wait_for_records(self, entry: HistoryEntry, attempt: int, *, is_its_report: bool) -> None:
        """Call this when all the jobs of a run have ended. It waits until GitHub's list of them says so too."""
        # A late record can turn a pass into a failure only if its job had passed before.
        could_mislead = entry.repeats or attempt > 1
        finished = partial(are_finished, attempt=attempt)
        accounted_for = partial(
            are_accounted_for,
            attempt=attempt,
            started=entry.started,
            has_advisory=entry.advisory > 0,
            has_secrets=bool(self.config.policy.secrets),
        )
        self._wait_until(entry.run_id, finished, insist=could_mislead or is_its_report, patient=is_its_report)
        self._wait_until(entry.run_id, accounted_for, insist=could_mislead, patient=is_its_report)

    def note_start(self, run_id: int) -> None:
        """Notes that this process's own run is under way and has no jobs yet, which saves asking the forge."""
        self._ends[run_id], self._records[run_id] = None, []

    def forget_runs(self, *, but: int) -> None:
        self._records = {run: records for run, records in self._records.items() if run == but}
        self._attempts = {}
        self._ends = {run: end for run, end in self._ends.items() if run == but}

    def _statuses_of(self, commit: str) -> list[CommitStatus]:
        if commit not in self._statuses:
            self.reread_statuses(commit)
        return self._statuses[commit]

    def _attempt(self, entry: HistoryEntry) -> int:
        listed = (record.attempt for record in self._records.get(entry.run_id, ()))
        return max([self._attempts.get(entry.run_id, 0), *listed])

    def _end(self, run_id: int) -> Time | None:
        if run_id not in self._ends:
            self._ends[run_id] = self.forge.ended_at(run_id)
        return self._ends[run_id]

    def _is_running(self, entry: HistoryEntry) -> bool:
        if entry.results:
            self._wait_until(entry.run_id, lambda records: count_results(records) >= entry.results, insist=True)
        if not self.awaits_report(entry):
            return False
        if self._end(entry.run_id) is None:
            return True
        self.wait_for_records(entry, attempt=entry.reported + 1, is_its_report=False)
        return False

    def _is_repeating(self, run_id: int) -> bool:
        """Whether "Re-run" is at work on a job that had passed in this run."""
        if not are_repeats_finished(self.records([run_id])) and self._end(run_id) is None:
            return True
        self._wait_until(run_id, are_repeats_finished, insist=True)
        return False

    def _wait_until(
        self, run_id: int, is_current: Callable[[Sequence[JobRecord]], bool], *, insist: bool, patient: bool = False
    ) -> None:
        """Reads a run's jobs again until they are current. If they never are, it raises only under `insist`.

        It waits for a few seconds, or if `patient`, for all that is left of `CI_BOT_PATIENCE`.
        """
        if is_current(self.records([run_id])):
            return
        end = self._end(run_id)
        if end is not None and time.time() - end > LONGEST_LAG_SECONDS:
            return
        _log.debug("The list of the jobs of run %s is behind, so it is read again.", run_id)
        for _ in self.forge.pauses(patient=patient):
            del self._records[run_id]
            if is_current(self.records([run_id])):
                return
        if insist:
            raise EnvironmentFault(
                f"GitHub's list of the jobs of run {run_id} is behind, so the gate was left as it is. "
                "`reconcile` reports a pipeline that has ended. If this was a command, give it again in a few minutes."
            )

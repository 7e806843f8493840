"""Statuses and job records, each list read once for as long as nobody else is seen to write.

GitHub's lists of jobs can lag. That is dangerous in one way: a failure that is not listed yet lets an earlier pass
stand. So a list that is known to be behind is read again, and if it stays behind, no verdict is drawn from it.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ci_bot.errors import EnvironmentFault
from ci_bot.handlers.forge import Forge
from ci_bot.model.checklist import Item
from ci_bot.model.deleted_runs import without_overturned_passes
from ci_bot.model.evidence import (
    Evidence,
    JobRecord,
    Time,
    are_accounted_for,
    are_finished,
    are_repeats_finished,
    count_results,
    latest_results,
)
from ci_bot.model.index import Entry, Index, Status

#: This long after a run has ended, its list is taken as it is.
LONGEST_LAG_SECONDS = 5 * 60


@dataclass
class Ledger:
    forge: Forge
    _statuses: dict[str, list[Status]] = field(default_factory=dict)
    _records: dict[int, list[JobRecord]] = field(default_factory=dict)
    _ends: dict[int, Time | None] = field(default_factory=dict)
    _attempts: dict[int, int] = field(default_factory=dict)

    def statuses(self, commit: str, *, fresh: bool = False) -> list[Status]:
        if fresh or commit not in self._statuses:
            self._statuses[commit] = self.forge.statuses(commit)
        return self._statuses[commit]

    def index(self, commit: str, context: str) -> Index:
        return Index.of(self.statuses(commit), context)

    def indexes(self, commit: str, gate: str) -> dict[str, Index]:
        """The gate's index and those of its tiers, by context."""
        contexts = {status.context for status in self.statuses(commit)}
        own = sorted(context for context in contexts if context == gate or context.startswith(f"{gate}/"))
        return {context: self.index(commit, context) for context in own}

    def records(self, runs: Iterable[int]) -> tuple[JobRecord, ...]:
        unique = sorted(set(runs))
        for run_id in unique:
            if run_id not in self._records:
                self._records[run_id] = self.forge.jobs(run_id)
        return tuple(record for run_id in unique for record in self._records[run_id])

    def runs_to_read(self, index: Index) -> list[int]:
        """Those that the index names, and each older run of the pull request that someone has re-run unreported."""
        named = index.runs_to_read
        older = [entry for entry in index.entries if entry.started and entry.pull and entry.run_id not in named]
        if unknown := {entry.run_id for entry in older} - self._attempts.keys() - self._records.keys():
            self._attempts |= dict.fromkeys(unknown, 0) | self.forge.attempts(unknown)
        return sorted([*named, *(entry.run_id for entry in older if self._attempt(entry) > max(entry.reported, 1))])

    def _attempt(self, entry: Entry) -> int:
        listed = (record.attempt for record in self._records.get(entry.run_id, ()))
        return max([self._attempts.get(entry.run_id, 0), *listed])

    def evidence(self, index: Index) -> Evidence:
        """Of the runs that the index's verdict reads."""
        runs = self.runs_to_read(index)
        running = frozenset(entry.run_id for entry in index.entries if entry.run_id in runs and self._is_running(entry))
        repeating = frozenset(run_id for run_id in runs if not index.entry_of(run_id) and self._is_repeating(run_id))
        return replace(self.results_of(runs, [index]), running=running, repeating=repeating)

    def results_of(self, runs: Sequence[int], indexes: Sequence[Index]) -> Evidence:
        """The records of these runs that count. `indexes` hold what a deleted one among them can no longer say."""
        deleted = frozenset(run_id for run_id in runs if not self.records([run_id]) and self._end(run_id) == 0)
        return without_overturned_passes(Evidence(self.records(runs), deleted=deleted), indexes)

    def ran_no_test(self, items: Iterable[Item], records: Iterable[JobRecord]) -> frozenset[str]:
        """The fingerprints of the passed jobs that say so. One whose own result cannot be had is left out."""
        latest, wanted = latest_results(records), dict[int, list[str]]()
        for item in items:
            if item.tests and (record := latest.get(item.fingerprint)) and record.state == "passed":
                wanted.setdefault(record.run_id, []).append(item.fingerprint)
        untested = set()
        with suppress(EnvironmentFault):
            for run_id, fingerprints in wanted.items():
                said = {result.fingerprint: result.ran_no_test for result in self.forge.results(run_id, fingerprints)}
                untested |= set(filter(said.get, fingerprints))
        return frozenset(untested)

    def _is_repeating(self, run_id: int) -> bool:
        """Whether "Re-run" is at work on a job that had passed in this run."""
        if not are_repeats_finished(self.records([run_id])) and self._end(run_id) is None:
            return True
        self._await(run_id, are_repeats_finished, insist=True)
        return False

    def awaits_report(self, entry: Entry) -> bool:
        """Whether the run has jobs, of its first attempt or of a re-run, that no report has covered."""
        if not entry.started or not entry.reported:
            return bool(entry.started)
        return any(record.fingerprint and record.attempt > entry.reported for record in self.records([entry.run_id]))

    def _is_running(self, entry: Entry) -> bool:
        if entry.results:
            self._await(entry.run_id, lambda records: count_results(records) >= entry.results, insist=True)
        if not self.awaits_report(entry):
            return False
        if self._end(entry.run_id) is None:
            return True
        self.await_jobs(entry, attempt=entry.reported + 1, is_its_report=False)
        return False

    def await_jobs(self, entry: Entry, attempt: int, *, is_its_report: bool) -> None:
        """For a run whose jobs have all ended: waits until its list says so too."""
        # Only where a job had passed before can a late record turn a pass into a failure.
        could_mislead = entry.repeats or attempt > 1
        finished = partial(are_finished, attempt=attempt)
        accounted_for = partial(are_accounted_for, attempt=attempt, started=entry.started)
        self._await(entry.run_id, finished, insist=could_mislead or is_its_report, patient=is_its_report)
        self._await(entry.run_id, accounted_for, insist=could_mislead, patient=is_its_report)

    def _await(
        self, run_id: int, is_current: Callable[[Sequence[JobRecord]], bool], *, insist: bool, patient: bool = False
    ) -> None:
        if is_current(self.records([run_id])):
            return
        end = self._end(run_id)
        if end is not None and time.time() - end > LONGEST_LAG_SECONDS:
            return
        for _ in self.forge.pauses(patient=patient):
            del self._records[run_id]
            if is_current(self.records([run_id])):
                return
        if insist:
            raise EnvironmentFault(
                f"GitHub's list of the jobs of run {run_id} is behind, so the gate was left as it is. "
                "`reconcile` settles a pipeline that has ended; give a command again in a few minutes."
            )

    def _end(self, run_id: int) -> Time | None:
        if run_id not in self._ends:
            self._ends[run_id] = self.forge.ended_at(run_id)
        return self._ends[run_id]

    def note_start(self, run_id: int) -> None:
        """A run that is being planned is under way and has no jobs yet, which needs no asking."""
        self._ends[run_id], self._records[run_id] = None, []

    def forget_runs(self, *, but: int) -> None:
        self._records = {run: records for run, records in self._records.items() if run == but}
        self._attempts = {}
        self._ends = {run: end for run, end in self._ends.items() if run == but}

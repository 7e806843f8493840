"""Statuses and job records, each list read once for as long as nobody else is seen to write.

GitHub's lists of jobs can lag. That is dangerous in one way: a failure that is not listed yet lets an earlier pass
stand. So a list that is known to be behind is read again, and if it stays behind, no verdict is drawn from it.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from ci_bot.errors import EnvironmentFault
from ci_bot.handlers.forge import Forge
from ci_bot.model.evidence import Evidence, JobRecord, Time, are_accounted_for, are_finished, count_results
from ci_bot.model.index import Entry, Index, Status

_PAUSES_FOR_LAG = (1, 2, 4)
#: This long after a run has ended, its list is taken as it is.
LONGEST_LAG_SECONDS = 5 * 60


@dataclass
class Ledger:
    forge: Forge
    _statuses: dict[str, list[Status]] = field(default_factory=dict)
    _records: dict[int, list[JobRecord]] = field(default_factory=dict)
    _ends: dict[int, Time | None] = field(default_factory=dict)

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

    def evidence(self, index: Index) -> Evidence:
        """Of the runs that the index's verdict reads."""
        runs = index.runs_to_read
        running = frozenset(entry.run_id for entry in index.entries if entry.run_id in runs and self._is_running(entry))
        return Evidence(self.records(runs), running)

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
        self._await(entry.run_id, lambda records: are_finished(records, attempt), insist=could_mislead or is_its_report)
        self._await(
            entry.run_id, lambda records: are_accounted_for(records, attempt, entry.started), insist=could_mislead
        )

    def _await(self, run_id: int, is_current: Callable[[Sequence[JobRecord]], bool], *, insist: bool) -> None:
        if is_current(self.records([run_id])):
            return
        end = self._end(run_id)
        if end is not None and time.time() - end > LONGEST_LAG_SECONDS:
            return
        for seconds in _PAUSES_FOR_LAG:
            self.forge.pause(seconds)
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
        self._ends = {run: end for run, end in self._ends.items() if run == but}

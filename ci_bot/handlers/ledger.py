"""Statuses and job records, each list read once for as long as nobody else is seen to write."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ci_bot.handlers.forge import Forge
from ci_bot.model.evidence import Evidence, JobRecord
from ci_bot.model.index import Entry, Index, Status

_PAUSES_FOR_LAG = (1, 2, 4)


@dataclass
class Ledger:
    forge: Forge
    _statuses: dict[str, list[Status]] = field(default_factory=dict)
    _records: dict[int, list[JobRecord]] = field(default_factory=dict)
    _ended: dict[int, bool] = field(default_factory=dict)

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

    def await_records(self, run_id: int, are_complete: Callable[[tuple[JobRecord, ...]], bool]) -> bool:
        """Reads a list that lags again, a few times. Whether it caught up."""
        for seconds in _PAUSES_FOR_LAG:
            if are_complete(self.records([run_id])):
                return True
            self.forge.pause(seconds)
            del self._records[run_id]
        return are_complete(self.records([run_id]))

    def awaits_report(self, entry: Entry) -> bool:
        """Whether the run has jobs, of its first attempt or of a re-run, that no report has covered."""
        if not entry.started or not entry.reported:
            return bool(entry.started)
        return any(record.fingerprint and record.attempt > entry.reported for record in self.records([entry.run_id]))

    def is_running(self, entry: Entry) -> bool:
        return self.awaits_report(entry) and not self._has_ended(entry.run_id)

    def _has_ended(self, run_id: int) -> bool:
        if run_id not in self._ended:
            self._ended[run_id] = False
            if self.forge.has_ended(run_id):
                self.await_end(run_id)
        return self._ended[run_id]

    def await_end(self, run_id: int) -> None:
        """For a run that has ended: gives its list of jobs the time to say so too."""
        self._ended[run_id] = True
        self.await_records(run_id, lambda records: not any(record.is_unfinished for record in records))

    def evidence(self, index: Index) -> Evidence:
        runs = index.runs_to_read
        running = frozenset(entry.run_id for entry in index.entries if entry.run_id in runs and self.is_running(entry))
        return Evidence(self.records(runs), running)

    def note_start(self, run_id: int) -> None:
        """A run that is being planned is under way and has no jobs yet, which needs no asking."""
        self._ended[run_id], self._records[run_id] = False, []

    def forget_runs(self, *, but: int) -> None:
        self._records = {run: records for run, records in self._records.items() if run == but}
        self._ended = {run: ended for run, ended in self._ended.items() if run == but}

"""All that is known of one commit's jobs, and the state of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ci_bot.gate import verdict as gate
from ci_bot.gate.verdict import StatusSnapshot
from ci_bot.model.required import RequiredJob
from ci_bot.model.record import JobRecord
from ci_bot.gate.evidence import latest_results
from ci_bot.gate.history import HistoryEntry
from ci_bot.model.result import JobResult

RowState = Literal["passed", "failed", "reused", "waived", "running", "cancelled", "lost", "not_run"]


@dataclass(frozen=True)
class JobRow:
    """One job."""

    item: RequiredJob
    state: RowState
    record: JobRecord | None = None
    result: JobResult | None = None
    #: The result of the base's job with this id.
    base: JobRecord | None = None
    #: Set for a job that only a tier has.
    tier: str = ""


@dataclass(frozen=True)
class CommitReport:
    commit: str
    #: The gate first, and then any tiers; or the one status of a push or a schedule.
    standings: tuple[StatusSnapshot, ...]
    prefix: str
    #: The pipeline in view, and the jobs that it started where those are known.
    run_id: int
    run_url: str
    started: frozenset[str] = frozenset()
    #: The pull request's head; None where there is no pull request.
    head: str | None = None
    is_fork: bool = False
    #: The command, if it is an experiment.
    experiment: str = ""
    note: str = ""
    #: The index keeps only the start of a reason; by run, the whole of it.
    full_reasons: Mapping[int, str] = field(default_factory=dict)
    base_results: Mapping[str, JobRecord] = field(default_factory=dict)
    #: By run and fingerprint.
    results: Mapping[tuple[int, str], JobResult] = field(default_factory=dict)
    #: By fingerprint, the end of the log of a job that left no result.
    logs: Mapping[str, str] = field(default_factory=dict)
    #: The fingerprints of passed jobs that ran no test.
    untested: frozenset[str] = frozenset()
    #: Links, by run and name.
    artifacts: Mapping[tuple[int, str], str] = field(default_factory=dict)

    @property
    def is_outdated(self) -> bool:
        return self.head not in (None, self.commit)

    @property
    def running(self) -> int | None:
        return max((run_id for standing in self.standings for run_id in standing.evidence.running), default=None)

    @property
    def has_failed(self) -> bool:
        if self.experiment:
            return any(line.state in ("failed", "cancelled", "lost") for line in self.lines)
        return any(standing.status.state in ("failure", "error") for standing in self.standings)

    @cached_property
    def records(self) -> list[JobRecord]:
        """Of the bot's jobs, each once: a re-run copies the records of the jobs that it does not repeat."""
        records = [record for standing in self.standings for record in standing.evidence.records if record.fingerprint]
        unique: dict[object, JobRecord] = {}
        for record in sorted(records, key=lambda record: record.id):
            unique.setdefault((record.run_id, record.fingerprint, record.state, record.completed_at), record)
        return list(unique.values())

    @cached_property
    def history(self) -> dict[str, list[JobRecord]]:
        """By fingerprint, oldest first."""
        history: dict[str, list[JobRecord]] = {}
        for record in self.records:
            history.setdefault(record.fingerprint, []).append(record)
        return history

    @cached_property
    def waivers(self) -> dict[str, HistoryEntry]:
        return {
            job: entry
            for standing in self.standings
            for job, entry in gate.waivers(standing.index, standing.checklist).items()
        }

    def ran_no_test(self, line: JobRow) -> bool:
        known = (self.untested, *(standing.evidence.ran_no_test for standing in self.standings))
        return any(line.item.fingerprint in fingerprints for fingerprints in known)

    @cached_property
    def lines(self) -> list[JobRow]:
        latest, lines = latest_results(self.records), dict[str, JobRow]()
        for standing in self.standings:
            tier = standing.checklist.tier or ""
            for item in standing.checklist.items:
                if item.id not in lines:
                    state, record = self._state(item, latest.get(item.fingerprint))
                    lines[item.id] = JobRow(
                        item, state, record, self.result_of(record), self.base_results.get(item.id), tier
                    )
        return list(lines.values())

    def result_of(self, record: JobRecord | None) -> JobResult | None:
        """Only where it agrees with the record: a re-run that lost its runner leaves the older attempt's file."""
        result = self.results.get((record.run_id, record.fingerprint)) if record else None
        return result if record and result and result.state == record.state else None

    def _state(self, item: RequiredJob, result: JobRecord | None) -> tuple[RowState, JobRecord | None]:
        if item.id in self.waivers:
            return "waived", None
        own = next(
            (record for record in reversed(self.history.get(item.fingerprint, [])) if record.run_id == self.run_id),
            None,
        )
        if (own or item.id in self.started) and not (own and own.is_result):
            if self.running == self.run_id and (own is None or own.is_unfinished):
                return "running", own
            if result is None or result.state == "passed":
                return "lost" if own and own.runner_lost else "cancelled", own
        if result is None:
            return "not_run", None
        if result.state == "failed":
            return "failed", result
        return "passed" if result.run_id == self.run_id else "reused", result

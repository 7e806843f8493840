"""The report of a commit: all that is known about its jobs, and the state of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from ci_bot.gate.evidence import latest_results
from ci_bot.gate.history import HistoryEntry
from ci_bot.gate.reuse import Cause, ReuseReason
from ci_bot.gate.verdict import StatusSnapshot, waivers
from ci_bot.model.image import GpuImage
from ci_bot.model.record import JobRecord
from ci_bot.model.required import RequiredJob
from ci_bot.model.result import JobResult
from ci_bot.render.base_jobs import BaseJobs, BaseShards
from ci_bot.render.kernels import KernelDiffReport, has_figures, kernel_report

if TYPE_CHECKING:
    from ci_bot.render.launches import BuildLaunches

#: A `lost` job was cancelled because its runner went away.
RowState = Literal["passed", "failed", "reused", "waived", "running", "cancelled", "lost", "not_run", "as_on_base"]

_CAUSE_OF_STATE: dict[RowState, Cause] = {
    "passed": "passed",
    "reused": "passed",
    "failed": "failed",
    "waived": "waived",
    "cancelled": "unfinished",
    "lost": "unfinished",
    "as_on_base": "as on the base",
}


@dataclass(frozen=True)
class JobRow:
    """One job of a report, with its state and what is known about its latest run."""

    job: RequiredJob
    state: RowState
    record: JobRecord | None = None
    result: JobResult | None = None
    #: The record of the base's job that has the same id. If the base has other shards, it is one of theirs.
    base: JobRecord | None = None
    #: It is set only for a job that the gate does not require, and names the tier that has the job.
    tier: str = ""
    base_shards: BaseShards = field(default_factory=BaseShards)


@dataclass(frozen=True)
class CommitReport:
    """All that the comment on one commit can show. `pipeline/report.py` gathers it."""

    commit: str
    #: The gate comes first, and then any tiers' statuses. A push or a schedule has just one status.
    snapshots: tuple[StatusSnapshot, ...]
    prefix: str
    #: The run of the pipeline that the report is about.
    run_id: int
    run_url: str
    #: The ids of the jobs that the pipeline started, and by job id why each was started or left out. Only the
    #: pipeline's own run knows these, so they are empty in the answer to `status`, for example.
    started: frozenset[str] = frozenset()
    reasons: Mapping[str, str] = field(default_factory=dict)
    #: The pull request's head, or None if there is no pull request.
    head: str | None = None
    is_fork: bool = False
    #: The command, if it is an experiment.
    experiment: str = ""
    note: str = ""
    #: By run, the whole `--comment` of an override. The status history keeps only its start.
    full_reasons: Mapping[int, str] = field(default_factory=dict)
    base_results: Mapping[str, JobRecord] = field(default_factory=dict)
    #: What the jobs said of themselves, by run and fingerprint.
    results: Mapping[tuple[int, str], JobResult] = field(default_factory=dict)
    #: By fingerprint, the end of the log of a job that left no job result.
    logs: Mapping[str, str] = field(default_factory=dict)
    #: The fingerprints of passed jobs that ran no test.
    untested: frozenset[str] = frozenset()
    #: The link of each artifact, by run and name.
    artifacts: Mapping[tuple[int, str], str] = field(default_factory=dict)
    #: It is False if the jobs are too many to look up those links.
    links_each_job: bool = True
    kernels: KernelDiffReport = field(default_factory=KernelDiffReport)
    launches: Sequence["BuildLaunches"] = ()

    @property
    def is_outdated(self) -> bool:
        return self.head not in (None, self.commit)

    @property
    def running(self) -> int | None:
        """The newest of the commit's runs that are under way."""
        return max((run_id for snapshot in self.snapshots for run_id in snapshot.evidence.running), default=None)

    @property
    def has_failed(self) -> bool:
        if self.experiment:
            ran = [row for row in self.rows if row.state not in ("not_run", "waived") and not row.job.builds_base]
            # An experiment on advisory jobs alone has nothing else to go by.
            deciding = [row for row in ran if not row.job.is_advisory] or ran
            return any(row.state in ("failed", "cancelled", "lost") for row in deciding)
        return any(snapshot.status.state in ("failure", "error") for snapshot in self.snapshots)

    @cached_property
    def records(self) -> list[JobRecord]:
        """The records of the bot's jobs, without the copies that a re-run makes of the jobs that it does not repeat."""
        records = [record for snapshot in self.snapshots for record in snapshot.evidence.records if record.fingerprint]
        unique: dict[object, JobRecord] = {}
        for record in sorted(records, key=lambda record: record.id):
            unique.setdefault((record.run_id, record.fingerprint, record.state, record.completed_at), record)
        return list(unique.values())

    @cached_property
    def waivers(self) -> dict[str, HistoryEntry]:
        """The id of each waived job, and the command that waived it."""
        return {
            job_id: entry
            for snapshot in self.snapshots
            for job_id, entry in waivers(snapshot.history, snapshot.required).items()
        }

    @cached_property
    def rows(self) -> list[JobRow]:
        latest, rows = latest_results(self.records), dict[str, JobRow]()
        base_jobs = BaseJobs(self.base_results)
        for snapshot in self.snapshots:
            tier = snapshot.required.tier or ""
            for job in snapshot.required.jobs:
                if job.id not in rows:
                    state, record = self._state(job, latest.get(job.fingerprint))
                    if job.builds_base and state in ("not_run", "reused"):
                        continue
                    shards = base_jobs.shards_of(job)
                    base = self.base_results.get(job.id) or shards.telling_record
                    rows[job.id] = JobRow(job, state, record, self.result_of(record), base, tier, shards)
        return list(rows.values())

    def records_of(self, job: RequiredJob) -> list[JobRecord]:
        """Every record with the job's fingerprint, oldest first."""
        return self._records_by_fingerprint.get(job.fingerprint, [])

    def result_of(self, record: JobRecord | None) -> JobResult | None:
        """The job result that goes with a record, if the two agree.

        They can disagree: a re-run that loses its runner leaves the file of the attempt before it in place.
        """
        result = self.results.get((record.run_id, record.own_fingerprint)) if record else None
        return result if record and result and result.state == record.state else None

    def reason_of(self, row: JobRow) -> str:
        """Why the pipeline started the job or left it out. Without a pipeline, it tells of the job's latest result."""
        if row.job.id in self.reasons and row.state != "waived":
            return self.reasons[row.job.id]
        if row.state == "not_run":
            return "has not run on this commit"
        if row.state == "running":
            return f"is running in run {self.run_id}"
        if row.state == "reused" and row.record and row.record.ran_as:
            return ReuseReason("same bytes", row.record.run_id).describe()
        return ReuseReason(_CAUSE_OF_STATE[row.state], row.record.run_id if row.record else self.run_id).describe()

    def ran_no_test(self, row: JobRow) -> bool:
        known = (self.untested, *(snapshot.evidence.ran_no_test for snapshot in self.snapshots))
        return any(row.job.fingerprint in fingerprints for fingerprints in known)

    def compare_kernels(self) -> KernelDiffReport:
        """Compares each job's kernels with the base's. The names in what it returns are still mangled."""
        added = self.snapshots[0].required.changes.added
        # Every shard of a job builds the same kernels, so one is enough.
        pairs: dict[str, tuple[str, Sequence[GpuImage] | None, Sequence[GpuImage]]] = {}
        for row in (row for row in self.rows if not row.job.builds_base):
            if row.result and has_figures(row.result) and (name := row.job.whole_id) not in pairs:
                is_as_on_base = row.base and row.base.fingerprint == row.job.fingerprint
                base = row.result if is_as_on_base else self.result_of(row.base)
                before = () if name in added else base.images if base and has_figures(base) else None
                pairs[name] = (name, before, row.result.images)
        return kernel_report(pairs.values())

    @cached_property
    def _records_by_fingerprint(self) -> dict[str, list[JobRecord]]:
        by_fingerprint: dict[str, list[JobRecord]] = {}
        for record in self.records:
            by_fingerprint.setdefault(record.fingerprint, []).append(record)
        return by_fingerprint

    def _state(self, job: RequiredJob, result: JobRecord | None) -> tuple[RowState, JobRecord | None]:
        if job.id in self.waivers:
            return "waived", None
        if job.is_as_on_base:
            return "as_on_base", None
        own = next((record for record in reversed(self.records_of(job)) if record.run_id == self.run_id), None)
        if (own or job.id in self.started) and not (own and own.is_result):
            if self.running == self.run_id and (own is None or own.is_unfinished):
                return "running", own
            if result is None or result.state == "passed":
                return "lost" if own and own.runner_lost else "cancelled", own
        if result is None:
            return "not_run", None
        if result.state == "failed":
            return "failed", result
        return "passed" if result.run_id == self.run_id else "reused", result

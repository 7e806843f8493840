"""Decides what a pipeline will do. `make_plan` is a pure function of the facts that `facts.py` has read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from ci_bot.commands.types import Refusal, RunCommand
from ci_bot.errors import InputError
from ci_bot.gate.deleted_runs import lost_passes, with_failures_noted
from ci_bot.gate.evidence import latest_results
from ci_bot.gate.history import HistoryEntry, StatusHistory
from ci_bot.gate.reuse import ReuseDecision, ReuseFacts, decide_reuse, is_recent
from ci_bot.gate.same_bytes import runs_that_overturn_passes
from ci_bot.model.bytes_key import BytesCheck
from ci_bot.model.job import MAX_JOBS_IN_A_STAGE, JobStart, NeededJob
from ci_bot.model.record import JobRecord
from ci_bot.model.required import RequiredJob, RequiredJobs
from ci_bot.model.wire import also_read_from


@dataclass(frozen=True)
class StatusFacts:
    """One of the statuses that a pipeline will write, as it is before the pipeline."""

    context: str
    history: StatusHistory
    required: RequiredJobs
    #: The runs that its verdict has read so far, and those of them that are still under way.
    runs: frozenset[int] = frozenset()
    running: frozenset[int] = frozenset()


@dataclass(frozen=True)
class PlanFacts:
    """All that `make_plan` goes by."""

    commit: str
    command: RunCommand
    prefix: str
    #: Who asked for the pipeline, and under which versions. The plan fills in the other fields.
    entry: HistoryEntry
    reuse: ReuseFacts
    #: An experiment has none.
    statuses: Sequence[StatusFacts] = ()
    #: By job id, the results of the base's own jobs. They are passed on to the report, to compare failures with.
    base_results: Mapping[str, JobRecord] = field(default_factory=dict)
    #: What the comment on an experiment warns of. The warnings of any other pipeline are in its statuses.
    experiment_warnings: tuple[str, ...] = ()
    #: By job id.
    bytes_checks: Mapping[str, BytesCheck] = field(default_factory=dict)

    def without_advisory_jobs(self) -> "PlanFacts":
        return replace(self, reuse=replace(self.reuse, starts_advisory=False))


@dataclass(frozen=True)
class PipelineStatus:
    """One status that a pipeline writes, which is the gate or a tier's status, with the entry that it records there."""

    context: str
    entry: HistoryEntry
    required: Annotated[RequiredJobs, also_read_from("checklist")]


@dataclass(frozen=True)
class Experiment:
    """A `run` whose flags change the jobs, such as `--compiler nvrtc`. It writes no status."""

    line: str
    jobs: Annotated[RequiredJobs, also_read_from("checklist")]


@dataclass(frozen=True)
class PipelinePlan:
    """What a pipeline will do. While there is only a plan, nothing has been cancelled or written."""

    commit: str
    entry: HistoryEntry
    decisions: Sequence[ReuseDecision]
    starts: Sequence[JobStart]
    fail_fast: bool
    statuses: tuple[PipelineStatus, ...]
    experiment: Experiment | None
    base_results: Mapping[str, JobRecord]


def make_plan(facts: PlanFacts) -> PipelinePlan:
    command, evidence = facts.command, facts.reuse.evidence
    decisions = decide_reuse(facts.reuse)
    starts = job_starts(decisions, facts.reuse.kept_outputs)
    starts = [replace(start, bytes_check=facts.bytes_checks.get(start.job.id)) for start in starts]
    experiment = None
    if command.options.is_experiment:
        if not starts:
            raise Refusal("Every chosen job is waived on this commit.", f"{facts.prefix} status")
        jobs = tuple(map(RequiredJob.of, facts.reuse.jobs))
        experiment = Experiment(command.line, RequiredJobs(jobs, warnings=facts.experiment_warnings))
    ever_passed = {
        record.fingerprint for record in (*evidence.records, *evidence.overturned) if record.state == "passed"
    }
    repeats = any(start.job.fingerprint in ever_passed for start in starts)
    advisory = sum(start.job.is_advisory for start in starts)
    entry = replace(facts.entry, started=len(starts), advisory=advisory, repeats=repeats)
    statuses = tuple(_planned_status(status, entry, facts) for status in facts.statuses)
    return PipelinePlan(
        facts.commit, entry, decisions, starts, command.fail_fast, statuses, experiment, facts.base_results
    )


def job_starts(decisions: Sequence[ReuseDecision], kept_outputs: Mapping[str, int]) -> list[JobStart]:
    """The jobs that are to start. Raises if one of them has no runner, or if they are too many for GitHub."""
    jobs = [decision.job for decision in decisions if decision.starts]
    if cause := next((job.no_runner for job in jobs if job.no_runner), None):
        raise InputError(cause)
    count = max(sum(job.stage == stage for job in jobs) for stage in ("build", "test"))
    if count > MAX_JOBS_IN_A_STAGE:
        raise InputError(
            f"This is {count} jobs in one stage, and GitHub allows {MAX_JOBS_IN_A_STAGE}. "
            "To have fewer, run them in parts, with --archs or --stage-list."
        )
    ids = {job.id for job in jobs}

    def run_of(build: NeededJob | None) -> int | None:
        return kept_outputs[build.fingerprint] if build and build.id not in ids else None

    return [JobStart(job, run_of(job.needs), base_run=run_of(job.base_build)) for job in jobs]


def _planned_status(status: StatusFacts, entry: HistoryEntry, facts: PlanFacts) -> PipelineStatus:
    reuse = facts.reuse
    runs = tuple(sorted({*_runs_to_name(status, reuse), *_runs_for_same_bytes(facts)}))
    fingerprints = {job.fingerprint for job in status.required.jobs}
    links = tuple(sorted(link for link in reuse.evidence.same_bytes if link[0] in fingerprints))
    entry = replace(entry, reuses=runs, after=status.history.last_id, same_bytes=links)
    entry = with_failures_noted(entry, status.required.jobs, reuse.evidence, status.history)
    return PipelineStatus(status.context, entry, status.required)


def _runs_for_same_bytes(facts: PlanFacts) -> set[int]:
    """The runs that have failed, or may yet fail, on bytes for which a test could be spared."""
    evidence = facts.reuse.evidence
    runs = runs_that_overturn_passes(facts.reuse.jobs, evidence, facts.reuse.now)
    if any(check.passes for check in facts.bytes_checks.values()):
        runs |= {record.run_id for record in evidence.records if record.state in ("waiting", "running")}
    return runs


def _runs_to_name(status: StatusFacts, reuse: ReuseFacts) -> set[int]:
    """The earlier runs that the new entry names. Later verdicts read those and no other earlier run."""
    evidence = reuse.evidence
    latest = latest_results(evidence.records)
    passes = latest_results(record for record in evidence.records if record.state == "passed")
    runs = set(status.running & status.runs)
    for job in status.required.jobs:
        # If a job's latest result is a failure, its last pass is named too, so that the comment can call it flaky.
        for record in filter(None, [latest.get(job.fingerprint), passes.get(job.fingerprint)]):
            # A result that this status has counted before keeps counting at any age.
            if record.run_id in status.runs or is_recent(record, reuse.now):
                runs.add(record.run_id)
    # A deleted run stays named while it may hold a failure newer than a pass, so later verdicts distrust that pass too.
    for record in lost_passes(status.required.jobs, evidence).values():
        runs.update([record.run_id, *evidence.deleted])
    return runs

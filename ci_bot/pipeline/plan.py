"""From a command, the matrix's jobs and earlier results to the jobs to start."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ci_bot.commands.types import Command
from ci_bot.errors import InputError, listed, quoted, suggestion
from ci_bot.model.arch import Arch
from ci_bot.model.required import RequiredJob
from ci_bot.model.required import check_names
from ci_bot.model.required import is_named
from ci_bot.gate.deleted_runs import lost_passes
from ci_bot.gate.evidence import Evidence
from ci_bot.model.record import JobRecord
from ci_bot.model.record import Time
from ci_bot.gate.evidence import latest_results
from ci_bot.model.job import MAX_JOBS_IN_A_STAGE, Job

MAX_RESULT_AGE_DAYS = 14


@dataclass(frozen=True)
class JobStart:
    job: Job
    #: The earlier run that holds the outputs that it needs; None if this run builds them.
    needs_run: int | None = None


def select(command: Command, jobs: Sequence[Job]) -> list[Job]:
    """The jobs that pass every filter of the command. Those that they need come with `starts`."""
    check_names(command.stages, jobs)
    runners = {job.runner.name.casefold() for job in jobs}
    gpu_types = {name.casefold() for name in command.gpu_types}
    for name in sorted(gpu_types - runners):
        raise InputError(f"No job goes to a runner {quoted(name)}. {suggestion(name, sorted(runners))}")
    spellings = _matching_archs(command.archs, {arch for job in jobs for arch in job.archs})
    chosen = [
        job
        for job in jobs
        if (not command.stages or any(is_named(pattern, job) for pattern in command.stages))
        and (not gpu_types or job.runner.name.casefold() in gpu_types)
        and (not command.archs or spellings.intersection(job.archs))
    ]
    if not chosen:
        raise InputError(
            f"These flags together select no job. The jobs are: {listed(job.id for job in jobs) or 'none'}."
        )
    return chosen


def _matching_archs(asked: Sequence[Arch], present: Collection[Arch]) -> set[Arch]:
    """`9.0` means the matrix's `9.0a` where it has no plain `9.0`."""
    matching: set[Arch] = set()
    for arch in asked:
        same_number = [other for other in present if other.number == arch.number]
        exact = [other for other in same_number if other.suffix == arch.suffix]
        matching.update(exact if exact or arch.suffix else same_number)
    if asked and not matching:
        known = ", ".join(dict.fromkeys(arch.dotted for arch in sorted(present)))
        raise InputError(f"No job is for {listed(arch.dotted for arch in asked)}. Choose from: {known}.")
    return matching


def reusable_passes(records: Iterable[JobRecord], now: Time) -> dict[str, JobRecord]:
    """By fingerprint, the latest result, where that is a pass and recent enough to rely on."""
    latest = latest_results(records)
    return {key: record for key, record in latest.items() if record.state == "passed" and _is_recent(record, now)}


def has_expired(records: Iterable[JobRecord], now: Time) -> bool:
    """Whether a run is too old to be named. A verdict reads a run whole, so one fresh re-run does not renew it."""
    return any(record.is_result and not _is_recent(record, now) for record in records)


def _is_recent(record: JobRecord, now: Time) -> bool:
    return now - record.completed_at <= MAX_RESULT_AGE_DAYS * 24 * 3600


def starts(wanted: Sequence[Job], jobs: Sequence[Job], kept_outputs: Mapping[str, int]) -> list[JobStart]:
    """The wanted jobs, and each job that they need unless `kept_outputs` names a run that still has its outputs."""
    ids = {job.id for job in wanted}
    ids |= {job.needs.id for job in wanted if job.needs and job.needs.fingerprint not in kept_outputs}
    chosen = [job for job in jobs if job.id in ids]
    for job in chosen:
        if job.no_runner:
            raise InputError(job.no_runner)
    for stage in ("build", "test"):
        if (count := sum(job.stage == stage for job in chosen)) > MAX_JOBS_IN_A_STAGE:
            raise InputError(
                f"This is {count} jobs in one stage, and GitHub allows {MAX_JOBS_IN_A_STAGE}. "
                "To have fewer, run them in parts, with --archs or --stage-list."
            )
    return [
        JobStart(job, kept_outputs[job.needs.fingerprint] if job.needs and job.needs.id not in ids else None)
        for job in chosen
    ]


def runs_to_name(items: Sequence[RequiredJob], evidence: Evidence, own_runs: Collection[int], now: Time) -> tuple[int, ...]:
    """The earlier runs that a new entry names, which are all that its verdict will read.

    `own_runs` are those that the commit's verdict has read so far: their results count at any age.
    """
    latest = latest_results(evidence.records)
    passes = latest_results(record for record in evidence.records if record.state == "passed")
    runs = set(evidence.running.intersection(own_runs))
    for item in items:
        # Beside a failure its last pass, which shows the job to be flaky.
        for record in filter(None, [latest.get(item.fingerprint), passes.get(item.fingerprint)]):
            if record.run_id in own_runs or _is_recent(record, now):
                runs.add(record.run_id)
    # A deleted run is named for as long as it overturns a pass, so that later verdicts find it missing too.
    for record in lost_passes(items, evidence).values():
        runs.update([record.run_id, *evidence.deleted])
    return tuple(sorted(runs))

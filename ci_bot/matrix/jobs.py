"""Chooses a runner for each `JobDefinition`, which makes it a `Job`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ci_bot.errors import quoted, suggestion
from ci_bot.matrix.definitions import JobDefinition
from ci_bot.matrix.schema import Matrix
from ci_bot.matrix.secrets import grant_secrets, secrets_asked_for
from ci_bot.model.job import BuildOptions, Job, NeededJob
from ci_bot.model.runner import THIS_MACHINE, Runner
from ci_bot.model.shards import shard_ids
from ci_bot.policy import QUEUE_TIMEOUT_MINUTES, Policy

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AvailableRunners:
    """The runners that jobs can go to: those of the policy, or this machine alone in a local run."""

    runners: tuple[Runner, ...]
    #: The policy's `epoch`, which goes into every job's fingerprint.
    epoch: str
    #: True in a local run, where this machine takes every job, even one whose target names another runner.
    is_this_machine: bool = False
    #: The policy's `quarantine`, which every job with a test is handed.
    quarantine: dict[str, str] = field(default_factory=dict)
    queue_timeout_minutes: float = QUEUE_TIMEOUT_MINUTES

    @classmethod
    def of(cls, policy: Policy, this_machine: Runner | None = None) -> "AvailableRunners":
        runners = (this_machine,) if this_machine else policy.runners
        return cls(runners, policy.epoch, this_machine is not None, policy.quarantine, policy.queue_timeout_minutes)


def assign_runners(
    matrix: Matrix, definitions: Sequence[JobDefinition], available: AvailableRunners, options: BuildOptions
) -> list[Job]:
    """A job for each definition, or for each of its shards, not yet fingerprinted.

    Under `--skip-test`, a definition that only tests gets none.
    """
    kept = [definition for definition in definitions if definition.recipe.builds or not options.skip_test]
    jobs = [_assign_runner(matrix, definition, available, options) for definition in kept]
    minutes = available.queue_timeout_minutes
    jobs = [replace(job, queue_timeout_minutes=minutes) if job.uses_launcher else job for job in jobs]
    return _split_into_shards(jobs, {definition.id: definition.shards for definition in kept})


def _split_into_shards(jobs: Sequence[Job], shards: Mapping[str, int]) -> list[Job]:
    """A job that goes without its test is not split, because its shards would all do the same.

    Each shard of a target that builds makes the same outputs, so a job that needs them takes those of the first.
    """
    ids = {job.id: shard_ids(job.id, 1 if job.untested else shards[job.id]) for job in jobs}
    needed = {ids[job.needs.id][0] for job in jobs if job.needs}
    return [
        replace(
            job,
            id=shard_id,
            is_needed=shard_id in needed,
            shard=shard,
            shards=len(ids[job.id]),
            needs=job.needs and NeededJob(ids[job.needs.id][0], ""),
        )
        for job in jobs
        for shard, shard_id in enumerate(ids[job.id], 1)
    ]


def jobs_for_build(matrix: Matrix, definitions: Sequence[JobDefinition], options: BuildOptions) -> list[Job]:
    """The jobs of `ci-bot build`. They run on this machine, whatever GPU it has or lacks, and leave out their tests."""
    available = AvailableRunners((Runner(name=THIS_MACHINE, labels=()),), "", is_this_machine=True)
    jobs = assign_runners(matrix, definitions, available, replace(options, skip_test=True))
    return grant_secrets(jobs, secrets_asked_for(matrix))


def _assign_runner(
    matrix: Matrix, definition: JobDefinition, available: AvailableRunners, options: BuildOptions
) -> Job:
    candidates = _candidates(matrix, definition, available)
    recipe = definition.recipe
    gpus = int(bool(recipe.test or recipe.bench)) if recipe.gpus is None else recipe.gpus
    able = _able_runners(definition, candidates, gpus)
    goes_without_gpu = options.skip_test or (gpus > 0 and not able and definition.builds_without_gpu)
    if goes_without_gpu:
        why = "tests are skipped" if options.skip_test else "no runner has its GPU, and it has `if_no_gpu: build`"
        _log.debug("%s only builds, because %s.", definition.id, why)
        gpus, able = 0, _able_runners(definition, candidates, 0)
    without_gpu = [runner for runner in candidates if runner.arch is None]
    # A job that needs no GPU prefers a runner without one. A job that no runner can take still gets the first
    # candidate, and `no_runner` says why it cannot start.
    return Job(
        id=definition.id,
        target=definition.target,
        archs=definition.archs,
        recipe=definition.recipe.model_copy(update={"test": None}) if goes_without_gpu else definition.recipe,
        runner=[*([] if gpus else without_gpu), *able, *candidates][0],
        per_arch=definition.per_arch,
        axes=definition.axes,
        gpus=gpus,
        untested=goes_without_gpu and bool(definition.recipe.test),
        needs=NeededJob(definition.needs, "") if definition.needs else None,
        is_advisory=definition.is_advisory,
        ignore=definition.ignore,
        matrix_file=matrix.places.file,
        epoch=available.epoch,
        quarantine=available.quarantine if definition.recipe.test and not goes_without_gpu else {},
        options=options,
        no_runner=_why_no_runner(matrix, definition, available, gpus) if gpus and not able else "",
    )


def _candidates(matrix: Matrix, definition: JobDefinition, available: AvailableRunners) -> Sequence[Runner]:
    """The runners that the job may go to: the one that its target names, or else all of them."""
    if definition.runner is None or available.is_this_machine:
        return available.runners
    names = {runner.name: runner for runner in available.runners}
    if definition.runner not in names:
        message = f"the policy has no runner {quoted(definition.runner)}. {suggestion(definition.runner, names)}"
        raise matrix.error(definition.target, "runner", message)
    return [names[definition.runner]]


def _able_runners(definition: JobDefinition, runners: Sequence[Runner], gpus: int) -> list[Runner]:
    """The runners that have enough GPUs and can run the job's machine code. An exact match of architecture is first."""
    able = [runner for runner in runners if runner.gpus >= gpus and runner.can_run(definition.archs)]
    numbers = {arch.number for arch in definition.archs}
    return sorted(able, key=lambda runner: not (runner.gpu and runner.gpu.number in numbers))


def _why_no_runner(matrix: Matrix, definition: JobDefinition, available: AvailableRunners, gpus: int) -> str:
    archs = " or ".join(arch.sm for arch in definition.archs)
    need = f"{definition.id} needs {'a GPU' if gpus == 1 else f'{gpus} GPUs'} for {archs}"
    if available.is_this_machine:
        cause, remedy = "this machine has no such", "Choose other jobs with --stage-list, or add --skip-test"
    elif definition.runner:
        cause, remedy = f"the runner {quoted(definition.runner)} has no such", "Name another runner, or narrow `archs`"
    else:
        cause, remedy = "no runner of the policy has such", "Add a runner, or narrow `archs`"
    if definition.recipe.builds:
        otherwise = "`if_no_gpu: build` would build it without its test"
    else:
        otherwise = "`if_no_gpu` cannot help: it builds nothing"
    message = f"{need}, and {cause} hardware. {remedy}. {otherwise}."
    return str(matrix.error(definition.target, "bench" if definition.recipe.bench else "test", message))

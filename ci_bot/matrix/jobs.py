"""Gives each cell its runner, which makes it a job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci_bot.errors import quoted, suggestion
from ci_bot.matrix.definitions import JobDefinition
from ci_bot.matrix.schema import Matrix
from ci_bot.model.job import BuildOptions, Job, NeededJob
from ci_bot.model.runner import THIS_MACHINE, Runner
from ci_bot.policy import Policy


@dataclass(frozen=True)
class AvailableRunners:
    """The runners that jobs can go to."""

    runners: tuple[Runner, ...]
    epoch: str
    #: One machine takes every job, whichever runner a target names.
    is_this_machine: bool = False

    @classmethod
    def of(cls, policy: Policy, this_machine: Runner | None = None) -> "AvailableRunners":
        return cls((this_machine,) if this_machine else policy.runners, policy.epoch, this_machine is not None)


def assign_runners(
    matrix: Matrix, cells: Sequence[JobDefinition], fleet: AvailableRunners, options: BuildOptions
) -> list[Job]:
    """A job for each cell, without its fingerprint. `--skip-test` leaves nothing of a cell that only tests."""
    kept = [cell for cell in cells if cell.recipe.builds or not options.skip_test]
    return [_job(matrix, cell, fleet, options) for cell in kept]


def jobs_for_build(matrix: Matrix, cells: Sequence[JobDefinition], options: BuildOptions) -> list[Job]:
    """For `ci-bot build`: on this machine, whatever it has, and without tests."""
    fleet = AvailableRunners((Runner(name=THIS_MACHINE, labels=()),), "", is_this_machine=True)
    return assign_runners(matrix, cells, fleet, replace(options, skip_test=True))


def _job(matrix: Matrix, cell: JobDefinition, fleet: AvailableRunners, options: BuildOptions) -> Job:
    candidates = _candidates(matrix, cell, fleet)
    gpus = int(bool(cell.recipe.test)) if cell.recipe.gpus is None else cell.recipe.gpus
    able = _able(cell, candidates, gpus)
    goes_without_gpu = options.skip_test or (gpus > 0 and not able and cell.builds_without_gpu)
    if goes_without_gpu:
        gpus, able = 0, _able(cell, candidates, 0)
    without_gpu = [runner for runner in candidates if runner.arch is None]
    return Job(
        id=cell.id,
        target=cell.target,
        archs=cell.archs,
        recipe=cell.recipe.model_copy(update={"test": None}) if goes_without_gpu else cell.recipe,
        runner=[*([] if gpus else without_gpu), *able, *candidates][0],
        per_arch=cell.per_arch,
        axes=cell.axes,
        gpus=gpus,
        untested=goes_without_gpu and bool(cell.recipe.test),
        needs=NeededJob(cell.needs, "") if cell.needs else None,
        ignore=cell.ignore,
        matrix_file=matrix.places.file,
        epoch=fleet.epoch,
        options=options,
        no_runner=_why_no_runner(matrix, cell, fleet, gpus) if gpus and not able else "",
    )


def _candidates(matrix: Matrix, cell: JobDefinition, fleet: AvailableRunners) -> Sequence[Runner]:
    if cell.runner is None or fleet.is_this_machine:
        return fleet.runners
    names = {runner.name: runner for runner in fleet.runners}
    if cell.runner not in names:
        message = f"the policy has no runner {quoted(cell.runner)}. {suggestion(cell.runner, names)}"
        raise matrix.error(cell.target, "runner", message)
    return [names[cell.runner]]


def _able(cell: JobDefinition, runners: Sequence[Runner], gpus: int) -> list[Runner]:
    """The runners that can run the cell's machine code, those with its very architecture first."""
    able = [runner for runner in runners if runner.gpus >= gpus and runner.can_run(cell.archs)]
    numbers = {arch.number for arch in cell.archs}
    return sorted(able, key=lambda runner: not (runner.gpu and runner.gpu.number in numbers))


def _why_no_runner(matrix: Matrix, cell: JobDefinition, fleet: AvailableRunners, gpus: int) -> str:
    need = f"{cell.id} needs {'a GPU' if gpus == 1 else f'{gpus} GPUs'} for {' or '.join(a.sm for a in cell.archs)}"
    if fleet.is_this_machine:
        cause, remedy = "this machine has no such", "Choose other jobs with --stage-list, or add --skip-test"
    elif cell.runner:
        cause, remedy = f"the runner {quoted(cell.runner)} has no such", "Name another runner, or narrow `archs`"
    else:
        cause, remedy = "no runner of the policy has such", "Add a runner, or narrow `archs`"
    otherwise = (
        "`if_no_gpu: build` would build it" if cell.recipe.builds else "`if_no_gpu` cannot help: it builds nothing"
    )
    message = f"{need}, and {cause} hardware. {remedy}. {otherwise}{' without its test' if cell.recipe.builds else ''}."
    return str(matrix.error(cell.target, "test", message))

"""Which jobs a `run` chooses, through `--archs`, `--stage-list` and `--gpu-type`."""

from collections.abc import Collection, Sequence

from ci_bot.commands.types import RunCommand
from ci_bot.errors import InputError, listed, quoted, suggestion
from ci_bot.model.arch import Arch
from ci_bot.model.job import Job
from ci_bot.model.required import check_names, is_named


def select(command: RunCommand, jobs: Sequence[Job]) -> set[str]:
    """The ids of the jobs that pass every filter. The builds that these jobs need are added by `decide_reuse`."""
    check_names(command.job_patterns, jobs)
    runners = {job.runner.name.casefold() for job in jobs}
    wanted_runners = {name.casefold() for name in command.runner_names}
    if unknown := min(wanted_runners - runners, default=None):
        raise InputError(f"No job goes to a runner {quoted(unknown)}. {suggestion(unknown, sorted(runners))}")
    wanted_archs = _matching_archs(command.archs, {arch for job in jobs for arch in job.archs})
    chosen = {
        job.id
        for job in jobs
        if (not command.job_patterns or any(is_named(pattern, job) for pattern in command.job_patterns))
        and (not wanted_runners or job.runner.name.casefold() in wanted_runners)
        and (not command.archs or wanted_archs.intersection(job.archs))
    }
    if not chosen:
        known = listed(job.id for job in jobs) or "none"
        raise InputError(f"These flags together select no job. The jobs are: {known}.")
    return chosen


def _matching_archs(asked: Sequence[Arch], present: Collection[Arch]) -> set[Arch]:
    """The matrix's architectures that are meant. For example, `9.0` means `9.0a` if the matrix has no plain `9.0`."""
    matching: set[Arch] = set()
    for arch in asked:
        same_number = [other for other in present if other.number == arch.number]
        exact = [other for other in same_number if other.suffix == arch.suffix]
        matching.update(exact if exact or arch.suffix else same_number)
    if asked and not matching:
        known = ", ".join(dict.fromkeys(arch.dotted for arch in sorted(present)))
        raise InputError(f"No job is for {listed(arch.dotted for arch in asked)}. Choose from: {known}.")
    return matching

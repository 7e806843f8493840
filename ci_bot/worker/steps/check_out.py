"""Gives the job its workspace: a checkout of its inputs or, under `ci-bot build`, the working tree."""

from collections.abc import Sequence

from ci_bot import globs
from ci_bot.errors import quoted
from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.workspace import CheckoutWorkspaces


def run(running: RunningJob) -> None:
    if isinstance(running.workspaces, CheckoutWorkspaces):
        running.announce("checking out")
    running.open_workspace()
    running.add_warnings(running.workspace.warnings)
    _require_a_file_for_each_pattern(running.job.recipe, running.workspace.paths)


def _require_a_file_for_each_pattern(recipe: Recipe, paths: Sequence[str]) -> None:
    """The patterns were also checked when the job was planned, but the plan cannot look inside a submodule."""
    problems = [
        Problem(f"`{key}`: {quoted(pattern)} matches no file. Check its spelling.")
        for key, patterns in (("sources", recipe.sources), ("archives", recipe.archives))
        for pattern in patterns
        if not pattern.startswith("!") and not globs.select([pattern], paths)
    ]
    if problems:
        raise JobFailed(*problems)

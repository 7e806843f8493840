"""Compiles sources as a job would, to see what works before anything relies on it."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ci_bot.compile.build import check_compilers, compile_jobs
from ci_bot.compile.order import CompileOrder
from ci_bot.errors import EnvironmentFault
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.model.job import Job
from ci_bot.model.recipe import Recipe
from ci_bot.policy import HOSTED_RUNNER

#: The limit on trial compiles. Adopting the bot should take minutes, however long the project's whole build is.
TIME_LIMIT_SECONDS = 60


def try_compiling(
    root: Path, paths: Sequence[str], trials: Sequence[tuple[Recipe, Arch]], seconds: float, cache: Path | None
) -> dict[int, Problem | None]:
    """Compiles each trial, which is a recipe and an architecture, for at most `seconds` in all.

    The result maps the index of each trial that ended in time to its first error, or to None if it compiled. Raises
    EnvironmentFault if this machine cannot compile at all.
    """
    jobs = [Job(str(number), "trial", (arch,), recipe, HOSTED_RUNNER) for number, (recipe, arch) in enumerate(trials)]
    check_compilers(jobs)
    outcomes = {}
    deadline, env = time.monotonic() + seconds, dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
        orders = [CompileOrder(job, root, paths, Path(tempfile.mkdtemp(dir=scratch)), env, deadline) for job in jobs]
        with closing(compile_jobs(orders, fail_fast=False, parallelism=None, cache=cache)) as results:
            for order, compiled in results:
                if time.monotonic() >= deadline:
                    break
                if compiled.fault:
                    raise EnvironmentFault(compiled.problems[0].message)
                outcomes[int(order.job.id)] = next(iter(compiled.problems), None)
    return outcomes

"""Runs jobs on this machine: their compiles in one pool, and then their commands, one job at a time.

A project's build takes every core, its tests take the GPU, and both install into the one Python environment. A `setup`
can change the machine too, so a job that has one takes all its steps in one go, with no other job between them.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from ci_bot.compile.build import compile_jobs
from ci_bot.errors import BotError
from ci_bot.folders import locked_folder, remove_tree
from ci_bot.machine.gpu import CudaDriver
from ci_bot.model.job import Job
from ci_bot.model.result import JobResult
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.folder import build_failed
from ci_bot.worker.host import RunnerLimits
from ci_bot.worker.listener import JobListener
from ci_bot.worker.ownership import UNFINISHED, require_own
from ci_bot.worker.source import CommitSource, WorkingTree
from ci_bot.worker.steps import JobRun
from ci_bot.worker.workspace import Checkouts, InPlace


def run_jobs(
    jobs: Sequence[Job],
    source: WorkingTree | CommitSource,
    out: Path,
    *,
    received: Mapping[str, Path] = MappingProxyType({}),
    fail_fast: bool,
    parallelism: int | None = None,
    cache: Path | None,
    listener: JobListener,
    host: RunnerLimits = RunnerLimits(),  # noqa: B008 - it is frozen
) -> list[JobResult]:
    """Replaces each `out/<job id>/`, and returns the results in the order of `jobs`. A job's failure is a result.

    A job with `needs` takes the outputs of a job among `jobs`, or else the folder `received[job.needs.id]`.
    """
    out = out.resolve()
    workspaces = InPlace(source, out) if isinstance(source, WorkingTree) else Checkouts(source)
    runs = {job.id: JobRun(job, workspaces, out, listener, host) for job in jobs}
    folders = {**received, **{job_id: run.folder.final for job_id, run in runs.items()}}
    batch = _Batch(runs, folders, fail_fast, parallelism, cache, listener)

    def say_that_they_wait() -> None:
        for job in jobs:
            listener.step(job, "waiting for another run to finish")

    with ExitStack() as stack:
        for folder in sorted({out, source.scratch.resolve()} if isinstance(source, CommitSource) else {out}):
            stack.enter_context(locked_folder(folder, say_that_they_wait))
        if host.out_is_the_users:
            require_own(out, runs)
        remove_tree(out / UNFINISHED)
        stack.callback(remove_tree, out / UNFINISHED)
        stack.callback(workspaces.close)
        batch.run_stage([run for run in runs.values() if not run.job.needs])
        batch.run_stage([run for run in runs.values() if run.job.needs])
    return [run.result for run in runs.values()]


@dataclass
class _Batch:
    runs: Mapping[str, JobRun]
    folders: Mapping[str, Path]
    fail_fast: bool
    parallelism: int | None
    cache: Path | None
    listener: JobListener

    def run_stage(self, runs: Sequence[JobRun]) -> None:
        for run in runs:
            if run.job.needs and (build := self.runs.get(run.job.needs.id)) and build.result.state == "failed":
                with run.attempt():
                    raise build_failed(run.job.needs, "it failed", *build.result.problems[:1])
        pooled = [run for run in runs if run.job.recipe.sources and not run.job.recipe.setup]
        self._prepare_and_compile(pooled)
        for run in self._still_wanted(runs):
            if run not in pooled:
                self._prepare_and_compile([run])
            if not run.has_ended:
                with run.attempt():
                    run.complete()

    def _prepare_and_compile(self, runs: Sequence[JobRun]) -> None:
        for run in self._still_wanted(runs):
            with run.attempt():
                run.prepare(self.folders)
        compiling = [run for run in runs if run.job.recipe.sources]
        try:
            self._compile(list(self._still_wanted(compiling)))
        except (BotError, OSError) as error:
            # The pool itself could not work, as when the disk has no room for its scratch folder.
            for run in self._still_wanted(compiling):
                with run.attempt():
                    raise error

    def _compile(self, runs: Sequence[JobRun]) -> None:
        """Jobs that have nothing else to do end here, while the others still compile."""
        if not runs:
            return
        compiles = compile_jobs(
            [run.order() for run in runs],
            fail_fast=self.fail_fast,
            parallelism=self.parallelism,
            cache=self.cache,
            on_progress=lambda job, done, total: self.listener.step(job, f"compiling {done}/{total}"),
        )
        with CudaDriver(machine_environment(runs[0].job, os.environ)) as driver, closing(compiles):
            for order, compiled in compiles:
                run, recipe = self.runs[order.job.id], order.job.recipe
                with run.attempt():
                    run.take(compiled)
                    if not (run.has_ended or recipe.command or recipe.test or run.job.gpus):
                        run.complete(driver)
                if self._must_stop():
                    return

    def _still_wanted(self, runs: Sequence[JobRun]) -> Iterator[JobRun]:
        """Those that have not ended. After a failure under fail-fast, it cancels them instead."""
        for run in runs:
            if run.has_ended:
                continue
            if self._must_stop():
                run.cancel()
            else:
                yield run

    def _must_stop(self) -> bool:
        return self.fail_fast and any(run.result.state == "failed" for run in self.runs.values())

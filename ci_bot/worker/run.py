"""Takes jobs through their steps on this machine, and decides which job goes when.

The jobs' `sources` compile first, all in one pool. Then the jobs go on one at a time, because a project's own build
takes every core, its tests take the GPU, and both install into the same Python environment. A `setup` can change the
machine too, so a job that has one stays out of the pool and takes all its steps with no other job between them.
"""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

from ci_bot.errors import BotError
from ci_bot.folders import locked_folder, remove_tree
from ci_bot.machine.gpu import CudaDriver
from ci_bot.model.job import Job
from ci_bot.model.result import JobResult
from ci_bot.worker import steps
from ci_bot.worker.ending import cancel_job, end_job, working_on
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.folder import UNFINISHED, build_failed
from ci_bot.worker.host import RunnerLimits
from ci_bot.worker.listener import JobListener
from ci_bot.worker.ownership import require_own_folders
from ci_bot.worker.running_job import RunningJob
from ci_bot.worker.source import CommitSource, WorkingTree
from ci_bot.worker.steps.compile_sources import compile_in_one_pool, record_outcome
from ci_bot.worker.workspace import CheckoutWorkspaces, InPlaceWorkspaces

_log = logging.getLogger(__name__)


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
    spare: Callable[[Sequence[JobResult]], Collection[str]] = lambda builds: (),
) -> list[JobResult]:
    """Runs the jobs, and returns their results in the order of `jobs`. A job that fails raises nothing.

    Each job replaces the folder `out/<job id>/`. A job with `needs` gets the outputs of the needed job if that is among
    `jobs`, and otherwise those in the folder `received[job.needs.id]`. The same goes for a benchmark's baseline.
    When the jobs without `needs` have ended, `spare` gets their results, and gives the ids of the other jobs that are
    not to run. Those have no result.
    """
    out = out.resolve()
    workspaces = InPlaceWorkspaces(source, out) if isinstance(source, WorkingTree) else CheckoutWorkspaces(source)
    base = next((job.base_commit for job in jobs if job.base_commit), "")
    of_base = CheckoutWorkspaces(replace(source, revision=base)) if isinstance(source, CommitSource) else workspaces
    folders = {**received, **{job.id: out / job.id for job in jobs}}
    by_id = {
        job.id: RunningJob(job, of_base if job.base_commit else workspaces, out, folders, listener, host, cache)
        for job in jobs
    }
    scheduler = _Scheduler(by_id, fail_fast, parallelism, cache, listener)

    def announce_waiting() -> None:
        for job in jobs:
            listener.step(job, "waiting for another run to finish")

    with ExitStack() as stack:
        for folder in sorted({out, source.scratch.resolve()} if isinstance(source, CommitSource) else {out}):
            stack.enter_context(locked_folder(folder, announce_waiting))
        if host.out_may_hold_user_files:
            require_own_folders(out, by_id)
        remove_tree(out / UNFINISHED)
        stack.callback(remove_tree, out / UNFINISHED)
        workspaces.clear()
        stack.callback(workspaces.clear)
        builds = [running for running in by_id.values() if not running.job.needs]
        # The base is built apart from the change, and in the same folders, so that the same code gives the same bytes.
        scheduler.run_group([running for running in builds if not running.job.base_commit])
        if base:
            workspaces.clear()
            scheduler.run_group([running for running in builds if running.job.base_commit])
            of_base.clear()
        for job_id in spare([running.result for running in builds]):
            del by_id[job_id]
        scheduler.run_group([running for running in by_id.values() if running.job.needs])
    return [running.result for running in by_id.values()]


@dataclass
class _Scheduler:
    """Decides which job has the machine next, and cancels the rest when fail-fast asks for that."""

    #: The jobs of both groups: those without `needs`, which run first, and those with it.
    by_id: Mapping[str, RunningJob]
    fail_fast: bool
    parallelism: int | None
    cache: Path | None
    listener: JobListener

    def run_group(self, jobs: Sequence[RunningJob]) -> None:
        """Takes jobs that do not need one another through all their steps."""
        self._fail_those_whose_build_failed(jobs)
        pooled = [running for running in jobs if running.job.recipe.sources and not running.job.recipe.setup]
        self._run_through_compiling(pooled)
        for running in self._still_to_run(jobs):
            if running not in pooled:
                self._run_through_compiling([running])
            if not running.has_ended:
                with working_on(running):
                    _run_to_the_end(running)

    def _fail_those_whose_build_failed(self, jobs: Sequence[RunningJob]) -> None:
        for running in jobs:
            needed = running.job.needs
            if needed and (build := self.by_id.get(needed.id)) and build.result.state == "failed":
                with working_on(running):
                    raise build_failed(needed, "it failed", *build.result.problems[:1])

    def _run_through_compiling(self, jobs: Sequence[RunningJob]) -> None:
        """Takes each job through the steps before compiling, and then compiles the sources of all of them together."""
        for running in self._still_to_run(jobs):
            with working_on(running):
                running.folder.staging.mkdir(parents=True)
                steps.run_steps(steps.BEFORE_COMPILING, running)
        with_sources = [running for running in jobs if running.job.recipe.sources]
        try:
            self._compile(list(self._still_to_run(with_sources)))
        except (BotError, OSError) as error:
            # The pool itself could not work, as when the disk has no room for its scratch folder.
            for running in self._still_to_run(with_sources):
                with working_on(running):
                    raise error

    def _compile(self, jobs: Sequence[RunningJob]) -> None:
        """A job that has only light steps left also ends here, while the others are still compiling."""
        if not jobs:
            return
        _log.debug("One pool compiles the sources of %d jobs.", len(jobs))
        # A `setup` can write a secret into a header, and other jobs can read what the cache keeps of the compile.
        cache = None if any(running.job.recipe.secrets and running.job.recipe.setup for running in jobs) else self.cache
        outcomes = compile_in_one_pool(
            jobs, fail_fast=self.fail_fast, parallelism=self.parallelism, cache=cache, listener=self.listener
        )
        first = jobs[0].job
        shared_driver = nullcontext() if first.runner.launcher else CudaDriver(machine_environment(first, os.environ))
        with shared_driver as driver, closing(outcomes):
            for order, compiled in outcomes:
                running = self.by_id[order.job.id]
                with working_on(running):
                    record_outcome(running, compiled)
                    if compiled.cancelled:
                        cancel_job(running)
                    elif steps.has_only_light_steps_after_compiling(running.job):
                        running.shared_driver = driver
                        _run_to_the_end(running)
                if self._must_stop():
                    return

    def _still_to_run(self, jobs: Sequence[RunningJob]) -> Iterator[RunningJob]:
        """Yields the jobs that have not ended. After a required job fails under fail-fast, it cancels them."""
        for running in jobs:
            if running.has_ended:
                continue
            if self._must_stop():
                _log.debug("Fail-fast cancels the job %s, because another job has failed.", running.job.id)
                cancel_job(running)
            else:
                yield running

    def _must_stop(self) -> bool:
        failed = (running.job for running in self.by_id.values() if running.result.state == "failed")
        return self.fail_fast and any(not job.is_advisory for job in failed)


def _run_to_the_end(running: RunningJob) -> None:
    # Jobs with the same inputs share a checkout. If another job has run a script there since this job compiled, that
    # checkout has been discarded, and this makes a new one.
    if not running.has_nothing_left:
        running.open_workspace()
    steps.run_steps(steps.AFTER_COMPILING, running)
    end_job(running, failure=None)

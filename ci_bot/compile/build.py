"""Compiles the `sources` of any number of jobs. Cache hits are written first, and all the misses share one pool."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from ci_bot.compile.cache import CacheFolder, size_limit
from ci_bot.compile.compiler_choice import SharedCompilers, compiler_of, require_compiler
from ci_bot.compile.cubin_task import CubinTask
from ci_bot.compile.job_compilation import JobCompilation
from ci_bot.compile.order import CompiledJob, CompileOrder
from ci_bot.compile.pool import CompilePool, PendingCompile
from ci_bot.compile.slot import CompileSlot
from ci_bot.compile.toolkit import find_toolkit
from ci_bot.machine import capacity
from ci_bot.model.job import Job

_log = logging.getLogger(__name__)

#: A callback that is given a job, how many of its cubins have ended, and how many it has in all.
Progress = Callable[[Job, int, int], None]


def check_compilers(jobs: Sequence[Job], environ: Mapping[str, str] = os.environ) -> None:
    """Raises an error if this machine cannot compile one of the jobs, for example because it has no toolkit.

    A job that asks for a toolkit is left out, because it gets that toolkit only when it runs.
    """
    for job in (job for job in jobs if job.recipe.sources):
        if not job.recipe.asks_for_toolkit:
            check_compiler(job, {**environ, **job.runner.env, **job.recipe.env})
        size_limit(environ)


def check_compiler(job: Job, env: Mapping[str, str]) -> None:
    """Raises an error unless the toolkit that these variables lead to can compile the job."""
    toolkit = find_toolkit(env)
    require_compiler(toolkit, compiler_of(job), job, env)
    if "sass" in job.options.dump:
        toolkit.program("nvdisasm", env)


def names_its_toolkit(job: Job) -> bool:
    """Whether the job's target or its runner sets CUDA_HOME."""
    return bool({**job.runner.env, **job.recipe.env}.get("CUDA_HOME"))


def compile_jobs(
    orders: Sequence[CompileOrder],
    *,
    fail_fast: bool,
    parallelism: int | None,
    cache: Path | None,
    on_progress: Progress = lambda job, done, total: None,
) -> Generator[tuple[CompileOrder, CompiledJob], None, None]:
    """Yields each job as soon as it ends, while the others go on compiling. Closing the generator stops them.

    With `fail_fast`, the first problem of a job that is not advisory stops every job. `parallelism` is the most
    compiles that run at once, by default one for each core. `cache` is the compile cache's folder, or None to build
    without it.
    """
    cache_folder = CacheFolder(cache, size_limit(os.environ)) if cache else None
    build = _Build(fail_fast, on_progress)
    try:
        with CompileSlot() as slot:
            shared = SharedCompilers(cache_folder, slot)
            pending = [miss for order in orders for miss in build.plan(order, shared, slot)]
        threads, memory_bytes = parallelism or capacity.cores(), capacity.free_memory()
        _log.debug("The pool runs up to %d compiles at once, within %.1f GiB.", threads, memory_bytes / (1 << 30))
        with CompilePool(pending, threads, memory_bytes, build.stop, build.ended.put):
            for _ in orders:
                if isinstance(job := build.ended.get(), BaseException):
                    raise job
                yield job.order, job.summary()
    finally:
        if cache_folder:
            cache_folder.trim()


class _Build:
    """Keeps track of one call of `compile_jobs`: which jobs have ended, and whether the rest should stop."""

    def __init__(self, fail_fast: bool, on_progress: Progress) -> None:
        self.stop = threading.Event()
        #: Receives each job when its last cubin ends, and any exception that crashes a thread of the pool.
        self.ended: SimpleQueue[JobCompilation | BaseException] = SimpleQueue()
        self._fail_fast = fail_fast
        self._on_progress = on_progress
        self._ended_tasks: Counter[JobCompilation] = Counter()
        self._lock = threading.Lock()

    def plan(self, order: CompileOrder, shared: SharedCompilers, slot: CompileSlot) -> list[PendingCompile]:
        """Writes the job's cubins that are in the compile cache, and returns the compiles that are left to do."""
        job, options = JobCompilation(order, shared, self.stop), order.job.options
        if job.problem and self._fail_fast and not order.job.is_advisory:
            self.stop.set()
        if not job.tasks:
            self.ended.put(job)
        pending = []
        # The pool starts the slowest compile first, and keeps this order among those that were never timed. For them, a
        # larger source is taken to be slower.
        for task in sorted(job.tasks, key=lambda task: -shared.files.size(order.root, task.source)):
            # Disassembling is slow, so with a SASS dump even a cache hit goes through the pool.
            if "sass" not in options.dump and task.restore(slot):
                self._count_ended(job, task)
                continue
            # Two compiles with the same cache key run one after the other, so that the second is a hit.
            locks = [task.key, "one at a time" if "parallel_compile" in options.disable else ""]
            run = partial(self._run, job, task)
            pending.append(PendingCompile(run, task.cost.seconds, task.cost.peak_bytes, frozenset(filter(None, locks))))
        _log.debug("Job %s has %d cubins, and %d of them go to the pool.", order.job.id, len(job.tasks), len(pending))
        return pending

    def _run(self, job: JobCompilation, task: CubinTask, slot: CompileSlot) -> None:
        task.run(slot)
        self._count_ended(job, task)

    def _count_ended(self, job: JobCompilation, task: CubinTask) -> None:
        if task.problem and self._fail_fast and not job.order.job.is_advisory:
            self.stop.set()
        with self._lock:
            self._ended_tasks[job] += 1
            if task.done or task.problem:
                self._on_progress(job.order.job, self._ended_tasks[job], len(job.tasks))
            if self._ended_tasks[job] == len(job.tasks):
                self.ended.put(job)

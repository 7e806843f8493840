"""Compiles the `sources` of any number of jobs: what the cache has at once, and the rest in one pool."""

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

#: Hears of a job, its cubins that are done, and all its cubins.
Progress = Callable[[Job, int, int], None]


def check_compilers(jobs: Sequence[Job], environ: Mapping[str, str] = os.environ) -> None:
    """Raises what would stop these jobs from compiling on this machine."""
    for job in (job for job in jobs if job.recipe.sources):
        env = {**environ, **job.runner.env, **job.recipe.env}
        toolkit = find_toolkit(env)
        require_compiler(toolkit, compiler_of(job), job, env)
        if "sass" in job.options.dump:
            toolkit.program("nvdisasm", env)
        size_limit(environ)


def names_its_toolkit(job: Job) -> bool:
    return bool({**job.runner.env, **job.recipe.env}.get("CUDA_HOME"))


def compile_jobs(
    orders: Sequence[CompileOrder],
    *,
    fail_fast: bool,
    parallelism: int | None,
    cache: Path | None,
    on_progress: Progress = lambda job, done, total: None,
) -> Generator[tuple[CompileOrder, CompiledJob], None, None]:
    """Yields each job as it ends, while the others go on. Closing the generator ends them."""
    cache_folder = CacheFolder(cache, size_limit(os.environ)) if cache else None
    build = _Build(fail_fast, on_progress)
    try:
        with CompileSlot() as slot:
            shared = SharedCompilers(cache_folder, slot)
            pending = [miss for order in orders for miss in build.plan(order, shared, slot)]
        with CompilePool(pending, parallelism or capacity.cores(), capacity.free_memory(), build.stop, build.ended.put):
            for _ in orders:
                if isinstance(job := build.ended.get(), BaseException):
                    raise job
                yield job.order, job.summary()
    finally:
        if cache_folder:
            cache_folder.trim()


class _Build:
    def __init__(self, fail_fast: bool, on_progress: Progress) -> None:
        self.stop = threading.Event()
        self.ended: SimpleQueue[JobCompilation | BaseException] = SimpleQueue()
        self._fail_fast = fail_fast
        self._on_progress = on_progress
        self._ended_tasks: Counter[JobCompilation] = Counter()
        self._lock = threading.Lock()

    def plan(self, order: CompileOrder, shared: SharedCompilers, slot: CompileSlot) -> list[PendingCompile]:
        """Restores what the cache has, and returns what is left to do."""
        job, options = JobCompilation(order, shared, self.stop), order.job.options
        if job.problem and self._fail_fast:
            self.stop.set()
        if not job.tasks:
            self.ended.put(job)
        pending = []
        # Of compiles that were never measured, the larger source goes first.
        for task in sorted(job.tasks, key=lambda task: -shared.files.size(order.root, task.source)):
            # Disassembling is slow enough for the pool.
            if "sass" not in options.dump and task.restore(slot):
                self._count_ended(job, task)
                continue
            locks = [task.key, "one at a time" if "parallel_compile" in options.disable else ""]
            run = partial(self._run, job, task)
            pending.append(PendingCompile(run, task.cost.seconds, task.cost.peak_bytes, frozenset(filter(None, locks))))
        return pending

    def _run(self, job: JobCompilation, task: CubinTask, slot: CompileSlot) -> None:
        task.run(slot)
        self._count_ended(job, task)

    def _count_ended(self, job: JobCompilation, task: CubinTask) -> None:
        if task.problem and self._fail_fast:
            self.stop.set()
        with self._lock:
            self._ended_tasks[job] += 1
            if task.done or task.problem:
                self._on_progress(job.order.job, self._ended_tasks[job], len(job.tasks))
            if self._ended_tasks[job] == len(job.tasks):
                self.ended.put(job)

"""Splits one job into a task for each cubin, and sums the tasks up when they have ended."""

import threading
from collections.abc import Iterator

from ci_bot.compile.compiler_choice import JobCompilers, SharedCompilers
from ci_bot.compile.cubin_task import CubinTask
from ci_bot.compile.diagnostics import without_ptxas_report
from ci_bot.compile.failures import FailureRecorder
from ci_bot.compile.order import CompiledJob, CompileOrder
from ci_bot.compile.ptxas_warnings import PtxasWarnings
from ci_bot.compile.slot import StopCondition
from ci_bot.matrix.units import compile_units
from ci_bot.model.image import Problem
from ci_bot.model.result import CompileTime


class JobCompilation(FailureRecorder):
    """The compiling of one job's `sources`. `problem` is set if the job failed before any compile was queued."""

    def __init__(self, order: CompileOrder, shared: SharedCompilers, stop: threading.Event) -> None:
        super().__init__(order)
        self.tasks: list[CubinTask] = []
        self._notes: list[str] = []
        self._shared = shared
        self._planned = False
        stop_when = StopCondition(stop, order.deadline)
        with self._recording_failure():
            stop_when.check()
            compilers = JobCompilers(order, shared, stop_when)
            units = compile_units(order.job.recipe, order.paths)
            sources = dict.fromkeys(unit.source for unit in units)
            chosen = {
                (source, arch): compilers.compiler_for(source, arch) for source in sources for arch in order.job.archs
            }
            if not units:
                self._fail("`sources` matches no file that the job sees. Correct it, or widen `inputs`.")
            self.tasks = [
                CubinTask(order, compilers, chosen[unit.source, arch], unit, arch, stop_when)
                for unit in units
                for arch in order.job.archs
            ]
            self._notes = compilers.notes
            self._planned = True

    def summary(self) -> CompiledJob:
        done = [task for task in self.tasks if task.done]
        problems = tuple(self._problems())
        notes = self._notes + [f"Not cached: {task.why_not_cached}." for task in done if task.why_not_cached]
        if (cache := self._shared.cache_folder) and cache.write_error:
            notes.append(f"The compile cache in {cache.folder} cannot be written: {cache.write_error}.")
        times = [CompileTime(str(task.unit), task.arch.sm, round(task.seconds, 3), task.cached) for task in done]
        return CompiledJob(
            problems=problems,
            warnings=(*self._ptxas_warnings(done), *self._spill_warnings(done)),
            notes=tuple(dict.fromkeys(notes)),
            images=tuple(image for task in done for image in task.files.images),
            compiled=sum(not task.cached for task in done),
            cached=sum(task.cached for task in done),
            compile_times=tuple(times) if "compile_times" in self.order.job.options.dump else (),
            cancelled=not problems and not (self._planned and len(done) == len(self.tasks)),
            fault=self.fault or any(task.fault for task in self.tasks),
            files=tuple(entry for task in done for entry in task.files.entries),
            log="\n".join(self._log()),
        )

    def _problems(self) -> Iterator[Problem]:
        """The job's own problem, and the first problem of each source."""
        if self.problem:
            yield self.problem
        # A timeout ends every task that is left. Blame only those that were compiling, or if none was, the first one
        # that was waiting.
        late = [task for task in self.tasks if task.timed_out]
        passed_over = set(late) - set([task for task in late if task.began] or late[:1])
        by_source: dict[str, Problem] = {}
        for task in self.tasks:
            if task.problem and task not in passed_over:
                by_source.setdefault(task.source, task.with_variant(task.problem))
        yield from by_source.values()

    def _ptxas_warnings(self, done: list[CubinTask]) -> list[Problem]:
        warnings = PtxasWarnings()
        for task in done:
            for line in task.log.splitlines():
                warnings.read(line, task.source)
        return warnings.problems()

    def _spill_warnings(self, done: list[CubinTask]) -> Iterator[Problem]:
        arguments = self.order.job.options.enable.get("warn_register_spill")
        if arguments is None:
            return
        from ci_bot.binaries.demangle import demangle

        allowed = int(arguments[0]) if arguments else 0
        kernels = [(task, kernel) for task in done for kernel in task.files.images[0].kernels]
        spilling = [(task, kernel) for task, kernel in kernels if (kernel.spill_bytes or 0) > allowed]
        names = demangle(kernel.name for _, kernel in spilling)
        for task, kernel in spilling:
            message = f"{names[kernel.name]} spills {kernel.spill_bytes} bytes on {task.arch.sm}."
            yield task.with_variant(Problem(message, task.source, source=task.source))

    def _log(self) -> Iterator[str]:
        options = self.order.job.options
        whole = options.detailed_log or "ptxas_verbose" in options.dump
        seen = {""}
        for task in self.tasks:
            output = task.log.strip() if whole else without_ptxas_report(task.log)
            if options.detailed_log and (task.command or task.cached):
                yield f"{task.unit} for {task.arch.sm}: {task.command or 'from the cache'}"
                yield output
            elif output not in seen:
                # Variants tend to repeat one another's warnings and errors, so the same output is shown only once.
                seen.add(output)
                yield f"{task.unit} for {task.arch.sm}:\n{output}"

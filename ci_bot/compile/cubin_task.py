"""Makes one cubin: takes it from the compile cache or compiles it, and then writes its files."""

import logging
import math
import shlex
import time
from dataclasses import replace

import zstandard

from ci_bot.binaries.archive import pack_archive
from ci_bot.compile.cache_lookup import CompileCost, PackedCubin
from ci_bot.compile.compiler import CompileRequest, UnsupportedCompilerInput
from ci_bot.compile.compiler_choice import CompilerWithCache, JobCompilers
from ci_bot.compile.cubin_files import CubinFiles, UnusableCubin
from ci_bot.compile.diagnostics import is_the_machines_fault
from ci_bot.compile.failures import FailureRecorder
from ci_bot.compile.order import CompileOrder
from ci_bot.compile.slot import CompileSlot, StopCondition
from ci_bot.compile.source_files import file_clock
from ci_bot.matrix.units import CompileUnit
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem

_log = logging.getLogger(__name__)


class CubinTask(FailureRecorder):
    """The making of one cubin, which is one source with one set of macros for one architecture."""

    def __init__(
        self,
        order: CompileOrder,
        compilers: JobCompilers,
        chosen: CompilerWithCache,
        unit: CompileUnit,
        arch: Arch,
        stop_when: StopCondition,
    ) -> None:
        super().__init__(order, unit.source)
        self.unit = unit
        self.arch = arch
        self.files = CubinFiles(order.out, unit, arch)
        #: Whether its turn in the pool came and it had to be compiled.
        self.began = False
        #: Whether its files were written and passed the checks.
        self.done = False
        self.cached = False
        #: What the last compile with this key took. Until the cache tells, the compile is assumed to be the slowest.
        self.cost = CompileCost(math.inf, chosen.compiler.usual_bytes)
        self.seconds = 0.0
        self.command = ""
        self.log = ""
        self.why_not_cached = ""
        self._compilers = compilers
        self._chosen = chosen
        self._stop_when = stop_when
        self._request = CompileRequest(unit.source, arch, unit.macros, unit.instantiate)
        # `libs` is part of the key because only a real compile checks that the target opted in to its libraries.
        extra_parts = [self.files.cubin_name, *sorted(order.job.recipe.libs)]
        self.key = chosen.cache.key(self._request, extra_parts) if chosen.cache else ""

    def restore(self, slot: CompileSlot) -> bool:
        """Writes the files from the cache if it has them. Returns False if the cubin still has to be compiled.

        A task that fails or is stopped here needs no compile either, so it returns True.
        """
        with self._recording_failure():
            self._stop_when.check()
            if not self._chosen.cache:
                return False
            started = time.monotonic()
            found = self._chosen.cache.find(self.key, self.source)
            self.cost = found.cost or self.cost
            if not found.packed:
                return False
            self._write_files(found.packed, slot)
            self.cached, self.seconds = True, time.monotonic() - started
        return True

    def run(self, slot: CompileSlot) -> None:
        """Compiles the cubin, writes its files, and stores the result in the cache."""
        # Another job or another build may have compiled the same cubin while this task waited in the pool.
        if self.restore(slot):
            return
        self.began = True
        with self._recording_failure():
            if not (self._compilers.root / self.source).is_file():
                raise UnsupportedCompilerInput(
                    "it is a link that leads to no file. Mend it, and check that `inputs` covers its target."
                )
            _log.debug("Compiling %s for %s with %s.", self.unit, self.arch.sm, self._chosen.compiler.name)
            started_by_file_clock, started = file_clock(), time.monotonic()
            result = self._chosen.compiler.compile(self._request, slot, self._stop_when)
            self.seconds, self.command, self.log = time.monotonic() - started, shlex.join(result.command), result.log
            if problem := self._compilers.find_problem(result, self._chosen.compiler.name, self.source):
                self.problem, self.fault = problem, is_the_machines_fault(problem)
                return
            if not result.cubin:
                raise UnusableCubin(
                    "the compiler exited with 0 and made no cubin. Remove flags such as -ptx, -c and -dlto."
                )
            archive = pack_archive(self.files.cubin_name, result.cubin)
            packed = PackedCubin(archive, zstandard.compress(result.ptx, 1), result.log)
            self._write_files(packed, slot)
            if cache := self._chosen.cache:
                cost = CompileCost(self.seconds, result.peak_bytes)
                self.why_not_cached = cache.store(self.key, self._request, result, packed, cost, started_by_file_clock)

    def _write_files(self, packed: PackedCubin, slot: CompileSlot) -> None:
        options = self.order.job.options
        self.log = packed.log
        with self.files:
            cubin = self.files.write(packed, options)
            if "sass" in options.dump:
                nvdisasm = self._compilers.toolkit.program("nvdisasm", self.order.env)
                self.files.disassemble(cubin, nvdisasm, slot, self._stop_when)
        self.done = True

    def with_variant(self, problem: Problem) -> Problem:
        """Adds the variant's macros to the message, since the source's name does not say which variant is meant."""
        macros = ", ".join(f"{name}={value}" for name, value in self.unit.macros.items())
        return replace(problem, message=f"with {macros}: {problem.message}") if macros else problem

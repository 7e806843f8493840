"""One cubin's way: from the cache or the compiler, into its archive, and through the checks."""

import math
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import zstandard

from ci_bot.binaries.archive import pack_archive
from ci_bot.compile.compiler import CompileRequest, UnsupportedSettings
from ci_bot.compile.diagnostics import is_the_machines_fault
from ci_bot.compile.lookup import Cost, Product
from ci_bot.compile.order import CompileOrder
from ci_bot.compile.outputs import Outputs, Unusable
from ci_bot.compile.slot import Limit, Slot, Stopped, TimedOut
from ci_bot.compile.sources import file_clock
from ci_bot.compile.tools import JobTools, Tool
from ci_bot.errors import BotError, EnvironmentFault
from ci_bot.matrix.units import CompileUnit
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem


class Attempt:
    """Something that may fail a job, or be stopped before its end."""

    def __init__(self, order: CompileOrder, source: str = "") -> None:
        self.order = order
        self.source = source
        self.problem: Problem | None = None
        self.fault = False
        self.timed_out = False

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Stopped:
            pass
        except TimedOut:
            self.timed_out = True
            self._fail(f"timed out before this compiled: {self.order.timeout}")
        except BotError as error:
            self.fault = isinstance(error, EnvironmentFault)
            self._fail(str(error))
        except OSError as error:
            self.fault = True
            self._fail(f"{error.filename or 'this machine'}: {error.strerror or error}.")

    def _fail(self, message: str) -> None:
        self.problem = Problem(message, self.source, source=self.source)


class Task(Attempt):
    def __init__(
        self, order: CompileOrder, tools: JobTools, tool: Tool, unit: CompileUnit, arch: Arch, limit: Limit
    ) -> None:
        super().__init__(order, unit.source)
        self.unit = unit
        self.arch = arch
        self.outputs = Outputs(order.out, unit, arch)
        self.began = False
        self.done = False
        self.cached = False
        #: What the last compile like this one took. One that was never measured may be the longest.
        self.cost = Cost(math.inf, tool.compiler.usual_bytes)
        self.seconds = 0.0
        self.command = ""
        self.log = ""
        self.why_not_cached = ""
        self._tools = tools
        self._tool = tool
        self._limit = limit
        self._request = CompileRequest(unit.source, arch, unit.macros, unit.instantiate)
        # With `libs`, since only a compile checks them.
        name = [self.outputs.cubin_name, *sorted(order.job.recipe.libs)]
        self.key = tool.reuse.key(self._request, name) if tool.reuse else ""

    def restore(self, slot: Slot) -> bool:
        """Whether the cache has made compiling needless."""
        with self._recording_failure():
            self._limit.check()
            if not self._tool.reuse:
                return False
            started = time.monotonic()
            found = self._tool.reuse.find(self.key, self.source)
            self.cost = found.cost or self.cost
            if not found.product:
                return False
            self._deliver(found.product, slot)
            self.cached, self.seconds = True, time.monotonic() - started
        return True

    def run(self, slot: Slot) -> None:
        # Another job or another build may have compiled the same since the pool was filled.
        if self.restore(slot):
            return
        self.began = True
        with self._recording_failure():
            if not (self._tools.root / self.source).is_file():
                raise UnsupportedSettings(
                    "it is a link that leads to no file. Mend it, and check that `inputs` covers its target."
                )
            stamp, started = file_clock(), time.monotonic()
            outcome = self._tool.compiler.compile(self._request, slot, self._limit)
            self.seconds, self.command, self.log = time.monotonic() - started, shlex.join(outcome.command), outcome.log
            if problem := self._tools.problem_with(outcome, self._tool.compiler.name, self.source):
                self.problem, self.fault = problem, is_the_machines_fault(problem)
                return
            if not outcome.cubin:
                raise Unusable("the compiler exited with 0 and made no cubin. Remove flags such as -ptx, -c and -dlto.")
            archive = pack_archive(self.outputs.cubin_name, outcome.cubin)
            product = Product(archive, zstandard.compress(outcome.ptx, 1), outcome.log)
            self._deliver(product, slot)
            if reuse := self._tool.reuse:
                cost = Cost(self.seconds, outcome.peak_bytes)
                self.why_not_cached = reuse.keep(self.key, self._request, outcome, product, cost, stamp)

    def _deliver(self, product: Product, slot: Slot) -> None:
        options = self.order.job.options
        self.log = product.log
        with self.outputs:
            cubin = self.outputs.write(product, options)
            if "sass" in options.dump:
                nvdisasm = self._tools.toolkit.program("nvdisasm", self.order.env)
                self.outputs.disassemble(cubin, nvdisasm, slot, self._limit)
        self.done = True

    def placed(self, problem: Problem) -> Problem:
        """With the variant, which the file's name does not tell."""
        macros = ", ".join(f"{name}={value}" for name, value in self.unit.macros.items())
        return replace(problem, message=f"with {macros}: {problem.message}") if macros else problem

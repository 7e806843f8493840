"""Which compiler a job's source goes to, with which settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ci_bot.compile import diagnostics, libraries
from ci_bot.compile.cache import CacheFolder
from ci_bot.compile.compiler import Compiler, CompilerResult, Settings, include_folders
from ci_bot.compile.lookup import CompileCache
from ci_bot.compile.nvcc import Nvcc, require_host_compiler
from ci_bot.compile.nvrtc import Nvrtc
from ci_bot.compile.order import CompileOrder
from ci_bot.compile.slot import Limit, Slot
from ci_bot.compile.sources import SourceFiles
from ci_bot.compile.toolkit import Toolkit, find_toolkit
from ci_bot.model.image import Problem
from ci_bot.model.job import Job
from ci_bot.model.recipe import Compiler as CompilerName
from ci_bot.model.recipe import Library
from ci_bot.options import compiler_flags

# Compilers go without the variables that differ from job to job, so that jobs can share an NVRTC process.
_FOR_COMMANDS = {
    *("TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CI_BOT_ARCH", "CI_BOT_SM"),
    *("CI_BOT_OUT", "CI_BOT_IN", "PWD", "GITHUB_WORKSPACE"),
}


def compiler_of(job: Job) -> CompilerName:
    return job.options.compiler or job.recipe.compiler


def require_compiler(toolkit: Toolkit, name: CompilerName, job: Job, env: Mapping[str, str]) -> None:
    toolkit.abilities(name).require(job.archs)
    if name == "nvcc":
        require_host_compiler(job.recipe.flags, env)


class Tool(NamedTuple):
    compiler: Compiler
    #: None where results are not cached.
    reuse: CompileCache | None


class Toolbox:
    """What the jobs of one build share."""

    def __init__(self, cache: CacheFolder | None, slot: Slot) -> None:
        self.cache = cache
        self.files = SourceFiles()
        self._slot = slot
        self._tools: dict[object, Tool] = {}

    def tool(self, name: CompilerName, settings: Settings, cache: CacheFolder | None, limit: Limit) -> Tool:
        if (name, settings, cache) not in self._tools:
            compiler: Compiler = Nvcc(settings) if name == "nvcc" else Nvrtc(settings)
            identity = cache and compiler.identify(self._slot, limit)
            reuse = CompileCache(cache, self.files, settings.root, identity) if cache and identity else None
            self._tools[name, settings, cache] = Tool(compiler, reuse)
        return self._tools[name, settings, cache]


class JobTools:
    def __init__(self, order: CompileOrder, toolbox: Toolbox, limit: Limit) -> None:
        self.toolkit = find_toolkit(order.env)
        self.root = order.root.resolve()
        self.notes: list[str] = []
        self._job = order.job
        self._env = order.env
        self._toolbox = toolbox
        self._limit = limit
        self._cache = None if "kernel_reuse" in order.job.options.disable else toolbox.cache
        self._tools: dict[frozenset[Library], Tool] = {}

    def tool_for(self, source: str) -> Tool:
        used = frozenset(library for library in self._job.recipe.libs if library in self._libraries_of(source))
        if used not in self._tools:
            self._tools[used] = self._make(used)
        if used and compiler_of(self._job) == "nvrtc":
            titles = " and ".join(libraries.TITLES[library] for library in sorted(used))
            self.notes.append(f"{source} includes {titles}, so nvcc compiled it and not NVRTC.")
        return self._tools[used]

    def _make(self, used: frozenset[Library]) -> Tool:
        job = self._job
        name = "nvcc" if used else compiler_of(job)
        require_compiler(self.toolkit, name, job, self._env)
        folders, link = libraries.find_nvshmem(self._env) if "nvshmem" in used else ([], [])
        settings = Settings(
            self.toolkit,
            self.root,
            (*job.recipe.include, *map(str, folders)),
            (*job.recipe.flags, *compiler_flags(job.options, name)),
            tuple(sorted(item for item in self._env.items() if item[0] not in _FOR_COMMANDS)),
            tuple(link),
        )
        tool = self._toolbox.tool(name, settings, self._cache, self._limit)
        if self._cache and not tool.reuse:
            self.notes.append(f"The compile cache is off: this {name} does not tell which headers it reads.")
        return tool

    def _libraries_of(self, source: str, headers: Sequence[str] = ()) -> dict[Library, tuple[str, str]]:
        """Each library that the source's text or these headers may lead to, with a file that names it and the name."""
        files, recipe = self._toolbox.files, self._job.recipe
        folders = [*recipe.include, *(folder for folder in include_folders(recipe.flags) if not folder.startswith("/"))]
        named = libraries.libraries_named(files, self.root, [*files.reachable(self.root, source, folders), *headers])
        return {library: (path, header) for library, path, header in reversed(list(named))}

    def problem_with(self, outcome: CompilerResult, name: CompilerName, source: str) -> Problem | None:
        """A library that the target did not ask for, or else the compiler's first error."""
        error = (
            diagnostics.first_error(outcome.log, outcome.status, name, source, self.root) if outcome.status else None
        )
        missing = error and diagnostics.missing_header(error.message)
        # An include under `#if 0` is no use of a library, so the compiler must have met it too.
        met = outcome.headers or [missing or "", *diagnostics.files_named(outcome.log)]
        for library in sorted({*filter(None, map(libraries.library_at, met))} - {*self._job.recipe.libs}):
            if named := self._libraries_of(source, outcome.headers or ()).get(library):
                remedy = f"{libraries.TITLES[library]} is opt-in: add `libs: [{library}]` to the target."
                return Problem(f"includes <{named[1]}>. {remedy}", named[0], source=source)
        if error and missing and libraries.library_of(missing) == "nvshmem":
            return replace(error, message=f"cannot find {missing}. {libraries.INSTALL_NVSHMEM}")
        if error and missing and name == "nvrtc" and not self.toolkit.include_folders:
            return replace(error, message=f"{error.message} The toolkit in {self.toolkit.home} has no headers either.")
        return error

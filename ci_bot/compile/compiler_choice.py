"""Chooses the compiler and the settings for each source of a job.

A source goes to the job's compiler, except that one which uses Thrust or NVSHMEM always goes to nvcc.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ci_bot.compile import diagnostics, libraries
from ci_bot.compile.cache import CacheFolder
from ci_bot.compile.cache_lookup import CompileCache
from ci_bot.compile.compiler import Compiler, CompilerResult, CompilerSettings, include_folders
from ci_bot.compile.nvcc import NvccCompiler, require_host_compiler
from ci_bot.compile.nvrtc import NvrtcCompiler
from ci_bot.compile.order import CompileOrder
from ci_bot.compile.slot import CompileSlot, StopCondition
from ci_bot.compile.source_files import SourceFileReader
from ci_bot.compile.toolkit import Toolkit, find_toolkit
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.model.job import Job
from ci_bot.model.recipe import INSTALLABLE_LIBRARIES, CompilerName, Library
from ci_bot.options import compiler_flags

_log = logging.getLogger(__name__)

# These variables differ from job to job. Compilers do not get them, so that jobs can share an NVRTC process.
_PER_JOB_VARIABLES = {
    *("TORCH_CUDA_ARCH_LIST", "CUDAARCHS", "CI_BOT_ARCH", "CI_BOT_SM"),
    *("CI_BOT_OUT", "CI_BOT_IN", "PWD", "GITHUB_WORKSPACE"),
}


def compiler_of(job: Job) -> CompilerName:
    """The job's compiler: the one that its options choose, or else its target's."""
    return job.options.compiler or job.recipe.compiler


def require_compiler(toolkit: Toolkit, name: CompilerName, job: Job, env: Mapping[str, str]) -> None:
    """Raises an error unless this compiler is installed and can build all of the job's architectures."""
    toolkit.abilities(name).require(job.archs)
    if name == "nvcc":
        require_host_compiler(job.recipe.all_flags, env)


class CompilerWithCache(NamedTuple):
    """A compiler that is ready to use, and the compile cache for its settings."""

    compiler: Compiler
    #: None if the cache is off, or if this compiler's results cannot be cached.
    cache: CompileCache | None


class SharedCompilers:
    """The compilers of one build. Jobs with the same settings share one, so that it is set up only once."""

    def __init__(self, cache_folder: CacheFolder | None, slot: CompileSlot) -> None:
        self.cache_folder = cache_folder
        self.files = SourceFileReader()
        self._slot = slot
        self._compilers: dict[object, CompilerWithCache] = {}

    def get(
        self, name: CompilerName, settings: CompilerSettings, cache_folder: CacheFolder | None, stop_when: StopCondition
    ) -> CompilerWithCache:
        if (name, settings, cache_folder) not in self._compilers:
            compiler: Compiler = NvccCompiler(settings) if name == "nvcc" else NvrtcCompiler(settings)
            identity = cache_folder and compiler.identify(self._slot, stop_when)
            cache = (
                CompileCache(cache_folder, self.files, settings.root, identity) if cache_folder and identity else None
            )
            self._compilers[name, settings, cache_folder] = CompilerWithCache(compiler, cache)
        return self._compilers[name, settings, cache_folder]


class JobCompilers:
    """The compilers of one job: one for each set of flags, and each combination of opt-in libraries in its sources."""

    def __init__(self, order: CompileOrder, shared: SharedCompilers, stop_when: StopCondition) -> None:
        self.toolkit = find_toolkit(order.env)
        self.root = order.root.resolve()
        self.notes: list[str] = []
        self._job = order.job
        self._env = order.env
        self._shared = shared
        self._stop_when = stop_when
        self._cache_folder = None if "kernel_reuse" in order.job.options.disable else shared.cache_folder
        self._compilers: dict[tuple[frozenset[Library], tuple[str, ...]], CompilerWithCache] = {}

    def compiler_for(self, source: str, arch: Arch) -> CompilerWithCache:
        recipe = self._job.recipe
        opted_in = (library for library in recipe.libs if library in libraries.OPT_IN)
        used = frozenset(library for library in opted_in if library in self._libraries_of(source))
        key = used, recipe.flags_for(arch)
        if key not in self._compilers:
            self._compilers[key] = self._choose(*key)
        if used and compiler_of(self._job) == "nvrtc":
            titles = " and ".join(libraries.TITLES[library] for library in sorted(used))
            self.notes.append(f"{source} includes {titles}, so nvcc compiled it and not NVRTC.")
        return self._compilers[key]

    def _choose(self, used: frozenset[Library], flags: tuple[str, ...]) -> CompilerWithCache:
        job = self._job
        name = "nvcc" if used else compiler_of(job)
        require_compiler(self.toolkit, name, job, self._env)
        folders, link = libraries.find_nvshmem(self._env) if "nvshmem" in used else ([], [])
        settings = CompilerSettings(
            self.toolkit,
            self.root,
            (*job.recipe.include, *map(str, folders)),
            (*flags, *compiler_flags(job.options, name)),
            tuple(sorted(item for item in self._env.items() if item[0] not in _PER_JOB_VARIABLES)),
            tuple(link),
        )
        chosen = self._shared.get(name, settings, self._cache_folder, self._stop_when)
        version, cache_is = self.toolkit.abilities(name).version, "on" if chosen.cache else "off"
        _log.debug("Job %s uses %s %s, with the compile cache %s.", job.id, name, version, cache_is)
        if self._cache_folder and not chosen.cache:
            self.notes.append(f"The compile cache is off: this {name} does not tell which headers it reads.")
        return chosen

    def _libraries_of(self, source: str, headers: Sequence[str] = ()) -> dict[Library, tuple[str, str]]:
        """Each opt-in library that the source, or one of these headers, may include.

        The value is the first file that includes the library, and the header's name as that file writes it.
        """
        files, recipe = self._shared.files, self._job.recipe
        folders = [
            *recipe.include,
            *(folder for folder in include_folders(recipe.all_flags) if not folder.startswith("/")),
        ]
        named = libraries.libraries_named(files, self.root, [*files.reachable(self.root, source, folders), *headers])
        return {library: (path, header) for library, path, header in reversed(list(named))}

    def find_problem(self, result: CompilerResult, name: CompilerName, source: str) -> Problem | None:
        """What is wrong with a compile, if anything: a library that is not in `libs`, or else the first error."""
        error = diagnostics.first_error(result.log, result.status, name, source, self.root) if result.status else None
        missing = error and diagnostics.missing_header(error.message)
        # An include under `#if 0` does not use a library. So a library counts only if the compiler reached it, by
        # reading one of its headers or by naming one in an error.
        met = result.headers or [missing or "", *diagnostics.files_named(result.log)]
        for library in sorted({*filter(None, map(libraries.library_at, met))} - {*self._job.recipe.libs}):
            if named := self._libraries_of(source, result.headers or ()).get(library):
                remedy = f"{libraries.TITLES[library]} is opt-in: add `libs: [{library}]` to the target."
                return Problem(f"includes <{named[1]}>. {remedy}", named[0], source=source)
        if error and missing and libraries.library_of(missing) == "nvshmem":
            return replace(error, message=f"cannot find {missing}. {libraries.INSTALL_NVSHMEM}")
        if error and missing and (absent := libraries.library_of(missing)) in INSTALLABLE_LIBRARIES:
            return replace(error, message=f"cannot find {missing}. Add `libs: [{absent}]` to the target.")
        if error and missing and name == "nvrtc" and not self.toolkit.include_folders:
            return replace(error, message=f"{error.message} The toolkit in {self.toolkit.home} has no headers either.")
        return error

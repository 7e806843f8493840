"""Reads each `.cu` file and its headers, so that `ci-bot init` can guess how to compile it."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from ci_bot import globs
from ci_bot.compile.directives import IncludeDirective, find_includes, without_comments
from ci_bot.compile.libraries import OPT_IN, library_of
from ci_bot.model.recipe import Library, Recipe
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.patterns import literal

_TEMPLATE_KERNEL = re.compile(r"\btemplate\s*<[^;{}>][^;{}]{0,2000}?\b__global__\b")
_LAUNCH = re.compile(r"<<<|\bcu(da)?Launch\w*Kernel")
#: The names of standard headers. <math.h> means the system's header, even if some folder of the repository has a file
#: of that name.
_STANDARD = re.compile(
    r"\w+|(assert|complex|ctype|errno|float|limits|math|memory|signal|std\w+|string|time|unistd|cuda(_runtime)?)\.h"
)
_TORCH = ("torch/", "ATen/", "c10/")
#: The headers that a job has only if its target names a `toolkit`, because the `[cuda]` extra does not install them.
_IN_A_WHOLE_TOOLKIT = ("cuda_profiler_api.h", "nvml.h", "nvtx3/")
_NATIVE = (".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp")
_FINDS_SOURCES = re.compile(r"""\*\.?cu\b|\*\.c\*|["']\.cu["']|\}\w*\.cu\b|aux_source_directory""")
_WHOLE_PATTERN = re.compile(r"""["'](\w[\w./*+-]*/[\w*+-]*\.cu)["']""")
PYTORCH_REASON = "it includes PyTorch's headers, which only the project's own build finds"


@dataclass(frozen=True)
class Source:
    """A `.cu` file of the project, and what its text and its headers say about how to compile it."""

    path: str
    #: The repository's headers that are found only through an `include` folder. It maps each name, as the `#include`
    #: writes it, to that folder.
    searched: dict[str, str]
    #: The included names that match no file of the repository, such as "cublas_v2.h".
    outside: frozenset[str]
    uses_submodule: bool
    #: Headers that are on the disk, and that no job will see because git ignores them.
    ignored: tuple[str, ...]
    #: The other `.cu` files that it includes.
    parts: frozenset[str]
    #: The reason why this file alone probably does not compile to a cubin with kernels. Empty if it probably does.
    doubt: str

    @property
    def include(self) -> list[str]:
        return list(dict.fromkeys(self.searched.values()))

    @property
    def libs(self) -> list[Library]:
        return sorted(set(filter(None, map(library_of, [*self.outside, *self.searched]))))

    def recipe(self, flags: Sequence[str]) -> Recipe:
        """A recipe that compiles only this file, with what this machine has. A trial downloads nothing."""
        libs = tuple(library for library in self.libs if library in OPT_IN)
        return Recipe(sources=(literal(self.path),), include=tuple(self.include), flags=tuple(flags), libs=libs)


@dataclass(frozen=True)
class _ScannedFile:
    """What one source or header says by itself, without the headers that it includes."""

    includes: tuple[IncludeDirective, ...]
    #: How many "kernels", "templates" (kernels that are templates) and "launches" the file has.
    counts: Counter[str]


def read_sources(files: ProjectFiles) -> list[Source]:
    """Describes every `.cu` file that is the project's own, and not vendored or in a submodule."""
    return [_describe_source(files, path) for path in files.own if path.endswith(".cu")]


def sources_named_in(files: ProjectFiles, folder: str, script: str) -> set[str]:
    """Returns the `.cu` files under `folder` that a build script may compile: those that it names, or searches for."""
    named = {posixpath.normpath(posixpath.join(folder, name)) for name in re.findall(r"[\w./+-]+\.cu\b", script)}
    # A path that leads nowhere by itself is put together from parts, so only its last part is known.
    names = {posixpath.basename(path) for path in named if path not in files}
    sources = [path for path in files.own_under(folder) if path.endswith(".cu")]
    found = {path for path in sources if path in named or posixpath.basename(path) in names}
    for line in filter(_FINDS_SOURCES.search, script.split("\n")):
        if matching := sources_matching(files, folder, _WHOLE_PATTERN.findall(line) if "rglob" not in line else []):
            found.update(matching)
            continue
        # Any other search is taken to cover the folders that its line names. If it names none, it may cover any.
        words = set(re.findall(r"[\w.+-]+", line))
        found.update([path for path in sources if words.intersection(path.split("/")[:-1])] or sources)
    return found


def sources_matching(files: ProjectFiles, folder: str, patterns: Iterable[str]) -> set[str]:
    """Returns the `.cu` files that a build script in `folder` finds with these wildcards."""
    from_root = [posixpath.normpath(posixpath.join(literal(folder), pattern)) for pattern in patterns]
    return {path for path in globs.select(from_root, files.own) if path.endswith(".cu")}


def headers_under(files: ProjectFiles, folder: str) -> set[str]:
    """Returns the headers from outside the repository that the C++ and CUDA files under `folder` lead to."""
    paths = [path for path in files.own_under(folder) if path.endswith(_NATIVE)]
    direct = {include.name for path in paths for include in _scan(files, path).includes}
    return direct | headers_of(files, (path for path in paths if path.endswith(".cu")))


def headers_of(files: ProjectFiles, paths: Iterable[str]) -> set[str]:
    """Returns the headers from outside the repository that these files lead to. Other kinds of file are passed over."""
    sources = (path for path in paths if path.endswith(_NATIVE) and path in files)
    return {header for path in sources for header in _describe_source(files, path).outside}


def needs_whole_toolkit(header: str) -> bool:
    return header.startswith(_IN_A_WHOLE_TOOLKIT)


def is_pytorchs(header: str) -> bool:
    return header.startswith(_TORCH)


@cache
def _describe_source(files: ProjectFiles, source: str) -> Source:
    """Follows every `#include` from the source, whatever `#if` stands around it."""
    searched: dict[str, str] = {}
    outside: set[str] = set()
    ignored = []
    seen, waiting = {source}, [source]
    while waiting:
        path = waiting.pop()
        for name, is_quoted, _ in _scan(files, path).includes:
            header = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            if not (is_quoted and header in files):
                folder = searched.get(name) or _folder_holding(files, name, is_quoted, source)
                if not folder:
                    outside.add(name)
                    if is_quoted and not header.startswith("/") and (files.root / header).is_file():
                        ignored.append(header)
                    continue
                searched[name] = folder
                header = posixpath.normpath(posixpath.join(folder, name))
            if header not in seen:
                seen.add(header)
                waiting.append(header)
    counts = sum((_scan(files, path).counts for path in seen), Counter[str]())
    uses_submodule = any(map(files.is_in_submodule, seen))
    parts = frozenset(path for path in seen if path.endswith(".cu") and path != source)
    return Source(source, searched, frozenset(outside), uses_submodule, tuple(ignored), parts, _doubt(outside, counts))


def _folder_holding(files: ProjectFiles, name: str, is_quoted: bool, source: str) -> str | None:
    """The folder to put in `include` so that this header is found. Of several, the one nearest the source wins."""
    if not is_quoted and _STANDARD.fullmatch(name):
        return None
    tail = posixpath.normpath(name)
    folders = [posixpath.normpath(path.removesuffix(tail)) for path in files.ending_in(tail)]
    return max(
        folders,
        key=lambda folder: (len(posixpath.commonpath([folder, source])), not files.is_vendored(f"{folder}/")),
        default=None,
    )


@cache
def _scan(files: ProjectFiles, path: str) -> _ScannedFile:
    code = without_comments(files.text(path).encode())
    text = code.decode()
    counts = Counter(
        kernels=text.count("__global__"),
        templates=len(_TEMPLATE_KERNEL.findall(text)),
        launches=len(_LAUNCH.findall(text)),
    )
    return _ScannedFile(tuple(include for include in find_includes(code) if include.is_ordinary), counts)


def _doubt(outside: set[str], counts: Counter[str]) -> str:
    if any(map(is_pytorchs, outside)):
        return PYTORCH_REASON
    if any(name.startswith(("thrust/", "cub/")) for name in outside):
        # The algorithms of Thrust and CUB bring kernels of their own.
        return ""
    if not counts["kernels"]:
        return "it has no kernel"
    if counts["kernels"] == counts["templates"] and not counts["launches"]:
        return "its kernels are templates that nothing launches; name the ones to build under `instantiate`"
    return ""

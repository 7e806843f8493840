"""What the text of a `.cu` file and its headers says about how to compile it."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from ci_bot.compile.directives import IncludeDirective, find_includes, without_comments
from ci_bot.compile.libraries import library_of
from ci_bot.model.recipe import Library, Recipe
from ci_bot.onboarding.files import ProjectFiles
from ci_bot.onboarding.patterns import literal

_TEMPLATE_KERNEL = re.compile(r"\btemplate\s*<[^;{}>][^;{}]{0,2000}?\b__global__\b")
_LAUNCH = re.compile(r"<<<|\bcu(da)?Launch\w*Kernel")
#: <math.h> is the system's, even where some folder of the repository has a file of that name.
_STANDARD = re.compile(
    r"\w+|(assert|complex|ctype|errno|float|limits|math|memory|signal|std\w+|string|time|unistd|cuda(_runtime)?)\.h"
)
_TORCH = ("torch/", "ATen/", "c10/")
#: The parts of a full toolkit that the `[cuda]` extra goes without, by how their headers' names start.
_COMPONENTS = {
    "cublas": "cublas",
    "cufft": "cufft",
    "curand": "curand",
    "cusolver": "cusolver",
    "cusparse": "cusparse",
    "cuda_profiler_api": "profiler",
    "nvml": "nvml",
    "nvtx3/": "nvtx",
}


@dataclass(frozen=True)
class Source:
    path: str
    #: Headers of the repository that need an `include` folder: the name as written, and that folder.
    searched: dict[str, str]
    #: Names that the repository does not hold.
    outside: frozenset[str]
    uses_submodule: bool
    #: Headers that are on the disk, and that no job will see because git ignores them.
    ignored: tuple[str, ...]
    #: Why the bot probably cannot compile it alone to a cubin with kernels; empty if it probably can.
    doubt: str

    @property
    def include(self) -> list[str]:
        return list(dict.fromkeys(self.searched.values()))

    @property
    def libs(self) -> list[Library]:
        return sorted(set(filter(None, map(library_of, [*self.outside, *self.searched]))))

    def recipe(self, flags: Sequence[str]) -> Recipe:
        return Recipe(
            sources=(literal(self.path),), include=tuple(self.include), flags=tuple(flags), libs=tuple(self.libs)
        )


@dataclass(frozen=True)
class _ScannedFile:
    includes: tuple[IncludeDirective, ...]
    #: How many "kernels", "templates" (kernels that are templates) and "launches" the file has.
    counts: Counter[str]


def read_sources(files: ProjectFiles) -> list[Source]:
    return [_describe_source(files, path) for path in files.own if path.endswith(".cu")]


def components_of(headers: Iterable[str]) -> list[str]:
    """The extras of the `cuda-toolkit` package that hold some of these headers."""
    return sorted({extra for header in headers for start, extra in _COMPONENTS.items() if header.startswith(start)})


def _describe_source(files: ProjectFiles, source: str) -> Source:
    """Follows every `#include`, whatever `#if` stands around it."""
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
    return Source(source, searched, frozenset(outside), uses_submodule, tuple(ignored), _doubt(outside, counts))


def _folder_holding(files: ProjectFiles, name: str, is_quoted: bool, source: str) -> str | None:
    """The folder nearest the source that has this header."""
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
    if any(name.startswith(_TORCH) for name in outside):
        return "it includes PyTorch's headers, which only the project's own build finds"
    if any(name.startswith(("thrust/", "cub/")) for name in outside):
        # Their algorithms bring kernels of their own.
        return ""
    if not counts["kernels"]:
        return "it has no kernel"
    if counts["kernels"] == counts["templates"] and not counts["launches"]:
        return "its kernels are templates that nothing launches; name the ones to build under `instantiate`"
    return ""

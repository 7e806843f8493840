"""Recognizes and finds the opt-in libraries, Thrust and NVSHMEM.

A target must list such a library under `libs` to use it, and a source that includes one is compiled by nvcc.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ci_bot.compile.source_files import SourceFileReader
from ci_bot.compile.toolkit import installed_by_pip
from ci_bot.model.recipe import Library

TITLES: dict[Library, str] = {"thrust": "Thrust", "nvshmem": "NVSHMEM"}
INSTALL_NVSHMEM = "NVSHMEM is not on this machine. Run `pip install nvidia-nvshmem-cu13`, or set NVSHMEM_HOME."

_HEADERS: dict[Library, re.Pattern[str]] = {
    "thrust": re.compile(r"^thrust/"),
    "nvshmem": re.compile(r"(^|/)nvshmemx?\.h$"),
}
_SYSTEM_NVSHMEM = ("usr/include/nvshmem*", "usr/lib/*-linux-gnu/nvshmem/*")


def library_of(header: str) -> Library | None:
    """The library that this name in an `#include` belongs to. A project's own "rocket/thrust/nozzle.h" has none."""
    return next((library for library, pattern in _HEADERS.items() if pattern.search(header)), None)


def library_at(path: str) -> Library | None:
    """The library that the file at this path may belong to. It is a looser guess than `library_of`."""
    return "thrust" if "/thrust/" in path else library_of(path)


def libraries_named(files: SourceFileReader, root: Path, paths: Iterable[str]) -> Iterator[tuple[Library, str, str]]:
    """Yields (library, file, header name) for each include of a library in the project's own files.

    Files with an absolute path, such as the toolkit's, do not count, because CUB includes Thrust for its own use.
    """
    for path in paths:
        if not path.startswith("/"):
            for header in files.directives(root, path).included:
                if library := library_of(header):
                    yield library, path, header


def find_nvshmem(environ: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """NVSHMEM's include folder and its device library. Each is a list of one path, or empty if it is not found."""
    named = environ.get("NVSHMEM_HOME", "").strip()
    homes = [Path(named).absolute()] if named else [*installed_by_pip("nvshmem"), Path("/usr/local/nvshmem")]
    includes = [home / "include" for home in homes]
    libraries = [home / folder for home in homes for folder in ("lib", "lib64")]
    if not named:
        packaged = [sorted(Path("/").glob(pattern), reverse=True) for pattern in _SYSTEM_NVSHMEM]
        includes, libraries = includes + packaged[0], libraries + packaged[1]
    archives = [folder / "libnvshmem_device.a" for folder in libraries]
    return (
        [folder for folder in includes if (folder / "nvshmem.h").is_file()][:1],
        [archive for archive in archives if archive.is_file()][:1],
    )

"""Recognizes the libraries that `libs` can name, by their headers, and finds them on this machine.

Thrust and NVSHMEM are *opt-in*: a target must list such a library to use it, and a source that includes one is compiled
by nvcc. The others, such as cuBLAS, may be used wherever the toolkit has them. Listing one makes sure that it does.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ci_bot.compile.source_files import SourceFileReader
from ci_bot.compile.toolkit import Toolkit, installed_by_pip
from ci_bot.model.recipe import Library

TITLES: dict[Library, str] = {
    "thrust": "Thrust",
    "nvshmem": "NVSHMEM",
    "cublas": "cuBLAS",
    "curand": "cuRAND",
    "cusparse": "cuSPARSE",
    "cusolver": "cuSOLVER",
    "cufft": "cuFFT",
    "nccl": "NCCL",
}
OPT_IN: tuple[Library, ...] = ("thrust", "nvshmem")
INSTALL_NVSHMEM = "NVSHMEM is not on this machine. Run `pip install nvidia-nvshmem-cu13`, or set NVSHMEM_HOME."

_HEADERS: dict[Library, re.Pattern[str]] = {
    "thrust": re.compile(r"^thrust/"),
    "nvshmem": re.compile(r"(^|/)nvshmemx?\.h$"),
    "cublas": re.compile(r"^cublas(_v2|_api|Lt|Xt)?\.h$"),
    "curand": re.compile(
        r"^curand(_(kernel|globals|(discrete|lognormal|m[rt]g|normal|philox|poisson|uniform)\w*))?\.h$"
    ),
    "cusparse": re.compile(r"^cusparse(_v2)?\.h$"),
    "cusolver": re.compile(r"^cusolver(Dn|Sp\w*|Rf|Mg|_common)\.h$"),
    "cufft": re.compile(r"^cufft(Xt|w)?\.h$"),
    "nccl": re.compile(r"^nccl(_device)?\.h$"),
}
_SYSTEM_NVSHMEM = ("usr/include/nvshmem*", "usr/lib/*-linux-gnu/nvshmem/*")


def library_of(header: str) -> Library | None:
    """The library that this name in an `#include` belongs to. A project's own "rocket/thrust/nozzle.h" has none."""
    return next((library for library, pattern in _HEADERS.items() if pattern.search(header)), None)


def library_at(path: str) -> Library | None:
    """The opt-in library that the file at this path may belong to. It is a looser guess than `library_of`."""
    library = "thrust" if "/thrust/" in path else library_of(path)
    return library if library in OPT_IN else None


def has_library(toolkit: Toolkit, library: Library, *, to_link: bool) -> bool:
    """Whether a build with this toolkit finds the library's headers, and under `to_link` also its shared library."""
    # NCCL is no part of a toolkit, and Linux distributions install it among the system's files.
    homes = [toolkit, *([Toolkit(Path("/usr"), None, None)] if library == "nccl" else [])]
    header = "cusolverDn.h" if library == "cusolver" else f"{library}.h"
    return any(
        any((folder / header).is_file() for folder in (home.home / "include", *home.include_folders))
        and (not to_link or any((folder / f"lib{library}.so").exists() for folder in home.library_folders))
        for home in homes
    )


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

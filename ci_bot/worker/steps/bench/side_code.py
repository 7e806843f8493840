"""Knows the code of one side, and tells whether a run used the other side's, or neither's.

That happens when an install or a cache is kept from one run to the next. Both sides would then time the same code, and
any slowdown would pass.
"""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ci_bot.binaries.demangle import stable_name
from ci_bot.binaries.scan import scan
from ci_bot.errors import quoted
from ci_bot.model.arch import Arch
from ci_bot.model.image import Kernel
from ci_bot.worker.launches.records import LaunchRecord

_PIP_KEPT = re.compile(r"^(\S+) is already installed with the same version as the provided wheel")
_CHUNK_BYTES = 1 << 20
_RELOCATABLE_ELF_TYPE = b"\x01\x00"


@dataclass(frozen=True)
class SideCode:
    """What one side's build handed on. A file or a cubin is known by its size and a checksum."""

    #: By stable name, the kernels in the cubins that this GPU can run.
    kernels: dict[str, list[Kernel]]
    #: Those cubins, each with its file. The driver never sees relocatable ones as they are, so those are left out.
    cubins: dict[tuple[int, int], str]
    #: Every file and every member of a wheel, with its CRC-32.
    files: dict[tuple[int, int], str]
    #: The names of the wheels' projects.
    projects: set[str]

    @classmethod
    def read(cls, folder: Path, paths: Sequence[str], gpus: Sequence[Arch]) -> "SideCode":
        found = scan(list(map(Path, paths)), root=folder, pass_over_others=True, keep_for=gpus) if paths else None
        loadable = [(image, code) for image, code in (found.loadable if found else ()) if image.kind == "cubin"]
        kernels = defaultdict[str, list[Kernel]](list)
        for image, _ in loadable:
            for kernel in image.kernels:
                kernels[stable_name(kernel.name)].append(kernel)
        linked = [(image, code) for image, code in loadable if image.kernels and code[16:18] != _RELOCATABLE_ELF_TYPE]
        return cls(
            dict(kernels),
            {(len(code), zlib.adler32(code)): image.path for image, code in linked},
            dict(pair for path in paths for pair in _files_in(folder, path)),
            {_project(Path(path).name.partition("-")[0]) for path in paths if path.endswith(".whl")},
        )

    def kept_by_pip(self, line: str) -> str:
        """The project that this line of pip's says it did not install, if that is one of the side's wheels."""
        match = _PIP_KEPT.match(line)
        return match[1] if match and _project(match[1]) in self.projects else ""

    def foreign_code(self, other: "SideCode", record: LaunchRecord) -> str:
        """Something that the run loaded, and that only the other side has. It is "" if there is none."""
        only_theirs = other.files.keys() - self.files.keys()
        sizes = {size for size, _ in only_theirs}
        for library in map(Path, sorted(record.libraries)):
            with suppress(OSError):
                if (size := library.stat().st_size) in sizes:
                    with library.open("rb") as file:
                        if (size, _crc32(file)) in only_theirs:
                            return str(library)
        if cubin := min(record.cubins.intersection(other.cubins) - self.cubins.keys(), default=None):
            return f"machine code of {quoted(other.cubins[cubin])}"
        return ""

    def kernel_from_elsewhere(self, record: LaunchRecord) -> str:
        """A launched kernel with the name of one of the build's, if the run loaded none of the build's cubins."""
        # A record without any cubin is from a CUPTI that does not report them.
        if not (self.cubins and record.cubins) or not record.cubins.isdisjoint(self.cubins):
            return ""
        return min((name for name in record.kernels if stable_name(name) in self.kernels), default="")


def _project(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _files_in(folder: Path, path: str) -> Iterator[tuple[tuple[int, int], str]]:
    if path.endswith(".whl"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(folder / path) as wheel:
            yield from (((member.file_size, member.CRC), member.filename) for member in wheel.infolist())
    else:
        with (folder / path).open("rb") as file:
            yield ((folder / path).stat().st_size, _crc32(file)), path


def _crc32(file: IO[bytes]) -> int:
    checksum = 0
    while chunk := file.read(_CHUNK_BYTES):
        checksum = zlib.crc32(chunk, checksum)
    return checksum

"""Knows the code of one side, and tells whether a run used the other side's, or neither's.

That happens when an install or a cache is kept from one run to the next. Both sides would then time the same code, and
any slowdown would pass.
"""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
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

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class SideCode:
    """What one side's build handed on. A file or a cubin is known by its size and a checksum."""

    #: By stable name, the kernels in the cubins that this GPU can run.
    kernels: dict[str, list[Kernel]]
    #: Those cubins, each with its file. The driver never sees relocatable ones as they are, so those are left out.
    cubins: dict[tuple[int, int], str]
    #: Every file and every member of a wheel, with its CRC-32.
    files: dict[tuple[int, int], str]
    #: The same for each wheel by itself.
    wheels: dict[str, dict[tuple[int, int], str]]

    @classmethod
    def read(cls, folder: Path, paths: Sequence[str], gpus: Sequence[Arch]) -> "SideCode":
        found = scan(list(map(Path, paths)), root=folder, pass_over_others=True, keep_for=gpus) if paths else None
        loadable = [(image, code) for image, code in (found.loadable if found else ()) if image.kind == "cubin"]
        kernels = defaultdict[str, list[Kernel]](list)
        for image, _ in loadable:
            for kernel in image.kernels:
                kernels[stable_name(kernel.name)].append(kernel)
        linked = [(image, code) for image, code in loadable if image.kernels and not image.needs_linking(code)]
        files = {path: dict(_files_in(folder, path)) for path in paths}
        return cls(
            dict(kernels),
            {(len(code), zlib.adler32(code)): image.path for image, code in linked},
            {key: name for own in files.values() for key, name in own.items()},
            {path: members for path, members in files.items() if path.endswith(".whl")},
        )

    def foreign_code(self, other: "SideCode", record: LaunchRecord) -> str:
        """Something that the run loaded, and that only the other side has. It is "" if there is none."""
        only_theirs = other.files.keys() - self.files.keys()
        sizes = {size for size, _ in only_theirs}
        if libraries := [path for path in record.libraries if file_key(Path(path), sizes) in only_theirs]:
            return min(libraries)
        if cubin := min(record.cubins.intersection(other.cubins) - self.cubins.keys(), default=None):
            return f"machine code of {quoted(other.cubins[cubin])}"
        return ""

    def kernel_from_elsewhere(self, record: LaunchRecord) -> str:
        """A launched kernel with the name of one of the build's, if the run loaded none of the build's cubins."""
        # A record without any cubin is from a CUPTI that does not report them.
        if not (self.cubins and record.cubins) or not record.cubins.isdisjoint(self.cubins):
            return ""
        return min((name for name in record.kernels if stable_name(name) in self.kernels), default="")


def file_key(file: Path, sizes: Collection[int]) -> tuple[int, int]:
    """The file's key in `SideCode.files`. It is read only if it has one of these sizes, and otherwise matches none."""
    with suppress(OSError):
        if (size := file.stat().st_size) in sizes:
            with file.open("rb") as opened:
                return size, _crc32(opened)
    return -1, -1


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

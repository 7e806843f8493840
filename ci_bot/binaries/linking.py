"""Reads which shared libraries a program or a library needs, and where it looks for them."""

import posixpath
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from ci_bot.binaries import elf
from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.limits import BadBinary

_ENTRY = struct.Struct("<qQ")
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29
_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(?=/|$)")


@dataclass(frozen=True)
class LibraryNeeds:
    """What a file asks of the dynamic loader."""

    #: The file names of the libraries, such as `libgemm.so.1`.
    names: tuple[str, ...] = ()
    #: The folders that its RPATH or RUNPATH names through `$ORIGIN`, as paths from its own folder. Only these still
    #: lead to the same files after a move.
    relative_folders: tuple[str, ...] = ()


def read_library_needs(file: Path) -> LibraryNeeds:
    """A file that is not a sound, dynamically linked ELF file needs nothing."""
    with file.open("rb", buffering=0) as opened:
        byte_range = ByteRange.of_file(opened.fileno())
        try:
            return _needs(elf.ElfFile(byte_range)) if byte_range.head(6) == elf.MAGIC_64 else LibraryNeeds()
        except BadBinary:
            return LibraryNeeds()


def _needs(binary: elf.ElfFile) -> LibraryNeeds:
    if (dynamic := binary.by_name.get(".dynamic")) is None:
        return LibraryNeeds()
    strings = binary.table(binary.section_at(dynamic.link))
    entries = list(binary.rows(dynamic, _ENTRY))
    searched = ":".join(binary.string(strings, at) for tag, at in entries if tag in (_RPATH, _RUNPATH)).split(":")
    return LibraryNeeds(
        tuple(binary.string(strings, at) for tag, at in entries if tag == _NEEDED),
        tuple(posixpath.normpath(_ORIGIN.sub(".", folder)) for folder in searched if _ORIGIN.match(folder)),
    )

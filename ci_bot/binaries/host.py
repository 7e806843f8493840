"""Finds the fatbins inside host binaries: objects, static and shared libraries, and programs."""

import struct
from collections.abc import Iterator

from ci_bot.binaries import elf
from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.limits import damaged

STATIC_LIBRARY_MAGIC = b"!<arch>\n"

_MEMBER = struct.Struct("48x10s2s")


def fatbins_in_elf(byte_range: ByteRange) -> Iterator[ByteRange]:
    binary = elf.ElfFile(byte_range)
    # After `-rdc` code is linked, the unlinked pieces stay in the section `__nv_relfatbin`. They never run, so a linked
    # file is read without them.
    linked = ".nv_fatbin" in binary.by_name and not binary.relocatable
    wanted = (".nv_fatbin",) if linked else (".nv_fatbin", "__nv_relfatbin")
    size = 0
    for name, section in zip(binary.names, binary.sections, strict=True):
        if name in wanted and section.type != elf.NO_BITS:
            yield byte_range.part(section.offset, section.size, f"the section {name}")
            if (size := size + section.size) > byte_range.size:
                raise damaged("its sections overlap")


def fatbins_in_static_library(byte_range: ByteRange) -> Iterator[ByteRange]:
    for member in objects_in_static_library(byte_range):
        yield from fatbins_in_elf(member)


def objects_in_static_library(byte_range: ByteRange) -> Iterator[ByteRange]:
    offset = len(STATIC_LIBRARY_MAGIC)
    while offset < byte_range.size:
        size, end = byte_range.unpack(_MEMBER, offset, "a member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise damaged(f"there is no member at byte {offset}")
        member = byte_range.part(offset + _MEMBER.size, int(size), "a member")
        if member.head(len(elf.MAGIC_64)) == elf.MAGIC_64:
            yield member
        offset += _MEMBER.size + member.size + member.size % 2

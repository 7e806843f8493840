"""Where objects, libraries and programs keep their fatbins."""

import struct
from collections.abc import Iterator

from ci_bot.binaries import elf
from ci_bot.binaries.limits import damaged
from ci_bot.binaries.window import Window

STATIC_LIBRARY_MAGIC = b"!<arch>\n"

_MEMBER = struct.Struct("48x10s2s")


def fatbins_in_elf(window: Window) -> Iterator[Window]:
    binary = elf.Elf(window)
    # Once `-rdc` code is linked, its pieces stay in the file beside the result, and are never run.
    linked = ".nv_fatbin" in binary.by_name and not binary.relocatable
    wanted = (".nv_fatbin",) if linked else (".nv_fatbin", "__nv_relfatbin")
    size = 0
    for name, section in zip(binary.names, binary.sections, strict=True):
        if name in wanted and section.type != elf.NO_BITS:
            yield window.part(section.offset, section.size, f"the section {name}")
            if (size := size + section.size) > window.size:
                raise damaged("its sections overlap")


def fatbins_in_static_library(window: Window) -> Iterator[Window]:
    offset = len(STATIC_LIBRARY_MAGIC)
    while offset < window.size:
        size, end = window.unpack(_MEMBER, offset, "a member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise damaged(f"there is no member at byte {offset}")
        member = window.part(offset + _MEMBER.size, int(size), "a member")
        if member.head(len(elf.MAGIC_64)) == elf.MAGIC_64:
            yield from fatbins_in_elf(member)
        offset += _MEMBER.size + member.size + member.size % 2

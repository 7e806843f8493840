"""The parts of 64-bit little-endian ELF that cubins and host binaries share."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from ci_bot.binaries.limits import MAX_TABLE_BYTES, MIB, check_size, cut_off, damaged
from ci_bot.binaries.window import Window

MAGIC = b"\x7fELF"
MAGIC_64 = MAGIC + b"\x02\x01"
NO_BITS = 8

_HEADER = struct.Struct("<8xB7xHH12xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQII16x")
_RELOCATABLE = 1
_FIRST_VENDOR_TYPE = 0x60000000
_INDEX_IS_ELSEWHERE = 0xFFFF


class ElfSection(NamedTuple):
    name_at: int
    type: int
    offset: int
    size: int
    link: int
    info: int


class Elf:
    def __init__(self, window: Window) -> None:
        self.window = window
        header = window.unpack(_HEADER, 0, "the ELF header")
        self.abi: int = header[0]
        self.relocatable: bool = header[1] == _RELOCATABLE
        self.machine: int = header[2]
        self.flags: int = header[5]
        programs_at, sections_at, _, program_size, programs, _, count, names_index = header[3:]
        # In a cubin the program headers come last, so they are all that a small cut takes.
        if programs and programs_at + programs * program_size > window.size:
            raise cut_off("the table of program headers")
        # Tables may point at the same bytes again and again. This bounds the work that a crafted file can ask for.
        self._allowance = 4 * window.size + MIB
        self.sections = self._sections(sections_at, count) if sections_at else []
        self.names: list[str] = []
        if self.sections:
            strings = self.content(
                self.at(self.sections[0].link if names_index == _INDEX_IS_ELSEWHERE else names_index)
            )
            self.names = [self.string(strings, section.name_at) for section in self.sections]
        self.by_name = dict(zip(self.names, self.sections, strict=True))

    def _sections(self, offset: int, count: int) -> list[ElfSection]:
        what = "the table of sections"
        size = (count or ElfSection._make(self.window.unpack(_SECTION, offset, what)).size) * _SECTION.size
        table = self.window.part(offset, size, what)
        check_size(size, MAX_TABLE_BYTES, what)
        sections = list(map(ElfSection._make, _SECTION.iter_unpack(table.read(0, size, what))))
        for section in sections[1:]:
            in_file = section.type != NO_BITS and section.type < _FIRST_VENDOR_TYPE
            if in_file and section.offset + section.size > self.window.size:
                raise cut_off("a section")
        return sections

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise damaged("its sections or names overlap")

    def at(self, index: int) -> ElfSection:
        if index >= len(self.sections):
            raise damaged(f"it refers to section {index}, and has {len(self.sections)}")
        return self.sections[index]

    def content(self, section: ElfSection) -> bytes:
        data = self.window.read(section.offset, section.size, "a section")
        self._spend(section.size)
        return data

    def table(self, section: ElfSection | None) -> bytes:
        """The content of a section that is walked entry by entry; nothing for one that is absent."""
        if section is None:
            return b""
        self.window.part(section.offset, section.size, "a section")
        check_size(section.size, MAX_TABLE_BYTES, "a table")
        return self.content(section)

    def rows(self, section: ElfSection | None, layout: struct.Struct) -> Iterator[tuple[Any, ...]]:
        table = self.table(section)
        if len(table) % layout.size:
            raise damaged("a table ends within an entry")
        return layout.iter_unpack(table)

    def string(self, strings: bytes, offset: int) -> str:
        end = strings.find(0, offset)
        if end < 0:
            raise damaged("a name lies outside its table")
        self._spend(end - offset)
        return strings[offset:end].decode(errors="replace")

"""Reads part of a file or of memory with checked bounds, so that a large library need never be read whole."""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ci_bot.binaries.limits import cut_off


@dataclass(frozen=True, slots=True)
class ByteRange:
    """A range of bytes in a file or in memory. Its methods take offsets from the start of the range.

    A read past the end raises BadBinary. `what` names the thing being read for that message, such as `a section`.
    """

    #: Reads from the whole file. It takes a size and an offset from the file's start, as `os.pread` does.
    pread: Callable[[int, int], bytes]
    start: int
    size: int

    @classmethod
    def of_bytes(cls, data: bytes) -> "ByteRange":
        return cls(lambda size, offset: data[offset : offset + size], 0, len(data))

    @classmethod
    def of_file(cls, descriptor: int) -> "ByteRange":
        return cls(lambda size, offset: os.pread(descriptor, size, offset), 0, os.fstat(descriptor).st_size)

    def part(self, offset: int, size: int, what: str) -> "ByteRange":
        if offset + size > self.size:
            raise cut_off(what)
        return ByteRange(self.pread, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        if offset + size > self.size or len(data := self.pread(size, self.start + offset)) < size:
            raise cut_off(what)
        return data

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def head(self, size: int) -> bytes:
        """Returns the first `size` bytes, or all of them if there are fewer."""
        return self.pread(min(size, self.size), self.start)

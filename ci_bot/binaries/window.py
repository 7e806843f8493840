"""A stretch of a file or of memory. Every read is held to its bounds, and a library is never read whole."""

import os
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ci_bot.binaries.limits import cut_off


@dataclass(frozen=True, slots=True)
class Window:
    #: Takes a size and an offset from the start of the file, as `os.pread` does.
    pread: Callable[[int, int], bytes]
    start: int
    size: int

    @classmethod
    def of_bytes(cls, data: bytes) -> "Window":
        return cls(lambda size, offset: data[offset : offset + size], 0, len(data))

    @classmethod
    def of_file(cls, descriptor: int) -> "Window":
        return cls(lambda size, offset: os.pread(descriptor, size, offset), 0, os.fstat(descriptor).st_size)

    def part(self, offset: int, size: int, what: str) -> "Window":
        if offset + size > self.size:
            raise cut_off(what)
        return Window(self.pread, self.start + offset, size)

    def read(self, offset: int, size: int, what: str) -> bytes:
        if offset + size > self.size or len(data := self.pread(size, self.start + offset)) < size:
            raise cut_off(what)
        return data

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def head(self, size: int) -> bytes:
        """The first bytes, or all where there are fewer."""
        return self.pread(min(size, self.size), self.start)

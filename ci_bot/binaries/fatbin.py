"""Reads fatbins. A fatbin holds cubins and PTX for several architectures, each either raw or compressed."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace

import lz4.block

from ci_bot.binaries.archive import unzstd
from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.cubin import is_cubin, read_cubin
from ci_bot.binaries.limits import MAX_IMAGE_BYTES, check_size, damaged
from ci_bot.binaries.ptx import is_ptx, read_ptx
from ci_bot.binaries.source_names import source_in_cubin
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage

MAGIC = (0xBA55ED50).to_bytes(4, "little")

_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 0x2000, 0x8000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_PADDING_STEP = 4096


@dataclass(frozen=True)
class FatbinEntry:
    """One cubin or PTX text in a fatbin, not yet unpacked."""

    payload: ByteRange
    #: The offset in the file of the fatbin that it belongs to.
    unit: int
    kind: int
    #: The architecture's number, such as 90 for sm_90a.
    number: int
    flags: int
    unpacked_size: int

    def read(self, path: str) -> tuple[GpuImage, bytes]:
        """Unpacks the entry, and returns its image and its bytes."""
        content = self._unpack()
        if self.kind == _CUBIN and is_cubin(content):
            image = read_cubin(content, path)
        elif self.kind == _PTX and is_ptx(content):
            content = content.rstrip(b"\0")
            image = read_ptx(content, path)
        else:
            raise damaged(f"its fatbin's entry for {Arch(self.number).sm} is neither a cubin nor PTX")
        if image.arch.number != self.number:
            raise damaged(f"its fatbin's entry for {Arch(self.number).sm} holds {image.arch_name}")
        # The entry's flags decide the suffix, because some libraries strip the note in which a cubin records its `f`.
        suffix = next((suffix for flag, suffix in _SUFFIXES.items() if self.flags & flag), image.arch.suffix)
        source = source_in_cubin(content) if self.kind == _CUBIN and not image.is_device_linked else ""
        return replace(image, arch=Arch(self.number, suffix), unit=self.unit, source=source), content

    def _unpack(self) -> bytes:
        check_size(max(self.unpacked_size, self.payload.size), MAX_IMAGE_BYTES, "an image in its fatbin")
        content = self.payload.head(self.payload.size)
        if self.flags & _ZSTD:
            content = unzstd(content, self.unpacked_size)
        elif self.flags & _LZ4:
            try:
                content = lz4.block.decompress(content, uncompressed_size=self.unpacked_size)
            except lz4.block.LZ4BlockError:
                raise damaged("an LZ4 block in its fatbin does not unpack") from None
        if len(content) != self.unpacked_size:
            raise damaged("an image in its fatbin is not of the size that it states")
        return content


def fatbin_entries(fatbins: ByteRange) -> Iterator[FatbinEntry]:
    """Yields the cubins and PTX texts of one or more fatbins that lie one after another.

    It passes over other entries, such as LTO code, which no GPU can run.
    """
    offset = _past_padding(fatbins, 0)
    while offset < fatbins.size:
        magic, header_size, body_size = fatbins.unpack(_CONTAINER, offset, "a fatbin's header")
        if magic != MAGIC or header_size < _CONTAINER.size:
            raise damaged(f"there is no fatbin at byte {fatbins.start + offset}")
        yield from _entries(fatbins.part(offset + header_size, body_size, "a fatbin"), fatbins.start + offset)
        offset = _past_padding(fatbins, offset + header_size + body_size)


def _past_padding(fatbins: ByteRange, offset: int) -> int:
    while offset < fatbins.size:
        step = fatbins.read(offset, min(_PADDING_STEP, fatbins.size - offset), "a fatbin")
        if rest := step.lstrip(b"\0"):
            return offset + len(step) - len(rest)
        offset += len(step)
    return offset


def _entries(body: ByteRange, unit: int) -> Iterator[FatbinEntry]:
    offset, what = 0, "a fatbin's entry"
    while offset < body.size:
        kind, header_size, padded_size, packed_size, number, flags, size = body.unpack(_ENTRY, offset, what)
        if header_size < _ENTRY.size:
            raise damaged(f"{what} has a header of {header_size} bytes")
        payload = body.part(offset + header_size, padded_size, what)
        offset += header_size + padded_size
        if kind not in (_PTX, _CUBIN):
            continue
        if flags & (_LZ4 | _ZSTD):
            yield FatbinEntry(payload.part(0, packed_size, what), unit, kind, number, flags, size)
        else:
            yield FatbinEntry(payload, unit, kind, number, flags, padded_size)

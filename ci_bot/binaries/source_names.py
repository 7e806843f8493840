"""Finds out which source file each fatbin of a library was compiled from, so that a warning can name it.

A fatbin does not have to record that. The host's symbols tell it unless the library is stripped, and the names of
static symbols in the GPU code often do. A name is only a help to the reader, so nothing here makes a file bad.
"""

import posixpath
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from ci_bot.binaries import elf, host
from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.limits import BadBinary

_SYMBOL = struct.Struct("<IBxHQ8x")
_FILE = 4
#: nvcc gives each fatbin this local symbol, and the linker puts a file's local symbols after the file's name.
_FATBIN_SYMBOL = b"fatbinData\0"
#: The host compiler sees `gemm.cu` under a name such as `tmpxft_000043c3_00000000-6_gemm.compute_90.cudafe1.cpp`.
_TEMPORARY_NAME = re.compile(rb"(?:tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_)?([^\0]{1,200}?)(?:\.compute_\w+)?\.cudafe1\.cpp\0")
_PER_FILE_NAMESPACE = re.compile(rb"_(?:GLOBAL__N_|INTERNAL)_[0-9a-f]{8}_\d{1,3}_(\w{1,200}?)_cu_")
#: A cubin starts with its tables of names, so the search need not go through its machine code.
_SEARCHED_BYTES = 1 << 15


def sources_by_offset(byte_range: ByteRange) -> dict[int, str]:
    """Maps the offset of each fatbin in a host binary to its source's name, where the host's symbols tell it."""
    sources: dict[int, str] = {}
    with suppress(BadBinary):
        is_static = byte_range.head(len(host.STATIC_LIBRARY_MAGIC)) == host.STATIC_LIBRARY_MAGIC
        for part in host.objects_in_static_library(byte_range) if is_static else [byte_range]:
            if part.head(len(elf.MAGIC_64)) == elf.MAGIC_64:
                sources.update(_sources_in_elf(elf.ElfFile(part)))
    return sources


def _sources_in_elf(binary: elf.ElfFile) -> Iterator[tuple[int, str]]:
    table = binary.by_name.get(".symtab")
    if table is None or not binary.by_name.keys() & {".nv_fatbin", "__nv_relfatbin"}:
        return
    strings = binary.table(binary.section_at(table.link))
    # The section's `info` is the number of local symbols, and those come first.
    local = table._replace(size=min(table.size, table.info * _SYMBOL.size))
    file = None
    for name_at, info, defined_in, value in binary.rows(local, _SYMBOL):
        if info == _FILE:
            file = _TEMPORARY_NAME.match(strings, name_at)
        elif file and strings.startswith(_FATBIN_SYMBOL, name_at):
            section = binary.section_at(defined_in)
            offset = binary.byte_range.start + section.offset + value - section.address
            yield offset, posixpath.basename(file[1].decode(errors="replace")) + ".cu"


def source_in_cubin(cubin: bytes) -> str:
    """Returns the source that the cubin's static symbols are named after, or "" if there is none or more than one."""
    names = set(_PER_FILE_NAMESPACE.findall(cubin, 0, _SEARCHED_BYTES))
    return f"{names.pop().decode()}.cu" if len(names) == 1 else ""

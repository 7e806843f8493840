"""Reads a cubin: its architecture, and for each kernel the resources that it uses and a hash of its machine code."""

import hashlib
import re
import struct
from collections import defaultdict
from collections.abc import Iterator

from ci_bot.binaries.byte_range import ByteRange
from ci_bot.binaries.demangle import stable_name
from ci_bot.binaries.elf import MAGIC_64, ElfFile, ElfSection
from ci_bot.binaries.limits import BadBinary, damaged
from ci_bot.model.arch import Arch
from ci_bot.model.image import GpuImage, Kernel

_MACHINE = (190).to_bytes(2, "little")
_SYMBOL = struct.Struct("<IBBH16x")
_FUNCTION, _ENTRY_POINT = 2, 0x10
_RELOCATIONS = {".rel": struct.Struct("<QII"), ".rela": struct.Struct("<QIIq")}

_RECORD = struct.Struct("<BBH")
_SYMBOL_AND_VALUE = struct.Struct("<II")
_HAS_PAYLOAD = 4
_REGISTERS, _FRAME, _STACK, _IS_ARCH_SPECIFIC = 0x2F, 0x11, 0x12, 9
_UNBOUNDED = 0xFFFFFFFF
_FAMILY_FLAG = re.compile(rb"-arch[ =]sm_\d+f\b")
#: The number at the end of a symbol that the compiler made up. The compiler counts these through the whole file, so an
#: edit to another kernel changes them.
_SERIAL_NUMBER = re.compile(r"(?:__|\$)\d{1,9}$")
_MAX_CALLS_FOLLOWED = 5_000_000


def is_cubin(head: bytes) -> bool:
    return head.startswith(MAGIC_64) and head[18:20] == _MACHINE


def read_cubin(data: bytes, path: str) -> GpuImage:
    if not is_cubin(data):
        raise BadBinary("is not a cubin. Build it again, with `nvcc -cubin` or NVRTC for an sm_ architecture.")
    elf = ElfFile(ByteRange.of_bytes(data))
    arch, kernels = _arch(elf), tuple(_kernels(elf))
    is_device_linked = b"\0nvlink\0" in elf.table(elf.by_name.get(".note.nv.tkinfo"))
    return GpuImage(path, "cubin", arch, kernels, is_device_linked=is_device_linked)


def _arch(elf: ElfFile) -> Arch:
    if elf.abi == 7:
        return Arch(elf.flags & 0xFF, "a" if elf.flags & 0x800 else "")
    if elf.abi != 8:
        raise BadBinary(f"is damaged, or a cubin of ABI {elf.abi}, where 7 and 8 are known. Try a newer ci-bot.")
    number = elf.flags >> 8 & 0xFF
    # CUDA 12 records the `a` of sm_90a in the ELF header, and CUDA 13 in an attribute. The `f` of sm_100f is recorded
    # only in ptxas's command line, which the cubin keeps in a note.
    compatibility = dict(_attributes(elf.table(elf.by_name.get(".nv.compat"))))
    if elf.flags & 0x8 or any(compatibility.get(_IS_ARCH_SPECIFIC, b"")):
        return Arch(number, "a")
    return Arch(number, "f" if _FAMILY_FLAG.search(elf.table(elf.by_name.get(".note.nv.tkinfo"))) else "")


def _attributes(table: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields the key and the value of each record in one of NVIDIA's sections, such as `.nv.info`."""
    offset = 0
    while offset + _RECORD.size <= len(table):
        form, key, length = _RECORD.unpack_from(table, offset)
        offset += _RECORD.size
        if form == _HAS_PAYLOAD:
            yield key, table[offset : offset + length]
            offset += length
        else:
            yield key, table[offset - 2 : offset]
    if offset != len(table):
        raise damaged("an attribute ends past its section")


def _kernels(elf: ElfFile) -> Iterator[Kernel]:
    table = elf.by_name.get(".symtab")
    if table is None:
        raise damaged("it has no table of symbols")
    symbols = list(elf.rows(table, _SYMBOL))
    strings = elf.content(elf.section_at(table.link))
    figures: dict[int, dict[int, int]] = {_REGISTERS: {}, _FRAME: {}, _STACK: {}}
    for key, payload in _attributes(elf.table(elf.by_name.get(".nv.info"))):
        if key in figures and len(payload) == _SYMBOL_AND_VALUE.size:
            index, value = _SYMBOL_AND_VALUE.unpack(payload)
            figures[key][index] = value
    largest_frames: defaultdict[int, int] = defaultdict(int)
    for index, (*_, defined_in) in enumerate(symbols):
        largest_frames[defined_in] = max(largest_frames[defined_in], figures[_FRAME].get(index, 0))
    code = _CodeHasher(elf, strings, [symbol[0] for symbol in symbols])
    for index, (name_at, info, other, defined_in) in enumerate(symbols):
        if info & 0xF != _FUNCTION or not other & _ENTRY_POINT or not defined_in:
            continue
        name = elf.string(strings, name_at)
        text, shared = code.text(name), elf.by_name.get(f".nv.shared.{name}")
        stack = figures[_STACK].get(index, _UNBOUNDED)
        yield Kernel(
            name,
            # Older toolkits record the registers only in the header of the code's section.
            registers=figures[_REGISTERS].get(index, text.info >> 24 or None),
            shared_bytes=shared.size if shared else 0,
            # Under recursion ptxas may record a size that leaves out the recursive function's frame.
            stack_bytes=stack if largest_frames[defined_in] <= stack < _UNBOUNDED else None,
            code_bytes=text.size,
            code_hash=code.hash(name),
        )


class _CodeHasher:
    """Hashes what a kernel executes: its instructions, their literals and relocations, and the functions it calls."""

    def __init__(self, elf: ElfFile, strings: bytes, name_offsets: list[int]) -> None:
        self._elf = elf
        self._strings = strings
        self._name_offsets = name_offsets
        self._symbol_names: dict[int, tuple[str, bytes]] = {}
        self._functions: dict[str, tuple[bytes, list[str]]] = {}
        self._hashed: set[str] = set()
        self._calls_followed = 0

    def text(self, function: str) -> ElfSection:
        section = self._elf.by_name.get(f".text.{function}")
        if section is None:
            raise damaged("a kernel has no code")
        return section

    def hash(self, kernel: str) -> str:
        if kernel in self._hashed:
            raise damaged("two kernels have one name")
        self._hashed.add(kernel)
        digest = hashlib.sha256()
        reached, seen = [kernel], {kernel}
        for function in reached:
            if function not in self._functions:
                self._functions[function] = self._read(function)
            own, callees = self._functions[function]
            digest.update(own)
            reached += [callee for callee in callees if callee not in seen]
            seen.update(callees)
            self._calls_followed += len(callees)
        if self._calls_followed > _MAX_CALLS_FOLLOWED:
            raise BadBinary(f"is too large: its kernels reach more than {_MAX_CALLS_FOLLOWED} calls. Split it.")
        return digest.hexdigest()[:32]

    def _read(self, function: str) -> tuple[bytes, list[str]]:
        """Returns the hash of one function, and the names of the functions that it calls in other sections.

        Such calls occur in code that was built with `-rdc` or `-G`.
        """
        elf = self._elf
        digest = hashlib.sha256(elf.content(self.text(function)))
        # Constant bank 2 holds the literals that do not fit in an instruction, such as a double.
        if literals := elf.by_name.get(f".nv.constant2.{function}"):
            digest.update(elf.content(literals))
        callees: dict[str, None] = {}
        for prefix, layout in _RELOCATIONS.items():
            for offset, kind, symbol, *addend in sorted(elf.rows(elf.by_name.get(f"{prefix}.text.{function}"), layout)):
                target, target_hash = self._symbol(symbol)
                digest.update(repr((offset, kind, addend)).encode() + (b"" if target == function else target_hash))
                if f".text.{target}" in elf.by_name:
                    callees[target] = None
        return digest.digest(), list(callees)

    def _symbol(self, index: int) -> tuple[str, bytes]:
        if index >= len(self._name_offsets):
            raise damaged("a relocation names no symbol")
        if index not in self._symbol_names:
            name = self._elf.string(self._strings, self._name_offsets[index])
            stable = _SERIAL_NUMBER.sub("", name) if name.startswith("$") else name
            self._symbol_names[index] = name, hashlib.sha256(stable_name(stable).encode()).digest()
        return self._symbol_names[index]

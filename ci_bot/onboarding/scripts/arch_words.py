"""Reads architectures as build scripts spell them: in lists, and in nvcc's flags."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ci_bot.errors import InputError
from ci_bot.model.arch import Arch
from ci_bot.model.archlist import parse_arch_list

#: The names of variables that may hold architectures, such as CUDA_ARCHS, supported_archs, SM or COMPUTE_CAP.
ARCH_VARIABLE = re.compile(
    r"(^|_|cuda|gpu|nvcc|sm)(arch(s|es|itectures?)?|compute|(compute_?)?cap(s|abilit(y|ies))?|sms?|ccs?|ccap)"
    r"(_?(list|ver|version|versions|num))?$|^(cuda|gpu)_?targets?$",
    re.IGNORECASE,
)
#: One of nvcc's flags that picks architectures, with its value.
ARCH_FLAG = re.compile(
    r"""(?:(?:-gencode|--generate-code)[="', ]+)?"""
    r"""\barch=["']?compute_\d+[af]?["']?,\s?code=(?P<codes>[\\"'\[]*(?:(?:sm|compute|lto)_\d+[af]?,?)+[\\"'\]]*)"""
    r"""|(?<![\w-])(?:-arch|--gpu-architecture)[="', ]+(?P<arch>(?:sm|compute)_\d+[af]?|native|all-major|all)\b"""
    r"""|(?<![\w-])(?:-code|--gpu-code)[="', ]+(?P<code>(?:(?:sm|compute)_\d+[af]?,?)+)"""
)
_CODE = re.compile(r"(sm|compute)_(\d\d+)([af]?)")
_NUMBER = re.compile(r"(?:sm_?)?([1-9]\d?)\.?(\d)([af]?)(-real|-virtual|\+ptx)?", re.IGNORECASE)
_OLDEST, _NEWEST = 20, 199


@dataclass(frozen=True)
class GpuCode:
    """The architectures for which a build makes machine code, and those for which it makes PTX."""

    machine: frozenset[Arch] = frozenset()
    ptx: frozenset[Arch] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.machine or self.ptx)

    def __or__(self, other: "GpuCode") -> "GpuCode":
        return GpuCode(self.machine | other.machine, self.ptx | other.ptx)

    @property
    def archs(self) -> tuple[Arch, ...]:
        """The nearest arch list. A list cannot say "PTX alone", so such an entry gets machine code too."""
        return tuple(Arch(arch.number, arch.suffix, arch in self.ptx) for arch in sorted(self.machine | self.ptx))

    @property
    def checkable(self) -> tuple[Arch, ...]:
        """The longest arch list that a job can ask of this code."""
        return tuple(arch for arch in self.archs if Arch(arch.number, arch.suffix) in self.machine)


def all_of(codes: Iterable[GpuCode]) -> GpuCode:
    total = GpuCode()
    for code in codes:
        total |= code
    return total


def code_of_archs(archs: Iterable[Arch]) -> GpuCode:
    plain = [(Arch(arch.number, arch.suffix), arch.ptx) for arch in archs]
    return GpuCode(frozenset(arch for arch, _ in plain), frozenset(arch for arch, ptx in plain if ptx))


def code_of_word(word: str, *, cmake: bool = False) -> GpuCode:
    """What one entry of a list means, which is nothing if it is no architecture. For CMake, a bare `90` has PTX too."""
    if not (match := _NUMBER.fullmatch(word)):
        try:
            return code_of_archs(parse_arch_list(word))
        except InputError:
            return GpuCode()
    arch, ending = Arch(int(match[1] + match[2]), match[3].lower()), (match[4] or "").lower()
    if not _OLDEST <= arch.number <= _NEWEST:
        return GpuCode()
    has_ptx = ending in ("-virtual", "+ptx") or (cmake and not ending)
    return GpuCode(frozenset([] if ending == "-virtual" else [arch]), frozenset([arch] if has_ptx else []))


def code_of_flags(text: str) -> GpuCode:
    """What nvcc makes with the flags in this text."""
    flags = list(ARCH_FLAG.finditer(text))
    has_code_flag = any(flag["code"] for flag in flags)
    machine, ptx = set(), set()
    for flag in flags:
        if flag["arch"] and has_code_flag:
            continue
        for kind, number, suffix in _CODE.findall(flag["codes"] or flag["code"] or flag["arch"]):
            arch = Arch(int(number), suffix)
            if kind == "sm":
                machine.add(arch)
            # `-arch=sm_86` is short for machine code and PTX.
            if kind == "compute" or (flag["arch"] and not suffix):
                ptx.add(arch)
    return GpuCode(frozenset(machine), frozenset(ptx))


def uses_gencode(text: str) -> bool:
    """Whether the flags add up, as `-gencode` and `-code` do. Of several `-arch` flags, nvcc takes only the last."""
    return any(not flag["arch"] for flag in ARCH_FLAG.finditer(text))

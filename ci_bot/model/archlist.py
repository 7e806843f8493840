"""Reads an arch list such as `TORCH_CUDA_ARCH_LIST` as people write it, and writes it for other tools."""

import operator
import re
import unicodedata
from collections.abc import Iterable, Sequence

from ci_bot.errors import InputError, quoted, suggestion
from ci_bot.model.arch import TOOLKIT_ARCHS, Arch

MAX_CHARACTERS = 4096

_NAMES = {
    "Kepler": "3.5+PTX",
    "Kepler+Tesla": "3.7",
    "Maxwell": "5.0 5.2+PTX",
    "Maxwell+Tegra": "5.3",
    "Pascal": "6.0 6.1+PTX",
    "Volta": "7.0+PTX",
    "Volta+Tegra": "7.2",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ampere+Tegra": "8.7",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 10.3 12.0 12.1+PTX",
    "Blackwell+Tegra": "11.0",
}
_BY_LOWER_NAME = {name.lower(): entries for name, entries in _NAMES.items()}
_KNOWN = sorted(frozenset[int]().union(*TOOLKIT_ARCHS.values()))
_MACHINE_DEPENDENT = {"native", "auto", "all", "all-major", "common"}
_ARCH = re.compile(r"(?:sm_?)?(?P<major>[1-9][0-9]?)\.?(?P<minor>[0-9])(?P<suffix>[af]?)(?:-real)?(?P<ptx>\+ptx)?")
_SEPARATORS = re.compile(r"""[\s;,\\'"“”‘’、]+""")
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_BOUND = re.compile(r"(>=|<=|==|!=|>|<)\s*([^\s,;<>=!]+)[\s,;]*")
_EXAMPLE = 'such as "8.0;9.0a;12.0+PTX"'


def parse_arch_list(text: str) -> tuple[Arch, ...]:
    """The list's architectures, sorted, each once. `8.6;8.6+PTX` gives one architecture, with PTX."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the arch list is longer than {MAX_CHARACTERS} characters. Name each architecture once.")
    joined = re.sub(r" ?\+ ?", "+", " ".join(unicodedata.normalize("NFKC", text).split()))
    with_ptx: dict[Arch, bool] = {}
    for word in filter(None, _SEPARATORS.split(joined)):
        for arch in _parse_word(word):
            plain = Arch(arch.number, arch.suffix)
            with_ptx[plain] = with_ptx.get(plain, False) or arch.ptx
    if not with_ptx:
        raise InputError(f"the arch list {quoted(text)} is empty. Name architectures, {_EXAMPLE}.")
    return tuple(Arch(arch.number, arch.suffix, ptx) for arch, ptx in sorted(with_ptx.items()))


def _parse_word(word: str) -> list[Arch]:
    """The architectures that one word of a list means. A name such as `Ampere` can mean several."""
    lower = word.lower()
    if (name := lower.removesuffix("+ptx")) in _BY_LOWER_NAME:
        *others, last = map(_parse_arch, _BY_LOWER_NAME[name].split())
        return [*others, Arch(last.number, last.suffix, last.ptx or name != lower)]
    if lower in _MACHINE_DEPENDENT:
        raise InputError(f"{quoted(word)} depends on the machine that builds. Name the architectures, {_EXAMPLE}.")
    if lower.endswith("-virtual") or lower.startswith("compute_"):
        raise InputError(f'{quoted(word)} is PTX alone, which an arch list cannot say. Write it as in "9.0+PTX".')
    if word.isalpha():
        raise InputError(f"{quoted(word)} is not an architecture. {suggestion(word, _NAMES)}")
    return [_parse_arch(word)]


def _parse_arch(word: str) -> Arch:
    match = _ARCH.fullmatch(word.lower())
    if not match:
        raise InputError(f"{quoted(word)} is not an architecture. Write MAJOR.MINOR, {_EXAMPLE}.")
    arch = Arch(int(match["major"] + match["minor"]), match["suffix"], bool(match["ptx"]))
    # A generation that is newer than any known here is accepted. The toolkit will say whether it exists.
    if arch.number not in _KNOWN and not _KNOWN[-1] // 10 < arch.major < 20:
        known = ", ".join(Arch(number).dotted for number in _KNOWN)
        raise InputError(f"{quoted(word)} is not an architecture of any CUDA release since 11.8. Choose from: {known}.")
    first = {"": 0, "a": 90, "f": 100}[arch.suffix]
    if arch.number < first:
        raise InputError(
            f'{quoted(word)}: the suffix "{arch.suffix}" exists from {Arch(first)} on. Write {Arch(arch.number)}.'
        )
    return arch


def is_range(text: str) -> bool:
    """Whether the text is a range such as `>=8.0`, and not a list."""
    return _BOUND.match(text.strip()) is not None


def within_range(text: str, archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """Those of `archs` whose number meets every bound of a range such as `>=8.0, <10.0`."""
    if len(text) > MAX_CHARACTERS or not is_range(text) or _BOUND.sub("", text.strip()):
        raise InputError(f'{quoted(text)} is not a range. Write bounds such as ">=8.0" or ">=8.0, <10.0".')
    bounds = [(_COMPARISONS[sign], _parse_arch(word).number) for sign, word in _BOUND.findall(text)]
    return tuple(arch for arch in archs if all(holds(arch.number, bound) for holds, bound in bounds))


def as_torch(archs: Iterable[Arch]) -> str:
    """The list as PyTorch's `TORCH_CUDA_ARCH_LIST` takes it, such as `8.0;9.0+PTX`."""
    return ";".join(map(str, archs))


def as_cmake(archs: Iterable[Arch]) -> str:
    """The list as CMake's `CUDAARCHS` takes it, such as `80-real;90`. A bare number means machine code and PTX."""
    return ";".join(arch.digits if arch.ptx else f"{arch.digits}-real" for arch in archs)


def as_gencode(archs: Iterable[Arch]) -> list[str]:
    """The flags that PyTorch gives nvcc for this list."""
    codes = [(arch, code) for arch in archs for code in ([arch.compute] if arch.ptx else []) + [arch.sm]]
    return [f"-gencode=arch={arch.compute},code={code}" for arch, code in codes]


def excluded_sm_macros(archs: Sequence[Arch]) -> list[str]:
    """`EXCLUDE_SM_<n>` for each known architecture that the list does not ask for."""
    return [f"EXCLUDE_SM_{number}" for number in _KNOWN if all(arch.number != number for arch in archs)]

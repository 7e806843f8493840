"""Tells from a file's name which kind of binary it should be, and for which architecture."""

import posixpath
import re
from typing import Literal

from ci_bot.binaries.archive import ARCHIVE_SUFFIX
from ci_bot.model.arch import TOOLKIT_ARCHS, Arch

#: The kinds of file that a scan knows. Each is worded so that it can stand in a message.
BinaryKind = Literal["an archive", "a cubin", "PTX", "a fatbin", "a wheel", "a library or object"]

_SUFFIXES: dict[str, BinaryKind] = {
    ARCHIVE_SUFFIX: "an archive",
    ".cubin": "a cubin",
    ".ptx": "PTX",
    ".fatbin": "a fatbin",
    ".whl": "a wheel",
}
_LIBRARY = re.compile(r"\.(?:a|o|so(?:\.\d+){0,4})$")
# Matches an architecture in a name, such as `sm_90a` or `Sm100`, but not the `sm` at the end of a word such as `trsm`.
# An `a` or `f` after the number is the architecture's suffix, unless it starts a word, as in `sm90fp8`.
_ARCH = re.compile(r"(?:(?<![a-z])s|S)[mM]_?(\d{2,3})(?!\d)([af](?![a-z\d])|[AF](?![A-Za-z\d]))?")
_VIRTUAL_ARCH = re.compile(r"compute_(\d{2,3})([af]?)\.ptx$")
_KNOWN = frozenset[int]().union(*TOOLKIT_ARCHS.values())


def kind_by_name(path: str) -> BinaryKind | None:
    for suffix, kind in _SUFFIXES.items():
        if path.endswith(suffix):
            return kind
    return "a library or object" if _LIBRARY.search(path) else None


def file_on_disk(path: str) -> str:
    """Returns the file that holds what a scan shows under this path. For `x.whl/package/library.so` that is `x.whl`."""
    wheel, suffix, _ = path.partition(".whl/")
    return wheel + suffix.removesuffix("/")


def pattern_for(kind: BinaryKind) -> str:
    return " or ".join(f"*{suffix}" for suffix, each in _SUFFIXES.items() if each == kind)


def archs_in_name(path: str) -> list[Arch]:
    name = posixpath.basename(path)
    mentions = _ARCH.findall(name) + _VIRTUAL_ARCH.findall(name)
    return [Arch(int(number), suffix.lower()) for number, suffix in mentions if int(number) in _KNOWN]


def name_fits(path: str, arch: Arch) -> bool:
    """Whether a file of this name may hold code for `arch`.

    A name that gives no architecture fits all, and one that gives several fits each. `sm_90` in a name also fits
    sm_90a.
    """
    named = archs_in_name(path)
    return not named or arch in named or Arch(arch.number) in named


def without_arch(path: str) -> str:
    """Returns the file name without its architecture, so that `k_sm80.cubin` and `k_sm90.cubin` give the same."""
    return _ARCH.sub("", posixpath.basename(path))

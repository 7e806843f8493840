"""What a file's name says about its content."""

import posixpath
import re
from typing import Literal

from ci_bot.binaries.archive import ARCHIVE_SUFFIX
from ci_bot.model.arch import TOOLKIT_ARCHS, Arch

#: Worded for messages.
Label = Literal["an archive", "a cubin", "PTX", "a fatbin", "a wheel", "a library or object"]

_SUFFIXES: dict[str, Label] = {
    ARCHIVE_SUFFIX: "an archive",
    ".cubin": "a cubin",
    ".ptx": "PTX",
    ".fatbin": "a fatbin",
    ".whl": "a wheel",
}
_LIBRARY = re.compile(r"\.(?:a|o|so(?:\.\d+){0,4})$")
# Not the end of a word such as `trsm`. A letter after the number is a suffix unless it starts one, as in `sm90fp8`.
_ARCH = re.compile(r"(?:(?<![a-z])s|S)[mM]_?(\d{2,3})(?!\d)([af](?![a-z\d])|[AF](?![A-Za-z\d]))?")
_VIRTUAL_ARCH = re.compile(r"compute_(\d{2,3})([af]?)\.ptx$")
_KNOWN = frozenset[int]().union(*TOOLKIT_ARCHS.values())


def label_of(path: str) -> Label | None:
    for suffix, label in _SUFFIXES.items():
        if path.endswith(suffix):
            return label
    return "a library or object" if _LIBRARY.search(path) else None


def pattern_for(label: Label) -> str:
    return " or ".join(f"*{suffix}" for suffix, each in _SUFFIXES.items() if each == label)


def archs_in_name(path: str) -> list[Arch]:
    name = posixpath.basename(path)
    mentions = _ARCH.findall(name) + _VIRTUAL_ARCH.findall(name)
    return [Arch(int(number), suffix.lower()) for number, suffix in mentions if int(number) in _KNOWN]


def name_fits(path: str, arch: Arch) -> bool:
    """A name may give no architecture, or several; one without a suffix stands for any suffix."""
    named = archs_in_name(path)
    return not named or arch in named or Arch(arch.number) in named


def without_arch(path: str) -> str:
    """The same for one kernel's files of different architectures."""
    return _ARCH.sub("", posixpath.basename(path))

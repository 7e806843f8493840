"""What nvcc and NVRTC have in common: what they are asked, and what they give back."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from ci_bot.compile.slot import CompileSlot, StopCondition
from ci_bot.compile.toolkit import Toolkit
from ci_bot.errors import BotError
from ci_bot.model.arch import Arch
from ci_bot.model.recipe import Compiler as CompilerName

_TUNING_VARIABLE = re.compile(r"_*(NVCC|NVRTC|NVVM|LIBNVVM|NV|CICC|PTXAS|CUDAFE)_")
_INCLUDE_FOLDER = re.compile(r"(?:^|\0)(?:-I|-isystem|--include-path)[=\0 ]*([^\0]+)")
_SAMPLE_BYTES = 256 << 10


class UnsupportedCompilerInput(BotError):
    """A compiler cannot be given this."""


class CompilerSettings(NamedTuple):
    """What a job's compiles share. They run in `root` and name files from there, so that the bytes do not hold it."""

    toolkit: Toolkit
    root: Path
    include: tuple[str, ...]
    flags: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    #: Device libraries to link each cubin with.
    link: tuple[Path, ...] = ()

    @property
    def env(self) -> dict[str, str]:
        # Errors are found by their English words.
        return {**dict(self.variables), "LC_ALL": "C"}

    @property
    def compiler_variables(self) -> list[tuple[str, str]]:
        """The variables that NVIDIA's compilers may read."""
        return [(name, value) for name, value in self.variables if _TUNING_VARIABLE.match(name)]


class CompileRequest(NamedTuple):
    source: str
    arch: Arch
    macros: Mapping[str, str]
    instantiate: tuple[str, ...]

    @property
    def path(self) -> str:
        """The source, spelt so that no compiler takes it for a flag."""
        return f"./{self.source}" if self.source.startswith(("-", "@")) else self.source

    @property
    def seed(self) -> int:
        return zlib.crc32(os.fsencode(self.source))


class CompilerResult(NamedTuple):
    command: tuple[str, ...]
    #: Negative for a signal.
    status: int
    log: str
    peak_bytes: int = 0
    cubin: bytes = b""
    ptx: bytes = b""
    #: Every header that was read, spelt as the compiler opened it. None if the compiler cannot tell.
    headers: tuple[str, ...] | None = None


class CompilerIdentity(NamedTuple):
    """All that decides a compile's bytes, but for the request and the files that it reads."""

    digest: str
    #: Where headers are looked for.
    folders: tuple[str, ...]
    #: The flags in full, which may define macros.
    flags: str
    #: Files that the flags name.
    files: tuple[str, ...] = ()


class Compiler(Protocol):
    name: CompilerName
    #: The memory to set aside for a compile that has never been measured.
    usual_bytes: int

    def identify(self, slot: CompileSlot, stop_when: StopCondition) -> CompilerIdentity | None:
        """None where results cannot be cached."""

    def compile(self, request: CompileRequest, slot: CompileSlot, stop_when: StopCondition) -> CompilerResult: ...


def include_folders(flags: Iterable[str]) -> tuple[str, ...]:
    return tuple(_INCLUDE_FOLDER.findall("\0".join(flags)))


def options_files(text: str, root: Path) -> tuple[str, ...]:
    """The files from which a compiler or one of its steps takes more flags, and those that they name in turn."""
    files: list[str] = []
    texts = [text]
    for words in texts:
        for named in re.findall(r'(?:-optf|--options-file|-specs|(?<![^\s=,"])@)[\s=,"]*([^\s"]+)', words):
            for name in named.split(","):
                if name not in files and (root / name).is_file():
                    files.append(name)
                    texts.append(os.fsdecode((root / name).read_bytes()))
    return tuple(files)


def digest_of(*parts: object) -> str:
    """Of strings, numbers, and lists of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def program_digests(paths: Iterable[Path]) -> list[str]:
    """By content, since a runner may install the toolkit for each job.

    A toolkit is 200 MB, so a large file counts by its size and its two ends. They hold its build id and the place of
    each section.
    """
    digests = []
    for path in paths:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(file.read(_SAMPLE_BYTES))
            file.seek(max(file.tell(), size - _SAMPLE_BYTES))
            digest.update(file.read())
        digests.append(f"{size} {digest.hexdigest()}")
    return digests

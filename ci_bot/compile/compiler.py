"""The interface that nvcc and NVRTC share: what a compiler is asked, and what it gives back."""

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
from ci_bot.model.recipe import CompilerName

_TUNING_VARIABLE = re.compile(r"_*(NVCC|NVRTC|NVVM|LIBNVVM|NV|CICC|PTXAS|CUDAFE)_")
_INCLUDE_FOLDER = re.compile(r"(?:^|\0)(?:-I|-isystem|--include-path)[=\0 ]*([^\0]+)")
_SAMPLE_BYTES = 256 << 10


class UnsupportedCompilerInput(BotError):
    """The compiler cannot be given this flag, path or source."""


class CompilerSettings(NamedTuple):
    """What a job's compiles have in common.

    The compiler runs in `root` and is given paths relative to it, so that its output does not depend on where the
    checkout is.
    """

    toolkit: Toolkit
    root: Path
    include: tuple[str, ...]
    flags: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    #: Device libraries to link each cubin with.
    link: tuple[Path, ...] = ()

    @property
    def env(self) -> dict[str, str]:
        # `diagnostics.py` finds errors by their English words, so the messages must not be translated.
        return {**dict(self.variables), "LC_ALL": "C"}

    @property
    def compiler_variables(self) -> list[tuple[str, str]]:
        """The environment variables that NVIDIA's compilers may read, such as NVCC_APPEND_FLAGS."""
        return [(name, value) for name, value in self.variables if _TUNING_VARIABLE.match(name)]


class CompileRequest(NamedTuple):
    """What sets one cubin apart from the job's others: its source, architecture, macros and template instances."""

    source: str
    arch: Arch
    macros: Mapping[str, str]
    instantiate: tuple[str, ...]

    @property
    def path(self) -> str:
        """The source's path, written so that no compiler takes it for a flag: "-a.cu" becomes "./-a.cu"."""
        return f"./{self.source}" if self.source.startswith(("-", "@")) else self.source

    @property
    def seed(self) -> int:
        """The value for `-frandom-seed`. It depends only on the source's name, so that builds repeat exactly."""
        return zlib.crc32(os.fsencode(self.source))


class CompilerResult(NamedTuple):
    """What came of running a compiler once, whether it succeeded or failed."""

    command: tuple[str, ...]
    #: The exit status, or minus the number of the signal that killed the compiler.
    status: int
    log: str
    peak_bytes: int = 0
    cubin: bytes = b""
    ptx: bytes = b""
    #: Every header that the compiler read, by the path that it opened. None if the compiler cannot tell.
    headers: tuple[str, ...] | None = None


class CompilerIdentity(NamedTuple):
    """Everything that decides a compile's output, apart from the `CompileRequest` and the files that it reads."""

    #: A hash of the compiler's programs, its flags and its variables. It is part of every cache key.
    digest: str
    #: The folders that the compiler searches for headers.
    folders: tuple[str, ...]
    #: All the flags, with those from the environment. The cache checks them for macros such as `-DA=__DATE__`.
    flags: str
    #: The options files that the flags name. The cache tracks them like headers.
    files: tuple[str, ...] = ()


class Compiler(Protocol):
    """nvcc or NVRTC, set up with one `CompilerSettings`."""

    name: CompilerName
    #: The memory to set aside for a compile that has never been measured.
    usual_bytes: int

    def identify(self, slot: CompileSlot, stop_when: StopCondition) -> CompilerIdentity | None:
        """Describes this compiler for the cache. Returns None if its results cannot be cached."""

    def compile(self, request: CompileRequest, slot: CompileSlot, stop_when: StopCondition) -> CompilerResult: ...


def include_folders(flags: Iterable[str]) -> tuple[str, ...]:
    """The folders that these flags add to the search for headers."""
    return tuple(_INCLUDE_FOLDER.findall("\0".join(flags)))


def options_files(text: str, root: Path) -> tuple[str, ...]:
    """The files named in `text` from which a compiler takes more flags, and the files that those name in turn."""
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
    """A hash of the parts, which must be strings, numbers, or lists of them."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def program_digests(paths: Iterable[Path]) -> list[str]:
    """A hash of each program's content. File times would not do, as a runner may install the toolkit for each job.

    A toolkit is 200 MB, so only the size and the two ends of a large file are used. The ends hold the program's build
    id and the position of each of its sections.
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

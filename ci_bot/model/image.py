"""What is inside a CUDA binary, and what can be wrong with one."""

from dataclasses import dataclass
from typing import Literal

from ci_bot.model.arch import Arch


@dataclass(frozen=True)
class Kernel:
    """A kernel's resources. A figure is None where the image does not record it."""

    name: str
    registers: int | None = None
    shared_bytes: int | None = None
    stack_bytes: int | None = None
    #: From the compiler's log, so known only for what the bot compiled.
    spill_bytes: int | None = None
    code_bytes: int | None = None
    #: Equal for kernels with identical machine code.
    code_hash: str = ""


@dataclass(frozen=True)
class GpuImage:
    """One cubin or one PTX text, alone in its file or among others."""

    path: str
    kind: Literal["cubin", "ptx"]
    arch: Arch
    kernels: tuple[Kernel, ...]

    @property
    def arch_name(self) -> str:
        return self.arch.sm if self.kind == "cubin" else self.arch.compute


@dataclass(frozen=True)
class Problem:
    """One finding. `path` and `line` are its place; `source` is the file being compiled, if the place is a header."""

    message: str
    path: str = ""
    line: int | None = None
    source: str = ""

    def __str__(self) -> str:
        place = self.path + (f":{self.line}" if self.line else "")
        compiling = f" (compiling {self.source})" if self.source not in ("", self.path) else ""
        return (f"{place}: " if place else "") + self.message + compiling

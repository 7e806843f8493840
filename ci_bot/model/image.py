"""What is inside a CUDA binary, and what can be wrong with one."""

from dataclasses import dataclass
from typing import Literal

from ci_bot.model.arch import Arch

#: All that a stub does: nothing, a trap or a failed assertion, or a printf of a fixed text.
Stub = Literal["empty", "trap", "message"]
#: Whether a kernel uses dynamic shared memory. A cubin does not always tell.
DynamicShared = Literal["yes", "maybe", "no"]

_RELOCATABLE_ELF_TYPE = b"\x01\x00"


@dataclass(frozen=True)
class Kernel:
    """One kernel and the resources that it uses. A figure is None if the binary does not record it."""

    name: str
    registers: int | None = None
    #: Static shared memory only.
    shared_bytes: int | None = None
    stack_bytes: int | None = None
    #: This comes from the compiler's log, so it is known only for kernels that the bot compiled itself.
    spill_bytes: int | None = None
    code_bytes: int | None = None
    #: A hash that is the same for kernels with identical machine code.
    code_hash: str = ""
    #: It is None for PTX, and in the results of a release that did not look for it.
    dynamic_shared: DynamicShared | None = None
    #: The host chooses this at each launch, so it is known only from Triton's JSON.
    dynamic_shared_bytes: int | None = None
    stub: Stub | None = None

    @property
    def shared_text(self) -> str | None:
        """Such as `256`, `dynamic`, `256+dynamic`, or `256+dynamic?` if the cubin does not tell."""
        static = self.shared_bytes
        if static is None or self.dynamic_shared in (None, "no"):
            return None if static is None else str(static)
        dynamic = "dynamic?" if self.dynamic_shared == "maybe" else "dynamic"
        if self.dynamic_shared_bytes:
            dynamic += f"({self.dynamic_shared_bytes})"
        return f"{static}+{dynamic}" if static else dynamic

    @property
    def traits(self) -> dict[str, object]:
        """The fields of `--json` that only some kernels have."""
        traits = {
            "dynamic_shared": None if self.dynamic_shared == "no" else self.dynamic_shared,
            "dynamic_shared_bytes": self.dynamic_shared_bytes,
            "stub": self.stub,
        }
        return {name: value for name, value in traits.items() if value is not None}


@dataclass(frozen=True)
class GpuImage:
    """One cubin or one PTX text, with its kernels. A file such as a library can hold many images."""

    path: str
    kind: Literal["cubin", "ptx"]
    arch: Arch
    kernels: tuple[Kernel, ...]
    #: The offset in the file of the fatbin that holds it. The images of one translation unit share a fatbin.
    unit: int = 0
    #: The name of that unit's source file, if the binary tells it.
    source: str = ""
    #: Whether nvlink made this cubin, out of the `-rdc` code of any number of sources.
    is_device_linked: bool = False

    @property
    def arch_name(self) -> str:
        return self.arch.sm if self.kind == "cubin" else self.arch.compute

    def needs_linking(self, code: bytes) -> bool:
        """Whether its `code` is a cubin from `-rdc`, which the driver can load only once it is linked."""
        return self.kind == "cubin" and code[16:18] == _RELOCATABLE_ELF_TYPE


@dataclass(frozen=True)
class Problem:
    """One error or warning, with the file and line that it is about, if those are known."""

    message: str
    path: str = ""
    line: int | None = None
    #: For a compile error, the source that was being compiled. It differs from `path` if the error is in a header.
    source: str = ""

    def __str__(self) -> str:
        place = self.path + (f":{self.line}" if self.line else "")
        compiling = f" (compiling {self.source})" if self.source not in ("", self.path) else ""
        return (f"{place}: " if place else "") + self.message + compiling

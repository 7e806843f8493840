"""GPU architectures, the ways to write them, and which code runs on which GPU."""

from dataclasses import dataclass

# Tegra GPUs neither run the machine code of other GPUs of their generation, nor can those run theirs.
_TEGRA = frozenset({32, 53, 62, 72, 87, 101, 110})

_KEPLER = frozenset({35, 37})
_MAXWELL_TO_VOLTA = frozenset({50, 52, 53, 60, 61, 62, 70, 72})
_TURING_TO_HOPPER = frozenset({75, 80, 86, 87, 89, 90})

#: The architectures that a CUDA release can build. Only releases that changed the set are listed.
TOOLKIT_ARCHS: dict[str, frozenset[int]] = {
    "11.8": _KEPLER | _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER,
    "12.8": _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER | {100, 101, 120},
    "12.9": _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER | {100, 101, 103, 120, 121},
    "13.0": _TURING_TO_HOPPER | {88, 100, 103, 110, 120, 121},
    "13.5": _TURING_TO_HOPPER | {88, 100, 103, 107, 110, 120, 121},
}


@dataclass(frozen=True, order=True)
class Arch:
    """A GPU architecture, as one item of an arch list. `9.0a+PTX` is `Arch(90, "a", ptx=True)`.

    The architecture of an actual GPU has only a number, with no suffix and no PTX.
    """

    number: int
    suffix: str = ""
    ptx: bool = False

    @property
    def major(self) -> int:
        return self.number // 10

    @property
    def dotted(self) -> str:
        """The form that TORCH_CUDA_ARCH_LIST uses, such as `9.0a`."""
        return f"{self.major}.{self.number % 10}{self.suffix}"

    @property
    def digits(self) -> str:
        """The form that CMake uses, such as `90a`."""
        return f"{self.number}{self.suffix}"

    @property
    def sm(self) -> str:
        """nvcc's name for the machine code, such as `sm_90a`."""
        return f"sm_{self.digits}"

    @property
    def compute(self) -> str:
        """nvcc's name for the PTX, such as `compute_90a`."""
        return f"compute_{self.digits}"

    def __str__(self) -> str:
        return self.dotted + ("+PTX" if self.ptx else "")


def runs_on(code: Arch, gpu: Arch, *, as_ptx: bool = False) -> bool:
    """Whether machine code built for `code` runs on the GPU. With `as_ptx`, whether PTX built for `code` does."""
    if code.number == gpu.number:
        return True
    if code.suffix == "a" or code.number > gpu.number:
        return False
    if as_ptx and not code.suffix:
        return True
    return code.major == gpu.major and not _TEGRA & {code.number, gpu.number}

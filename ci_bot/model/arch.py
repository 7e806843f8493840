"""GPU architectures, their spellings, and what runs where."""

from dataclasses import dataclass

# Tegra parts share no machine code with their desktop neighbours.
_TEGRA = frozenset({32, 53, 62, 72, 87, 101, 110})

_KEPLER = frozenset({35, 37})
_MAXWELL_TO_VOLTA = frozenset({50, 52, 53, 60, 61, 62, 70, 72})
_TURING_TO_HOPPER = frozenset({75, 80, 86, 87, 89, 90})

#: The architectures of each CUDA release that changed the set.
TOOLKIT_ARCHS: dict[str, frozenset[int]] = {
    "11.8": _KEPLER | _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER,
    "12.8": _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER | {100, 101, 120},
    "12.9": _MAXWELL_TO_VOLTA | _TURING_TO_HOPPER | {100, 101, 103, 120, 121},
    "13.0": _TURING_TO_HOPPER | {88, 100, 103, 110, 120, 121},
    "13.5": _TURING_TO_HOPPER | {88, 100, 103, 107, 110, 120, 121},
}


@dataclass(frozen=True, order=True)
class Arch:
    """One entry of an arch list: `9.0a+PTX` is `Arch(90, "a", ptx=True)`. A GPU is an entry with a number alone."""

    number: int
    suffix: str = ""
    ptx: bool = False

    @property
    def major(self) -> int:
        return self.number // 10

    @property
    def dotted(self) -> str:
        """`9.0a`"""
        return f"{self.major}.{self.number % 10}{self.suffix}"

    @property
    def digits(self) -> str:
        """`90a`"""
        return f"{self.number}{self.suffix}"

    @property
    def sm(self) -> str:
        """`sm_90a`"""
        return f"sm_{self.digits}"

    @property
    def compute(self) -> str:
        """`compute_90a`"""
        return f"compute_{self.digits}"

    def __str__(self) -> str:
        return self.dotted + ("+PTX" if self.ptx else "")


def runs_on(code: Arch, gpu: Arch, *, as_ptx: bool = False) -> bool:
    """Whether machine code built for `code`, or its PTX, runs on a GPU with `gpu`'s number."""
    if code.number == gpu.number:
        return True
    if code.suffix == "a" or code.number > gpu.number:
        return False
    if as_ptx and not code.suffix:
        return True
    return code.major == gpu.major and not _TEGRA & {code.number, gpu.number}

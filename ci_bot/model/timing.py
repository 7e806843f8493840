"""What a job says of its kernels' times: under `bench`, and under `--dump kernel_times`."""

from dataclasses import dataclass
from typing import Literal

#: `slower` is beyond `max_slowdown`, and `unclear` is too noisy to tell. Both fail the job.
TimingVerdict = Literal["slower", "unclear"]


@dataclass(frozen=True)
class TimeRow:
    """The time of one kernel on the base and with the change. A figure is None for a side that has none."""

    #: The readable name, without its parameters. It is empty in the row of the total.
    kernel: str
    #: If this is set, the times are of one launch in this shape. Otherwise they are of all launches in one run.
    shape: str = ""
    base_ns: float | None = None
    change_ns: float | None = None
    #: The change's time divided by the base's, and half the width of that ratio's 95% interval.
    ratio: float | None = None
    uncertainty: float | None = None
    #: Its part of the total, on the side where that is larger.
    share: float = 0
    #: Its machine code is the same on both sides.
    is_identical: bool = False
    verdict: TimingVerdict | None = None
    #: Each of these has the base's value and then the change's. For the keys, see `binaries/kernel_key.py`.
    keys: tuple[str, str] = ("", "")
    registers: tuple[int | None, int | None] = (None, None)
    stack_bytes: tuple[int | None, int | None] = (None, None)

    @property
    def label(self) -> str:
        return (self.kernel + self.shape) or "the total"

    @property
    def ratio_text(self) -> str:
        """The uncertainty is rounded up, so that it never reads as none."""
        return f"{self.ratio or 0:.3f} ± {(self.uncertainty or 0) + 0.0005:.3f}"


@dataclass(frozen=True)
class Timing:
    """The part of a benchmark's figures that the comment needs. The job's `bench.json` has the whole."""

    gpu: str = ""
    #: How often the command ran on each side. It is 0 if the bytes were the base's, so that it did not run.
    rounds: int = 0
    #: Why there are no ratios, or "" if there are.
    not_compared: str = ""
    total: TimeRow | None = None
    #: The rows that are worth a reviewer's time, worst first.
    rows: tuple[TimeRow, ...] = ()
    #: How far the kernels with identical machine code moved, or None if there are none that are long enough to tell.
    noise: float | None = None
    #: The base's build failed, or its outputs were lost.
    lacks_base_outputs: bool = False

    @property
    def is_slower(self) -> bool:
        return any(row and row.verdict == "slower" for row in (self.total, *self.rows))


@dataclass(frozen=True)
class KernelTime:
    """The launches of one kernel in one shape, during a test."""

    kernel: str
    launches: int
    total_ns: float
    share: float
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    registers: int
    #: Static and dynamic shared memory together.
    shared_bytes: int


def time_text(nanoseconds: float) -> str:
    """Such as `15.36 µs`, with four digits."""
    for unit, size in (("s", 1e9), ("ms", 1e6)):
        if nanoseconds >= size * 0.99995:
            return f"{nanoseconds / size:#.4g}".rstrip(".") + f" {unit}"
    return f"{nanoseconds / 1e3:#.4g} µs"


def size_text(sizes: tuple[int, int, int]) -> str:
    """A grid or a block, such as `16x64`, without the last sizes that are 1."""
    return "x".join(map(str, sizes)).removesuffix("x1").removesuffix("x1")

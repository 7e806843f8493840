"""Reads the files that `recorder.c` wrote, one for each process, and adds them up. Their format is described there."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ci_bot.model.launches import NO_LAUNCH, NO_PROCESS

Triple = tuple[int, int, int]

_MAX_LINE_BYTES = 1 << 20
_SAME_TIME = 1.05
_PYTEST_PHASE = re.compile(r" \((?:setup|call|teardown)\)$")
_WHY_LOST = {
    "attach": "CUPTI could not attach to a process ({}). It cannot work beside a profiler, nor with too old a driver.",
    "dropped": "CUPTI dropped some records.",
    "late": "a process launched a kernel while it was exiting, after its record was written.",
    "memory": "a process had no memory left for its record.",
    "taken": "CUPTI gave no record of some launches. Another user of CUPTI may have taken them.",
}
_ENDED_ABRUPTLY = "a process ended without writing its record: it crashed, was killed, or called os._exit."
_DAMAGED = "the record of a process is damaged."


class LaunchShape(NamedTuple):
    """What one launch asked of the GPU. Shared memory is in bytes for each block."""

    #: It is all zeros for the launches of a process that had too many shapes to keep their grids apart.
    grid: Triple
    block: Triple
    #: It is all zeros for a launch without clusters.
    cluster: Triple
    registers: int
    static_shared_bytes: int
    dynamic_shared_bytes: int

    @property
    def threads(self) -> int:
        return self.block[0] * self.block[1] * self.block[2]


@dataclass
class ShapeTimes:
    """The GPU time of some launches. A launch that was still running when its process exited is not among them."""

    timed: int = 0
    total_ns: int = 0
    #: The same sum without the warm-up, and the sum of those times' squares.
    warm_ns: int = 0
    warm_squares: int = 0

    def add(self, timed: int, total_ns: int, squares: int, slowest_later: int, *first: int) -> None:
        """Adds the launches of one process.

        The first tenth of them, and at most ten, count as no slower than the slowest of the others. They are not
        dropped, because one shape often serves several sizes of problem, and the first size must be judged too. For the
        same reason, two of them that take about the same time are no warm-up.
        """
        warm_up = min(math.ceil(timed / 10), len(first), timed - 1)
        repeated = [more for less, more in pairwise(sorted(first)) if more <= _SAME_TIME * less]
        slowest = max([slowest_later, *first[warm_up:], *repeated])
        cold = [each for each in first[:warm_up] if each > slowest]
        self.timed += timed
        self.total_ns += total_ns
        self.warm_ns += total_ns - sum(each - slowest for each in cold)
        self.warm_squares += squares - sum(each**2 - slowest**2 for each in cold)


@dataclass
class KernelTally:
    """All the launches of one kernel."""

    shapes: Counter[LaunchShape] = field(default_factory=Counter)
    #: The ids of the pytest tests that launched it.
    tests: set[str] = field(default_factory=set)
    #: These are known only if the recorder was timing.
    times: defaultdict[LaunchShape, ShapeTimes] = field(default_factory=lambda: defaultdict(ShapeTimes))


@dataclass
class LaunchRecord:
    """What all the processes of a test launched."""

    #: By the kernel's mangled name.
    kernels: defaultdict[str, KernelTally] = field(default_factory=lambda: defaultdict(KernelTally))
    #: Each reason why launches may be missing. Only if there is none was a kernel that is absent never launched.
    gaps: list[str] = field(default_factory=list)
    #: If the recorder was timing: the size and the Adler-32 of each cubin that was loaded, and each library's path.
    cubins: set[tuple[int, int]] = field(default_factory=set)
    libraries: set[str] = field(default_factory=set)

    def add_gap(self, reason: str) -> None:
        if reason not in self.gaps:
            self.gaps.append(reason)


def read_records(folder: Path) -> LaunchRecord:
    record, files = LaunchRecord(), sorted(folder.glob("*"))
    has_launched = False
    for file in files:
        try:
            if not file.is_file():
                raise ValueError("it is no plain file")
            with file.open("rb") as stream:
                has_launched |= _add_process(record, iter(lambda: stream.readline(_MAX_LINE_BYTES), b""))
        except (OSError, ValueError, LookupError, TypeError):
            record.add_gap(_DAMAGED)
    # A check for a GPU may have been recorded, while tox or Bazel ran the tests without the variable.
    if not (has_launched or record.gaps):
        record.add_gap(NO_LAUNCH if files else NO_PROCESS)
    return record


def _add_process(record: LaunchRecord, lines: Iterable[bytes]) -> bool:
    """Returns whether the process tried to launch a kernel."""
    texts: list[str] = []
    has_launched = has_ended = False
    last_shapes: list[tuple[KernelTally, LaunchShape]] = []
    for line in lines:
        if not line.endswith(b"\n"):
            raise ValueError("a line is cut short")
        kind, _, rest = line[:-1].decode(errors="replace").partition(" ")
        if kind == "shape":
            kernel, test, gx, gy, gz, bx, by, bz, cx, cy, cz, registers, static, dynamic, count = map(int, rest.split())
            tally = record.kernels[texts[kernel]]
            shape = LaunchShape((gx, gy, gz), (bx, by, bz), (cx, cy, cz), registers, static, dynamic)
            tally.shapes[shape] += count
            last_shapes = [(tally, shape)]
            if texts[test]:
                tally.tests.add(texts[test])
        elif kind == "times":
            tally, shape = last_shapes.pop()
            tally.times[shape].add(*map(int, rest.split()))
        elif kind == "cubin":
            size, checksum = map(int, rest.split())
            record.cubins.add((size, checksum))
        elif kind == "library":
            record.libraries.add(os.fsdecode(line[len("library ") : -1]))
        elif kind == "text":
            texts.append(_PYTEST_PHASE.sub("", rest))
        elif kind == "lost":
            why, _, detail = rest.partition(" ")
            record.add_gap(_WHY_LOST[why].format(detail))
        elif kind not in ("launching", "end"):
            raise ValueError("a line is of no known kind")
        has_launched |= kind == "launching"
        has_ended |= kind == "end"
    # A process that only started CUDA has nothing to lose. Many end abruptly, such as the workers of a pool.
    if has_launched and not has_ended:
        record.add_gap(_ENDED_ABRUPTLY)
    return has_launched

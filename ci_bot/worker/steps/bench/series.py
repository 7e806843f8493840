"""Lines up the times of all runs, so that each `TimeSeries` holds the same work on both sides.

Two things stand in the way. A change can give a kernel other launch shapes. And a benchmark that runs for a fixed time,
as `triton.testing.do_bench` does, launches a slower kernel less often, so that its sum of times stays the same.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from ci_bot.worker.launches.records import Triple

Side = Literal["base", "change"]


class ComparedShape(NamedTuple):
    """What tells a kernel's launches apart. Its registers and static shared memory do not: a change alters those."""

    grid: Triple
    block: Triple
    cluster: Triple
    dynamic_shared_bytes: int


class ShapeTime(NamedTuple):
    """The launches of one kernel in one shape during one run. `nanoseconds` is their mean without the warm-up."""

    launches: int
    nanoseconds: float


KernelShapes = Mapping[ComparedShape, ShapeTime]


@dataclass(frozen=True)
class TimedRun:
    """The command, run once on one side."""

    side: Side
    #: By the kernel's stable name.
    kernels: Mapping[str, KernelShapes]


@dataclass(frozen=True)
class TimeSeries:
    """The time of one shape, of one kernel or of everything. Each list has a figure for each run, in their order."""

    kernel: str
    #: With a shape, `times` are of one launch. Without, they are of all launches in a run.
    shape: ComparedShape | None
    #: It is 0 for a run that has no launch of it.
    times: Sequence[float]
    #: What it adds to the total.
    spent: Sequence[float]
    launches: Sequence[float]


@dataclass(frozen=True)
class LinedUpTimes:
    """Every series of some runs."""

    total: TimeSeries
    parts: Sequence[TimeSeries]
    #: The sum of the times of each run as it really was. `total` differs where the counts of launches vary.
    plain_totals: Sequence[float]
    #: The kernels whose sums say nothing, as their counts vary and they have no like on the other side.
    unmatched: Sequence[TimeSeries]


def line_up(runs: Sequence[TimedRun]) -> LinedUpTimes:
    sides = [run.side for run in runs]
    wholes, parts, unmatched = list[TimeSeries](), list[TimeSeries](), list[TimeSeries]()
    for kernel in sorted({kernel for run in runs for kernel in run.kernels}):
        by_run = [run.kernels.get(kernel, {}) for run in runs]
        counts = _counts_to_weigh_by(by_run, sides)
        whole, shapes = _series_of_kernel(kernel, by_run, counts or [_own_counts(each) for each in by_run])
        wholes.append(whole)
        # The whole of a kernel with one shape says nothing more, unless a side launches it more often.
        parts += shapes if len(shapes) == 1 and len(set(whole.launches)) == 1 else [*shapes, whole]
        unmatched += [] if counts else [whole]
    spent = [sum(whole.spent[index] for whole in wholes) for index in range(len(runs))]
    launches = [sum(whole.launches[index] for whole in wholes) for index in range(len(runs))]
    plain = [
        sum(each.launches * each.nanoseconds for own in run.kernels.values() for each in own.values()) for run in runs
    ]
    return LinedUpTimes(TimeSeries("", None, spent, spent, launches), parts, plain, unmatched)


def _own_counts(shapes: KernelShapes) -> dict[ComparedShape, float]:
    return {shape: time.launches for shape, time in shapes.items()}


def _counts_to_weigh_by(
    by_run: Sequence[KernelShapes], sides: Sequence[Side]
) -> list[dict[ComparedShape, float]] | None:
    """For each run, how often each shape counts toward the kernel's sum. None if the sums cannot be compared."""
    own = [_own_counts(shapes) for shapes in by_run]
    by_side = defaultdict[Side, list[dict[ComparedShape, float]]](list)
    for side, counts in zip(sides, own, strict=True):
        by_side[side].append(counts)
    if all(counts == alike[0] for alike in by_side.values() for counts in alike):
        return own
    on_base = by_side["base"] or own
    if all(counts.keys() == own[0].keys() for counts in own):
        return [{shape: fmean(counts[shape] for counts in on_base) for shape in own[0]}] * len(own)
    if all(len(counts) == len(own[0]) for counts in own):
        # The kernel was retiled, and each case of the benchmark still has one shape.
        typical = fmean(count for counts in on_base for count in counts.values())
        return [dict.fromkeys(counts, typical) for counts in own]
    return None


def _series_of_kernel(
    kernel: str, by_run: Sequence[KernelShapes], counts: Sequence[Mapping[ComparedShape, float]]
) -> tuple[TimeSeries, list[TimeSeries]]:
    """The kernel as a whole, and each of its shapes.

    Shapes are compared only if every run has the same ones. With tiles twice as large, a grid that both sides have can
    belong to another size of problem.
    """
    pairs = list(zip(by_run, counts, strict=True))
    spent = [sum(time.nanoseconds * count[shape] for shape, time in shapes.items()) for shapes, count in pairs]
    whole = TimeSeries(kernel, None, spent, spent, [sum(count.values()) for count in counts])
    if any(shapes.keys() != by_run[0].keys() for shapes in by_run):
        return whole, []
    return whole, [
        TimeSeries(
            kernel,
            shape,
            [shapes[shape].nanoseconds for shapes in by_run],
            [shapes[shape].nanoseconds * count[shape] for shapes, count in pairs],
            [count[shape] for count in counts],
        )
        for shape in sorted(by_run[0])
    ]

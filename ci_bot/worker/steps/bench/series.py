"""Lines up the times of all runs, so that each `TimeSeries` holds the same work on both sides.

Two things stand in the way. A change can give a kernel other launch shapes. And a benchmark that runs for a fixed time,
as `triton.testing.do_bench` does, launches a slower kernel less often, so that its sum of times stays the same.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from ci_bot.worker.launches.records import Triple

Side = Literal["base", "change"]
SIDES: tuple[Side, Side] = ("base", "change")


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


#: The shapes are in the order of their first launches.
KernelShapes = Mapping[ComparedShape, ShapeTime]
#: One piece of the benchmark's work, by its shape on the base and with the change.
_Case = tuple[ComparedShape, ComparedShape]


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
    #: It differs from `shape` if the kernel was retiled.
    base_shape: ComparedShape | None = None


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
        is_steady = _is_same_within_each_side([_counts(shapes) for shapes in by_run], sides)
        shapes = [_series_of_shape(kernel, case, by_run, sides, is_steady) for case in _cases(by_run, sides, is_steady)]
        whole = _sum_of(kernel, shapes) if shapes else _plain_sum(kernel, by_run)
        wholes.append(whole)
        # The whole of a kernel with one shape says nothing more, unless a side launches it more often.
        parts += shapes if len(shapes) == 1 and len(set(whole.launches)) == 1 else [*shapes, whole]
        unmatched += [] if shapes or is_steady else [whole]
    plain = [sum(_plain_sum("", [shapes]).spent[0] for shapes in run.kernels.values()) for run in runs]
    return LinedUpTimes(_sum_of("", wholes), parts, plain, unmatched)


def _counts(shapes: KernelShapes) -> dict[ComparedShape, int]:
    return {shape: time.launches for shape, time in shapes.items()}


def _is_same_within_each_side(values: Sequence[object], sides: Sequence[Side]) -> bool:
    return all(value == values[sides.index(side)] for value, side in zip(values, sides, strict=True))


def _cases(by_run: Sequence[KernelShapes], sides: Sequence[Side], is_steady: bool) -> list[_Case]:
    """The shapes that do the same work on both sides. There are none if that cannot be told.

    If a kernel was retiled, a grid that both sides have can belong to another size of problem. But both sides run the
    same benchmark, so their shapes are paired in the order of their first launches.
    """
    if all(shapes.keys() == by_run[0].keys() for shapes in by_run):
        return [(shape, shape) for shape in sorted(by_run[0])]
    if not (_is_same_within_each_side([list(shapes) for shapes in by_run], sides) and len(set(sides)) == 2):
        return []
    base, change = (_counts(by_run[sides.index(side)]) for side in SIDES)
    is_alike = list(base.values()) == list(change.values()) if is_steady else len(base) == len(change)
    return list(zip(base, change, strict=True)) if is_alike else []


def _series_of_shape(
    kernel: str, case: _Case, by_run: Sequence[KernelShapes], sides: Sequence[Side], is_steady: bool
) -> TimeSeries:
    own = [shapes[case[SIDES.index(side)]] for shapes, side in zip(by_run, sides, strict=True)]
    counts = [float(each.launches) for each in own]
    if not is_steady:
        on_base = [count for count, side in zip(counts, sides, strict=True) if side == "base"]
        counts = [fmean(on_base or counts)] * len(counts)
    spent = [each.nanoseconds * count for each, count in zip(own, counts, strict=True)]
    return TimeSeries(kernel, case[1], [each.nanoseconds for each in own], spent, counts, case[0])


def _sum_of(kernel: str, parts: Sequence[TimeSeries]) -> TimeSeries:
    spent = [sum(run) for run in zip(*(part.spent for part in parts), strict=True)]
    launches = [sum(run) for run in zip(*(part.launches for part in parts), strict=True)]
    return TimeSeries(kernel, None, spent, spent, launches)


def _plain_sum(kernel: str, by_run: Sequence[KernelShapes]) -> TimeSeries:
    spent = [sum(each.launches * each.nanoseconds for each in shapes.values()) for shapes in by_run]
    return TimeSeries(kernel, None, spent, spent, [sum(_counts(shapes).values()) for shapes in by_run])

"""Lines up the times of all runs, so that each `TimeSeries` holds the same work on both sides.

Two things stand in the way. A change can give a kernel other launch shapes. And a benchmark that runs for a fixed time,
as `triton.testing.do_bench` does, launches a slower kernel less often, so that its sum of times stays the same.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from ci_bot.worker.launches.records import Triple

Side = Literal["base", "change"]
SIDES: tuple[Side, Side] = ("base", "change")
#: A kernel or a shape matters if it has this part of the total on either side.
MIN_SHARE = 0.01


class ComparedShape(NamedTuple):
    """What tells a kernel's launches apart. Its registers and static shared memory do not: a change alters those."""

    grid: Triple
    block: Triple
    cluster: Triple
    dynamic_shared_bytes: int


class ShapeTime(NamedTuple):
    """The launches of one kernel in one shape during one run. The times are without the warm-up."""

    launches: int
    mean_ns: float
    #: The mean in which each launch weighs as much as it takes. If several sizes of problem share the shape and each
    #: runs for a fixed time, this is the mean of the sizes. The plain mean would hardly see the largest.
    weighed_mean_ns: float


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
class RunTimes:
    """All that the statistics go by."""

    runs: Sequence[TimedRun]
    #: The kernels whose machine code is the same on both sides.
    identical: Collection[str] = ()
    #: The benchmark names a function that runs for a fixed time. With long kernels, its counts can repeat by chance.
    may_run_for_a_time: bool = False

    @property
    def sides(self) -> list[Side]:
        return [run.side for run in self.runs]


@dataclass(frozen=True)
class TimeSeries:
    """The time of one shape, of one kernel or of everything. Each list has a figure for each run, in their order."""

    kernel: str
    #: With a shape, `times` are of one launch. Without, they are of all launches in a run.
    shape: ComparedShape | None
    #: It is 0 for a run that has no launch of it.
    times: Sequence[float]
    #: What it adds to the total, and for how many launches that stands. `launches` has how many there really were.
    spent: Sequence[float]
    counted: Sequence[float]
    launches: Sequence[int]
    #: It differs from `shape` if the kernel was retiled.
    base_shape: ComparedShape | None = None


@dataclass(frozen=True)
class LinedUpTimes:
    """Every series of some runs."""

    total: TimeSeries
    #: Each kernel as a whole, and the series that get a row.
    kernels: Sequence[TimeSeries]
    parts: Sequence[TimeSeries]
    #: The sum of the times of each run as it really was. Unless `has_fixed_counts`, `total` is not.
    plain_totals: Sequence[float]
    has_fixed_counts: bool
    #: Each side's counts were the same in all its runs. That can be chance, so it is less than `has_fixed_counts`.
    has_repeated_counts: bool
    #: The kernels whose sums say nothing, as the counts vary and they have no like on the other side.
    unmatched: Sequence[TimeSeries]


def line_up(times: RunTimes) -> LinedUpTimes:
    names, sides = sorted({kernel for run in times.runs for kernel in run.kernels}), times.sides
    by_kernel = {kernel: [run.kernels.get(kernel, {}) for run in times.runs] for kernel in names}
    plain = {kernel: _plain_sum(kernel, by_run) for kernel, by_run in by_kernel.items()}
    plain_totals = _sum_of("", list(plain.values())).spent
    mattering = [by_kernel[kernel] for kernel in names if largest_share([plain[kernel]], plain_totals) >= MIN_SHARE]
    counts = [[_counts(shapes) for shapes in by_run] for by_run in mattering]
    is_repeated = all(_is_same_within_each_side(by_run, sides) for by_run in counts)
    is_same_everywhere = all(len({tuple(sorted(each.values())) for each in by_run}) == 1 for by_run in counts)
    is_fixed = is_repeated and (is_same_everywhere or not times.may_run_for_a_time)
    wholes, parts, unmatched = list[TimeSeries](), list[TimeSeries](), list[TimeSeries]()
    for kernel, by_run in by_kernel.items():
        shapes = [_series_of_shape(kernel, case, by_run, sides, is_fixed) for case in _cases(by_run, sides, is_fixed)]
        wholes.append(whole := _sum_of(kernel, shapes) if shapes else plain[kernel])
        # The whole of a kernel with one shape says nothing more, unless a side launches it more often.
        parts += shapes if len(shapes) == 1 and len(set(whole.counted)) == 1 else [*shapes, whole]
        unmatched += [] if shapes or is_fixed else [whole]
    return LinedUpTimes(_sum_of("", wholes), wholes, parts, plain_totals, is_fixed, is_repeated, unmatched)


def largest_share(parts: Sequence[TimeSeries], totals: Sequence[float]) -> float:
    """The part of the total that they have together, in the run where that is largest."""
    return max(sum(part.spent[run] for part in parts) / total for run, total in enumerate(totals))


def _counts(shapes: KernelShapes) -> dict[ComparedShape, int]:
    return {shape: time.launches for shape, time in shapes.items()}


def _is_same_within_each_side(values: Sequence[object], sides: Sequence[Side]) -> bool:
    return all(value == values[sides.index(side)] for value, side in zip(values, sides, strict=True))


def _cases(by_run: Sequence[KernelShapes], sides: Sequence[Side], is_fixed: bool) -> list[_Case]:
    """The shapes that do the same work on both sides. There are none if that cannot be told.

    If a kernel was retiled, a grid that both sides have can belong to another size of problem. But both sides run the
    same benchmark, so their shapes are paired in the order of their first launches.
    """
    if all(shapes.keys() == by_run[0].keys() for shapes in by_run):
        return [(shape, shape) for shape in sorted(by_run[0])]
    if not (_is_same_within_each_side([list(shapes) for shapes in by_run], sides) and len(set(sides)) == 2):
        return []
    base, change = (_counts(by_run[sides.index(side)]) for side in SIDES)
    is_alike = list(base.values()) == list(change.values()) if is_fixed else len(base) == len(change)
    return list(zip(base, change, strict=True)) if is_alike else []


def _series_of_shape(
    kernel: str, case: _Case, by_run: Sequence[KernelShapes], sides: Sequence[Side], is_fixed: bool
) -> TimeSeries:
    own = [shapes[case[SIDES.index(side)]] for shapes, side in zip(by_run, sides, strict=True)]
    launches = [each.launches for each in own]
    if is_fixed:
        times, counted = [each.mean_ns for each in own], list(map(float, launches))
    else:
        on_base = [each for each, side in zip(own, sides, strict=True) if side == "base"] or own
        count = fmean(each.launches * each.mean_ns / each.weighed_mean_ns for each in on_base)
        times, counted = [each.weighed_mean_ns for each in own], [count] * len(own)
    spent = [time * count for time, count in zip(times, counted, strict=True)]
    return TimeSeries(kernel, case[1], times, spent, counted, launches, case[0])


def _sum_of(kernel: str, parts: Sequence[TimeSeries]) -> TimeSeries:
    spent = [sum(run) for run in zip(*(part.spent for part in parts), strict=True)]
    counted = [sum(run) for run in zip(*(part.counted for part in parts), strict=True)]
    launches = [sum(run) for run in zip(*(part.launches for part in parts), strict=True)]
    return TimeSeries(kernel, None, spent, spent, counted, launches)


def _plain_sum(kernel: str, by_run: Sequence[KernelShapes]) -> TimeSeries:
    spent = [sum(each.launches * each.mean_ns for each in shapes.values()) for shapes in by_run]
    launches = [sum(_counts(shapes).values()) for shapes in by_run]
    return TimeSeries(kernel, None, spent, spent, launches, launches)

"""Gives each series its ratio and its uncertainty. docs/speed.md gives the rules in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from ci_bot.model.timing import TimingVerdict
from ci_bot.worker.steps.bench.estimate import RatioEstimate, estimate_ratio
from ci_bot.worker.steps.bench.series import (
    MIN_SHARE,
    SIDES,
    LinedUpTimes,
    RunTimes,
    Side,
    TimeSeries,
    largest_share,
    line_up,
)

#: A launch may always take this much longer. On an H100, a kernel of 2 µs moves by 40 ns from one run to the next.
SLACK_NS = 200
#: The noise of a shorter kernel, or of one with fewer launches, says nothing about the others.
_SHORTEST_WITNESS_NS, _FEWEST_WITNESS_LAUNCHES = 10_000, 10
#: An identical kernel that has moved by less than this is always taken for noise.
_SMALL_MOVE = 0.01
#: A benchmark that runs for a fixed time spends about as much on both sides. Beyond this, a side launches more.
_MOST_PLAIN_GROWTH = 0.25
#: Where the counts repeat, the benchmark may well have fixed ones after all. This leaves room for one more iteration.
_MOST_PLAIN_GROWTH_IF_REPEATED = 0.03


@dataclass(frozen=True)
class ComparedSeries:
    """One row of the table. A time is None for a side that never launched it."""

    series: TimeSeries
    base_ns: float | None
    change_ns: float | None
    share: float
    #: `SLACK_NS` for each of its launches, as a part of its time.
    slack: float
    is_identical: bool
    #: It is None unless every run has a time.
    estimate: RatioEstimate | None = None
    verdict: TimingVerdict | None = None

    @property
    def is_judged(self) -> bool:
        return self.estimate is not None and self.share >= MIN_SHARE


@dataclass(frozen=True)
class TimeComparison:
    """All that the runs show."""

    total: ComparedSeries
    parts: Sequence[ComparedSeries]
    noise: float | None
    #: The part of the total by which kernels have slowed down within their slack.
    slack_used: float
    #: If it is False, the sums use the base's counts.
    has_fixed_counts: bool
    #: Each of these keeps the totals from being compared. Either can happen only if the counts are not fixed.
    unmatched_kernels: Sequence[str] = ()
    has_more_launches: bool = False

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.unmatched_kernels) or self.has_more_launches

    @property
    def judged(self) -> list[ComparedSeries]:
        return [row for row in (*self.parts, self.total) if row.is_judged]


def compare_times(times: RunTimes, *, is_last_round: bool = True) -> TimeComparison:
    """The rows have no verdicts yet. With only one side, they have no ratios either."""
    lined_up, sides = line_up(times), times.sides
    unmatched = {series.kernel for series in lined_up.unmatched}
    total = _compare(lined_up.total, lined_up.total, times)
    parts = [_compare(series, lined_up.total, times) for series in lined_up.parts]
    parts = [replace(row, estimate=None) if row.series.kernel in unmatched else row for row in parts]
    noise = _noise(parts, is_last_round=is_last_round)
    total, *parts = (_no_surer_than(noise or 0, row) for row in (total, *parts))
    comparison = TimeComparison(total, parts, noise, _slack_used(lined_up, sides), lined_up.has_fixed_counts)
    if total.estimate and not lined_up.has_fixed_counts:
        matters = largest_share(lined_up.unmatched, total.series.times) >= MIN_SHARE
        largest_first = sorted(lined_up.unmatched, key=lambda series: -max(series.spent))
        base, change = _means(lined_up.plain_totals, sides)
        most = _MOST_PLAIN_GROWTH_IF_REPEATED if lined_up.has_repeated_counts else _MOST_PLAIN_GROWTH
        comparison = replace(
            comparison,
            unmatched_kernels=[series.kernel for series in largest_first if matters],
            has_more_launches=change / base > max(total.estimate.ratio, 1) + most,
        )
    return replace(comparison, total=replace(total, estimate=None)) if comparison.is_in_doubt else comparison


def _means(values: Sequence[float], sides: Sequence[Side]) -> list[float]:
    """The base's mean and the change's. A side that has no run has 0."""
    by_side = ([value for value, own in zip(values, sides, strict=True) if own == side] for side in SIDES)
    return [fmean(each) if each else 0 for each in by_side]


def _compare(series: TimeSeries, total: TimeSeries, times: RunTimes) -> ComparedSeries:
    sides = times.sides
    (base, change), spent = _means(series.times, sides), _means(series.spent, sides)
    share = max(own / whole for own, whole in zip(spent, _means(total.spent, sides), strict=True) if whole)
    slack = next(SLACK_NS * count / own for own, count in zip(spent, _means(series.counted, sides), strict=True) if own)
    is_comparable = all(series.times) and min(map(sides.count, SIDES)) > 1
    estimate = estimate_ratio(series.times, [side == "change" for side in sides]) if is_comparable else None
    return ComparedSeries(
        series, base or None, change or None, share, slack, series.kernel in times.identical, estimate
    )


def _slack_used(lined_up: LinedUpTimes, sides: Sequence[Side]) -> float:
    """Many short launches that have not changed must not give their slack to a kernel that has."""
    used = 0.0
    for kernel in lined_up.kernels:
        base, change = _means(kernel.spent, sides)
        used += min(max(change - base, 0), SLACK_NS * min(kernel.counted))
    return used / max(_means(lined_up.total.spent, sides)[0], 1)


def _noise(parts: Sequence[ComparedSeries], *, is_last_round: bool) -> float | None:
    """How far the kernels with identical machine code are from a ratio of 1, or how far they scatter if that is more.

    Such a kernel can really be slower, because the host gives it other arguments. So after the last round, one that has
    moved clearly is no longer taken for noise. Before that it is, and so it calls for another round.
    """
    estimates = [row.estimate for row in parts if row.estimate and _is_a_witness(row)]
    if not estimates:
        return None
    moves = [max(each.ratio, 1 / each.ratio) - 1 for each in estimates]
    if is_last_round:
        moves = [move for move, each in zip(moves, estimates, strict=True) if move <= max(each.margin, _SMALL_MOVE)]
    return max(median(moves or [0]), 2 * median(each.standard_error for each in estimates))


def _is_a_witness(row: ComparedSeries) -> bool:
    series = row.series
    is_long = min(series.times) >= _SHORTEST_WITNESS_NS and min(series.launches) >= _FEWEST_WITNESS_LAUNCHES
    return row.is_identical and series.shape is not None and is_long


def _no_surer_than(noise: float, row: ComparedSeries) -> ComparedSeries:
    """A few runs can agree by chance."""
    estimate = row.estimate
    return replace(row, estimate=replace(estimate, margin=noise)) if estimate and estimate.margin < noise else row

"""Compares the times of the two sides, and decides what is slower. docs/speed.md gives the rules in words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from ci_bot.model.timing import TimingVerdict
from ci_bot.worker.steps.bench.estimate import RatioEstimate, estimate_ratio
from ci_bot.worker.steps.bench.series import LinedUpTimes, Side, TimedRun, TimeSeries, line_up

#: Four rounds are eight runs. With the recorder and the checks, that stays below ten times one run of the command.
MIN_ROUNDS, MAX_ROUNDS = 2, 4
#: A kernel or a shape is judged by itself if it has this part of the total on either side.
MIN_SHARE = 0.01
#: A launch may always take this much longer. On an H100, a kernel of 2 µs moves by 40 ns from one run to the next.
SLACK_NS = 200
#: Without a limit, rounds go on until the ratios are this certain.
_WANTED_MARGIN = 0.02
#: A shorter kernel's noise is that of the launch, and says nothing about longer ones.
_SHORTEST_WITNESS_NS = 10_000
#: An identical kernel that has moved by less than this is always taken for noise.
_SMALL_MOVE = 0.01
#: A benchmark that runs for a fixed time spends about as much on both sides. Beyond this, a side launches more.
_MOST_PLAIN_GROWTH = 0.25


@dataclass(frozen=True)
class ComparedSeries:
    """One row of the table. A time is None for a side that never launched it."""

    series: TimeSeries
    base_ns: float | None
    change_ns: float | None
    share: float
    #: The mean time of one launch, on the base if that has any.
    launch_ns: float
    is_identical: bool
    #: It is None unless every run has a time.
    estimate: RatioEstimate | None = None
    verdict: TimingVerdict | None = None

    def allowance(self, limit: float) -> float:
        return max(limit, SLACK_NS / self.launch_ns)


@dataclass(frozen=True)
class TimeComparison:
    """All that the runs show."""

    total: ComparedSeries
    parts: Sequence[ComparedSeries]
    noise: float | None = None
    #: The counts of launches differ between the runs of one side, so the sums use the base's counts.
    has_varying_counts: bool = False
    #: Why the totals cannot be compared, or "" if they can.
    doubt: str = ""

    @property
    def judged(self) -> list[ComparedSeries]:
        return [row for row in (*self.parts, self.total) if row.estimate and row.share >= MIN_SHARE]


def sides_in_round(number: int) -> tuple[Side, Side]:
    """Rounds count from 1. The order is CB BC BC CB, in which a steady drift, or a steadily growing one, cancels out.

    The change is first, so that a benchmark which it has broken fails at once.
    """
    return ("base", "change") if (number - 1).bit_count() % 2 else ("change", "base")


def is_clear(runs: Sequence[TimedRun], identical: Collection[str], limit: float | None) -> bool:
    """Whether another round could not change the answer."""
    rows = _measure(runs, identical, trusts_moves=False).judged
    if limit is None:
        return all(row.estimate and row.estimate.margin <= row.allowance(_WANTED_MARGIN) for row in rows)
    sides = [_side_of_the_limit(row, limit) for row in rows]
    return 1 in sides or 0 not in sides


def compare_times(runs: Sequence[TimedRun], identical: Collection[str], limit: float | None) -> TimeComparison:
    """`identical` names the kernels whose machine code is the same on both sides. With one side there are no ratios."""
    measured = _measure(runs, identical, trusts_moves=True)
    if limit is None:
        return measured
    # A slowdown ends the rounds, so the rows that are still open then have not had their chance.
    is_slower = any(_verdict(row, limit) == "slower" for row in measured.judged)

    def judge(row: ComparedSeries) -> ComparedSeries:
        verdict = _verdict(row, limit) if row.share >= MIN_SHARE else None
        return replace(row, verdict=None if is_slower and verdict == "unclear" else verdict)

    return replace(measured, total=judge(measured.total), parts=list(map(judge, measured.parts)))


def _side_of_the_limit(row: ComparedSeries, limit: float) -> int:
    """1 if the whole interval is above the limit, -1 if it is below, and 0 if the limit lies within it."""
    assert row.estimate
    ratio, margin, bound = row.estimate.ratio, row.estimate.margin, 1 + row.allowance(limit)
    return (ratio / (1 + margin) > bound) - (ratio * (1 + margin) <= bound)


def _verdict(row: ComparedSeries, limit: float) -> TimingVerdict | None:
    if row.estimate is None:
        return None
    if not _side_of_the_limit(row, limit) and row.estimate.margin > row.allowance(limit):
        return "unclear"
    return "slower" if row.estimate.ratio > 1 + row.allowance(limit) else None


def _measure(runs: Sequence[TimedRun], identical: Collection[str], *, trusts_moves: bool) -> TimeComparison:
    lined_up, is_change = line_up(runs), [run.side == "change" for run in runs]
    total, *parts = (
        _compare(series, lined_up.total, is_change, identical) for series in (lined_up.total, *lined_up.parts)
    )
    noise = _noise(parts, trusts_moves=trusts_moves)
    total, *parts = (_no_surer_than(noise or 0, row) for row in (total, *parts))
    has_varying_counts = bool(lined_up.unmatched) or _sums_differ(lined_up.plain_totals, lined_up.total.times)
    if doubt := total.estimate and _doubt(lined_up, is_change):
        return TimeComparison(replace(total, estimate=None), _without_sums(parts, lined_up), noise, True, doubt)
    return TimeComparison(total, _without_sums(parts, lined_up), noise, has_varying_counts)


def _compare(
    series: TimeSeries, total: TimeSeries, is_change: Sequence[bool], identical: Collection[str]
) -> ComparedSeries:
    def means(values: Sequence[float]) -> list[float]:
        sides = (
            [value for value, flag in zip(values, is_change, strict=True) if flag == side] for side in (False, True)
        )
        return [fmean(each) if each else 0 for each in sides]

    base, change = means(series.times)
    share = max(own / whole for own, whole in zip(means(series.spent), means(total.spent), strict=True) if whole)
    is_comparable = all(series.times) and MIN_ROUNDS <= sum(is_change) <= len(is_change) - MIN_ROUNDS
    estimate = estimate_ratio(series.times, is_change) if is_comparable else None
    launch_ns = next(own / count for own, count in zip(means(series.spent), means(series.launches), strict=True) if own)
    return ComparedSeries(series, base or None, change or None, share, launch_ns, series.kernel in identical, estimate)


def _noise(parts: Sequence[ComparedSeries], *, trusts_moves: bool) -> float | None:
    """How far the kernels with identical machine code are from a ratio of 1, or how far they scatter if that is more.

    Such a kernel can really be slower, because the host gives it other arguments. So after the last round, one that has
    moved clearly is no longer taken for noise. Before that it is, and so it calls for another round.
    """
    witnesses = [
        row for row in parts if row.is_identical and row.series.shape and row.launch_ns >= _SHORTEST_WITNESS_NS
    ]
    estimates = [row.estimate for row in witnesses if row.estimate]
    if not estimates:
        return None
    moves = [max(each.ratio, 1 / each.ratio) - 1 for each in estimates]
    if trusts_moves:
        moves = [move for move, each in zip(moves, estimates, strict=True) if move <= max(each.margin, _SMALL_MOVE)]
    return max(median(moves or [0]), 2 * median(each.standard_error for each in estimates))


def _no_surer_than(noise: float, row: ComparedSeries) -> ComparedSeries:
    """A few runs can agree by chance."""
    estimate = row.estimate
    return replace(row, estimate=replace(estimate, margin=noise)) if estimate and estimate.margin < noise else row


def _sums_differ(plain: Sequence[float], weighed: Sequence[float]) -> bool:
    return any(abs(one / other - 1) > 1e-9 for one, other in zip(plain, weighed, strict=True))


def _without_sums(parts: Sequence[ComparedSeries], lined_up: LinedUpTimes) -> list[ComparedSeries]:
    unmatched = {series.kernel for series in lined_up.unmatched}
    return [replace(row, estimate=None) if row.series.kernel in unmatched else row for row in parts]


def _doubt(lined_up: LinedUpTimes, is_change: Sequence[bool]) -> str:
    totals = lined_up.total.times
    shares = (sum(each.spent[index] for each in lined_up.unmatched) / total for index, total in enumerate(totals))
    if max(shares) >= MIN_SHARE:
        return "the runs do not all launch the same kernels in the same shapes"
    plain, weighed = estimate_ratio(lined_up.plain_totals, is_change), estimate_ratio(totals, is_change)
    if plain.ratio / (1 + plain.margin) > max(weighed.ratio, 1) + _MOST_PLAIN_GROWTH:
        return "the change makes many more launches than the base"
    return ""

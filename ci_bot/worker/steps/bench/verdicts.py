"""Decides the order of the runs, when there have been enough, and what is slower than the limit allows."""

from dataclasses import replace
from statistics import median_low
from typing import Literal

from ci_bot.model.timing import TimingVerdict
from ci_bot.worker.steps.bench.comparison import ComparedSeries, TimeComparison, compare_times
from ci_bot.worker.steps.bench.series import RunTimes, Side

#: Four rounds are eight runs. The aim is to cost at most ten times one run, with the recorder and the checks.
MIN_ROUNDS, MAX_ROUNDS = 2, 4
#: Without a limit, rounds go on until the ratios are this certain.
_WANTED_MARGIN = 0.02

#: Where a row's interval lies against the limit. With `probably`, it holds the limit, but is narrower than that.
_Position = Literal["below", "probably below", "unclear", "probably above", "above"]
_VERDICTS: dict[_Position, TimingVerdict] = {"unclear": "unclear", "probably above": "slower", "above": "slower"}


def sides_in_round(number: int) -> tuple[Side, Side]:
    """Rounds count from 1. The order is CB BC BC CB, in which a steady drift, or a steadily growing one, cancels out.

    The change is first, so that a benchmark which it has broken fails at once.
    """
    return ("base", "change") if (number - 1).bit_count() % 2 else ("change", "base")


def is_clear(times: RunTimes, limit: float | None) -> bool:
    """Whether another round could not change the answer."""
    comparison = compare_times(times, is_last_round=False)
    rows = comparison.judged
    if limit is None:
        return all(row.estimate and row.estimate.margin <= max(_WANTED_MARGIN, row.slack) for row in rows)
    positions = set(map(_Judge(comparison, limit).position, rows))
    return "above" in positions or positions <= {"below"}


def with_verdicts(comparison: TimeComparison, limit: float | None) -> TimeComparison:
    if limit is None:
        return comparison
    judge, rows = _Judge(comparison, limit), [comparison.total, *comparison.parts]
    verdicts = [_VERDICTS.get(judge.position(row)) if row.is_judged else None for row in rows]
    if "slower" in verdicts:
        # A slowdown ends the rounds, so the rows that are still open then have not had their chance.
        verdicts = [None if verdict == "unclear" else verdict for verdict in verdicts]
    total, *parts = (replace(row, verdict=verdict) for row, verdict in zip(rows, verdicts, strict=True))
    return replace(comparison, total=total, parts=parts)


class _Judge:
    def __init__(self, comparison: TimeComparison, limit: float) -> None:
        self._comparison, self._limit = comparison, limit
        # Of many rows, one stands out by chance, and one has runs that agree by chance. The factor is close to
        # Bonferroni's correction of Student's t.
        alike = [row.estimate.margin for row in comparison.judged if row.estimate and row.slack <= limit]
        self._factor, self._usual_margin = len(comparison.judged) ** 0.25, median_low(alike or [0])

    def position(self, row: ComparedSeries) -> _Position:
        assert row.estimate
        ratio, margin, tolerance = row.estimate.ratio, row.estimate.margin, max(self._limit, row.slack)
        is_total, is_narrow = row is self._comparison.total, margin <= tolerance
        bound = 1 + (min(tolerance, self._limit + self._comparison.slack_used) if is_total else tolerance)
        if ratio <= bound:
            return "below" if ratio * (1 + margin) <= bound else "probably below" if is_narrow else "unclear"
        if ratio <= 1 + self._factor * max(margin, self._usual_margin):
            return "unclear"
        return "above" if ratio / (1 + margin) > bound else "probably above" if is_narrow else "unclear"

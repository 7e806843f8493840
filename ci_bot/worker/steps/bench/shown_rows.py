"""Orders the rows of a comparison, and chooses the few that the comment shows."""

from collections.abc import Collection, Sequence
from enum import IntEnum, auto

from ci_bot.worker.steps.bench.comparison import ComparedSeries
from ci_bot.worker.steps.bench.series import MIN_SHARE

MAX_ROWS = 12
#: A ratio that is nearer to 1 than this has not moved, however certain it is.
_SMALLEST_MOVE = 0.01


class _Interest(IntEnum):
    NONE = auto()
    SMALL_AND_MOVED = auto()
    CODE_CHANGED = auto()
    MOVED = auto()
    HAS_VERDICT = auto()


def worst_first(rows: Sequence[ComparedSeries]) -> list[ComparedSeries]:
    """A kernel that was added comes after the slower ones, and one that was removed before the gains."""

    def move(row: ComparedSeries) -> float:
        if row.estimate:
            return row.estimate.ratio - 1 if _has_moved(row) else 0
        return _SMALLEST_MOVE / 2 if row.base_ns is None else -_SMALLEST_MOVE / 2 if row.change_ns is None else 0

    return sorted(rows, key=lambda row: (row.verdict != "slower", -move(row), -row.share))


def worth_showing(rows: Sequence[ComparedSeries], changed: Collection[str]) -> list[ComparedSeries]:
    """`changed` names the kernels whose code differs. A kernel as a whole is left out if a shape of it says as much."""
    interests = [(row, _interest(row, changed)) for row in rows]
    best_shapes: dict[str, _Interest] = {}
    for row, interest in interests:
        if row.series.shape:
            best_shapes[row.series.kernel] = max(interest, best_shapes.get(row.series.kernel, _Interest.NONE))
    wanted = [
        (row, interest)
        for row, interest in interests
        if interest > (_Interest.NONE if row.series.shape else best_shapes.get(row.series.kernel, _Interest.NONE))
    ]
    wanted.sort(key=lambda pair: (-pair[1], -pair[0].share))
    return worst_first([row for row, _ in wanted[:MAX_ROWS]])


def _interest(row: ComparedSeries, changed: Collection[str]) -> _Interest:
    if row.verdict:
        return _Interest.HAS_VERDICT
    if _has_moved(row):
        return _Interest.MOVED if row.share >= MIN_SHARE else _Interest.SMALL_AND_MOVED
    return _Interest.CODE_CHANGED if row.share >= MIN_SHARE and row.series.kernel in changed else _Interest.NONE


def _has_moved(row: ComparedSeries) -> bool:
    """A row without a ratio is new, gone, or has nothing to be compared with."""
    estimate = row.estimate
    return not estimate or abs(estimate.ratio - 1) > max(estimate.ratio * estimate.margin, _SMALLEST_MOVE, row.slack)

"""Estimates how the change's time of one thing relates to the base's, from its time in each run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

#: By the degrees of freedom, Student's t for an interval of 95%.
_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57}


@dataclass(frozen=True)
class RatioEstimate:
    """The change's time divided by the base's. Both errors are parts of that ratio, so 0.01 is 1%."""

    ratio: float
    standard_error: float
    #: Half the width of the 95% interval.
    margin: float


def estimate_ratio(times: Sequence[float], is_change: Sequence[bool]) -> RatioEstimate:
    """Both lists are in the order of the runs, and have at least two runs of each side. The times are positive.

    This fits `log(time) = constant + drift * position + effect * is_change` by least squares. So a GPU that slows down
    steadily as it warms up changes neither the ratio nor its margin. Any other difference between the runs of one side
    widens the margin.
    """
    sides, logs = _without_drift([float(each) for each in is_change]), _without_drift(list(map(math.log, times)))
    effect = _dot(sides, logs) / _dot(sides, sides)
    residuals = [log - effect * side for log, side in zip(logs, sides, strict=True)]
    freedom = len(times) - 3
    error = math.sqrt(_dot(residuals, residuals) / freedom / _dot(sides, sides))
    return RatioEstimate(math.exp(effect), error, error * _T[min(freedom, max(_T))])


def _without_drift(values: Sequence[float]) -> list[float]:
    """What is left of the values when their mean and their straight trend are taken away."""
    positions = [position - (len(values) - 1) / 2 for position in range(len(values))]
    mean, slope = fmean(values), _dot(positions, values) / _dot(positions, positions)
    return [value - mean - slope * position for value, position in zip(values, positions, strict=True)]


def _dot(left: Sequence[float], right: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(left, right, strict=True))

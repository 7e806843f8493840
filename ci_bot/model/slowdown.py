"""The value of `max_slowdown`."""

import re

from ci_bot.errors import quoted

_PERCENTAGE = re.compile(r"\s*\+?([0-9]{1,4}(?:\.[0-9]{1,3})?|\.[0-9]{1,3})\s*%\s*")


def normal_percentage(text: str) -> str:
    """`3.0 %` becomes `3%`, so that its spelling does not change a fingerprint."""
    if not (match := _PERCENTAGE.fullmatch(text)):
        raise ValueError(f"{quoted(text)} is not a percentage. Write it with its sign, as in 3% or 2.5%.")
    if not float(match[1]):
        raise ValueError("no measurement is exact, so 0% could never pass. Allow some, such as 2%.")
    return f"{float(match[1]):g}%"


def as_fraction(percentage: str) -> float:
    return float(percentage.removesuffix("%")) / 100

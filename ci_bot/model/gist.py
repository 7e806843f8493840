"""Reduces a failure's text to what stays the same from one run to the next, so that two failures can be compared."""

import re

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A checkout or a temporary folder has another path in each run, so only the last part of an absolute path is kept.
_FOLDERS = re.compile(r"(?<![\w./-])/(?:[\w.+@~-]+/)+")
_TEMPORARY_NAME = re.compile(r"\btmp\w{6,}|\bcc\w{6}(?=\.)")
# A number that stands alone may be a line, a time or an address. One in a name, as in `fp16` or `Tiles.Fit/1`, is kept.
_NUMBER = re.compile(
    r"-?(?<![a-z\d_])(?<![a-z]/)(?:0x[\da-f]+|(?=[a-f]{0,64}\d)[\da-f]{8,}|\d[\d.]*(?:e[+-]?\d+)?)", re.IGNORECASE
)
_SPEAKS_OF_FAILURE = re.compile(
    r"fail|error|assert|mismatch|exception|fault\b|fatal|abort|illegal|wrong|incorrect|not ok\b", re.IGNORECASE
)
# These lines count the failures, or name a test that has not failed but has a word such as "Error" in its name.
_NAMES_NO_FAILURE = re.compile(r"\b\d+ (tests?|failed|FAILED)\b|^\[( RUN +| +OK |-+)\]| (PASSED|Passed)\b")
_LONGEST_LINE = 1000


def gist(text: str) -> str:
    """The text without its colours, folders, numbers and layout."""
    text = _TEMPORARY_NAME.sub("tmp", _FOLDERS.sub("", _COLOURS.sub("", text)))
    return " ".join(_NUMBER.sub("#", text).split())


def lines_of_failure(output: str) -> list[str]:
    """Those lines of a program's output that speak of a failure."""
    lines = (_COLOURS.sub("", line[:_LONGEST_LINE]).strip() for line in output.splitlines())
    return [line for line in lines if _SPEAKS_OF_FAILURE.search(line) and not _NAMES_NO_FAILURE.search(line)]

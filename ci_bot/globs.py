"""Path patterns, anchored at the repository's root: `*`, `**`, `?`, `[a-z]`, and `!` to leave out."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
_LITERAL_START = re.compile(r"[^*?\[\\]*")


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    (included,), _ = glob.translate(pattern, flags=_FLAGS)
    return re.compile(included)


def _matching(pattern: str, paths: Sequence[str]) -> list[str]:
    # Only the stretch of the sorted paths that shares the pattern's literal start can match.
    start = _LITERAL_START.findall(pattern)[0]
    candidates = paths[bisect_left(paths, start) : bisect_left(paths, start + "\U0010ffff")]
    return list(filter(_regex(pattern).match, candidates))


def select(patterns: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Those of the sorted `paths` that some pattern matches and no `!` pattern does, sorted."""
    chosen: set[str] = set()
    for pattern in patterns:
        if not pattern.startswith("!"):
            chosen.update(_matching(pattern, paths))
    for pattern in patterns:
        if pattern.startswith("!"):
            chosen.difference_update(_matching(pattern[1:], paths))
    return sorted(chosen)


def with_contents(patterns: Sequence[str]) -> list[str]:
    """The same patterns, where naming a folder also names all that it holds."""
    trimmed = [pattern.rstrip("/") for pattern in patterns]
    return trimmed + [f"{pattern}/**" for pattern in trimmed if not pattern.endswith("**")]


def reaches_into(pattern: str, folder: str) -> bool:
    """Whether the pattern could match something inside a folder whose files are not known, such as a submodule."""
    parts = pattern.split("/")
    for part, name in zip(parts, folder.split("/"), strict=False):
        if part == "**":
            return True
        if not part or not _regex(part).match(name):
            return False
    return len(parts) > folder.count("/") + 1

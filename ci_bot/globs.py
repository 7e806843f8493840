"""Matches path patterns, which start at the repository's root.

A pattern can hold `*`, `**`, `?` and `[a-z]`. One that starts with `!` leaves paths out.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from itertools import chain, groupby

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
_LITERAL_START = re.compile(r"[^*?\[\\]*")


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    (included,), _ = glob.translate(pattern, flags=_FLAGS)
    return re.compile(included)


def _matching(pattern: str, paths: Sequence[str]) -> Sequence[str]:
    """Those of the sorted `paths` that match one pattern.

    A regular expression takes microseconds for each path, which adds up in a large tree. So the literal parts of the
    pattern first rule out as many paths as they can.
    """
    start = _LITERAL_START.findall(pattern)[0]
    candidates = paths[bisect_left(paths, start) : bisect_left(paths, start + "\U0010ffff")]
    if pattern == f"{start}**" and start[-1:] in ("", "/"):
        return candidates
    # Find the longest literal text that a match must contain. The search stops at a bracket or a backslash, because
    # what follows one may not be literal.
    longest = max(re.split(r"[*?/]", re.split(r"[\[\\]", pattern[len(start) :])[0]), key=len)
    return list(filter(_regex(pattern).match, [path for path in candidates if longest in path]))


def select(patterns: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Those of the sorted `paths` that some pattern matches and no `!` pattern does, sorted."""
    chosen = merged(*(_matching(pattern, paths) for pattern in patterns if not pattern.startswith("!")))
    unwanted = {path for pattern in patterns if pattern.startswith("!") for path in _matching(pattern[1:], chosen)}
    return [path for path in chosen if path not in unwanted] if unwanted else chosen


def merged(*sorted_paths: Sequence[str]) -> list[str]:
    """Merges sorted lists into one, with each path once. This is much quicker than sorting a set of the paths."""
    filled = [paths for paths in sorted_paths if paths]
    return list(filled[0]) if len(filled) == 1 else [path for path, _ in groupby(sorted(chain(*filled)))]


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


def any_starts_with(prefix: str, sorted_paths: Sequence[str]) -> bool:
    position = bisect_left(sorted_paths, prefix)
    return position < len(sorted_paths) and sorted_paths[position].startswith(prefix)

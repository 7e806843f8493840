"""Writes short glob patterns that select exactly a given set of a repository's files."""

import glob
import posixpath
from collections.abc import Collection, Iterator, Sequence


def literal(path: str) -> str:
    """Returns a pattern that matches just this path, with any special characters escaped."""
    return ("\\" if path.startswith(("!", "~")) else "") + glob.escape(path)


def patterns_for(chosen: Collection[str], everything: Sequence[str], ending: str) -> list[str]:
    """Returns patterns that select `chosen` out of `everything`, which is all the files that end in `ending`.

    It prefers a wildcard with exclusions, such as `["src/*.cu", "!src/host.cu"]`, because a file that is added later
    will match too. It lists what to include only if that saves more than one pattern.
    """
    wanted = set(chosen)
    top = posixpath.commonpath([posixpath.dirname(path) for path in wanted])
    deep = any(posixpath.dirname(path) != top for path in wanted)
    within = [path for path in everything if _is_under(path, top, deep)]
    others = {path for path in within if path not in wanted}
    by_exclusion = [_wildcard(top, deep, ending), *(f"!{pattern}" for pattern in _cover(others, within, top, ending))]
    by_inclusion = list(_cover(wanted, within, top, ending))
    return by_exclusion if len(by_exclusion) <= len(by_inclusion) + 1 else by_inclusion


def _cover(wanted: set[str], paths: Sequence[str], folder: str, ending: str) -> Iterator[str]:
    """Yields patterns that match those of `paths` that are `wanted`, and no others. All `paths` lie under `folder`."""
    here = [path for path in paths if posixpath.dirname(path) == folder]
    if paths and wanted.issuperset(paths):
        yield _wildcard(folder, len(here) < len(paths), ending)
        return
    if len(here) > 1 and wanted.issuperset(here):
        yield _wildcard(folder, False, ending)
    else:
        yield from (literal(path) for path in here if path in wanted)
    below: dict[str, list[str]] = {}
    for path in paths:
        name, slash, _ = path.removeprefix(f"{folder}/").partition("/")
        if slash:
            below.setdefault(posixpath.join(folder, name), []).append(path)
    for child, inside in below.items():
        yield from _cover(wanted, inside, child, ending)


def _is_under(path: str, folder: str, deep: bool) -> bool:
    return path.startswith(posixpath.join(folder, "")) if deep else posixpath.dirname(path) == folder


def _wildcard(folder: str, deep: bool, ending: str) -> str:
    return posixpath.join(folder and literal(folder), *(["**"] if deep else []), f"*{ending}")

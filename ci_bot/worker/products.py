"""Finds the files that a target's patterns name, in a folder that the code under test may have changed at will."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from wcmatch import glob

from ci_bot import globs
from ci_bot.errors import listed, quoted
from ci_bot.git import STATE_FOLDER
from ci_bot.model.image import Problem
from ci_bot.model.recipe import Recipe
from ci_bot.worker.failure import JobFailed

# Older than any source, and still a date that a zip file can hold.
_LONG_AGO_NS = 20 * 365 * 24 * 3600 * 10**9
_SOURCE = re.compile(
    r"(\.(cu|cuh|c|cc|cpp|cxx|h|hh|hpp|hxx|inc|inl|py|pyx|sh|mk|cmake|in)|[Mm]akefile|CMakeLists\.txt)$"
)


@dataclass(frozen=True)
class Matches:
    #: Each path that matched, and the regular file inside the root that it is or links to. Both are from the root.
    files: dict[str, str]
    #: Links that lead elsewhere.
    outside: list[str]
    #: Links that lead nowhere.
    broken: list[str]


def require_matches(recipe: Recipe, paths: Sequence[str]) -> None:
    """Planning has done this too, but it cannot look inside a submodule."""
    problems = [
        Problem(f"`{key}`: {quoted(pattern)} matches no file. Check its spelling.")
        for key, patterns in (("sources", recipe.sources), ("archives", recipe.archives))
        for pattern in patterns
        if not pattern.startswith("!") and not globs.select([pattern], paths)
    ]
    if problems:
        raise JobFailed(*problems)


def match(patterns: Sequence[str], root: Path, out: Path) -> Matches:
    """A folder stands for all that it holds. Nothing in `.git` or in `out` matches."""
    patterns = globs.with_contents(patterns)
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    left_out = ["!**/.git/**", f"!{STATE_FOLDER}/**"]
    try:
        on_disk = glob.glob(wanted, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.NODIR, root_dir=root, limit=0)
    except RecursionError:
        cause = f"{listed(map(quoted, wanted), 3)} lead into folders that are nested too deep to search."
        raise JobFailed(Problem(f"{cause} Remove those in the command, or narrow the patterns.")) from None
    matches = Matches({}, [], [])
    for path in globs.select([*patterns, *left_out], sorted(on_disk)):
        real = Path(os.path.realpath(root / path))
        if not real.is_relative_to(root):
            matches.outside.append(path)
        elif not os.path.exists(real):  # noqa: PTH110 - Path.exists raises for a name that is too long
            matches.broken.append(path)
        elif real.is_file() and not real.is_relative_to(out):
            matches.files[path] = str(real.relative_to(root))
    return matches


@contextmanager
def aged(patterns: Sequence[str], root: Path, out: Path, inputs: Sequence[str]) -> Iterator[set[str]]:
    """Around a build. Afterwards the set holds the matching files that were there before, and were not written again.

    Meanwhile they look very old, so that make and its like do write them again. Deleting them would do as much, but
    in a working tree they may be all that the user has. A source that shares their folder keeps its date, or make
    would take an old object for newer than an edit.
    """
    before = {}
    stale: set[str] = set()
    sources = set(filter(_SOURCE.search, inputs)).difference(patterns) if patterns else set()
    try:
        for path in set(match(patterns, root, out).files.values()):
            status = (root / path).stat()
            with suppress(PermissionError):
                if path not in sources:
                    os.utime(root / path, ns=(status.st_atime_ns, _LONG_AGO_NS))
            before[path] = status, _identity(root / path)
        yield stale
    finally:
        for path, (status, identity) in before.items():
            with suppress(OSError):
                if _identity(root / path) == identity:
                    stale.add(path)
                    os.utime(root / path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _identity(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def fresh(patterns: Sequence[str], root: Path, out: Path, stale: set[str]) -> dict[str, str]:
    """The `outputs` that the build wrote. Each pattern must match one."""
    matches = match(patterns, root, out)
    written = {path: real for path, real in matches.files.items() if real not in stale}
    problems = [Problem("this output links out of the checkout. Copy the file in.", path) for path in matches.outside]
    problems += [Problem("this output is a link to nothing. Build what it names.", path) for path in matches.broken]
    for pattern in (pattern for pattern in patterns if not pattern.startswith("!")):
        named = globs.with_contents([pattern])
        if globs.select(named, sorted([*written, *matches.outside, *matches.broken])):
            continue
        old = globs.select(named, sorted(matches.files))
        found = f"only files from before the command, which it did not write ({listed(old, 3)})" if old else "no file"
        remedy = "Name what the command builds, from the repository's root and without variables."
        problems.append(Problem(f"`outputs`: {quoted(pattern)} matches {found}. {remedy}"))
    if problems:
        raise JobFailed(*problems)
    return written

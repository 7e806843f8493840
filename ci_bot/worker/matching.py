"""Finds the files on disk that a target's `outputs` or `artifacts` name.

The code under test may have left anything in the workspace, such as links that lead out of it.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wcmatch import glob

from ci_bot import globs
from ci_bot.errors import listed, quoted
from ci_bot.git import STATE_FOLDER
from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed


@dataclass(frozen=True)
class MatchedFiles:
    """The paths in a workspace that some patterns match. Every path is relative to the workspace's root."""

    #: Maps each path that matched to the regular file inside the workspace that it is, or that it links to.
    files: dict[str, str]
    #: Links that lead out of the workspace.
    outside: list[str]
    #: Links that lead to nothing.
    broken: list[str]


def match_files(patterns: Sequence[str], root: Path, out: Path) -> MatchedFiles:
    """A pattern that names a folder matches all that the folder holds. Nothing in `.git` or in `out` matches."""
    patterns = globs.with_contents(patterns)
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    left_out = ["!**/.git/**", f"!{STATE_FOLDER}/**"]
    try:
        on_disk = glob.glob(wanted, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.NODIR, root_dir=root, limit=0)
    except RecursionError:
        cause = f"{listed(map(quoted, wanted), 3)} lead into folders that are nested too deep to search."
        raise JobFailed(Problem(f"{cause} Remove those in the command, or narrow the patterns.")) from None
    matches = MatchedFiles({}, [], [])
    for path in globs.select([*patterns, *left_out], sorted(on_disk)):
        real = Path(os.path.realpath(root / path))
        if not real.is_relative_to(root):
            matches.outside.append(path)
        elif not os.path.exists(real):  # noqa: PTH110 - Path.exists raises for a name that is too long
            matches.broken.append(path)
        elif real.is_file() and not real.is_relative_to(out):
            matches.files[path] = str(real.relative_to(root))
    return matches

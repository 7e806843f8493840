"""Tells whether a run used another side's Python files. Those hold Triton's kernels, and CUPTI sees no file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ci_bot.worker.steps.bench.side_code import SideCode, is_among

#: pip writes these into its log even under `-q`. A requirement that another package has is not the command's own.
_PIP_KEPT = re.compile(
    r"(\S+) is already installed with the same version as the provided wheel"
    r"|Requirement already satisfied: ([\w.-]+)(?!.*\(from (?!-r ))"
    r"|Target directory .*/([^/]+) already exists"
)


def kept_by_pip(log: Path, code: SideCode) -> str:
    """A package of the side's wheels that pip left as it was, or ""."""
    with suppress(FileNotFoundError), log.open(errors="replace") as lines:
        matches = filter(None, map(_PIP_KEPT.search, lines))
        return next((name for match in matches for name in match.groups() if name and code.has_package(name)), "")
    return ""


class ShadowingFiles:
    """The Python files that the change has edited, and that the checkout has as well as the outputs.

    `python -m` looks in the checkout first, so the base would run those. Python leaves a `.pyc` beside what it imports.
    """

    def __init__(self, root: Path, paths: Iterable[str], base: SideCode, change: SideCode) -> None:
        self._root = root
        edited = change.files.keys() - base.files.keys()
        found = [path for path in paths if path.endswith(".py") and is_among(root / path, edited)]
        # The `setup` may have imported one, and then its `.pyc` says nothing.
        self._paths = [path for path in found if not self._was_imported(path)]

    def imported(self) -> str:
        return next(filter(self._was_imported, self._paths), "")

    def _was_imported(self, path: str) -> bool:
        file = self._root / path
        return any(each.name.startswith(f"{file.stem}.") for each in file.parent.glob("__pycache__/*.pyc"))

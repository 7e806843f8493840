"""Tells whether a run used another side's Python files. Those hold Triton's kernels, and CUPTI sees no file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ci_bot.worker.steps.bench.side_code import SideCode, file_key

#: pip writes these into its log even under `-q`. A requirement that another package has is not the command's own.
_NOT_INSTALLED = re.compile(
    r"(\S+) is already installed with the same version as the provided wheel"
    r"|Requirement already satisfied: ([\w.-]+)(?!.*\(from (?!-r ))"
)
_NOT_REPLACED = re.compile(r"Target directory .*/([^/]+) already exists")


def kept_by_pip(log: Path, own: SideCode, other: SideCode) -> str:
    """A package that differs between the sides, and that pip left as it was before this run. It is "" if none is."""
    packages, installed = _differing_packages(own, other), set[str]()
    with suppress(FileNotFoundError), log.open(errors="replace") as lines:
        for line in lines:
            names = line.partition("Successfully installed ")[2].split()
            installed |= {_plain_name(name.rpartition("-")[0]) for name in names}
            for pattern, suspects in ((_NOT_INSTALLED, packages - installed), (_NOT_REPLACED, packages)):
                if (match := pattern.search(line)) and _plain_name(name := match[match.lastindex or 0]) in suspects:
                    return name
    return ""


def _differing_packages(own: SideCode, other: SideCode) -> set[str]:
    """The project of each wheel that differs, and the names that it installs at the top of a folder of packages."""
    names = []
    for wheel, members in own.wheels.items():
        if members.keys() - other.files.keys():
            names += [Path(wheel).name.partition("-")[0], *(member.partition("/")[0] for member in members.values())]
    return set(map(_plain_name, names))


def _plain_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


class ShadowingFiles:
    """The Python files that the change has edited, and that the checkout has as well as the outputs.

    `python -m` looks in the checkout first, so the base would run those. Python leaves a `.pyc` beside what it imports.
    """

    def __init__(self, root: Path, paths: Iterable[str], base: SideCode, change: SideCode) -> None:
        self._root = root
        edited = {key: name for key, name in change.files.items() if key not in base.files and key[0] > 0}
        sizes = {size for size, _ in edited}

        def is_edited(path: str) -> bool:
            name = edited.get(file_key(root / path, sizes), "")
            return bool(name) and (f"/{path}".endswith(f"/{name}") or f"/{name}".endswith(f"/{path}"))

        self.paths = [path for path in paths if path.endswith(".py") and is_edited(path)]

    def forget_imports(self) -> None:
        """The `setup` may have imported one."""
        for path in self.paths:
            for file in self._compiled(path):
                file.unlink()

    def imported(self) -> str:
        return next(filter(self._compiled, self.paths), "")

    def _compiled(self, path: str) -> list[Path]:
        file = self._root / path
        return [each for each in file.parent.glob("__pycache__/*.pyc") if each.name.startswith(f"{file.stem}.")]

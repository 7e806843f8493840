"""Where a job's files come from: the working tree as it is, or a commit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_bot.git import STATE_FOLDER, Repository


@dataclass(frozen=True)
class Commit:
    """Each job gets a checkout of its inputs under `scratch`. The repository is only read."""

    repository: Repository
    #: A commit, or a tree.
    revision: str
    scratch: Path


@dataclass(frozen=True)
class WorkingTree:
    """Jobs run in this folder, which need not be in git."""

    root: Path

    def files(self, out: Path) -> list[str]:
        """Sorted paths of the files that git does not ignore, those of submodules too, and none from `out`."""
        root = self.root.resolve()
        in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
        found = (in_git and list(_unignored(root))) or files_under(root, skip=out.resolve())
        left_out = (f"{STATE_FOLDER}/", f"{os.path.relpath(out.resolve(), root)}/")
        return sorted({path for path in found if not path.startswith(left_out)})


def _unignored(root: Path) -> Iterator[str]:
    listed = Repository(root).git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for path in listed.split("\0")[:-1]:
        if os.path.isfile(f"{root}/{path}"):  # noqa: PTH113 - a Path for each of 100,000 files is slow
            yield path
        elif (root / path / ".git").exists():
            yield from (f"{path.rstrip('/')}/{inner}" for inner in _unignored(root / path))


def files_under(root: Path, *, skip: Path | None = None) -> Iterator[str]:
    """The paths, from `root`, of all in it that is no folder. It enters no link to a folder."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (".git", STATE_FOLDER) and Path(folder, name) != skip]
        prefix = os.path.relpath(folder, root)
        yield from (name if prefix == "." else f"{prefix}/{name}" for name in names)

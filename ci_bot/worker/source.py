"""Where a job's files come from: the working tree as it is, or a commit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_bot.folders import walk
from ci_bot.git import STATE_FOLDER, Repository
from ci_bot.model.tree import FILE_MODE, LINK_MODE, SUBMODULE_MODE, Tree

ORDINARY_FILE, _LINK, _SUBMODULE = (f"{mode} -" for mode in (FILE_MODE, LINK_MODE, SUBMODULE_MODE))


@dataclass(frozen=True)
class CommitSource:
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
        """Sorted paths of the files that git does not ignore, those of submodules too, and none that a job made."""
        return [path for path, entry in sorted(self.tree(out).entries.items()) if entry == ORDINARY_FILE]

    def tree(self, out: Path) -> Tree:
        """Those files; and the links to folders and the empty submodules, behind which the bot does not look."""
        root, out = self.root.resolve(), out.resolve()
        in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
        found = (in_git and dict(_unignored(root))) or dict(_everything(root))
        in_out = f"{os.path.relpath(out, root)}/"
        left_out = {path for path in found if path.startswith((f"{STATE_FOLDER}/", in_out))}
        if in_git and any(path.startswith(in_out) for path in left_out):
            # What git tracks there is the project's own, and to pass over a source would be to hide its errors.
            left_out -= set(Repository(root).git("ls-files", "-z", "--", f":(literal){in_out}").split("\0"))
        return Tree({path: entry for path, entry in found.items() if path not in left_out})


def _unignored(root: Path) -> Iterator[tuple[str, str]]:
    listed = Repository(root).git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for path in listed.split("\0")[:-1]:
        if os.path.isfile(f"{root}/{path}"):  # noqa: PTH113 - a Path for each of 100,000 files is slow
            yield path, ORDINARY_FILE
        elif (root / path).is_symlink():
            yield path, _LINK if (root / path).is_dir() else ORDINARY_FILE
        elif (root / path / ".git").exists():
            yield from ((f"{path.rstrip('/')}/{inner}", entry) for inner, entry in _unignored(root / path))
        elif (root / path).is_dir():
            yield path, _SUBMODULE


def _everything(root: Path) -> Iterator[tuple[str, str]]:
    for path, entry in walk(root, enters=_is_ordinary):
        if not entry.is_dir(follow_symlinks=False):
            yield path, _LINK if entry.is_symlink() and entry.is_dir() else ORDINARY_FILE


def _is_ordinary(folder: str) -> bool:
    return folder.rpartition("/")[2] not in (".git", STATE_FOLDER)


def files_under(root: Path) -> list[str]:
    """The paths, from `root`, of all in it that is no folder and no link to one."""
    return [path for path, entry in _everything(root) if entry == ORDINARY_FILE]

"""Where a job's files come from: the working tree as it is, or a commit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_bot.folders import walk
from ci_bot.git import STATE_FOLDER, Repository
from ci_bot.model.tree import FILE_MODE, LINK_MODE, SUBMODULE_MODE, Tree

# An entry of a `Tree` is a mode and an object id. Files in a working tree have no id, so a dash takes its place.
ORDINARY_FILE, _LINK, _SUBMODULE = (f"{mode} -" for mode in (FILE_MODE, LINK_MODE, SUBMODULE_MODE))


@dataclass(frozen=True)
class CommitSource:
    """A commit as the source of jobs' files. Their checkouts go under `scratch`, and the repository is only read."""

    repository: Repository
    #: The name or id of a commit, or the id of a git tree.
    revision: str
    scratch: Path


@dataclass(frozen=True)
class WorkingTree:
    """A folder as the source of jobs' files. The jobs run in the folder itself, which need not be in git."""

    root: Path

    def files(self, out: Path) -> list[str]:
        """Returns the sorted paths of the files that git does not ignore, including those of submodules.

        Files that jobs have written, under `out` or in the bot's state folder, are left out.
        """
        return [path for path, entry in sorted(self.tree(out).entries.items()) if entry == ORDINARY_FILE]

    def tree(self, out: Path) -> Tree:
        """Returns the same files, plus the links to folders and the empty submodules. The bot enters neither."""
        root, out = self.root.resolve(), out.resolve()
        in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
        found = (in_git and dict(_unignored(root))) or dict(_everything(root))
        in_out = f"{os.path.relpath(out, root)}/"
        left_out = {path for path in found if path.startswith((f"{STATE_FOLDER}/", in_out))}
        if in_git and any(path.startswith(in_out) for path in left_out):
            # A file under `out` that git tracks belongs to the project. Leaving out a source would hide its errors.
            left_out -= set(Repository(root).list_files("--", f":(literal){in_out}"))
        return Tree({path: entry for path, entry in found.items() if path not in left_out})


def _unignored(root: Path) -> Iterator[tuple[str, str]]:
    for path in Repository(root).list_files("--cached", "--others", "--exclude-standard"):
        if os.path.isfile(f"{root}/{path}"):  # noqa: PTH113 - a Path for each of 100,000 files is slow
            yield path, ORDINARY_FILE
        elif (root / path).is_symlink():
            yield path, _LINK if (root / path).is_dir() else ORDINARY_FILE
        elif (root / path / ".git").exists():
            yield from ((f"{path.rstrip('/')}/{inner}", entry) for inner, entry in _unignored(root / path))
        elif (root / path).is_dir():
            yield path, _SUBMODULE


def _everything(root: Path) -> Iterator[tuple[str, str]]:
    for path, entry in walk(root, enters=_is_project_folder):
        if not entry.is_dir(follow_symlinks=False):
            yield path, _LINK if entry.is_symlink() and entry.is_dir() else ORDINARY_FILE


def _is_project_folder(folder: str) -> bool:
    return folder.rpartition("/")[2] not in (".git", STATE_FOLDER)


def files_under(root: Path) -> list[str]:
    """Returns the paths, relative to `root`, of everything under it except folders and links to folders."""
    return [path for path, entry in _everything(root) if entry == ORDINARY_FILE]

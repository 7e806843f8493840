"""Turns a working tree into a git tree, so that a local run can plan it and check it out just like a commit."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_bot import yamlfile
from ci_bot.git import STATE_FOLDER, GitError, Repository, nul_terminated

# These settings make git look at every file. Otherwise it could skip one because of a sparse checkout, or because a
# file system monitor says that it has not changed.
_SEE_EVERYTHING = ("core.sparseCheckout=false", "index.sparse=false", "core.fsmonitor=false", "core.ignoreStat=false")
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class WorkingTreeSnapshot:
    """The working tree as it was at one moment, stored in git."""

    #: The id of the git tree.
    tree: str
    #: The paths of the submodules and other inner repositories whose uncommitted edits are in the snapshot.
    edited: tuple[str, ...] = ()


def take_snapshot(repository: Repository, *yaml_files: str) -> WorkingTreeSnapshot:
    """Stores the working tree in git, with its untracked files but no ignored ones. The user's index is not changed.

    The sizes of `yaml_files` are checked first. One that is too large is refused before git copies all of it into its
    objects.
    """
    for file in yaml_files:
        if (repository.root / file).is_file():
            yamlfile.check_size((repository.root / file).stat().st_size, file)
    index = repository.root / repository.git("rev-parse", "--git-path", "index").removesuffix("\n")
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
        if index.exists():
            # The copy keeps the index's modification time, which git uses to tell which files it need not read again.
            shutil.copy2(index, f"{scratch}/index")
        index_copy = _IndexCopy(repository, f"{scratch}/index")
        index_copy.clear_marks()
        try:
            index_copy.git("add", "--all")
        except GitError as error:
            remedy = (
                "Free some space." if "No space left" in str(error) else "Mend that, or put the path in .gitignore."
            )
            raise GitError(f"{error}\n{remedy}") from None
        index_copy.git("rm", "-rfq", "--cached", "--ignore-unmatch", STATE_FOLDER)
        edited = tuple(index_copy.add_edits_of_inner_repositories())
        return WorkingTreeSnapshot(index_copy.git("write-tree").strip(), edited)


class _InnerRepository(Repository):
    """A submodule, or another repository that lies inside the working tree."""

    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        # When a git hook runs the bot, these variables point at the outer repository, so they are overridden.
        own = {"GIT_DIR": ".git", "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": ""}
        return super().git_bytes(*arguments, stdin=stdin, env={**own, **(env or {})})


@dataclass(frozen=True)
class _IndexCopy:
    """A temporary copy of the repository's index, in which the snapshot is put together."""

    repository: Repository
    index: str

    def git(self, *arguments: str, stdin: str = "") -> str:
        settings = [os.environ.get("GIT_CONFIG_PARAMETERS", ""), *(f"'{setting}'" for setting in _SEE_EVERYTHING)]
        env = {"GIT_INDEX_FILE": self.index, "GIT_CONFIG_PARAMETERS": " ".join(settings).strip()}
        return self.repository.git(*arguments, stdin=stdin, env=env)

    def clear_marks(self) -> None:
        """Clears the marks assume-unchanged and skip-worktree, so that edits to marked files get into the snapshot."""
        marked = [(line[0], line[2:]) for line in self.git("ls-files", "-v", "-z").split("\0")[:-1] if line[0] != "H"]
        assumed = [path for mark, path in marked if mark in "hs"]
        # A file that a sparse checkout leaves out keeps its mark, or git would take it for deleted.
        skipped = [path for mark, path in marked if mark in "Ss" and os.path.lexists(self.repository.root / path)]
        for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if paths:
                self.git("update-index", flag, "-z", "--stdin", stdin=nul_terminated(paths))

    def add_edits_of_inner_repositories(self) -> Iterator[str]:
        """Commits the edits of each repository inside this one, and yields the paths of those that had edits.

        A git tree records only a commit for such a repository, so without this its edits would be lost. The new commit
        is on no branch.
        """
        for line in self.git("ls-files", "--stage", "-z").split("\0"):
            path = line.partition("\t")[2]
            if line.startswith(_SUBMODULE_MODE) and (self.repository.root / path / ".git").exists():
                inner = _InnerRepository(self.repository.root / path)
                tree, head = take_snapshot(inner).tree, inner.resolve("HEAD")
                if tree != inner.resolve("HEAD^{tree}"):
                    self.git("update-index", "--cacheinfo", _SUBMODULE_MODE, inner.commit_of(tree, head), path)
                    yield path

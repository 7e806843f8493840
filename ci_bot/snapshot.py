"""Turns a working tree into a git tree, so that it can be planned and checked out as a commit is."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ci_bot import yamlfile
from ci_bot.git import STATE_FOLDER, GitError, Repository

# With these, git passes over no file on the strength of a sparse checkout or of what a watcher has told it.
_SEE_EVERYTHING = ("core.sparseCheckout=false", "index.sparse=false", "core.fsmonitor=false", "core.ignoreStat=false")
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class WorkingTreeSnapshot:
    tree: str
    #: The submodules and other repositories inside this one whose uncommitted edits the tree holds.
    edited: tuple[str, ...] = ()


def take_snapshot(repository: Repository, *yaml_files: str) -> WorkingTreeSnapshot:
    """It holds untracked files too, and nothing ignored. The index stays as it is.

    `yaml_files` are refused first if they are too large, as git would copy each one whole into its objects.
    """
    for file in yaml_files:
        if (repository.root / file).is_file():
            yamlfile.check_size((repository.root / file).stat().st_size, file)
    index = repository.root / repository.git("rev-parse", "--git-path", "index").removesuffix("\n")
    with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
        if index.exists():
            # With its times, from which git knows the files that it need not read again.
            shutil.copy2(index, f"{scratch}/index")
        draft = _Draft(repository, f"{scratch}/index")
        draft.distrust_marks()
        try:
            draft.git("add", "--all")
        except GitError as error:
            remedy = (
                "Free some space." if "No space left" in str(error) else "Mend that, or put the path in .gitignore."
            )
            raise GitError(f"{error}\n{remedy}") from None
        draft.git("rm", "-rfq", "--cached", "--ignore-unmatch", STATE_FOLDER)
        edited = tuple(draft.add_edits_of_inner_repositories())
        return WorkingTreeSnapshot(draft.git("write-tree").strip(), edited)


class _Inner(Repository):
    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        # A git hook that runs the bot has these set to the outer repository.
        own = {"GIT_DIR": ".git", "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": ""}
        return super().git_bytes(*arguments, stdin=stdin, env={**own, **(env or {})})


@dataclass(frozen=True)
class _Draft:
    """A copy of the repository's index."""

    repository: Repository
    index: str

    def git(self, *arguments: str, stdin: str = "") -> str:
        settings = [os.environ.get("GIT_CONFIG_PARAMETERS", ""), *(f"'{setting}'" for setting in _SEE_EVERYTHING)]
        env = {"GIT_INDEX_FILE": self.index, "GIT_CONFIG_PARAMETERS": " ".join(settings).strip()}
        return self.repository.git(*arguments, stdin=stdin, env=env)

    def distrust_marks(self) -> None:
        """Edits to files marked assume-unchanged or skip-worktree belong in a snapshot like any others."""
        marked = [(line[0], line[2:]) for line in self.git("ls-files", "-v", "-z").split("\0")[:-1] if line[0] != "H"]
        assumed = [path for mark, path in marked if mark in "hs"]
        # A file that a sparse checkout leaves out is not deleted.
        skipped = [path for mark, path in marked if mark in "Ss" and os.path.lexists(self.repository.root / path)]
        for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if paths:
                self.git("update-index", flag, "-z", "--stdin", stdin="".join(f"{path}\0" for path in paths))

    def add_edits_of_inner_repositories(self) -> Iterator[str]:
        """A tree holds only the commit of a repository inside it, so one that is edited gets a commit of its edits."""
        for line in self.git("ls-files", "--stage", "-z").split("\0"):
            path = line.partition("\t")[2]
            if line.startswith(_SUBMODULE_MODE) and (self.repository.root / path / ".git").exists():
                inner = _Inner(self.repository.root / path)
                tree, head = take_snapshot(inner).tree, inner.resolve("HEAD")
                if tree != inner.resolve("HEAD^{tree}"):
                    self.git("update-index", "--cacheinfo", _SUBMODULE_MODE, inner.commit_of(tree, head), path)
                    yield path

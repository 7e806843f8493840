"""A job's own sparse checkout. It borrows the repository's objects, and nothing else of its state or settings."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ci_bot.errors import EnvironmentFault
from ci_bot.git import GitError, Repository
from ci_bot.model.recipe import Checkout
from ci_bot.model.tree import Tree

_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Origin(Repository):
    """The repository that a checkout is made from.

    git is told where it is. Left to search, it refuses a folder that another user owns, as in every container job.
    """

    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        return super().git_bytes(*arguments, stdin=stdin, env={"GIT_DIR": ".git", "GIT_WORK_TREE": ".", **(env or {})})


class _Copy(Origin):
    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        # A git hook that runs the bot has these set to the user's own repository.
        own = {"GIT_INDEX_FILE": ".git/index", "GIT_OBJECT_DIRECTORY": ".git/objects", "GIT_COMMON_DIR": ".git"}
        return super().git_bytes(*arguments, stdin=stdin, env={**own, **_NO_USER_SETTINGS, **(env or {})})


@dataclass(frozen=True)
class CheckoutSource:
    origin: Origin
    #: A commit's id or a tree's.
    id: str
    tree: Tree
    git_folder: Path

    @classmethod
    def read(cls, root: Path, name: str) -> "CheckoutSource":
        origin = Origin(root)
        try:
            *folder, object_id = origin.git("rev-parse", "--git-common-dir", "--verify", f"{name}^{{}}").splitlines()
        except GitError as error:
            raise EnvironmentFault(f"the checkout in {root} does not have {name}. {error}") from None
        return cls(origin, object_id, Tree(origin.tree(object_id)), root.absolute() / "\n".join(folder))

    def check_out(self, folder: Path, inputs: Sequence[str], wanted: Checkout) -> list[str]:
        """Fills `folder` with `inputs` and a `.git`. Returns the files that are there, those of submodules too."""
        self._fetch_missing(inputs)
        copy = self._new_repository(folder, wanted)
        copy.git("read-tree", self.id)
        if hidden := self.tree.entries.keys() - set(inputs):
            copy.git("update-index", "--skip-worktree", "-z", "--stdin", stdin=_terminated(sorted(hidden)))
        try:
            copy.git("checkout-index", "--index", "-z", "--stdin", stdin=_terminated(inputs))
        except GitError as error:
            if not wanted.lfs or "lfs" not in str(error).lower():
                raise
            raise EnvironmentFault(f"Git LFS files are missing here. Run `git lfs pull`. {error}") from None
        submodules = set(self.tree.submodules).intersection(inputs)
        files = [path for path in inputs if path not in submodules]
        for path in submodules if wanted.submodules else ():
            inner = self._submodule(path)
            files += (f"{path}/{file}" for file in inner.check_out(folder / path, inner.tree.paths, wanted))
        return sorted(files)

    def _fetch_missing(self, inputs: Sequence[str]) -> None:
        """A partial clone fetches a file when it is first read, and a checkout that borrows its objects cannot."""
        if not any(self.git_folder.glob("objects/pack/*.promisor")):
            return
        listed = self.origin.git("rev-list", "--objects", "--missing=print", f"{self.id}^{{tree}}").splitlines()
        missing = {line[1:] for line in listed if line.startswith("?")}
        if wanted := missing.intersection(self.tree.entries[path].split()[1] for path in inputs):
            # Unlike most of git's commands, this one fetches all that it lacks in one request.
            self.origin.git_bytes("pack-objects", "--stdout", "--quiet", stdin="\n".join(wanted) + "\n")

    def _submodule(self, path: str) -> "CheckoutSource":
        try:
            return CheckoutSource.read(self.origin.root / path, self.tree.entries[path].split()[1])
        except EnvironmentFault:
            raise EnvironmentFault(
                f"the submodule {path} is not checked out here. Run `git submodule update --init --recursive`."
            ) from None

    def _new_repository(self, folder: Path, wanted: Checkout) -> _Copy:
        folder.mkdir(parents=True, exist_ok=True)
        copy, git_folder = _Copy(folder), folder / ".git"
        copy.git("init", "--quiet", "--template=", *(["--object-format=sha256"] if len(self.id) == 64 else []))
        (git_folder / "objects/info/alternates").write_bytes(os.fsencode(self.git_folder / "objects") + b"\n")
        if wanted.lfs:
            self._borrow_lfs(copy)
        commit = self._commit(copy, wanted)
        (git_folder / "HEAD").write_text(f"{commit}\n")
        if not wanted.history:
            (git_folder / "shallow").write_text(f"{commit}\n")
            return copy
        refs = self.origin.git_bytes("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/remotes")
        (git_folder / "packed-refs").write_bytes(refs)
        with suppress(FileNotFoundError):
            shutil.copyfile(self.git_folder / "shallow", git_folder / "shallow")
        return copy

    def _borrow_lfs(self, copy: _Copy) -> None:
        if not shutil.which("git-lfs"):
            raise EnvironmentFault("the target has `checkout: {lfs: true}`, and git-lfs is missing. Install it.")
        copy.git("config", "filter.lfs.process", "git-lfs filter-process")
        copy.git("config", "filter.lfs.required", "true")
        # git-lfs finds the files themselves through the alternates, as git does its objects.

    def _commit(self, copy: _Copy, wanted: Checkout) -> str:
        """What HEAD is to be. A tree becomes a commit on top of the repository's HEAD, unless it is that one's."""
        if copy.git("cat-file", "-t", self.id).strip() == "commit":
            return self.id
        head = self.origin.resolve("HEAD")
        if head and self.origin.resolve("HEAD^{tree}") == self.id:
            return head
        return copy.commit_of(self.id, head if wanted.history else None)


def _terminated(paths: Sequence[str]) -> str:
    return "".join(f"{path}\0" for path in paths)

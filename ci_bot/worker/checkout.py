"""Makes a job's sparse checkout: a small git repository in which only the job's inputs are on disk.

The checkout reads git objects from the original repository, and shares none of its other state or settings.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ci_bot.errors import EnvironmentFault
from ci_bot.git import GitError, Repository, nul_terminated
from ci_bot.model.recipe import Checkout
from ci_bot.model.tree import Tree

_NO_USER_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class OriginalRepository(Repository):
    """The repository that a checkout is made from.

    Every call tells git where the repository is. When git has to search for it, git refuses a folder that another user
    owns, and that is the case in every job that runs in a container.
    """

    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        return super().git_bytes(*arguments, stdin=stdin, env={"GIT_DIR": ".git", "GIT_WORK_TREE": ".", **(env or {})})


class _CheckoutRepository(OriginalRepository):
    """The new repository inside a checkout. Here git ignores the settings of the user and of the system."""

    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        # When a git hook runs the bot, these variables point to the user's own repository, so they are replaced.
        own = {"GIT_INDEX_FILE": ".git/index", "GIT_OBJECT_DIRECTORY": ".git/objects", "GIT_COMMON_DIR": ".git"}
        return super().git_bytes(*arguments, stdin=stdin, env={**own, **_NO_USER_SETTINGS, **(env or {})})


@dataclass(frozen=True)
class CheckoutMaker:
    """Makes sparse checkouts of one commit, or of one git tree."""

    origin: OriginalRepository
    #: The id of the commit or the tree.
    id: str
    tree: Tree
    #: The original repository's `.git` folder, which holds the objects.
    git_folder: Path

    @classmethod
    def read(cls, root: Path, name: str) -> "CheckoutMaker":
        origin = OriginalRepository(root)
        try:
            *folder, object_id = origin.git("rev-parse", "--git-common-dir", "--verify", f"{name}^{{}}").splitlines()
        except GitError as error:
            raise EnvironmentFault(f"the checkout in {root} does not have {name}. {error}") from None
        return cls(origin, object_id, Tree(origin.tree(object_id)), root.absolute() / "\n".join(folder))

    def check_out(self, folder: Path, inputs: Sequence[str], wanted: Checkout) -> list[str]:
        """Fills `folder` with `inputs` and a `.git`. Returns the paths of its files, including those of submodules."""
        self._fetch_missing(inputs)
        copy = self._new_repository(folder, wanted)
        copy.git("read-tree", self.id)
        if hidden := self.tree.entries.keys() - set(inputs):
            copy.git("update-index", "--skip-worktree", "-z", "--stdin", stdin=nul_terminated(sorted(hidden)))
        try:
            copy.git("checkout-index", "--index", "-z", "--stdin", stdin=nul_terminated(inputs))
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
        """If the original repository is a partial clone, fetches the inputs that it does not have yet.

        A partial clone fetches a file when the file is first read, but a checkout that borrows its objects cannot.
        """
        if not any(self.git_folder.glob("objects/pack/*.promisor")):
            return
        listed = self.origin.git("rev-list", "--objects", "--missing=print", f"{self.id}^{{tree}}").splitlines()
        missing = {line[1:] for line in listed if line.startswith("?")}
        if wanted := missing.intersection(self.tree.entries[path].split()[1] for path in inputs):
            # The pack is not used. Unlike most git commands, this one fetches all missing objects in one request.
            self.origin.git_bytes("pack-objects", "--stdout", "--quiet", stdin="\n".join(wanted) + "\n")

    def _submodule(self, path: str) -> "CheckoutMaker":
        try:
            return CheckoutMaker.read(self.origin.root / path, self.tree.entries[path].split()[1])
        except EnvironmentFault:
            raise EnvironmentFault(
                f"the submodule {path} is not checked out here. Run `git submodule update --init --recursive`."
            ) from None

    def _new_repository(self, folder: Path, wanted: Checkout) -> _CheckoutRepository:
        folder.mkdir(parents=True, exist_ok=True)
        copy, git_folder = _CheckoutRepository(folder), folder / ".git"
        copy.git("init", "--quiet", "--template=", *(["--object-format=sha256"] if len(self.id) == 64 else []))
        (git_folder / "objects/info/alternates").write_bytes(os.fsencode(self.git_folder / "objects") + b"\n")
        if wanted.lfs:
            self._borrow_lfs(copy)
        commit = self._head_commit(copy, wanted)
        (git_folder / "HEAD").write_text(f"{commit}\n")
        if not wanted.history:
            (git_folder / "shallow").write_text(f"{commit}\n")
            return copy
        refs = self.origin.git_bytes("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", "refs/remotes")
        (git_folder / "packed-refs").write_bytes(refs)
        with suppress(FileNotFoundError):
            shutil.copyfile(self.git_folder / "shallow", git_folder / "shallow")
        return copy

    def _borrow_lfs(self, copy: _CheckoutRepository) -> None:
        if not shutil.which("git-lfs"):
            raise EnvironmentFault("the target has `checkout: {lfs: true}`, and git-lfs is missing. Install it.")
        copy.git("config", "filter.lfs.process", "git-lfs filter-process")
        copy.git("config", "filter.lfs.required", "true")
        # Nothing needs copying: git-lfs finds the files through `objects/info/alternates`, as git finds its objects.

    def _head_commit(self, copy: _CheckoutRepository, wanted: Checkout) -> str:
        """Returns the commit that becomes the checkout's HEAD.

        If `id` is the tree of the original repository's HEAD, that commit is used. Any other tree gets a new commit,
        whose parent is that HEAD if the target asks for history.
        """
        if copy.git("cat-file", "-t", self.id).strip() == "commit":
            return self.id
        head = self.origin.resolve("HEAD")
        if head and self.origin.resolve("HEAD^{tree}") == self.id:
            return head
        return copy.commit_of(self.id, head if wanted.history else None)

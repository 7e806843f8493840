"""Runs git in a repository on this machine, to read its commits and files."""

import logging
import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ci_bot import yamlfile
from ci_bot.errors import EnvironmentFault, InputError

_log = logging.getLogger(__name__)

STATE_FOLDER = ".ci-bot"
# The author and date of the commits that the bot makes. They are fixed, so that the same tree and parent always give
# the same commit id.
_SNAPSHOT_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "ci-bot"), ("EMAIL", "ci-bot@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}


class GitError(EnvironmentFault):
    """A git command ran and failed. The message holds what git printed."""


def nul_terminated(paths: Iterable[str]) -> str:
    """The paths as a git command reads them from standard input under `-z`."""
    return "".join(f"{path}\0" for path in paths)


@dataclass(frozen=True)
class Repository:
    """A git repository on this machine, named by the top folder of its working tree."""

    root: Path

    @classmethod
    def containing(cls, folder: Path) -> Self:
        """The repository that the folder is in."""
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel").removesuffix("\n")))
        except GitError as error:
            if "not a git repository" not in str(error):
                raise
            raise InputError(f"{folder} is not in a git repository. Run `git init` there, or pass -C DIR.") from None

    def git(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        """Runs git like `git_bytes`, and returns its output as text."""
        return os.fsdecode(self.git_bytes(*arguments, stdin=stdin, env=env))

    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        """Runs git and returns its standard output. `env` adds variables, and an empty value there unsets one."""
        _log.debug("Running `git %s` in %s.", " ".join(arguments), self.root)
        variables = {**os.environ, "LC_ALL": "C", **(env or {})}
        try:
            done = subprocess.run(
                ["git", "-C", self.root, *arguments],
                input=os.fsencode(stdin),
                capture_output=True,
                env={name: value for name, value in variables.items() if value or name not in (env or {})},
                check=False,
            )
        except FileNotFoundError:
            raise EnvironmentFault("git is not installed. Install it, and put it on the PATH.") from None
        if done.returncode:
            raise GitError(f"git {arguments[0]} failed in {self.root}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout

    def resolve(self, revision: str) -> str | None:
        """The id of the git object that a revision names, or None if it names none."""
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", revision).strip()
        except GitError:
            return None

    def base(self) -> str | None:
        """The merge base of HEAD and origin/HEAD. Without one this is HEAD, and before the first commit it is None."""
        try:
            return self.git("merge-base", "HEAD", "origin/HEAD").strip()
        except GitError:
            return self.resolve("HEAD")

    def tree(self, revision: str) -> dict[str, str]:
        """Maps the path of every file and submodule of a commit or tree to "MODE OBJECT-ID"."""
        entries = {}
        for line in self.git("ls-tree", "-r", "-z", "--full-tree", revision).split("\0")[:-1]:
            about, path = line.split("\t", 1)
            mode, _, object_id = about.split(" ")
            entries[path] = f"{mode} {object_id}"
        return entries

    def list_files(self, *arguments: str) -> list[str]:
        """The paths that `git ls-files` gives with these arguments. Without any, those are the tracked files."""
        return self.git("ls-files", "-z", *arguments).split("\0")[:-1]

    def read(self, revision: str, path: str) -> bytes | None:
        """The content of the matrix or the policy in a commit or tree, or None if there is no such file.

        An absolute path names a file outside the repository, which is read from the disk.
        """
        if Path(path).is_absolute():
            return yamlfile.read(Path(path), path)
        found = self.git("cat-file", "--batch-check", "--follow-symlinks", stdin=f"{revision}:{path}\n").split()
        if found[1] != "blob":
            return None
        yamlfile.check_size(int(found[2]), path)
        return self.git_bytes("cat-file", "blob", found[0])

    def commit_of(self, tree: str, parent: str | None) -> str:
        """Makes a commit of the tree, on no branch, and returns its id."""
        arguments = ["--no-gpg-sign", *(["-p", parent] if parent else []), "-m", "The working tree", tree]
        return self.git("commit-tree", *arguments, env=_SNAPSHOT_AUTHOR).strip()

    def state_folder(self) -> Path:
        """The folder `.ci-bot/`, which is made on first use. Its own `.gitignore` keeps it out of `git status`."""
        folder = self.root / STATE_FOLDER
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        return folder

"""The local git repository: its trees and its files."""

import logging
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ci_bot import yamlfile
from ci_bot.errors import EnvironmentFault, InputError

_log = logging.getLogger(__name__)

STATE_FOLDER = ".ci-bot"
# Fixed, so that the same tree always stands for the same commit.
_SNAPSHOT_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "ci-bot"), ("EMAIL", "ci-bot@localhost"), ("DATE", "2000-01-01T00:00:00Z"))
}


class GitError(EnvironmentFault):
    """git ran and refused."""


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def containing(cls, folder: Path) -> Self:
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel").removesuffix("\n")))
        except GitError as error:
            if "not a git repository" not in str(error):
                raise
            raise InputError(f"{folder} is not in a git repository. Run `git init` there, or pass -C DIR.") from None

    def git(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.git_bytes(*arguments, stdin=stdin, env=env))

    def git_bytes(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> bytes:
        """A variable that `env` gives an empty value is unset."""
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
        """The object that a revision names, or None if it names none."""
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", revision).strip()
        except GitError:
            return None

    def base(self) -> str | None:
        """HEAD's merge base with origin/HEAD; HEAD where there is none; None before the first commit."""
        try:
            return self.git("merge-base", "HEAD", "origin/HEAD").strip()
        except GitError:
            return self.resolve("HEAD")

    def tree(self, revision: str) -> dict[str, str]:
        """Every file and submodule of a commit or tree: its path, and "MODE OBJECT-ID"."""
        entries = {}
        for line in self.git("ls-tree", "-r", "-z", "--full-tree", revision).split("\0")[:-1]:
            about, path = line.split("\t", 1)
            mode, _, object_id = about.split(" ")
            entries[path] = f"{mode} {object_id}"
        return entries

    def read(self, revision: str, path: str) -> bytes | None:
        """One of the bot's YAML files in a commit or tree, or None if there is no such file.

        An absolute path names a file outside the repository, which is read as it is now.
        """
        if Path(path).is_absolute():
            return yamlfile.read(Path(path), path)
        found = self.git("cat-file", "--batch-check", "--follow-symlinks", stdin=f"{revision}:{path}\n").split()
        if found[1] != "blob":
            return None
        yamlfile.check_size(int(found[2]), path)
        return self.git_bytes("cat-file", "blob", found[0])

    def commit_of(self, tree: str, parent: str | None) -> str:
        """A commit that no branch leads to."""
        arguments = ["--no-gpg-sign", *(["-p", parent] if parent else []), "-m", "The working tree", tree]
        return self.git("commit-tree", *arguments, env=_SNAPSHOT_AUTHOR).strip()

    def state_folder(self) -> Path:
        """`.ci-bot/`, made on first use. It ignores itself, so that the working tree stays clean."""
        folder = self.root / STATE_FOLDER
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        return folder

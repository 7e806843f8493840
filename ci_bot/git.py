"""The local git repository: its trees, its files, and snapshots of its working tree."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ci_bot.errors import EnvironmentFault, InputError

STATE_FOLDER = ".ci-bot"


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
        try:
            done = subprocess.run(
                ["git", "-C", self.root, *arguments],
                input=os.fsencode(stdin),
                capture_output=True,
                env={**os.environ, "LC_ALL": "C", **(env or {})},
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
        """A file's bytes in a commit or tree, or None if there is no such file."""
        found = self.git_bytes("cat-file", "--batch", "--follow-symlinks", stdin=f"{revision}:{path}\n")
        header, _, content = found.partition(b"\n")
        return content[:-1] if header.split(b" ")[1] == b"blob" else None

    def snapshot(self) -> str:
        """The id of a tree that holds the working tree: untracked files too, nothing ignored. The index stays as is."""
        index = self.root / self.git("rev-parse", "--git-path", "index").removesuffix("\n")
        with tempfile.TemporaryDirectory(prefix="ci-bot-") as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            if index.exists():
                # With its times, from which git knows the files that it need not read again.
                shutil.copy2(index, env["GIT_INDEX_FILE"])
            self._distrust_index(env)
            try:
                self.git("add", "--all", env=env)
            except GitError as error:
                raise GitError(f"{error}\nMend that, or put the path in .gitignore.") from None
            self.git("rm", "-rfq", "--cached", "--ignore-unmatch", STATE_FOLDER, env=env)
            return self.git("write-tree", env=env).strip()

    def _distrust_index(self, env: Mapping[str, str]) -> None:
        """Edits to files marked assume-unchanged or skip-worktree belong in a snapshot like any others."""
        marked = [line[2:] for line in self.git("ls-files", "-v", "-z", env=env).split("\0")[:-1] if line[0] != "H"]
        if present := "".join(f"{path}\0" for path in marked if (self.root / path).exists()):
            for flag in ("--no-assume-unchanged", "--no-skip-worktree"):
                self.git("update-index", flag, "-z", "--stdin", stdin=present, env=env)

    def edited_submodules(self) -> list[str]:
        """Those with changes that are not committed in them, which a snapshot cannot hold."""
        if not (self.root / ".gitmodules").exists():
            return []
        changes = self.git("--no-optional-locks", "status", "--porcelain=v2", "-z", "--ignore-submodules=none")
        return re.findall(r"(?:^|\0)1 .. S.(?:M.|.U)(?: \S+){5} ([^\0]*)", changes)

    def state_folder(self) -> Path:
        """`.ci-bot/`, made on first use. It ignores itself, so that the working tree stays clean."""
        folder = self.root / STATE_FOLDER
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        return folder

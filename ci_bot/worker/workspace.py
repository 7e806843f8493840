"""The folder that a job works in, and the files that it sees there."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_bot.errors import EnvironmentFault, InputError
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.inputs import select_inputs
from ci_bot.model.job import Job
from ci_bot.model.tree import Tree
from ci_bot.worker.checkout import Revision
from ci_bot.worker.source import Commit, WorkingTree

_ORDINARY_FILE = "100644 -"


@dataclass(frozen=True)
class Workspace:
    root: Path
    #: Sorted, from `root`.
    paths: Sequence[str]


class InPlace:
    """The working tree itself, for every job."""

    def __init__(self, source: WorkingTree, out: Path) -> None:
        self._root = source.root.resolve()
        if self._root.is_relative_to(out):
            raise InputError(f"{out} holds the project, and jobs replace folders in it. Give the outputs their own.")
        self._tree = Tree(dict.fromkeys(source.files(out), _ORDINARY_FILE))
        self._open: dict[str, Workspace] = {}

    def open(self, job: Job) -> Workspace:
        if (name := _name_for(job)) not in self._open:
            self._open[name] = Workspace(self._root, select_inputs(job, self._tree))
        return self._open[name]

    def spoil(self, job: Job) -> None:
        """The user's own files stay as the job's commands left them."""

    def close(self) -> None:
        """There is nothing to remove."""


class Checkouts:
    """Sparse checkouts of a commit. Jobs with the same inputs share one, until a command has run in it."""

    def __init__(self, source: Commit) -> None:
        self._source = source
        self._scratch = source.scratch.resolve()
        self._open: dict[str, Workspace] = {}

    def open(self, job: Job) -> Workspace:
        if (found := self._fingerprinter.of(job)) != job.fingerprint:
            raise EnvironmentFault(
                f"the job was planned for the fingerprint {job.fingerprint}, and {self._revision.id} gives {found}. "
                "Check out the commit that was planned, with the same version of the bot, or start a new run."
            )
        if (name := _name_for(job)) not in self._open:
            folder = self._scratch / name
            remove_tree(folder)
            try:
                inputs = select_inputs(job, self._revision.tree)
                self._open[name] = Workspace(folder, self._revision.check_out(folder, inputs, job.recipe.checkout))
            except BaseException:
                remove_tree(folder)
                raise
        return self._open[name]

    def spoil(self, job: Job) -> None:
        """The job has run a command, so no other may see its checkout."""
        remove_tree(self._open.pop(_name_for(job)).root)

    def close(self) -> None:
        for workspace in self._open.values():
            remove_tree(workspace.root)

    @cached_property
    def _revision(self) -> Revision:
        return Revision.read(self._source.repository.root, self._source.revision)

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self._revision.tree, self._revision.id)


def _name_for(job: Job) -> str:
    """The same from run to run: `-lineinfo` puts the folder into a cubin, and so into its key in the cache."""
    recipe = job.recipe
    # Other commands run one at a time, after every compile.
    own = job.id if recipe.setup and recipe.sources else ""
    seen = (recipe.inputs, recipe.sources, recipe.archives, job.ignore, job.matrix_file, recipe.checkout, own)
    return "checkout-" + hashlib.sha256(ascii(seen).encode()).hexdigest()[:12]


def remove_tree(folder: Path) -> None:
    """Also where a command took away its own permissions, as Go and Bazel do. Never raises."""
    with suppress(OSError):
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
        with suppress(OSError):
            folder.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)

"""The folder that a job works in, and the files that it sees there."""

import hashlib
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_bot.errors import EnvironmentFault, InputError, quoted
from ci_bot.folders import remove_tree
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.inputs import select_inputs
from ci_bot.model.image import Problem
from ci_bot.model.job import Job
from ci_bot.model.tree import Tree
from ci_bot.worker.checkout import CheckoutSource
from ci_bot.worker.source import ORDINARY_FILE, CommitSource, WorkingTree


@dataclass(frozen=True)
class Workspace:
    root: Path
    #: Sorted, from `root`.
    paths: Sequence[str]
    warnings: Sequence[Problem] = ()


class InPlace:
    """The working tree itself, for every job."""

    def __init__(self, source: WorkingTree, out: Path) -> None:
        self._root = source.root.resolve()
        if self._root.is_relative_to(out):
            raise InputError(f"{out} holds the project, and jobs replace folders in it. Give the outputs their own.")
        self._tree = Tree(dict.fromkeys(source.files(out), ORDINARY_FILE))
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

    def __init__(self, source: CommitSource) -> None:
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
                paths = self._revision.check_out(folder, inputs, job.recipe.checkout)
                self._open[name] = Workspace(folder, paths, _links_to_hidden_files(folder, self._revision.tree))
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
    def _revision(self) -> CheckoutSource:
        return CheckoutSource.read(self._source.repository.root, self._source.revision)

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self._revision.tree, self._revision.id)


def _links_to_hidden_files(root: Path, tree: Tree) -> list[Problem]:
    """A test runner passes over a link that leads nowhere, and so over all the tests behind it."""
    warnings = []
    for link in tree.links:
        if (root / link).is_symlink() and not os.path.exists(root / link):  # noqa: PTH110 - it never raises
            target = posixpath.normpath(posixpath.join(posixpath.dirname(link), (root / link).readlink()))
            if target in tree.entries or tree.has_under(f"{target}/"):
                cause = f"this link leads to {quoted(target)}, which the job does not see."
                warnings.append(Problem(f"{cause} Add that to `inputs`, or leave the link out with !.", link))
    return warnings


def _name_for(job: Job) -> str:
    """The same from run to run: `-lineinfo` puts the folder into a cubin, and so into its key in the cache."""
    recipe = job.recipe
    seen = (recipe.inputs, recipe.sources, recipe.archives, job.ignore, job.matrix_file, recipe.checkout)
    return "checkout-" + hashlib.sha256(ascii(seen).encode()).hexdigest()[:12]

"""The commit under test, read as data: its matrix, its tree and so its jobs."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from ci_bot.errors import InputError, quoted
from ci_bot.handlers.forge import Forge
from ci_bot.matrix import definitions as cells
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.jobs import AvailableRunners, assign_runners
from ci_bot.matrix.patterns import check_patterns
from ci_bot.matrix.schema import Matrix, load_matrix
from ci_bot.matrix.warnings import matrix_warnings
from ci_bot.model.checklist import Checklist, Item, MatrixChanges
from ci_bot.model.index import Basis
from ci_bot.model.job import BuildOptions, Job
from ci_bot.policy import Policy, load_policy


@dataclass(frozen=True)
class Revision:
    forge: Forge
    commit: str
    basis: Basis
    policy: Policy
    matrix_file: str
    _plain_jobs: dict[str | None, list[Job]] = field(default_factory=dict)

    @cached_property
    def matrix(self) -> Matrix:
        # The last is for a branch that began before the repository had a matrix.
        commits = filter(None, [self.commit, self.basis.base, self.basis.policy_commit])
        contents = (self.forge.file(commit, self.matrix_file) for commit in commits)
        return load_matrix(next((content for content in contents if content is not None), None), self.matrix_file)

    def check_policy_change(self, file: str) -> None:
        """A broken policy on the default branch would refuse every command, even those for the change that mends it."""
        if file not in self.forge.tree(self.commit).entries:
            return
        content = self.forge.file(self.commit, file)
        try:
            names = {runner.name for runner in load_policy(content, file).runners}
            for cell in cells.required_definitions(self.matrix):
                if cell.runner and cell.runner not in names and not self.forge.this_machine:
                    message = (
                        f"with this change to {file}, the policy has no runner {quoted(cell.runner)}. "
                        "To rename one, add the new name first, and remove the old when the matrix no longer has it."
                    )
                    raise self.matrix.error(cell.target, "runner", message)
        except InputError:
            if not self.basis.base or content != self.forge.file(self.basis.base, file):
                raise

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        matrix, tree = self.matrix, self.forge.tree(self.commit)
        check_patterns(matrix, tree)
        return Fingerprinter(tree, self.commit, self.basis.version)

    def jobs(self, tier: str | None = None, options: BuildOptions | None = None) -> list[Job]:
        """A tier's jobs; the required ones where the matrix has no such tier."""
        if options and options != BuildOptions():
            return self._jobs(tier, options)
        # One command asks for these to select, to start and to judge.
        if tier not in self._plain_jobs:
            self._plain_jobs[tier] = self._jobs(tier, BuildOptions())
        return self._plain_jobs[tier]

    def _jobs(self, tier: str | None, options: BuildOptions) -> list[Job]:
        matrix = self.matrix
        wanted = (
            cells.tier_definitions(matrix, tier)
            if tier and tier in matrix.tiers
            else cells.required_definitions(matrix)
        )
        fleet = AvailableRunners.of(self.policy, self.forge.this_machine)
        jobs = assign_runners(matrix, wanted, fleet, options)
        return self._fingerprinter.stamp(
            [replace(job, circumstances=self.forge.circumstances(job.recipe)) for job in jobs]
        )

    def checklist(self, tier: str | None, *, against_base: bool) -> Checklist:
        items = tuple(map(Item.of, self.jobs(tier)))
        changes = self._changes() if against_base else MatrixChanges()
        return Checklist(items, changes, tier if tier in self.matrix.tiers else None, self.warnings)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        return matrix_warnings(self.matrix, self._fingerprinter.tree)

    def _changes(self) -> MatrixChanges:
        try:
            content = self.forge.file(self.basis.base, self.matrix_file) if self.basis.base else None
            before = cells.required_definitions(load_matrix(content, self.matrix_file))
        except InputError:
            # The change that mends a broken matrix must be able to pass, and so must the one that adds it.
            return MatrixChanges()
        # A change that deletes the matrix is tested by the base's, but once it is merged nothing is required any more.
        is_deleted = self.forge.file(self.commit, self.matrix_file) is None
        return cells.changes(before, [] if is_deleted else cells.required_definitions(self.matrix))

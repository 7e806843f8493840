"""Reads the project's two files, the policy and the matrix, from the commits that decide them.

The policy comes from the default branch, so that a pull request cannot give itself a role. The matrix comes from the
commit under test. Both are only read as data: nothing here runs the project's code.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from ci_bot import __version__
from ci_bot.commands.scope import ScopeNames
from ci_bot.errors import BotError, InputError, listed, quoted
from ci_bot.forge import Forge, NotFound
from ci_bot.matrix.baselines import only_reporting, with_baselines
from ci_bot.matrix.definitions import changes, required_definitions, tier_definitions
from ci_bot.matrix.fingerprint import Fingerprinter
from ci_bot.matrix.jobs import AvailableRunners, assign_runners
from ci_bot.matrix.patterns import check_patterns
from ci_bot.matrix.schema import MATRIX_FILE, Matrix, load_matrix
from ci_bot.matrix.secrets import check_secrets, fork_warnings, grant_secrets, secrets_asked_for
from ci_bot.matrix.unbuilt import added_source_warnings, unbuilt_sources
from ci_bot.matrix.warnings import matrix_warnings
from ci_bot.model.job import BuildOptions, Job
from ci_bot.model.required import MatrixChanges, RequiredJob, RequiredJobs
from ci_bot.model.status import PinnedVersions
from ci_bot.model.tree import Tree
from ci_bot.policy import POLICY_FILE, Policy, load_policy


@dataclass(frozen=True)
class ConfigPaths:
    """Where the matrix and the policy are in the repository."""

    matrix: str = MATRIX_FILE
    policy: str = POLICY_FILE


@dataclass(frozen=True)
class CommitJobs:
    """The jobs that one commit's matrix asks for, with their runners and fingerprints. Files are read on demand."""

    forge: Forge
    commit: str
    pinned: PinnedVersions
    policy: Policy
    paths: ConfigPaths
    _plain_jobs: dict[str | None, list[Job]] = field(default_factory=dict)

    @cached_property
    def matrix(self) -> Matrix:
        # A branch that began before the repository had a matrix gets the default branch's.
        commits = filter(None, [self.commit, self.pinned.base, self.pinned.policy_commit])
        contents = (self.forge.file(commit, self.paths.matrix) for commit in commits)
        return load_matrix(next((content for content in contents if content is not None), None), self.paths.matrix)

    @cached_property
    def tree(self) -> Tree:
        return self.forge.tree(self.commit)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """The warnings about the matrix, and about the sources that this commit adds to its base and no job builds."""
        return (*self._unbuilt_source_warnings(), *matrix_warnings(self.matrix, self.tree))

    def scope_names(self) -> ScopeNames:
        """The names that can narrow a command. They only improve a refusal, so an invalid matrix just has none."""
        try:
            job_ids = [name for definition in required_definitions(self.matrix) for name in definition.names]
        except InputError:
            return ScopeNames()
        runners = [runner.name for runner in self.policy.runners]
        return ScopeNames(list(self.matrix.targets), job_ids, list(self.matrix.tiers), runners)

    def jobs(self, tier: str | None = None, options: BuildOptions | None = None) -> list[Job]:
        """The jobs of a tier. If `tier` is None, or the matrix has no such tier, these are the gate's jobs."""
        if options and options != BuildOptions():
            return self._expand(tier, options)
        # These are kept because one command asks for them three times: to choose jobs, to start them and to judge them.
        if tier not in self._plain_jobs:
            self._plain_jobs[tier] = self._expand(tier, BuildOptions())
        return self._plain_jobs[tier]

    def fingerprint_without_build(self, job: Job) -> str:
        """A hash of all that a test's result depends on, except for the build that it needs."""
        return self._fingerprinter.of(replace(job, needs=job.needs and replace(job.needs, fingerprint="")))

    @property
    def has_bench(self) -> bool:
        return any(target.bench for target in self.matrix.targets.values())

    def required(self, tier: str | None, *, compare_with_base: bool) -> RequiredJobs:
        jobs = tuple(map(RequiredJob.of, self.jobs(tier)))
        changed = self._changes_from_base() if compare_with_base else MatrixChanges()
        warnings = self.warnings if compare_with_base else matrix_warnings(self.matrix, self.tree)
        if self.pinned.without_secrets:
            warnings = (*fork_warnings(self.matrix, self.jobs(tier)), *warnings)
        records_launches = any(job.records_launches for job in jobs)
        archs = self.matrix.tiers.get(tier or "", self.matrix.archs) if records_launches else ()
        return RequiredJobs(jobs, changed, tier if tier in self.matrix.tiers else None, warnings, archs)

    def check_has_tier(self, tier: str) -> None:
        self.matrix.check_has_tier(tier)

    def check_policy_change(self) -> None:
        """Refuses a change that would break the policy.

        Once a broken policy is on the default branch, the bot refuses every command, even on the change that mends it.
        """
        file = self.paths.policy
        if file not in self.tree.entries:
            return
        content = self.forge.file(self.commit, file)
        try:
            changed = load_policy(content, file)
            if gone := [name for name in secrets_asked_for(self.matrix) if name not in changed.secrets]:
                raise InputError(
                    f"{file}: with this change, `secrets` lacks {listed(gone)}, which a target asks for. "
                    "Keep it in the list, or remove it from the matrix too."
                )
            names = {runner.name for runner in changed.runners}
            for job in required_definitions(self.matrix):
                if job.runner and job.runner not in names and not self.forge.this_machine:
                    message = (
                        f"with this change to {file}, the policy has no runner {quoted(job.runner)}. "
                        "To rename one, add the new name first, and remove the old when the matrix no longer has it."
                    )
                    raise self.matrix.error(job.target, "runner", message)
        except InputError:
            # A fault that the base's policy has too is not this change's.
            if not self.pinned.base or content != self.forge.file(self.pinned.base, file):
                raise

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        check_patterns(self.matrix, self.tree)
        return Fingerprinter(self.tree, self.commit, self.pinned.version)

    def _expand(self, tier: str | None, options: BuildOptions) -> list[Job]:
        jobs = self._own_jobs(tier, options)
        if not any(job.recipe.bench for job in jobs):
            return jobs
        # An experiment builds the base with the same flags. A dump is not wanted of it.
        read_base = partial(self._jobs_of_the_base, replace(options, dump={}))
        linked = with_baselines(jobs, self.pinned.base, read_base, self._is_as_on_base)
        return [replace(job, fingerprint=self._fingerprinter.of(job)) if job.baseline else job for job in linked]

    @cached_property
    def _base(self) -> "CommitJobs":
        assert self.pinned.base
        return CommitJobs(self.forge, self.pinned.base, replace(self.pinned, base=None), self.policy, self.paths)

    @property
    def _base_has_matrix(self) -> bool:
        """Without one, the base is built by the default branch's, which under `ci-bot local` is the change's own."""
        return self.forge.file(self._base.commit, self.paths.matrix) is not None

    def _jobs_of_the_base(self, options: BuildOptions) -> list[Job]:
        """Those of all its tiers, because a benchmark must have one fingerprint in whichever tier it is."""
        try:
            jobs = self._base._own_jobs(None, options)
        except NotFound as error:
            raise InputError(str(error)) from None
        except InputError:
            if self._base_has_matrix:
                raise
            return []
        for tier in self._base.matrix.tiers:
            # A fault in a nightly target must not fail the benchmark of every pull request.
            with suppress(InputError):
                jobs += self._base._own_jobs(tier, options)
        return jobs

    def _is_as_on_base(self, job: Job, on_base: Job) -> bool:
        """An experiment is asked for to see its times, so it never counts as unchanged."""
        if job.options.is_experiment or not self._base_has_matrix:
            return False
        return self.fingerprint_without_build(job) == self._base.fingerprint_without_build(on_base)

    def _own_jobs(self, tier: str | None, options: BuildOptions) -> list[Job]:
        matrix = self.matrix
        definitions = tier_definitions(matrix, tier) if tier and tier in matrix.tiers else required_definitions(matrix)
        jobs = assign_runners(matrix, definitions, AvailableRunners.of(self.policy, self.forge.this_machine), options)
        check_secrets(matrix, self.policy.secrets, self.paths.policy)
        jobs = grant_secrets(jobs, self.policy.secrets, to_none=self.pinned.without_secrets)
        jobs = list(map(only_reporting, jobs)) if self.pinned.only_reports else jobs
        return self._fingerprinter.stamp([replace(job, circumstances=self.forge.circumstances(job)) for job in jobs])

    def _unbuilt_source_warnings(self) -> tuple[str, ...]:
        # The base's tree costs a request, so it is read only if some source is unbuilt.
        if self.pinned.base and (unbuilt := unbuilt_sources(self.matrix, self.tree)):
            # A warning is not worth refusing the command for.
            with suppress(BotError):
                before = self.forge.tree(self.pinned.base).entries
                return added_source_warnings([path for path in unbuilt if path not in before], self.matrix, self.tree)
        return ()

    def _changes_from_base(self) -> MatrixChanges:
        file = self.paths.matrix
        try:
            content = self.forge.file(self.pinned.base, file) if self.pinned.base else None
            before = required_definitions(load_matrix(content, file))
        except InputError:
            # The change that mends a broken matrix must be able to pass, and so must the one that adds the first.
            return MatrixChanges()
        # A change that deletes the matrix is tested with the base's. It still drops every job, because nothing would be
        # required any more once it is merged.
        is_deleted = self.forge.file(self.commit, file) is None
        return changes(before, [] if is_deleted else required_definitions(self.matrix))


@dataclass(frozen=True)
class Configuration:
    """The policy in force, and the jobs of any commit. It remembers all that it has read and worked out."""

    forge: Forge
    #: The head of the default branch. Only the policy of this commit says who may do what.
    policy_commit: str
    paths: ConfigPaths = field(default_factory=ConfigPaths)
    _policies: dict[str, Policy] = field(default_factory=dict)
    _commit_jobs: dict[tuple[str, PinnedVersions], CommitJobs] = field(default_factory=dict)
    _required: dict[tuple[str, str, PinnedVersions], RequiredJobs] = field(default_factory=dict)

    @property
    def policy(self) -> Policy:
        return self._policy_at(self.policy_commit)

    def pin(self, base: str | None, *, is_fork: bool = False) -> PinnedVersions:
        """The versions under which a new command is carried out."""
        return PinnedVersions(self.policy_commit, __version__, base, is_fork and bool(self.policy.secrets))

    def context_of(self, tier: str | None) -> str:
        """The name of a tier's status, such as `gpu-ci/nightly`. For None it is the gate's name."""
        return f"{self.policy.gate}/{tier}" if tier else self.policy.gate

    def tier_of(self, context: str) -> str | None:
        return context[len(self.policy.gate) + 1 :] or None

    def jobs_of(self, commit: str, pinned: PinnedVersions) -> CommitJobs:
        if (commit, pinned) not in self._commit_jobs:
            policy = self._policy_at(pinned.policy_commit)
            self._commit_jobs[commit, pinned] = CommitJobs(self.forge, commit, pinned, policy, self.paths)
        return self._commit_jobs[commit, pinned]

    def required_jobs(self, commit: str, context: str, pinned: PinnedVersions, *, on_pull: bool) -> RequiredJobs:
        """The jobs that a status requires. An invalid matrix gives none, and a status without jobs never passes."""
        key = (commit, context, pinned)
        if key not in self._required:
            tier = self.tier_of(context)
            try:
                self._required[key] = self.jobs_of(commit, pinned).required(
                    tier, compare_with_base=on_pull and not tier
                )
            except InputError:
                self._required[key] = RequiredJobs()
        return self._required[key]

    def preload(self, policy: Policy, required: dict[tuple[str, str, PinnedVersions], RequiredJobs]) -> None:
        """Takes over what `plan` worked out, so that `report` need not read the two files and the tree again."""
        self._policies[self.policy_commit] = policy
        self._required.update(required)

    def _policy_at(self, commit: str) -> Policy:
        if commit not in self._policies:
            self._policies[commit] = load_policy(self.forge.file(commit, self.paths.policy), self.paths.policy)
        return self._policies[commit]

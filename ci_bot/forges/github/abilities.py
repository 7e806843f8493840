"""What the running workflow can serve. The action is newer than the workflow wherever `init` has not been run again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ci_bot.errors import InputError, listed
from ci_bot.model.job import JobStart

_REMEDY = (
    "Run `ci-bot init`, and merge the workflows that it writes into the default branch. "
    "A run that no comment started uses its own branch's workflow, so bring that branch up to date too."
)


@dataclass(frozen=True)
class WorkflowAbilities:
    """What the workflow says of itself, in the inputs of its `plan` step. An older workflow says nothing."""

    #: Its jobs have `continue-on-error`, so an advisory job's failure stops no other job.
    has_advisory_jobs: bool
    #: It has the job `compare`, between the two stages.
    can_compare: bool
    #: The secrets that it hands to its jobs `build-with-secrets` and `test-with-secrets`.
    secrets: frozenset[str]

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> "WorkflowAbilities":
        serves, secrets = (environ.get(name, "").split() for name in ("CI_BOT_SERVES", "CI_BOT_NAMED_SECRETS"))
        return cls("advisory" in serves, "compare" in serves, frozenset(secrets))

    def check(self, starts: Sequence[JobStart]) -> None:
        """Refuses jobs that this workflow would run in another way than the matrix asks, or would not run at all."""
        for job in (start.job for start in starts):
            if job.is_advisory and not self.has_advisory_jobs:
                key = "bench" if job.base_commit else "required: false"
                cause = f"The workflow is too old for `{key}`: a failure of {job.id} would cancel other jobs."
                raise InputError(f"{cause} {_REMEDY}")
            if lacking := [name for name in job.recipe.secrets if name not in self.secrets]:
                cause = f"{job.id} has `secrets`, and the workflow does not hand over {listed(lacking)}."
                raise InputError(f"{cause} {_REMEDY}")

"""Decides which secrets each job gets. Only their names are known here: the values exist on the runner alone."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ci_bot.errors import listed, quoted, suggestion
from ci_bot.matrix.schema import Matrix
from ci_bot.model.job import Job


def secrets_asked_for(matrix: Matrix) -> list[str]:
    return sorted({name for target in matrix.targets.values() for name in target.secrets})


def check_secrets(matrix: Matrix, allowed: Collection[str], policy_file: str) -> None:
    """Refuses a target that asks for a secret which the policy does not list, or which could not reach a command."""
    for name, target in matrix.targets.items():
        if target.secrets and not target.scripts:
            cause = "only `setup`, `command`, `test` and `bench` get secrets, and the target has none. Remove the key."
            raise matrix.error(name, "secrets", cause)
        for secret in target.secrets:
            if secret in target.env or secret in target.axes:
                cause = f"the target also sets {secret} in `env` or `axes`. Remove it in one place."
                raise matrix.error(name, "secrets", cause)
            if secret not in allowed:
                cause = (
                    f"the policy does not list {quoted(secret)}. {suggestion(secret, allowed) if allowed else ''} "
                    f"To allow it, add it to `secrets` in {policy_file}, run `ci-bot init`, and merge both changes "
                    "into the default branch first."
                )
                raise matrix.error(name, "secrets", " ".join(cause.split()))


def grant_secrets(jobs: Sequence[Job], known: Collection[str], *, to_none: bool = False) -> list[Job]:
    """Leaves each job the secrets that its target asks for, and withholds the other `known` ones from it.

    Under `to_none`, which is for a fork's code, the recipes lose their secrets. The recipe is part of the fingerprint,
    so such a job can never pass for the real one.
    """
    return [_with_secrets(job, known, to_none=to_none) for job in jobs] if known else list(jobs)


def _with_secrets(job: Job, known: Collection[str], *, to_none: bool) -> Job:
    recipe = job.recipe
    # A job that goes without its test may have no command left, and its runner should then be handed no secret.
    if recipe.secrets and (to_none or not recipe.scripts):
        recipe = recipe.model_copy(update={"secrets": ()})
    return replace(job, recipe=recipe, withheld_secrets=tuple(name for name in known if name not in recipe.secrets))


def fork_warnings(matrix: Matrix, jobs: Sequence[Job], *, is_experiment: bool = False) -> tuple[str, ...]:
    """Tells a reviewer which of a fork's jobs go without the secrets that their targets ask for."""
    targets = [name for name in dict.fromkeys(job.target for job in jobs) if matrix.targets[name].secrets]
    if not targets:
        return ()
    secrets = dict.fromkeys(secret for name in targets for secret in matrix.targets[name].secrets)
    warning = (
        f"This code comes from a fork, so the jobs of {listed(targets)} run without the secrets that they ask for: "
        f"{listed(secrets)}. Tests that need those may skip."
    )
    return (warning if is_experiment else f"{warning} A merge queue runs these jobs again, with their secrets.",)

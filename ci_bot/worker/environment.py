"""The variables that a job's compilers and commands get."""

from collections.abc import Mapping
from pathlib import Path

from ci_bot.model.archlist import as_cmake, as_torch
from ci_bot.model.job import Job
from ci_bot.worker.library_path import library_variables
from ci_bot.worker.secrets import WORKFLOW_PREFIX

_WITHHELD = frozenset(
    {
        # The token, and the files through which a workflow's step gives orders to GitHub's runner.
        *("GITHUB_TOKEN", "GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY", "GITHUB_STATE"),
        # These would lead git, or a shell, back to the checkout that the bot was started in.
        *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "OLDPWD"),
        # The bot's own variables, and those that it inherits when it is itself run by a job.
        *("CI_BOT_JOB", "CI_BOT_IN", "CI_BOT_COMMAND", "CI_BOT_PIPELINE", "CI_BOT_LOGIN"),
        *("CI_BOT_SERVES", "CI_BOT_NAMED_SECRETS"),
    }
)


def machine_environment(job: Job, inherited: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that the machine and the policy set. The code under test has no influence on them."""
    # The job's own secrets are left out too. Only its scripts get those, and not the compilers or the health check.
    withheld, prefixes = {*_WITHHELD, *job.withheld_secrets, *job.recipe.secrets}, ("ACTIONS_", WORKFLOW_PREFIX)
    kept = {name: value for name, value in inherited.items() if not (name in withheld or name.startswith(prefixes))}
    return kept | job.runner.env


def job_environment(
    job: Job, inherited: Mapping[str, str], *, root: Path, out: Path, received: Path | None
) -> dict[str, str]:
    """Returns the machine's variables, with the target's `env`, the axes and the bot's own variables on top."""
    variables = machine_environment(job, inherited) | {"PWD": str(root)}
    if "GITHUB_WORKSPACE" in variables:
        variables["GITHUB_WORKSPACE"] = str(root)
    return {
        **variables,
        **job.recipe.env,
        **job.axes,
        "TORCH_CUDA_ARCH_LIST": as_torch(job.archs),
        "CUDAARCHS": as_cmake(job.archs),
        "CI_BOT_ARCH": ";".join(arch.dotted for arch in job.archs),
        "CI_BOT_SM": ";".join(arch.digits for arch in job.archs),
        "CI_BOT_OUT": str(out),
        **({"CI_BOT_IN": str(received)} if received else {}),
        **library_variables(received, variables | job.recipe.env),
    }

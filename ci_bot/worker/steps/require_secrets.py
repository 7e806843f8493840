"""Fails a job that lacks one of its secrets. Its tests would otherwise skip, and the job would pass."""

from ci_bot.model.image import Problem
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    remedy = (
        "Set it under Settings > Secrets and variables > Actions, and check the workflow with `ci-bot doctor`."
        if running.limits.secret_prefix
        else "Export it in this shell, or choose other jobs."
    )
    if missing := running.secrets.missing:
        raise JobFailed(*(Problem(f"the secret {name} is unset or empty. {remedy}") for name in missing))

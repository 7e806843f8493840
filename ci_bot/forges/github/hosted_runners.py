"""GitHub's own runners end any job after six hours, and call it cancelled. The bot keeps its jobs below that limit."""

import re

from ci_bot.model.job import Job
from ci_bot.model.runner import Runner

HOSTED_LABELS = ("ubuntu-latest",)
HOSTED_LIMIT_MINUTES = 360
#: The bot ends a job itself, so that a timeout is a failure with a log. This leaves time for checkout and uploads.
TIMEOUT_MARGIN_MINUTES = 30

_HOSTED_LABEL = re.compile(r"ubuntu-(latest|\d\d\.\d\d)(-arm)?", re.IGNORECASE)


def is_hosted(runner: Runner) -> bool:
    """This knows only the standard labels. A larger hosted runner has any label, and is known once a job is on it."""
    return all(map(_HOSTED_LABEL.fullmatch, runner.labels))


def workflow_job_minutes(job: Job) -> int:
    """The time limit that GitHub gets for the job. To GitHub, a job in a cluster's queue is already running."""
    minutes = int(job.recipe.timeout_minutes + job.queue_timeout_minutes) + TIMEOUT_MARGIN_MINUTES
    return min(minutes, HOSTED_LIMIT_MINUTES) if is_hosted(job.runner) else minutes

"""GitHub's own runners, which end any job after six hours and call it cancelled."""

import re

from ci_bot.model.runner import Runner

HOSTED_LIMIT_MINUTES = 360
#: The bot ends a job itself, so that a timeout is a failure with a log. This leaves time for checkout and uploads.
TIMEOUT_MARGIN_MINUTES = 30

_HOSTED_LABEL = re.compile(r"ubuntu-(latest|\d\d\.\d\d)(-arm)?", re.IGNORECASE)


def is_hosted(runner: Runner) -> bool:
    """Larger hosted runners have labels of their owner's choice, and are known only once a job is on one."""
    return all(map(_HOSTED_LABEL.fullmatch, runner.labels))

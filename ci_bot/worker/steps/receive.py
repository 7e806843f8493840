"""Checks the outputs of the build that the job `needs`, and copies them to `CI_BOT_IN`."""

from ci_bot.worker.received import ReceivedOutputs
from ci_bot.worker.running_job import RunningJob

_MAX_WARNINGS = 3


def run(running: RunningJob) -> None:
    needed = running.job.needs
    assert needed
    running.announce(f"receiving {needed.id}")
    running.own_outputs = ReceivedOutputs.checked(running.build_folders.get(needed.id), needed)
    running.add_warnings(running.own_outputs.copy_to(running.folder.received)[:_MAX_WARNINGS])

"""Runs the target's `setup`."""

from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    assert running.job.recipe.setup
    running.run_script("setup", running.job.recipe.setup)

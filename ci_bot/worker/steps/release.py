"""Gives the job's allocation back. The job passes only if the allocation lasted until now.

A job that fails earlier does not get here, and `run_steps` frees its allocation.
"""

from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    assert running.allocation
    running.allocation.finish()

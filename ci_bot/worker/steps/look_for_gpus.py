"""Fails the job early, and not after a long build, if the runner lacks the GPUs that it should have.

This step only lists the GPUs, and takes none of their memory. A runner with a `launcher` does not take it, because
its GPUs are on other machines.
"""

import os

from ci_bot.machine.gpu import CudaDriver
from ci_bot.model.job import Job
from ci_bot.model.runner import THIS_MACHINE
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.gpus import require_gpus
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    job = running.job
    if not job.gpus:
        _require_the_gpu_in_the_policy(job)
    elif job.recipe.builds or job.recipe.setup:
        # Any other job goes straight on to `check_gpu`, which looks for the GPUs too.
        env = running.environment()
        with CudaDriver(env) as driver:
            require_gpus(running, env, driver, CudaDriver.require)


def _require_the_gpu_in_the_policy(job: Job) -> None:
    """If the policy gives the runner a GPU, the runner must show it even to a job that needs none.

    Otherwise `try_loading` would find no GPU, and the job would pass although its code was never loaded.
    """
    runner = job.runner
    # `ci-bot local` has just described this machine from what the driver said, so there is nothing to compare.
    if runner.gpu and runner.gpus and (runner.name, *runner.labels) != (THIS_MACHINE, THIS_MACHINE):
        with CudaDriver(machine_environment(job, os.environ)) as driver:
            driver.require(1, runner.gpu)

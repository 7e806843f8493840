"""For a job that needs no GPU: loads its cubins all the same, if this machine has a GPU that can run them.

A cubin that the driver refuses fails the job. Trouble with the machine, such as a busy GPU or an old driver, does not.
"""

import os
from contextlib import nullcontext

from ci_bot.machine.gpu import GpuFault
from ci_bot.model.image import Problem
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.gpus import load_cubins
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    job, shared = running.job, running.shared_driver
    if not (cubins := [image for image in running.result.images if image.kind == "cubin"]):
        return
    # A machine that has no suitable GPU, and is not meant to have one, gets no warning. Nor does an allocation
    # that asked for no GPU.
    should_load = job.runner.can_run(job.archs) and not running.allocation
    try:
        with nullcontext(shared) if shared else running.open_driver(machine_environment(job, os.environ)) as driver:
            if any(driver.device_for(cubin) is not None for cubin in cubins):
                should_load = True
                load_cubins(running, driver)
    except GpuFault as fault:
        if should_load:
            running.add_warnings([Problem(f"the code was not loaded on a GPU: {fault}")])

"""For a job that needs GPUs: checks that they work, and loads the job's cubins on them."""

from ci_bot.machine.gpu import CudaDriver
from ci_bot.worker.gpus import load_cubins, require_gpus
from ci_bot.worker.running_job import RunningJob


def run(running: RunningJob) -> None:
    running.announce("checking the GPU")
    env = running.environment()
    with running.open_driver(env) as driver:
        require_gpus(running, env, driver, CudaDriver.check_health)
        running.loaded_code = load_cubins(running, driver)

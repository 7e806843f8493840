"""What the steps that use the CUDA driver have in common: requiring the job's GPUs, and loading its cubins."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from ci_bot.machine.gpu import CudaDriver, GpuFault, LoadedCode
from ci_bot.model.arch import Arch
from ci_bot.model.image import Problem
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.failure import JobFailed
from ci_bot.worker.running_job import RunningJob

#: Variables whose names start like this can change what the driver does.
_DRIVER_VARIABLE_PREFIXES = ("CUDA_", "LD_")


def require_gpus(
    running: RunningJob,
    env: Mapping[str, str],
    driver: CudaDriver,
    check: Callable[[CudaDriver, int, Arch | None], None],
) -> None:
    """Calls `check`, which is `CudaDriver.require` or `CudaDriver.check_health`, and decides whom a failure is due to.

    `driver` was started with the job's variables, `env`. A failure is the runner's fault, unless the check passes
    without the variables that the target sets, as when the target has `CUDA_VISIBLE_DEVICES: ""`.
    """
    job = running.job
    try:
        check(driver, job.gpus, job.runner.gpu)
    except GpuFault as fault:
        machine_env = machine_environment(job, os.environ)
        set_by_the_job = [name for name, _ in env.items() - machine_env.items()]
        if culprits := sorted(name for name in set_by_the_job if name.startswith(_DRIVER_VARIABLE_PREFIXES)):
            with running.open_driver(machine_env) as plain_driver:
                check(plain_driver, job.gpus, job.runner.gpu)
            cause = f"the runner's GPUs are fine without the target's {' and '.join(culprits)}. With that, {fault}"
            raise JobFailed(Problem(cause)) from None
        raise


def load_cubins(running: RunningJob, driver: CudaDriver) -> LoadedCode:
    """Loads each cubin that the job built or received, if a GPU here can run it. A refused cubin fails the job."""
    # The import is here so that only a machine with a GPU spends time on it.
    from ci_bot.binaries.scan import scan

    files = {running.folder.staging: running.folder.listed, running.folder.received: running.received_files}
    archs = [gpu.arch for gpu in driver.gpus]
    scans = (
        scan([Path(name) for name in names], root=folder, pass_over_others=True, keep_for=archs)
        for folder, names in files.items()
        if names
    )
    # PTX is not loaded. The driver can take minutes to compile a library's PTX, and it never does that on a GPU that
    # can run the library's machine code.
    loaded = driver.load(pair for found in scans for pair in found.loadable if pair[0].kind == "cubin")
    if loaded.problems:
        raise JobFailed(*loaded.problems)
    return loaded

"""What a job asks of the runner's GPUs, and whose fault it is when they do not deliver."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from ci_bot.machine.gpu import CudaDriver, GpuFault, LoadedCode
from ci_bot.model.image import GpuImage, Problem
from ci_bot.model.job import Job
from ci_bot.model.runner import THIS_MACHINE
from ci_bot.worker.environment import machine_environment
from ci_bot.worker.failure import JobFailed

_SEEN_BY_THE_DRIVER = ("CUDA_", "LD_")

#: Files, by the folder that they are in.
Binaries = Mapping[Path, Sequence[str]]


@dataclass(frozen=True)
class Hardware:
    job: Job
    #: What the job's commands get.
    env: Mapping[str, str]

    def require(self) -> None:
        """Before a long build: the GPUs are there. It takes none of their memory."""
        with CudaDriver(self.env) as driver:
            self._hold(driver, CudaDriver.require)

    def check_and_load(self, binaries: Binaries) -> LoadedCode:
        """Before the test: the GPUs work, and take the job's code."""
        with CudaDriver(self.env) as driver:
            self._hold(driver, CudaDriver.check_health)
            return _load(driver, binaries)

    def explain(self, failure: JobFailed, loaded: LoadedCode) -> JobFailed:
        """After a failed test. A kernel that faults harms only its own process, and leaves the GPU healthy."""
        try:
            with CudaDriver(self.env) as driver:
                driver.check_health(self.job.gpus, self.job.runner.gpu)
        except GpuFault as fault:
            return failure.caused_by_runner(f"after the test, {fault}")
        return failure.caused_by_runner(loaded.driver_too_old) if loaded.driver_too_old else failure

    def _hold(self, driver: CudaDriver, check: Callable[..., None]) -> None:
        try:
            check(driver, self.job.gpus, self.job.runner.gpu)
        except GpuFault as fault:
            machine_env = machine_environment(self.job, os.environ)
            own = [name for name, _ in self.env.items() - machine_env.items()]
            if culprits := sorted(name for name in own if name.startswith(_SEEN_BY_THE_DRIVER)):
                with CudaDriver(machine_env) as untouched:
                    check(untouched, self.job.gpus, self.job.runner.gpu)
                cause = f"the runner's GPUs are fine without the target's {' and '.join(culprits)}. With that, {fault}"
                raise JobFailed(Problem(cause)) from None
            raise


def hold_to_policy(job: Job) -> None:
    """For a job that needs no GPU: a runner that the policy gives one must have it, or code would go unloaded."""
    runner = job.runner
    # The entry of `ci-bot local` was just made from what the driver said.
    if runner.gpu and runner.gpus and (runner.name, *runner.labels) != (THIS_MACHINE, THIS_MACHINE):
        with CudaDriver(machine_environment(job, os.environ)) as driver:
            driver.require(1, runner.gpu)


def load_if_possible(
    job: Job, spare: CudaDriver | None, images: Sequence[GpuImage], binaries: Binaries
) -> list[Problem]:
    """For a job that needs no GPU, so that a busy one or an old driver does not fail it. Returns warnings."""
    if not (cubins := [image for image in images if image.kind == "cubin"]):
        return []
    is_expected = job.runner.can_run(job.archs)
    try:
        with nullcontext(spare) if spare else CudaDriver(machine_environment(job, os.environ)) as driver:
            if any(driver.device_for(cubin) is not None for cubin in cubins):
                is_expected = True
                _load(driver, binaries)
    except GpuFault as fault:
        return [Problem(f"the code was not loaded on a GPU: {fault}")] if is_expected else []
    return []


def _load(driver: CudaDriver, binaries: Binaries) -> LoadedCode:
    # Only a machine with a GPU pays for this import.
    from ci_bot.binaries.scan import scan

    archs = [gpu.arch for gpu in driver.gpus]
    scans = (
        scan([Path(name) for name in names], root=folder, pass_over_others=True, keep_for=archs)
        for folder, names in binaries.items()
        if names
    )
    # Compiling a library's PTX can take minutes, and is never done where its machine code runs.
    loaded = driver.load(pair for found in scans for pair in found.loadable if pair[0].kind == "cubin")
    if loaded.problems:
        raise JobFailed(*loaded.problems)
    return loaded

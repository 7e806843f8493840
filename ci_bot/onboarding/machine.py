"""`ci-bot doctor`'s checks of this machine: whether it can compile kernels, and whether it can run them."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_bot.compile.cache import cache_folder, size_limit
from ci_bot.compile.toolkit import Toolkit, find_toolkit
from ci_bot.errors import BotError, EnvironmentFault, listed
from ci_bot.git import GitError, Repository
from ci_bot.machine.allocation import Allocation, AllocationFault
from ci_bot.machine.gpu import CudaDriver, Gpu, GpuFault
from ci_bot.model.arch import Arch
from ci_bot.model.launcher import launcher_words
from ci_bot.model.recipe import CompilerName, Recipe
from ci_bot.model.runner import Runner
from ci_bot.onboarding import trial
from ci_bot.onboarding.finding import Finding

#: The bot uses `git rev-parse --end-of-options`, which needs this version.
OLDEST_GIT = (2, 30)
#: How long `doctor` waits in a cluster's queue, and how long it asks to keep the node.
LAUNCHER_MINUTES = 10
_KERNEL = 'extern "C" __global__ void probe(float* x) { *x += 1; }\n'
_BRANDS = re.compile(r"\b(nvidia|geforce|tesla|quadro|rtx(?= a))\b")


@dataclass
class MachineDiagnosis:
    """What `ci-bot doctor` found out about this machine: its findings, its CUDA toolkit and its GPUs."""

    findings: list[Finding] = field(default_factory=list)
    toolkit: Toolkit | None = None
    gpus: list[Gpu] = field(default_factory=list)
    #: The launcher that was tried, if one was. `gpus` are then those of the node that it gave.
    launcher: str | None = None

    @property
    def runner(self) -> Runner:
        """The runner that the user should add to the policy for this machine.

        A job takes the machine's first GPUs. So the count stops at the first GPU whose architecture differs from GPU
        0's.
        """
        runner = self._runner_for_the_gpus()
        return runner.model_copy(update={"launcher": self.launcher}) if self.launcher else runner

    def _runner_for_the_gpus(self) -> Runner:
        if not self.gpus:
            return Runner(name="cpu", labels=("self-hosted", "linux", "cpu"))
        first = self.gpus[0]
        model = re.search(r"[a-z ]*\d[a-z\d]*", _BRANDS.sub("", first.name.lower()))
        name = model[0].replace(" ", "")[:40] if model else first.arch.sm
        count = next((index for index, gpu in enumerate(self.gpus) if gpu.arch != first.arch), len(self.gpus))
        return Runner(name=name, arch=first.arch.dotted, gpus=count, labels=("self-hosted", "linux", name))


def check_machine(launcher: str | None = None) -> MachineDiagnosis:
    """With a `launcher`, the GPUs that are checked are those of a cluster's node."""
    words = [] if launcher is None else launcher_words(launcher, gpus=1, minutes=LAUNCHER_MINUTES)
    machine = MachineDiagnosis(launcher=launcher)
    try:
        toolkit = find_toolkit(os.environ)
        machine.findings.append(Finding("toolkit", "ok", f"CUDA {toolkit.version} in {toolkit.home}"))
        machine.toolkit = toolkit
    except BotError as error:
        machine.findings.append(Finding.failure("toolkit", error))
    machine.findings += [_check_compiler(machine.toolkit, "nvcc"), _check_compiler(machine.toolkit, "nvrtc")]
    machine.findings += _check_launcher(machine, words) if words else _check_gpus(machine)
    machine.findings += [*_check_git(), _check_cache()]
    return machine


def _check_compiler(toolkit: Toolkit | None, compiler: CompilerName) -> Finding:
    check = "host compiler" if compiler == "nvcc" else "NVRTC"
    if toolkit is None:
        return Finding(check, "not checked", "this needs a toolkit. See above.")
    try:
        arch = Arch(min(toolkit.abilities(compiler).numbers))
        with tempfile.TemporaryDirectory(prefix="ci-bot-") as folder:
            Path(folder, "probe.cu").write_text(_KERNEL)
            probe = Recipe(sources=("probe.cu",), compiler=compiler), arch
            outcomes = trial.try_compiling(Path(folder), ["probe.cu"], [probe], trial.TIME_LIMIT_SECONDS, None)
        if not outcomes:
            raise EnvironmentFault(
                f"a tiny kernel did not compile in {trial.TIME_LIMIT_SECONDS} s. Check the machine's load."
            )
        if problem := outcomes[0]:
            remedy = "Use a host compiler that this toolkit supports (NVCC_CCBIN), or reinstall the toolkit."
            raise EnvironmentFault(f"a tiny kernel does not compile: {problem.message} {remedy}")
    except BotError as error:
        # A broken NVRTC is only a warning, because only targets that ask for NVRTC need it.
        return Finding.failure(check, error) if compiler == "nvcc" else Finding(check, "warning", str(error))
    return Finding(check, "ok", f"a kernel compiles under {compiler}")


def _check_launcher(machine: MachineDiagnosis, words: Sequence[str]) -> list[Finding]:
    """Takes an allocation as a job does. The current folder stands for the job's, which the node must share."""
    here = Path.cwd()
    try:
        with Allocation(words, here, os.environ) as allocation:
            if not allocation.wait_for_node(LAUNCHER_MINUTES * 60):
                raise AllocationFault(
                    f"no allocation came in {LAUNCHER_MINUTES} minutes. Try when the cluster has room."
                )
            allocation.require_shared(here)
            on_the_node = list(_check_gpus(machine, allocation))
            allocation.finish()
    except AllocationFault as fault:
        unchecked = (
            Finding(check, "not checked", "this needs the launcher. See above.") for check in ("driver", "GPUs")
        )
        return [Finding.failure("launcher", fault), *unchecked]
    return [Finding("launcher", "ok", f"it ran one task on {allocation.node}, which shares {here}"), *on_the_node]


def _check_gpus(machine: MachineDiagnosis, allocation: Allocation | None = None) -> Iterator[Finding]:
    with CudaDriver(os.environ, allocation=allocation) as driver:
        try:
            machine.gpus = driver.gpus
        except GpuFault as fault:
            yield Finding("driver", "warning", f"{fault} Without a GPU, jobs build here and are not tested.")
            yield Finding("GPUs", "not checked", "this needs a driver that shows one. See above.")
            return
        yield _check_driver(machine.gpus[0].cuda, machine.toolkit)
        try:
            driver.check_health(len(machine.gpus))
        except GpuFault as fault:
            yield Finding.failure("GPUs", fault)
        else:
            yield Finding("GPUs", "ok", f"each runs a kernel: {_describe_gpus(machine.gpus)}")


def _describe_gpus(gpus: Sequence[Gpu]) -> str:
    return listed(f"{gpus.count(gpu)} x {gpu}" for gpu in dict.fromkeys(gpus))


def _check_driver(supported: tuple[int, int], toolkit: Toolkit | None) -> Finding:
    message = "it supports CUDA {}.{}".format(*supported)
    if toolkit and int(toolkit.version.split(".")[0]) > supported[0]:
        remedy = "Upgrade the driver, or set CUDA_HOME to an older toolkit."
        return Finding.failure("driver", EnvironmentFault(f"{message}, too old for CUDA {toolkit.version}. {remedy}"))
    return Finding("driver", "ok", message)


def _check_git() -> Iterator[Finding]:
    here = Repository(Path())
    try:
        version = here.git("version").strip()
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
            raise EnvironmentFault("{} is too old. Install {}.{} or later.".format(version, *OLDEST_GIT))
        yield Finding("git", "ok", version)
        yield Finding("Git LFS", "ok", here.git("lfs", "version").split()[0])
    except GitError:
        yield Finding(
            "Git LFS", "warning", "it is not installed. Install git-lfs if a target has `checkout: {lfs: true}`."
        )
    except EnvironmentFault as fault:
        yield Finding.failure("git", fault)
        yield Finding("Git LFS", "not checked", "this needs git. See above.")


def _check_cache() -> Finding:
    folder = cache_folder(os.environ, fork=False)
    remedy = "Builds work, but more slowly. Set CI_BOT_CACHE_DIR to a folder with room."
    try:
        limit = size_limit(os.environ)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except BotError as error:
        return Finding.failure("cache", error)
    except OSError as error:
        return Finding("cache", "warning", f"{folder} cannot be written: {error.strerror}. {remedy}")
    free = shutil.disk_usage(folder).free
    room = f"{folder}, {free / 2**30:.1f} GiB free"
    return Finding("cache", "ok", room) if free >= limit else Finding("cache", "warning", f"{room}. {remedy}")

"""Finds this machine's GPUs, checks that they work, and tries whether compiled code loads on them."""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ci_bot.errors import EnvironmentFault, quoted
from ci_bot.machine.driver_process import LocalDriverProcess, NodeDriverProcess
from ci_bot.model.arch import Arch, runs_on
from ci_bot.model.image import GpuImage, Problem

if TYPE_CHECKING:
    from ci_bot.machine.allocation import Allocation

_log = logging.getLogger(__name__)

#: How long to wait for each answer from the driver. Starting it on eight idle GPUs can take half a minute.
PATIENCE_SECONDS = 120.0

_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,3})\.(\d{1,3})")
#: The errors that are the fault of the code being loaded. Any other error is the machine's fault.
_CODE_ERRORS = re.compile(
    "CUDA_ERROR_(INVALID_(IMAGE|PTX|SOURCE|VALUE)|NO_BINARY_FOR_GPU|NOT_(FOUND|SUPPORTED)|SHARED_OBJECT_)|^the driver "
)


class GpuFault(EnvironmentFault):
    """The driver or a GPU is missing, broken, too old, or not the one that was asked for."""


class _NoAnswer(GpuFault):
    """The driver's process died or hung."""


@dataclass(frozen=True)
class Gpu:
    """One GPU of this machine."""

    name: str
    arch: Arch
    #: The newest CUDA release that its driver supports, such as (13, 0).
    cuda: tuple[int, int]

    def __str__(self) -> str:
        return f"{self.name} ({self.arch})"


@dataclass(frozen=True)
class LoadedCode:
    """What came of loading compiled code on this machine's GPUs."""

    #: How many images were tried. An image is tried only if one of the GPUs can run its architecture.
    count: int
    problems: tuple[Problem, ...]
    #: A message if some of the code comes from a later major CUDA release than the driver supports, or else empty. Such
    #: code may load, but the CUDA runtime of that release would not start.
    driver_too_old: str = ""


@dataclass(frozen=True)
class OtherUse:
    """Another process is using a GPU or, unless `is_known`, may be."""

    text: str
    is_known: bool = True


class CudaDriver:
    """Talks to the CUDA driver, which runs in a child process so that it cannot hang or crash the bot.

    The process starts as soon as this object is made. No call waits longer than `patience` seconds for an answer.
    With an `allocation`, the process and the GPUs are those of that allocation's node.
    """

    def __init__(
        self, environ: Mapping[str, str], patience: float = PATIENCE_SECONDS, allocation: "Allocation | None" = None
    ) -> None:
        self._allocation = allocation
        self._environ = environ
        self._patience = patience
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    @property
    def gpus(self) -> list[Gpu]:
        """The GPUs that `CUDA_VISIBLE_DEVICES` allows, in CUDA's order. Raises `GpuFault` if there is none."""
        if isinstance(self._gpus_or_fault, GpuFault):
            raise self._gpus_or_fault
        return self._gpus_or_fault

    def require(self, count: int, arch: Arch | None) -> None:
        """Raises `GpuFault` unless there are at least `count` GPUs, and the first `count` have this architecture."""
        if len(self.gpus) < count:
            raise GpuFault(f"the job needs {count} GPUs, and finds {len(self.gpus)}. {self._where_to_look()}")
        for index, gpu in enumerate(self.gpus[:count]):
            if arch and gpu.arch != arch:
                raise GpuFault(
                    f"GPU {index} is {gpu}, and the policy says {arch}. "
                    "Correct the runner's `arch` in the policy, or its labels."
                )

    def check_health(self, count: int = 1, arch: Arch | None = None) -> None:
        """Does the checks of `require`, and then runs a tiny kernel on each of those GPUs and checks its result."""
        self.require(count, arch)
        for index, gpu in enumerate(self.gpus[:count]):
            try:
                found, expected = self._ask("compute", index)
                if found != expected:
                    raise GpuFault(f"a tiny kernel gave {found} in place of {expected}")
            except GpuFault as fault:
                raise GpuFault(f"GPU {index}, {gpu}, is not healthy: {fault}. Check it with nvidia-smi.") from None

    def other_use(self, count: int) -> OtherUse | None:
        """What uses one of the first `count` GPUs, if anything does. Ask while no process of the job is running."""
        for index, gpu in enumerate(self.gpus[:count]):
            try:
                processes, percent = self._ask("watch", index)
            except _NoAnswer:
                raise
            except GpuFault as fault:
                return OtherUse(f"the bot cannot see whether another process uses the GPU ({fault})", is_known=False)
            if processes or percent:
                what = f"the process {processes[0]} has it open" if processes else f"it is {percent}% busy"
                return OtherUse(f"another process is using GPU {index}, {gpu}: {what}")
        return None

    def device_for(self, image: GpuImage) -> int | None:
        """The index of the first GPU that can run the image, or None if none can."""
        as_ptx = image.kind == "ptx"
        return next((i for i, gpu in enumerate(self.gpus) if runs_on(image.arch, gpu.arch, as_ptx=as_ptx)), None)

    def load(self, images: Iterable[tuple[GpuImage, bytes]]) -> LoadedCode:
        """Loads each image that one of the GPUs can run.

        Code that the driver refuses is returned as a problem. If the machine is to blame, this raises `GpuFault`.
        """
        count, problems, too_old = 0, [], ""
        for image, code in images:
            index = self.device_for(image)
            if index is None or image.needs_linking(code):
                continue
            count += 1
            gpu, release = self.gpus[index], _release_of(code)
            outdated = _driver_too_old_message(image, release, gpu) if release and release[0] > gpu.cuda[0] else ""
            too_old = too_old or outdated
            if error := self._load_error(index, code):
                if outdated or "UNSUPPORTED_PTX_VERSION" in error:
                    raise GpuFault(_driver_too_old_message(image, release, gpu))
                if not _CODE_ERRORS.search(error):
                    raise GpuFault(f"GPU {index}, {gpu}, cannot load code: {error}. Check it with nvidia-smi.")
                problems.append(Problem(f"its {image.arch_name} code does not load on {gpu}: {error}.", image.path))
        return LoadedCode(count, tuple(problems), too_old)

    def _load_error(self, index: int, code: bytes) -> str | None:
        """Loads the code on one GPU. Returns why that failed, or None if it worked."""
        try:
            error: str | None = self._ask("load", index, code)
        except _NoAnswer as silence:
            # The driver crashed or hung. If a fresh one passes the health check, the code is to blame.
            self._stop()
            self._start()
            self._read_answer()
            self.check_health(index + 1)
            return str(silence)
        except GpuFault as fault:
            raise GpuFault(f"GPU {index}, {self.gpus[index]}, is not usable: {fault}. See nvidia-smi.") from None
        return error

    @cached_property
    def _gpus_or_fault(self) -> list[Gpu] | GpuFault:
        try:
            found = self._read_answer()
        except GpuFault as fault:
            _log.debug("No GPU is usable: %s.", fault)
            return GpuFault(f"no GPU is usable: {fault}. {self._where_to_look()}")
        cuda = (found["version"] // 1000, found["version"] % 1000 // 10)
        gpus = [Gpu(name, Arch(number), cuda) for name, number in found["gpus"]]
        _log.debug("The driver supports CUDA %d.%d, and shows %s.", *cuda, ", ".join(map(str, gpus)) or "no GPU")
        return gpus or GpuFault(f"the driver shows no GPU. {self._where_to_look()}")

    def _where_to_look(self) -> str:
        if self._allocation:
            return (
                f"Check that the launcher asks for {{gpus}} GPUs, and nvidia-smi on the node {self._allocation.node}."
            )
        if (visible := self._environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            return f"CUDA_VISIBLE_DEVICES is {quoted(visible)}: check that, and nvidia-smi."
        return "Check nvidia-smi; a container needs `--gpus all`."

    def _start(self) -> None:
        _log.debug("Starting the CUDA driver in a child process.")
        # With lazy loading, the driver would not report a bad kernel until it is launched, and a load would prove
        # little.
        settings = {"CUDA_MODULE_LOADING": "EAGER", "CUDA_CACHE_DISABLE": "1", "CUDA_DISABLE_PTX_JIT": "0"}
        env = {**self._environ, **settings}
        self._child = NodeDriverProcess(env, self._allocation) if self._allocation else LocalDriverProcess(env)

    def _stop(self) -> None:
        self._child.stop(min(self._patience, 10))

    def _ask(self, verb: str, index: int, payload: bytes = b"") -> Any:
        self._child.write(f"{verb} {index} {len(payload)}\n".encode(), payload)
        return self._read_answer()

    def _read_answer(self) -> Any:
        line = self._child.read_line(self._patience)
        if line is None:
            raise _NoAnswer(f"the driver did not answer within {self._patience:g} s")
        if not line:
            raise _NoAnswer("the driver crashed")
        reply = json.loads(line)
        if "error" in reply:
            raise GpuFault(reply["error"])
        return reply["value"]


def _release_of(code: bytes) -> tuple[int, int] | None:
    """The CUDA release that compiled the code, if the code says."""
    match = _RELEASE.search(code)
    return (int(match[1]), int(match[2])) if match else None


def _driver_too_old_message(image: GpuImage, release: tuple[int, int] | None, gpu: Gpu) -> str:
    maker = "CUDA {}.{}".format(*release) if release else "a later CUDA"
    return (
        f"the driver is too old: it supports CUDA {gpu.cuda[0]}.{gpu.cuda[1]}, and {image.path} comes from {maker}. "
        "Upgrade the driver, or build with an older toolkit."
    )


def find_gpus(environ: Mapping[str, str]) -> list[Gpu]:
    """The visible GPUs, or an empty list if the driver is missing or broken. `CudaDriver.gpus` gives the reason."""
    with CudaDriver(environ) as driver, suppress(GpuFault):
        return driver.gpus
    return []

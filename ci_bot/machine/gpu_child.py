"""The only code that calls the CUDA driver. `gpu.CudaDriver` runs it as a script, so a hang or a crash stays here.

It uses only the standard library, so it starts in milliseconds and a runner that only tests needs no toolkit. A request
is the line `VERB DEVICE SIZE`, followed by SIZE bytes. An answer is one line of JSON. The first answer comes without a
request, and lists the GPUs.
"""

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76
_THREADS = 32
#: NVML takes a moment to forget a process that has ended, and measures the load over as much as a second.
_SECONDS_TO_FALL_IDLE = 3
#: A desktop keeps its GPU a little busy.
_IDLE_PERCENT = 5
_NVML_NOT_SUPPORTED = 3
_MOST_PROCESSES = 1024

# The kernel of the health check: thread i adds i * i to a total. The PTX version is old on purpose, so that the driver
# can compile it for any GPU that it supports.
_SUM_OF_SQUARES = b"""
.version 6.0
.target sm_30
.address_size 64
.visible .entry sum_of_squares(.param .u64 total)
{
    .reg .u64 %address;
    .reg .u32 %square;
    ld.param.u64 %address, [total];
    cvta.to.global.u64 %address, %address;
    mov.u32 %square, %tid.x;
    mul.lo.u32 %square, %square, %square;
    red.global.add.u32 [%address], %square;
    ret;
}
"""


class DriverCallError(Exception):
    """A call to the driver failed. The message names the error."""


class _NvmlProcess(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("memory", c_uint64), ("gpu_instance", c_uint), ("compute_instance", c_uint))


class NvmlDevice:
    """One GPU as NVML shows it. That is the library behind nvidia-smi, and it comes with the driver."""

    def __init__(self, identifier: bytes) -> None:
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            raise DriverCallError("libnvidia-ml.so.1 is missing") from None
        self._handle = c_void_p()
        name = "-".join(identifier[start:end].hex() for start, end in ((0, 4), (4, 6), (6, 8), (8, 10), (10, 16)))
        self._call("nvmlInit_v2")
        if self._library.nvmlDeviceGetHandleByUUID(f"GPU-{name}".encode(), byref(self._handle)):
            self._call("nvmlDeviceGetHandleByUUID", f"MIG-{name}".encode(), byref(self._handle))

    def use(self) -> tuple[list[int], int]:
        """Its compute processes, and its load in percent. In a container, only the load shows the host's processes."""
        count, processes, rates = c_uint(_MOST_PROCESSES), (_NvmlProcess * _MOST_PROCESSES)(), (c_uint * 2)()
        self._call("nvmlDeviceGetComputeRunningProcesses_v3", self._handle, byref(count), processes)
        # A MIG instance has no load of its own.
        self._call("nvmlDeviceGetUtilizationRates", self._handle, rates, may_give=_NVML_NOT_SUPPORTED)
        return [process.pid for process in processes[: count.value]], rates[0] if rates[0] > _IDLE_PERCENT else 0

    def _call(self, function: str, *arguments: object, may_give: int = 0) -> None:
        if not hasattr(self._library, function):
            raise DriverCallError(f"NVML has no {function}")
        if (status := getattr(self._library, function)(*arguments)) not in (0, may_give):
            raise DriverCallError(f"{function} gave the error {status}")


class DriverLibrary:
    """libcuda, loaded through ctypes. Each public method returns the value of one answer."""

    def __init__(self) -> None:
        self._library: ctypes.CDLL
        self._contexts: dict[int, c_void_p] = {}

    def start(self) -> object:
        """Starts the driver. Returns the newest CUDA release that it supports, and each GPU's name and architecture."""
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise DriverCallError("no driver") from None
        version, count = c_int(), c_int()
        self._call("cuInit", 0)
        self._call("cuDriverGetVersion", byref(version))
        self._call("cuDeviceGetCount", byref(count))
        return {"version": version.value, "gpus": [self._describe(index) for index in range(count.value)]}

    def compute(self, index: int, _: bytes) -> object:
        """Runs the health check's kernel. Returns its result and the expected result."""
        module, function, address, total = c_void_p(), c_void_p(), c_uint64(), c_uint()
        size = c_size_t(ctypes.sizeof(total))
        self._make_current(index)
        self._call("cuModuleLoadData", byref(module), _SUM_OF_SQUARES)
        self._call("cuModuleGetFunction", byref(function), module, b"sum_of_squares")
        self._call("cuMemAlloc_v2", byref(address), size)
        self._call("cuMemcpyHtoD_v2", address, byref(total), size)
        parameters = (c_void_p * 1)(ctypes.addressof(address))
        self._call("cuLaunchKernel", function, 1, 1, 1, _THREADS, 1, 1, 0, None, parameters, None)
        self._call("cuMemcpyDtoH_v2", byref(total), address, size)
        return [total.value, sum(thread * thread for thread in range(_THREADS))]

    def load(self, index: int, image: bytes) -> object:
        """Loads and unloads the image. Returns the name of the error, or None if there was none.

        This does not use `cuLibraryLoadData`, which loads lazily and so would accept anything.
        """
        module = c_void_p()
        self._make_current(index)
        if status := self._library.cuModuleLoadData(byref(module), image):
            return self._name_of(status)
        self._call("cuModuleUnload", module)
        return None

    def watch(self, index: int, _: bytes) -> object:
        """Waits a little for the GPU to fall idle, and returns `NvmlDevice.use`. It makes no context on the GPU."""
        identifier = ctypes.create_string_buffer(16)
        self._call("cuDeviceGetUuid_v2", identifier, self._device(index))
        device, deadline = NvmlDevice(identifier.raw), time.monotonic() + _SECONDS_TO_FALL_IDLE
        while any(use := device.use()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return use

    def _describe(self, index: int) -> tuple[str, int]:
        device, name, major, minor = self._device(index), ctypes.create_string_buffer(256), c_int(), c_int()
        self._call("cuDeviceGetName", name, len(name), device)
        self._call("cuDeviceGetAttribute", byref(major), _COMPUTE_CAPABILITY_MAJOR, device)
        self._call("cuDeviceGetAttribute", byref(minor), _COMPUTE_CAPABILITY_MINOR, device)
        return name.value.decode(errors="replace"), major.value * 10 + minor.value

    def _device(self, index: int) -> c_int:
        device = c_int()
        self._call("cuDeviceGet", byref(device), index)
        return device

    def _make_current(self, index: int) -> None:
        if index not in self._contexts:
            context = c_void_p()
            self._call("cuDevicePrimaryCtxRetain", byref(context), self._device(index))
            self._contexts[index] = context
        self._call("cuCtxSetCurrent", self._contexts[index])

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise DriverCallError(f"{function} gave {self._name_of(status)}")

    def _name_of(self, status: int) -> str:
        name = c_char_p()
        self._library.cuGetErrorName(status, byref(name))
        return name.value.decode() if name.value else f"error {status}"


def main() -> None:
    # Answers go to a private copy of stdout, so that nothing the driver prints can be mistaken for one.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def answer(action: Callable[..., object], *arguments: object) -> None:
        try:
            reply = {"value": action(*arguments)}
        except DriverCallError as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=answers, flush=True)

    driver = DriverLibrary()
    answer(driver.start)
    for request in sys.stdin.buffer:
        verb, index, size = request.decode().split()
        action = {"compute": driver.compute, "load": driver.load, "watch": driver.watch}[verb]
        answer(action, int(index), sys.stdin.buffer.read(int(size)))


if __name__ == "__main__":
    main()

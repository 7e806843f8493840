"""The only code that calls the CUDA driver. `gpu.Driver` runs it as a script, so that a hang or a crash ends here.

It uses the standard library alone: it starts in milliseconds, and a runner that only tests needs no toolkit.
A request is the line `VERB DEVICE SIZE` and then SIZE bytes; an answer is one line of JSON.
"""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

_COMPUTE_CAPABILITY_MAJOR, _COMPUTE_CAPABILITY_MINOR = 75, 76
_THREADS = 32

# Thread i adds i * i to a total. The driver compiles PTX this old for any GPU that it serves.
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
    """The driver answered with an error, which the message names."""


class DriverLibrary:
    def __init__(self) -> None:
        self._library: ctypes.CDLL
        self._contexts: dict[int, c_void_p] = {}

    def start(self) -> object:
        """The newest CUDA release that the driver supports, and each visible GPU's name and architecture."""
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
        """What the tiny kernel gave, and what it should have."""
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
        """The name of the error that the image gives, if any. `cuLibraryLoadData` is lazy, and would take anything."""
        module = c_void_p()
        self._make_current(index)
        if status := self._library.cuModuleLoadData(byref(module), image):
            return self._name_of(status)
        self._call("cuModuleUnload", module)
        return None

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
    # Whatever the driver prints must not pass for an answer.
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
        answer({"compute": driver.compute, "load": driver.load}[verb], int(index), sys.stdin.buffer.read(int(size)))


if __name__ == "__main__":
    main()

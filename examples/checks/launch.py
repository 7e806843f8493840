"""Just enough of the CUDA driver API to launch a kernel from an archive. It needs only the driver and `zstandard`."""

import ctypes
import tarfile
from array import array
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

import zstandard

_driver = ctypes.CDLL("libcuda.so.1")


def _call(function, *arguments):
    if status := getattr(_driver, function)(*arguments):
        name = c_char_p()
        _driver.cuGetErrorName(status, byref(name))
        raise RuntimeError(f"{function} gave {name.value.decode()}")


def _read_cubin(archive):
    with zstandard.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        return tar.extractfile(tar.next()).read()


def launch(archive, kernel, grid, block, *arguments):
    """Runs a kernel on a grid of (x, y) blocks of (x, y) threads. An `array` is copied in, and back afterwards."""
    context, module, function = c_void_p(), c_void_p(), c_void_p()
    _call("cuInit", 0)
    _call("cuDevicePrimaryCtxRetain", byref(context), 0)
    _call("cuCtxSetCurrent", context)
    _call("cuModuleLoadData", byref(module), _read_cubin(archive))
    _call("cuModuleGetFunction", byref(function), module, kernel.encode())

    values = [c_uint64() if isinstance(argument, array) else c_int(argument) for argument in arguments]
    copies = [
        (address, c_void_p(host.buffer_info()[0]), c_size_t(len(host) * host.itemsize))
        for address, host in zip(values, arguments, strict=True)
        if isinstance(host, array)
    ]
    for address, host, size in copies:
        _call("cuMemAlloc_v2", byref(address), size)
        _call("cuMemcpyHtoD_v2", address, host, size)
    parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
    _call("cuLaunchKernel", function, *grid, 1, *block, 1, 0, None, parameters, None)
    _call("cuCtxSynchronize")
    for address, host, size in copies:
        _call("cuMemcpyDtoH_v2", host, address, size)
        _call("cuMemFree_v2", address)

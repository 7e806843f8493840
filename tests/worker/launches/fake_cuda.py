"""What a test program imports to launch kernels through `fake_cupti.cpp`. `start` does what the driver's start does."""

import ctypes
import functools
import os
from pathlib import Path

_LIBRARY = os.environ.get("CUDA_INJECTION64_PATH", "")
cupti = ctypes.CDLL(Path(_LIBRARY).with_name("libcupti.so")) if _LIBRARY.endswith("recorder.so") else None


@functools.cache
def start():
    assert ctypes.CDLL(_LIBRARY).InitializeInjection() == 1


def load(path):
    if cupti:
        start()
        cubin = Path(path).read_bytes()
        cupti.fake_load(cubin, ctypes.c_size_t(len(cubin)))


def launch(name, count=1, *, grids=1, threads=32, shared=0, graph=False, ns=1000):
    if cupti:
        start()
        cupti.fake_time(ctypes.c_uint64(int(ns)))
        cupti.fake_launch(name.encode(), count, grids, threads, shared, graph)

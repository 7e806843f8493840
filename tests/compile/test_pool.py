import threading
import time

import pytest

from ci_bot.compile.pool import CompilePool, PendingCompile
from ci_bot.model.job import BuildOptions
from tests.support.project import kernel

GIB = 1 << 30


def most_at_once(pieces, threads, memory_bytes):
    running, counts = [], []

    def run(_):
        running.append(1)
        counts.append(len(running))
        time.sleep(0.1)
        running.pop()

    work = [PendingCompile(run, 1, *piece) for piece in pieces]
    with CompilePool(work, threads, memory_bytes, threading.Event(), pytest.fail):
        pass
    assert len(counts) == len(pieces)
    return max(counts)


def test_cores_memory_and_locks_each_bound_the_pool():
    assert most_at_once([(GIB,)] * 4, 3, 100 * GIB) == 3
    assert most_at_once([(GIB,)] * 4, 4, 2.5 * GIB) == 2
    assert most_at_once([(GIB,)] * 2, 4, 0) == 1
    assert most_at_once([(GIB, frozenset("a"))] * 2, 4, 100 * GIB) == 1


def test_the_compile_that_took_longest_goes_first_across_jobs(nvrtc):
    padding = "// A long file need not be a slow one.\n" * 20
    nvrtc.write({"quick.cu": padding + kernel(), "slow.cu": "#include <cuda_bf16.h>\n" + kernel()})
    # The longest file is compiled first, and its time includes starting NVRTC. first.cu takes that cost, so that it
    # does not distort the times of the other two.
    nvrtc.run(nvrtc.write({"first.cu": 2 * padding + kernel()}).order(), parallelism=1)
    nvrtc.write({name: (nvrtc.root / name).read_text() + "\n" for name in ("quick.cu", "slow.cu")})

    quick, slow = nvrtc.run(nvrtc.order(sources="quick.cu"), nvrtc.order(sources="slow.cu"), parallelism=1)

    assert (quick.counts, slow.counts) == ((1, 0), (1, 0))
    assert next(slow.out.iterdir()).stat().st_mtime < next(quick.out.iterdir()).stat().st_mtime


def test_parallel_compile_can_be_disabled(nvcc):
    host = nvcc.script("gcc", 'mkdir "$0.busy" || exit\ngcc "$@"; status=$?\nrmdir "$0.busy"; exit $status')
    nvcc.write({"a.cu": kernel(), "b.cu": kernel()})
    order = nvcc.order(env={"NVCC_CCBIN": host}, options=BuildOptions(disable={"parallel_compile": ()}))
    assert nvcc.run(order, parallelism=2)[0].counts == (2, 0)

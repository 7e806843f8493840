import os
import threading
import time

import pytest

from ci_bot.compile.pool import Pool, Work
from ci_bot.machine import capacity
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

    work = [Work(run, 1, *piece) for piece in pieces]
    with Pool(work, threads, memory_bytes, threading.Event(), pytest.fail):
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
    # The longest file goes first, and its time includes starting NVRTC.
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


@pytest.mark.parametrize(
    ("files", "cores", "memory"),
    [
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, None, 64 * GIB),
        (
            {
                "proc/self/cgroup": "0::/pod/job\n",
                "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
                "sys/fs/cgroup/pod/memory.max": f"{4 * GIB}\n",
                "sys/fs/cgroup/pod/memory.stat": f"anon {GIB}\nfile {2 * GIB}\n",
                "sys/fs/cgroup/pod/job/memory.max": "max\n",
            },
            1,
            3 * GIB,
        ),
        (
            {
                "proc/self/cgroup": "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000\n",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{2 * GIB}\n",
            },
            1,
            2 * GIB,
        ),
        (
            {
                "proc/self/cgroup": "4:cpu:/\n",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            },
            None,
            64 * GIB,
        ),
    ],
    ids=["no limit", "v2, on a parent", "v1, in a container", "v1, no limit"],
)
def test_a_containers_limits(nvrtc, files, cores, memory):
    nvrtc.write({"proc/meminfo": f"MemTotal: {128 << 20} kB\nMemAvailable:   {64 << 20} kB\n", **files})
    assert capacity.cores(nvrtc.root) == (cores or len(os.sched_getaffinity(0)))
    assert capacity.free_memory(nvrtc.root) == memory

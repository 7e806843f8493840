import os

import pytest

from ci_bot.machine import capacity

GIB = 1 << 30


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
def test_a_containers_limits(tmp_path, files, cores, memory):
    files = {"proc/meminfo": f"MemTotal: {128 << 20} kB\nMemAvailable:   {64 << 20} kB\n", **files}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert capacity.cores(tmp_path) == (cores or len(os.sched_getaffinity(0)))
    assert capacity.free_memory(tmp_path) == memory

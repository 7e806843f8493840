"""Finds how many cores and how much memory this process may really use.

In a container the usual calls report the whole machine, so the limits of the control groups (cgroups) are read too.
`system` is the root of the file system, which tests replace.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path


def cores(system: Path = Path("/")) -> int:
    limits = [len(os.sched_getaffinity(0))]
    for group in _control_groups(system, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us") + _numbers(
            group / "cpu.cfs_period_us"
        )
        if len(quota) == 2 and min(quota) > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def free_memory(system: Path = Path("/")) -> float:
    """The bytes of memory that are still available. The page cache counts as free."""
    limits = [math.inf, *(kibibytes * 1024 for kibibytes in _numbers(system / "proc/meminfo", "MemAvailable:"))]
    for group in _control_groups(system, "memory"):
        used = _numbers(group / "memory.stat", "anon") + _numbers(group / "memory.stat", "total_rss")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += [limit - sum(used) for limit in _numbers(group / name)]
    return min(limits)


def _control_groups(system: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of the groups above it, under cgroups v1 or v2."""
    for controllers, path in re.findall(r"^\d+:([^:]*):/(.*)$", _text(system / "proc/self/cgroup"), re.MULTILINE):
        if not controllers or controller in controllers.split(","):
            top = system / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (top / folder for folder in (Path(path), *Path(path).parents))


def _numbers(file: Path, label: str = "") -> list[int]:
    """The numbers at the start of the file, or the one after `label`. Empty if there are none, as for "max"."""
    line = re.search(rf"^{label} +(\d+)" if label else r"\A(-?\d+(?: \d+)?)", _text(file), re.MULTILINE)
    return [int(number) for number in line[1].split()] if line else []


def _text(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return ""

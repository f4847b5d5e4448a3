"""The cores and memory that this process may really use."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

LEAST_WORKER_MB = 400
"""The interpreter, Arrow and Numba take over half of this."""
CGROUP_MOUNT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        words = _words(folder / "cpu.max") or (
            _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            limits.append(math.ceil(int(words[0]) / int(words[1])))
    return max(1, min(limits))


def usable_memory_mb() -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders("memory"):
        words = _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits) >> 20


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors, any of which can hold the limit (v1 and v2)."""
    for line in _words(OWN_CGROUPS):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (CGROUP_MOUNT / controllers / level for level in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split()
    except OSError:
        return []


def peak_memory_mb() -> int:
    """The most resident memory that this process has held."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset) >> 20
    # On Linux, getrusage would also count the parent's peak from before the exec.
    if "VmHWM:" in (status := _words(Path("/proc/self/status"))):
        return int(status[status.index("VmHWM:") + 1]) >> 10
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)

"""Reads the CPU quota and the memory limit of a container or a service, from cgroup v1 or v2.

joblib and psutil are not enough: joblib reads only the top group, so it misses a limit set by systemd or a job
scheduler, and neither reads the memory limit.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path, PurePosixPath

MEMBERSHIPS = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
# The files of the limit and the usage, and the keys of the file cache that the kernel reclaims before it kills.
_MEMORY_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", "total_active_file")
_MEMORY_V2 = ("memory.max", "memory.current", "inactive_file", "active_file")


def cpu_quota() -> int | None:
    """Return the number of cores that the CPU quota pays for, rounded up, or None if there is no quota."""
    quotas = []
    for group in _groups("cpu"):
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = (group / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with suppress(OSError, ValueError):
            quotas.append(_number(group / "cpu.cfs_quota_us") / _number(group / "cpu.cfs_period_us"))
    return min((ceil(quota) for quota in quotas if quota > 0), default=None)  # v1 has -1 for no quota


def memory_left() -> int | None:
    """Return the bytes that can still be allocated within the memory limit, or None if there is no limit."""
    left = []
    for group in _groups("memory"):
        for limit, usage, *reclaimable in (_MEMORY_V1, _MEMORY_V2):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                unused = _number(group / limit) - _number(group / usage)
                statistics = _memory_statistics(group)
                left.append(max(unused + sum(statistics.get(key, 0) for key in reclaimable), 0))
    return min(left, default=None)


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of its ancestors, because the limits of all of them apply.

    Some may not exist: a container has its own group mounted at the top, whatever path the host has for it.
    """
    try:
        memberships = MEMBERSHIPS.read_text().splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top = MOUNT / controller if controllers else MOUNT  # v2 names no controllers
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield top / folder


def _number(file: Path) -> int:
    return int(file.read_text())


def _memory_statistics(group: Path) -> dict[str, int]:
    try:
        lines = (group / "memory.stat").read_text().splitlines()
    except OSError:
        return {}
    return {key: int(value) for key, value in map(str.split, lines)}

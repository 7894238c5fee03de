"""How many cores this process may use."""

import math
import os
from functools import cache
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _quota_in(folder: Path) -> float:
    """The CPU quota, in cores. Version 2 of cgroups has one file for it, and version 1 has two."""
    if (folder / "cpu.max").exists():
        quota, period = (folder / "cpu.max").read_text().split()
    elif (folder / "cpu.cfs_quota_us").exists():
        quota, period = ((folder / f"cpu.cfs_{n}_us").read_text() for n in ("quota", "period"))
    else:
        return math.inf
    return math.inf if quota.strip() in ("max", "-1") else int(quota) / int(period)


@cache
def _quota() -> float:
    """The smallest quota of this process's cgroup and its parents."""
    quotas = [math.inf]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers == "" or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            quotas += [_quota_in(CGROUPS / controllers / each) for each in (group, *group.parents)]
    return min(quotas)


def usable_threads(wanted: int) -> int:
    """More would only compete for cores, or use up a container's quota and be throttled."""
    return max(1, int(min(wanted, len(os.sched_getaffinity(0)), _quota())))

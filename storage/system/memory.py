"""How much more memory this process may take, and giving back what it has freed."""

import ctypes
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For each version of Linux's control groups: where they are, and the files of a group's limit and use.
_CGROUPS = {
    "": (Path("/sys/fs/cgroup"), "memory.max", "memory.current"),
    "memory": (Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "memory.usage_in_bytes"),
}


def return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone, so that each rebuild would leave a process larger."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def free_bytes() -> int:
    """Under the tightest of the machine's memory, the container's limit and the process's own limits."""
    used, rooms = psutil.Process().memory_info(), [psutil.virtual_memory().available, *_room_in_cgroups()]
    for kind, size in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, getattr(used, "data", 0)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            rooms.append(limit - size)
    return min(rooms)


def _room_in_cgroups(membership: Path = Path("/proc/self/cgroup")) -> Iterator[int]:
    """In the process's group and each above it that has a limit. Cached files count as room, since they give way."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _CGROUPS:
            root, limit, use = _CGROUPS[controller]
            for folder in (root / each.relative_to("/") for each in (Path(group), *Path(group).parents)):
                with suppress(OSError, ValueError):  # it is not visible from here, or its limit is "max"
                    room = int((folder / limit).read_text()) - int((folder / use).read_text())
                    stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                    cached = (stats.get(f"total_{name}") or stats[name] for name in ("active_file", "inactive_file"))
                    yield room + sum(map(int, cached))

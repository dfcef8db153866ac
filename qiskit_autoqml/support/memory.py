"""Refusing work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from qiskit_autoqml.support.messages import Message

GIB = 2**30

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# Where the groups are mounted, the files of the limit and the usage, and the prefix in memory.stat.
_CGROUP_V1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_CGROUP_V2 = ("", "memory.max", "memory.current", "")


def available_memory() -> int:
    """The bytes that this process can still take, within the limit of its container or Slurm job."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups()]))


def _room_in_cgroups() -> Iterator[int]:
    """The bytes left in each control group that limits this process. psutil sees only the host."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, prefix = _CGROUP_V1 if controllers else _CGROUP_V2
        # Slurm limits a group above the process's own, and a container sees its group as the root.
        own = PurePosixPath(path.lstrip("/"))
        for folder in (_CGROUP_ROOT / mount / group for group in (own, *own.parents)):
            # A group without a limit has no such file, or "max" in it.
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                yield room + _cached_file_bytes(folder, prefix)


def _cached_file_bytes(group: Path, prefix: str) -> int:
    """The part of a group's usage that the kernel gives back on demand."""
    stat = group / "memory.stat"
    counts = dict(line.split() for line in stat.read_text().splitlines()) if stat.exists() else {}
    return sum(int(counts.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))


def require_memory(needed_bytes: float, what: str, remedy: str) -> None:
    """Raise a ``MemoryError`` with the numbers if ``what`` needs more than is available."""
    # Asking the system takes longer than a small job does.
    if needed_bytes < GIB / 8:
        return
    available = available_memory()
    if needed_bytes > available:
        amounts = f"{needed_bytes / GIB:.4g} GiB of memory, and {available / GIB:.3g} GiB is available"
        raise MemoryError(Message(f"{what} needs {amounts}. ", remedy))

"""What is left under the limits that a site puts on a process's memory. Runs in the user's kernel.

A login node limits each user, or a hub each server, in a cgroup that other processes share.
"""

from __future__ import annotations

import contextlib
import functools
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NO_LIMIT = 2**60
# For each version: the files of the limits and of the use, and what in that use is only cache.
_VERSION_2 = ("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")
_VERSION_1 = (
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_RESOURCES = {"vms": resource.RLIMIT_AS, "data": resource.RLIMIT_DATA}


def _limit_in(file: Path) -> int:
    with contextlib.suppress(OSError, ValueError):  # "max"
        return int(file.read_text())
    return _NO_LIMIT


@functools.cache
def _limited(root: Path) -> list[tuple[Path, Any]]:
    """This process's cgroups, and those around them, that have a limit."""
    found = []
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            names = _VERSION_1 if controllers else _VERSION_2
            top, own = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
            for folder in (top / each for each in (own, *own.parents)):
                if min(_limit_in(folder / name) for name in names[0]) < _NO_LIMIT:
                    found.append((folder, names))
    return found


def left_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    for folder, (limits, use, cache) in _limited(root):
        with contextlib.suppress(OSError, ValueError):
            limit = min(_limit_in(folder / name) for name in limits)
            words = (folder / "memory.stat").read_text().split()
            counts = dict(zip(words[::2], words[1::2], strict=True))
            yield (
                limit - int((folder / use).read_text()) + sum(int(counts.get(n, 0)) for n in cache)
            )


def left_by_ulimit(used: Any) -> Iterator[int]:
    """`used` is psutil's `memory_info()`."""
    for field, which in _RESOURCES.items():
        if (limit := resource.getrlimit(which)[0]) != resource.RLIM_INFINITY:
            yield limit - getattr(used, field, 0)

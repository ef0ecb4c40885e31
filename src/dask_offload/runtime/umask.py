"""Read the umask without setting it, which would affect every thread. For any process."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

_STATUS = Path("/proc/self/status")


def read() -> str | None:
    """In octal digits. None where the system does not tell."""
    with contextlib.suppress(OSError), _STATUS.open("rb", buffering=0) as status:
        found = re.search(rb"\nUmask:\s+([0-7]+)\n", status.read(256))
        return found[1].decode() if found else None
    return None

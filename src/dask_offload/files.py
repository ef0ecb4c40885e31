"""Write files atomically, and make folders that only their owner can enter.

Runs in the Jupyter server.
"""

import errno
import os
import shutil
import stat
import tempfile
from pathlib import Path

from .runtime.launch import close_to_others, is_private


def write_atomically(path: Path, text: str) -> None:
    """Replace a file, with mode 0600. Readers see the old file or the new one, also after a crash
    or on a full disk.
    """
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        Path(temporary).replace(path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def make_private_folder(path: Path) -> None:
    """Raises OSError, also where anyone may make a folder there and another user has."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.parent.stat().st_mode & stat.S_IWOTH and path.lstat().st_uid != os.getuid():
        raise PermissionError(errno.EACCES, "It belongs to another user", str(path))
    close_to_others(path)


def remove_private_folder(path: Path) -> None:
    """Remove a folder under /tmp, unless another user has taken its name since."""
    if is_private(path):
        shutil.rmtree(path, ignore_errors=True)


def socket_folder() -> Path:
    """A new private folder on this host's own disk, short enough for a Unix socket's path."""
    parent = tempfile.gettempdir()
    parent = parent if len(parent) < 60 else "/tmp"
    return Path(tempfile.mkdtemp(prefix="dask-offload-", dir=parent))

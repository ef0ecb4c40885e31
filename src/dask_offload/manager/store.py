"""Clusters on disk, one private folder each, and the lock that says who looks after one.

These calls block, and a home folder can be slow: make them in a thread.
"""

import errno
import json
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ..files import make_private_folder, write_atomically
from ..locations import clusters_folder
from ..model.fields import NAME_PATTERN
from ..runtime import locks
from .record import FORMAT, Record

_RECORD = "record.json"
_LOCK = "lock"


@dataclass(frozen=True)
class Unreadable:
    """A record that cannot be read, and why. Its file is left exactly as it was found."""

    name: str
    message: str
    newer: bool = False


class Store:
    """Loads, saves and locks the clusters in the state directory."""

    def __init__(self, state_directory: Path) -> None:
        self.state_directory = state_directory
        self._root = clusters_folder(state_directory)
        self._locks: dict[str, locks.Lock] = {}  # the latest of each cluster

    def folder(self, name: str) -> Path:
        return self._root / name

    def start_folder(self, record: Record) -> Path:
        """The folder of the cluster's latest start.

        It is new for each start, so that no job and no NFS cache can mix up two of them.
        """
        return self.folder(record.spec.name) / f"start-{record.start.tag.rpartition('-')[2]}"

    def names(self) -> list[str]:
        found = (path.parent.name for path in self._root.glob(f"*/{_RECORD}"))
        return sorted(filter(NAME_PATTERN.fullmatch, found))

    def load(self, name: str) -> Record | Unreadable | None:
        if not NAME_PATTERN.fullmatch(name):
            return None
        path = self.folder(name) / _RECORD
        try:
            data = json.loads(path.read_bytes())
            version = data.get("format") if isinstance(data, dict) else None
            if isinstance(version, int) and version > FORMAT:
                message = f"A newer dask-offload wrote {path}. Upgrade to use this cluster."
                return Unreadable(name, message, newer=True)
            record = Record.model_validate(data)
            if record.spec.name == name:
                return record
            cause = f"it is the record of {record.spec.name}"
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'its content'}: {first['msg']}"
        except (OSError, ValueError, RecursionError) as error:
            cause = str(error)
        return Unreadable(name, f"{path} cannot be read ({cause}). Mend it, or delete the cluster.")

    def save(self, name: str, text: str) -> None:
        """Write a cluster's record. Raises OSError, also where its lock has been lost."""
        if (lock := self._locks.get(name)) and lock.is_due:
            lock.renew()
        if lock and lock.is_lost:
            raise OSError(errno.EBUSY, "Another Jupyter server has taken it over")
        write_atomically(self.folder(name) / _RECORD, text)

    def lock(self, name: str, patience: float = 0) -> locks.Lock | None:
        """Take the cluster's lock, or return None where another server holds it."""
        make_private_folder(self._root)
        make_private_folder(self.folder(name))
        if lock := locks.take(self.folder(name) / _LOCK, patience):
            self._locks[name] = lock
        return lock

    def remove(self, name: str) -> None:
        # Renamed first, so that the name is free at once even where NFS keeps open files around.
        doomed = self.folder(name).rename(self._root / f".deleted-{uuid.uuid4().hex}")
        shutil.rmtree(doomed, ignore_errors=True)

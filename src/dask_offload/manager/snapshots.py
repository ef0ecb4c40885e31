"""Copy a run's code when it is staged, and remove the copy with its last run. These calls block.

`runtime/runs/snapshot.py` has a snapshot's layout.
"""

import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from ..files import make_private_folder, write_atomically
from ..model.errors import Invalid
from ..model.runs import SNAPSHOT_ID
from ..runtime import locks
from ..runtime.runs.moving import BYTECODE
from ..runtime.runs.snapshot import CROWDED, Snapshot

MOST_BYTES = 50 * 2**20
MOST_FILES = 5000
MOST_ENTRIES = 100_000
MOST_CONFIG_BYTES = 256 * 1024
CONFIG_SUFFIXES = (".cfg", ".conf", ".gin", ".ini", ".json", ".toml", ".yaml", ".yml")

_CODE_SUFFIXES = (".py", ".sh")
_NOT_OURS = {BYTECODE, "node_modules", "site-packages"}
_MARKS_OF_ENVIRONMENTS = {"pyvenv.cfg", "conda-meta"}
_LOCK_PATIENCE = 60

_Contents = dict[str, tuple[bytes, int]]  # each file's bytes and mode


def _too_much(source: Path, amount: str) -> Invalid:
    return Invalid.at(
        "snapshot",
        f"{source} holds more than {amount}, which is the limit for a snapshot. "
        "Give the script and its modules a folder of their own.",
    )


class _Search:
    """Lists what a snapshot of one folder copies."""

    def __init__(self, source: Path, state: Path) -> None:
        self._source = source
        self._state = os.path.realpath(state)
        self._entries = 0

    def files(self, folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
        """`above` are the real paths that led here, to which a link may lead back."""
        real = os.path.realpath(folder)
        if real == self._state or real in above:
            return
        for entry in self._list(folder, is_top=not above):
            path = folder / entry.name
            if entry.name.startswith(".") or entry.name in _NOT_OURS:
                continue
            if os.path.isdir(path):  # noqa: PTH112 (it never raises)
                # A link to a folder mostly leads to data, unless that folder is a package.
                if not entry.is_symlink() or os.path.exists(path / "__init__.py"):  # noqa: PTH110
                    yield from self.files(path, (*above, real))
            elif self._is_copied(path):
                yield path

    def _list(self, folder: Path, is_top: bool) -> list[os.DirEntry[str]]:
        """Nothing for a folder of data, an environment, or one that a run could not read either."""
        try:
            with os.scandir(folder) as scan:
                entries = list(itertools.islice(scan, CROWDED + 1))
                is_data = len(entries) > CROWDED and not is_top
                if is_data and not any(entry.name.endswith(".py") for entry in entries):
                    entries = []
                else:
                    entries += itertools.islice(scan, MOST_ENTRIES)
        except PermissionError:
            return []
        self._entries += len(entries) or CROWDED * is_data
        if self._entries > MOST_ENTRIES:
            raise _too_much(self._source, f"{MOST_ENTRIES:,} files and folders to look through")
        if not is_top and any(entry.name in _MARKS_OF_ENVIRONMENTS for entry in entries):
            return []
        return entries

    def _is_copied(self, path: Path) -> bool:
        if path.suffix not in _CODE_SUFFIXES + CONFIG_SUFFIXES or not os.access(path, os.R_OK):
            return False
        found = path.stat()
        is_small = path.suffix in _CODE_SUFFIXES or found.st_size <= MOST_CONFIG_BYTES
        return stat.S_ISREG(found.st_mode) and is_small


class Snapshots:
    """The snapshots of one cluster. Each is named by its content, so equal ones are one."""

    def __init__(self, cluster_folder: Path) -> None:
        self._root = cluster_folder / "snapshots"

    def locked(self) -> locks.Lock:
        """Held from making a snapshot until its runs are staged, and for removing any."""
        return locks.take_or_raise(self._root.with_suffix(".lock"), _LOCK_PATIENCE)

    def find(self, snapshot_id: str) -> Snapshot:
        try:
            return Snapshot.read(self._root / snapshot_id)
        except FileNotFoundError:
            raise Invalid.at(
                "snapshot", f"This cluster has no snapshot {snapshot_id}. Give true for a new one."
            ) from None

    def take(self, source: Path, script: str | None) -> Snapshot:
        """Copy the code under `source`, and that script in it of whatever kind. Raises Invalid."""
        contents = self._contents(source, script)
        digest = hashlib.sha256(os.fsencode(source))
        for name, (data, mode) in contents.items():
            digest.update(b"\0%s\0%d\0%d\0%s" % (os.fsencode(name), mode, len(data), data))
        while True:
            snapshot = Snapshot(self._root / digest.hexdigest()[:16], source, list(contents))
            if not snapshot.folder.exists():
                self._write(snapshot, contents)
                return snapshot
            if _is_intact(snapshot, contents):
                return snapshot
            digest.update(b"\0")  # that one may hold what is not ours, so it is left as it is

    def _spare(self) -> Path:
        """Holds nothing but ours: a snapshot has this name until it is whole, and as it goes."""
        shutil.rmtree(spare := self._root / ".spare", ignore_errors=True)
        return spare

    def _write(self, snapshot: Snapshot, contents: _Contents) -> None:
        make_private_folder(self._root)
        draft = replace(snapshot, folder=self._spare())
        for name, (data, mode) in contents.items():
            path = draft.code / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(mode)
        write_atomically(snapshot.folder.with_suffix(".json"), snapshot.manifest())
        draft.folder.rename(snapshot.folder)

    def _contents(self, source: Path, script: str | None) -> _Contents:
        contents, room = {}, MOST_BYTES
        try:
            found = _Search(source, self._root.parent.parent).files(source)
            paths = set(itertools.islice(found, MOST_FILES + 1))
            paths |= {source / script} if script else set()
            if len(paths) > MOST_FILES:
                raise _too_much(source, f"{MOST_FILES:,} files of code and config")
            for path in sorted(paths):
                with path.open("rb") as file:
                    data = file.read(room + 1)
                if (room := room - len(data)) < 0:
                    raise _too_much(source, f"{MOST_BYTES >> 20} MiB of code and config")
                mode = 0o400 | path.stat().st_mode & stat.S_IXUSR
                contents[str(path.relative_to(source))] = data, mode
        except OSError as error:
            raise Invalid.at(
                "snapshot", f"{error.filename} cannot be read: {error.strerror}."
            ) from None
        return contents

    def remove_all_but(self, used: Collection[str | None]) -> dict[Path, OSError]:
        """`used` are folders. What is not known to be our copy first goes to the user's folder.

        Returns those that are kept since it cannot, and why.
        """
        wanted, left = {Path(folder).name for folder in used if folder}, {}
        for folder in sorted(self._root.glob("[!.]*")):
            is_manifest = folder.suffix == ".json" and SNAPSHOT_ID.fullmatch(folder.stem)
            if is_manifest or folder.name in wanted:
                continue
            try:
                Snapshot.read(folder).return_strays(changed_copies=True)
                folder.rename(self._spare())
                folder.with_suffix(".json").unlink()
            except OSError as error:
                left[folder] = error
        self._spare()
        return left


def _is_intact(snapshot: Snapshot, contents: _Contents) -> bool:
    try:
        copies = ((snapshot.code / name, data) for name, (data, _) in contents.items())
        return Snapshot.read(snapshot.folder) == snapshot and all(
            not path.is_symlink() and path.stat().st_size == len(data) and path.read_bytes() == data
            for path, data in copies
        )
    except OSError:
        return False

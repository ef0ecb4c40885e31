"""A copy of runs' code, as it was staged. Runs never see it: each gets a `workspace` made from it.

Used by the server, the scheduler and the launcher. These calls block.

    snapshots/<id>.json         the manifest, written after the copies
    snapshots/<id>/<folder>/    the read-only copies of what is under the script's folder

Earlier releases ran the code right there. So a snapshot may also hold links to the user's other
files, and strays: what those runs wrote.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import stat
from dataclasses import dataclass
from pathlib import Path

from . import moving

FORMAT = 1
#: A folder with more entries than this, and no Python, is taken for data.
CROWDED = 500


@dataclass(frozen=True)
class Snapshot:
    """One copy of the code under `source`. `files` are relative to that."""

    folder: Path
    source: Path
    files: list[str]

    @classmethod
    def read(cls, folder: Path) -> Snapshot:
        """Raises OSError."""
        path = folder.with_suffix(".json")
        try:
            manifest = json.loads(path.read_bytes())
            files = manifest["files"]
            if manifest["format"] == FORMAT and isinstance(files, list) and all(map(Path, files)):
                return cls(folder, Path(manifest["source"]), files)
        except (ValueError, TypeError, KeyError):
            pass
        raise OSError(f"{path} is damaged, or of a newer dask-offload")

    def manifest(self) -> str:
        return json.dumps({"format": FORMAT, "source": str(self.source), "files": self.files})

    @property
    def code(self) -> Path:
        """The copy of `source`."""
        return self.folder / (self.source.name or "root")

    @property
    def folders(self) -> list[Path]:
        """The user's folders that it has copies from, each ahead of those inside it."""
        return sorted({self.source / each for name in self.files for each in Path(name).parents})

    def holds(self, path: Path) -> bool:
        """Whether it has a copy of that file of the user's."""
        return path.is_relative_to(self.source) and str(path.relative_to(self.source)) in self.files

    def follow(self, path: Path) -> None:
        """Put a link to that file of the user's in place of its copy."""
        draft = self.folder.with_name(f".link-{secrets.token_hex(8)}")
        draft.symlink_to(path)
        draft.replace(self.code / path.relative_to(self.source))

    def return_strays(self, *, changed_copies: bool) -> None:
        """Move what is not known to be ours into the user's folder. Raises OSError."""
        copies, folders = {self.code / name for name in self.files}, set(self.folders)
        made = self.folder.with_suffix(".json").stat().st_mtime_ns
        emptied = []
        for path in list(moving.walk(self.folder)):
            home = self._home_of(path)
            with contextlib.suppress(FileNotFoundError):  # another run was quicker
                found = path.lstat()
                if stat.S_ISDIR(found.st_mode):
                    if home not in folders:
                        home.mkdir(parents=True, exist_ok=True)
                        emptied.append(path)
                    continue
                if stat.S_ISLNK(found.st_mode):
                    stays = path.readlink() == home
                else:
                    is_as_made = found.st_mtime_ns <= made and not found.st_mode & stat.S_IWUSR
                    stays = path in copies and (is_as_made or not changed_copies)
                if not stays:
                    moving.move(path, home, moving.beside(".from-snapshot"))
        for path in reversed(emptied):
            with contextlib.suppress(OSError):
                path.rmdir()

    def _home_of(self, path: Path) -> Path:
        if path.is_relative_to(self.code):
            return self.source / path.relative_to(self.code)
        return self.source.parent / path.relative_to(self.folder)

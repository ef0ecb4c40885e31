"""What a snapshot holds beside its copies: links to the user's other files, and what runs wrote.

Used by the server, and on a worker around each attempt. These calls block.

    snapshots/<id>.json         the manifest
    snapshots/<id>/             stands for the folder above the script's
    snapshots/<id>/<folder>/    stands for the script's folder
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FORMAT = 1
#: A folder with more entries than this, and no Python, is taken for data.
CROWDED = 500
BYTECODE = "__pycache__"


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
            if manifest["format"] == FORMAT:
                return cls(folder, Path(manifest["source"]), manifest["files"])
        except (ValueError, TypeError, KeyError):
            pass
        raise OSError(f"{path} is damaged, or of a newer dask-offload")

    def manifest(self) -> str:
        return json.dumps({"format": FORMAT, "source": str(self.source), "files": self.files})

    @property
    def code(self) -> Path:
        """The copy of `source`."""
        return self.folder / (self.source.name or "root")

    def holds(self, path: Path) -> bool:
        """Whether it has a copy of that file of the user's."""
        return path.is_relative_to(self.source) and str(path.relative_to(self.source)) in self.files

    def counterpart(self, path: str) -> str:
        """The copy of a folder under `source`, or else the path as it is."""
        return next((str(ours) for ours, theirs in self._pairs() if str(theirs) == path), path)

    def _pairs(self) -> list[tuple[Path, Path]]:
        """Each real folder of the snapshot, with the user's folder that it stands for."""
        inner = sorted({parent for name in self.files for parent in Path(name).parents})
        return [(self.code / each, self.source / each) for each in inner]

    def link_the_rest(self) -> None:
        """Link to whatever the user's folders have by now, and the snapshot lacks."""
        above = (self.folder, self.source.parent)
        for ours, theirs in [above, *self._pairs()]:
            with contextlib.suppress(OSError), os.scandir(theirs) as entries:
                most = CROWDED if ours == self.folder else None
                names = {entry.name for entry in itertools.islice(entries, most)}
                for name in names - {BYTECODE, *(path.name for path in ours.iterdir())}:
                    with contextlib.suppress(FileExistsError):  # another run was quicker
                        (ours / name).symlink_to(theirs / name)

    def written(self) -> Iterator[tuple[Path, Path]]:
        """What runs have made in the snapshot, each with the place where it was meant to go."""
        pairs = [(self.folder, self.source.parent), *self._pairs()]
        own = {*(self.code / name for name in self.files), *(ours for ours, _ in pairs)}
        for ours, theirs in pairs:
            for path in sorted(ours.iterdir()) if ours.is_dir() else ():
                if not (path in own or path.name == BYTECODE or path.is_symlink()):
                    yield path, theirs / path.name

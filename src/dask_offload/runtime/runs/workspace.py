"""Where one attempt of a run on a snapshot has its `__file__`, and how what it wrote gets home.

The launcher makes it, and closes it when the attempt's processes have ended. Where the job is lost,
the scheduler closes it, or else the server as the cluster stops. These calls block.

    workspaces/<run>/made.json    what we put there, by which all else is known to be the run's
    workspaces/<run>/root/        stands for `/`: copies of the code, and links to the other files

No file of the user's is deleted or overwritten, not even where the run seems to have asked for it.
A link that is gone may have been moved somewhere, in the belief that it was the file.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path

from ..wording import listing
from . import moving
from .journal import StoredRun
from .snapshot import CROWDED, Snapshot

FORMAT = 1
WORKSPACES = "workspaces"
#: In the script's folder: the earlier versions of what runs have replaced or removed.
EARLIER = ".before-runs"

_MADE, _CLOSING, _ROOT = "made.json", "closing", "root"
_FOLDER, _LINK = "folder", "link"
_CODE_SUFFIXES = (".py", ".sh", ".ipynb")
_MOST_NAMED = 5


def folder_of(run: StoredRun) -> Path | None:
    """The same for each attempt, since a checkpoint may hold paths."""
    return Path(run.snapshot).parent.with_name(WORKSPACES) / str(run.id) if run.snapshot else None


def _fingerprint(data: bytes) -> str:
    return f"{len(data)} {hashlib.sha256(data).hexdigest()}"


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except OSError:
        return None


def _spare(folder: Path) -> Path:
    """Holds nothing but ours: a workspace has this name before its run starts, and once empty."""
    shutil.rmtree(spare := folder.with_name(f".{folder.name}"), ignore_errors=True)
    return spare


@dataclass
class Workspace:
    """`made` and `inodes` go by the paths of the user's files."""

    folder: Path
    snapshot: str
    source: str
    log: str
    attempt: int
    made: dict[str, str] = field(default_factory=dict)  # a folder, a link or a copy's fingerprint
    inodes: dict[str, int | None] = field(default_factory=dict)  # as the attempt began

    @classmethod
    def make(cls, run: StoredRun) -> Workspace | None:
        """None for a run with no snapshot. Raises OSError."""
        if (folder := folder_of(run)) is None:
            return None
        close(folder)
        snapshot = Snapshot.read(Path(str(run.snapshot)))
        snapshot.return_strays(changed_copies=False)
        spare = _spare(folder)
        new = cls(spare, str(snapshot.folder), str(snapshot.source), str(run.log), run.attempts)
        try:
            new._fill(snapshot)
            fields = {name: value for name, value in vars(new).items() if name != "folder"}
            (spare / _MADE).write_text(json.dumps({"format": FORMAT, **fields}))
            new.folder = spare.rename(folder)
        finally:
            _spare(folder)
        return new

    @classmethod
    def read(cls, folder: Path) -> Workspace:
        """Raises OSError."""
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):
            fields = json.loads((folder / _MADE).read_bytes())
            if fields.pop("format") == FORMAT:
                return cls(folder, **fields)
        raise OSError(f"{folder / _MADE} is damaged, or of a newer dask-offload")

    @property
    def code(self) -> Path:
        """It stands for the script's folder."""
        return self._inside(Path(self.source))

    def counterpart(self, path: str) -> str:
        """The copy of a folder of code, or else the path as it is."""
        is_copied = self.made.get(path) == _FOLDER and Path(path).is_relative_to(self.source)
        return str(self._inside(Path(path))) if is_copied else path

    def _inside(self, home: Path) -> Path:
        return self.folder.joinpath(_ROOT, *home.parts[1:])

    def _home_of(self, path: Path) -> Path:
        return Path("/", path.relative_to(self.folder / _ROOT))

    def _fill(self, snapshot: Snapshot) -> None:
        source, folders = snapshot.source, snapshot.folders
        for home in [*reversed(source.parents), *folders]:
            self._inside(home).mkdir(parents=True, exist_ok=True)
            self.made[str(home)] = _FOLDER
        for name in snapshot.files:
            if not (original := snapshot.code / name).is_symlink():
                self._copy(original, source / name)
        for folder in {source.parent, *folders}:
            names: list[str] = []
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                most = None if folder.is_relative_to(source) else CROWDED
                names = [entry.name for entry in itertools.islice(entries, most)]
            for home in (folder / name for name in names if name != moving.BYTECODE):
                if str(home) not in self.made:
                    self._inside(home).symlink_to(home)
                    self.made[str(home)], self.inodes[str(home)] = _LINK, _inode(home)

    def _copy(self, original: Path, home: Path) -> None:
        copy, data, mode = self._inside(home), original.read_bytes(), original.stat().st_mode
        with contextlib.suppress(OSError):
            mode |= home.stat().st_mode  # which an edit of the user's own file would leave it
        copy.write_bytes(data)
        copy.chmod(stat.S_IMODE(mode) | stat.S_IWUSR)
        self.made[str(home)], self.inodes[str(home)] = _fingerprint(data), _inode(home)

    def _is_as_made(self, path: Path, home: Path) -> bool:
        made, found = self.made.get(str(home)), path.lstat()
        if stat.S_ISDIR(found.st_mode):
            return made == _FOLDER
        if stat.S_ISLNK(found.st_mode):
            return made == _LINK and path.readlink() == home
        is_as_long = made is not None and made.startswith(f"{found.st_size} ")
        return is_as_long and made == _fingerprint(path.read_bytes())

    def changes(self) -> tuple[dict[Path, Path], set[Path]]:
        """What the run has written, each with its home, and the homes of ours that are gone."""
        written, gone = {}, set(map(Path, self.made)) - {Path("/")}
        for path in moving.walk(self.folder / _ROOT):
            if self._is_as_made(path, home := self._home_of(path)):
                gone.remove(home)
            else:
                written[path] = home
        return written, gone

    def with_link_led_home(self, path: Path) -> Path:
        """A link of the run's own must not lead into the workspace once that has gone."""
        root = self.folder / _ROOT
        for spelling in (root, root.resolve()) if path.is_symlink() else ():
            if (target := path.readlink()).is_relative_to(spelling):
                path.unlink()
                path.symlink_to("/" / target.relative_to(spelling))
        return path


class _Closing:
    """Does in the user's folder what the run has done in its workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._source = workspace, Path(workspace.source)
        self._written, self._gone = workspace.changes()
        self._set_aside: dict[Path, Path] = {}
        self._failures: list[OSError] = []

    def run(self) -> None:
        """Raises OSError where something is left, having moved all else."""
        links = {home for home in self._gone if self._workspace.made[str(home)] == _LINK}
        renamed = {
            path: old
            for path in self._written
            if path.is_symlink() and (old := path.readlink()) in links
        }
        if self._is_first():
            self._follow_results()
            # One that is replaced stays until its successor is whole.
            replaced = {home for path, home in self._written.items() if not moving.is_folder(path)}
            self._take_away((self._gone - replaced) | set(renamed.values()))
        for path, home in self._written.items():
            try:
                if path in renamed:
                    self._rename(renamed[path], home)
                    path.unlink()
                elif moving.is_folder(path):
                    self._make_folder(path, home)
                else:
                    moving.move(self._workspace.with_link_led_home(path), home, self._make_room)
            except OSError as error:
                self._failures.append(error)
        if not all(map(moving.is_folder, self._workspace.changes()[0])):
            self._failures.append(OSError("the run still writes there"))
        if self._failures:
            raise self._failures[0]

    def notes(self) -> list[str]:
        notes = []
        if self._written and not self._failures:
            notes.append(f"What the run wrote beside its script is now in {self._source}.")
        if self._set_aside:
            kept = listing(map(str, self._set_aside.values()), "and", _MOST_NAMED)
            notes.append(f"What it replaced or removed is kept, until you delete it, as {kept}.")
        return notes

    def _is_first(self) -> bool:
        """Only then is it the run's doing that something is gone. Ask once that has been listed."""
        try:
            (self._workspace.folder / _CLOSING).touch(exist_ok=False)
        except OSError:
            return False
        return True

    def _follow_results(self) -> None:
        """A file of data that a run has changed is a result, from which later runs go on."""
        for home in self._gone:
            is_copy = self._workspace.made[str(home)] not in (_FOLDER, _LINK)
            if is_copy and home.suffix not in _CODE_SUFFIXES:
                with contextlib.suppress(OSError):
                    Snapshot(Path(self._workspace.snapshot), self._source, []).follow(home)

    def _take_away(self, homes: set[Path]) -> None:
        for home in sorted(homes, reverse=True):
            with contextlib.suppress(OSError):  # it then stays, which loses nothing
                if self._workspace.made[str(home)] == _FOLDER:
                    home.rmdir()
                elif self._was_seen(home):
                    self._put_aside(home)

    def _rename(self, old: Path, new: Path) -> None:
        if aside := self._set_aside.get(old):
            if os.path.lexists(new):
                self._put_aside(new)
            shutil.move(aside, new)
            if self._set_aside[old] == aside:
                del self._set_aside[old]

    def _make_folder(self, path: Path, home: Path) -> None:
        if os.path.lexists(home) and not home.is_dir():
            self._put_aside(home)
        home.mkdir(stat.S_IMODE(path.stat().st_mode), parents=True, exist_ok=True)

    def _make_room(self, file: Path, home: Path) -> Path | None:
        try:
            if moving.are_equal(file, home):
                return None
            self._put_aside(home)
        except FileNotFoundError:  # as when another trial has just put it aside
            if not os.path.lexists(file):
                raise
        return home

    def _was_seen(self, home: Path) -> bool:
        """Whether it is still the file that was there as the attempt began."""
        inode = _inode(home)
        return inode is not None and inode == self._workspace.inodes.get(str(home))

    def _put_aside(self, home: Path) -> None:
        """One that the run knew nothing of, such as another trial's result, stays in sight."""
        name = f"{home.name}.before-run-{self._workspace.folder.name}"
        if self._was_seen(home):
            folder = (self._source if home.is_relative_to(self._source) else home.parent) / EARLIER
            with contextlib.suppress(OSError):
                folder.mkdir(exist_ok=True)
                self._set_aside[home] = home.rename(moving.free_name(folder / name))
                return
        self._set_aside[home] = home.rename(moving.free_name(home.with_name(name)))


def close(folder: Path | None, attempt: int | None = None) -> None:
    """Move home what the run wrote, and remove the workspace, unless it is another attempt's.

    Raises OSError where some of it is left there. The run's log tells of either.
    """
    if folder is None or not folder.exists():
        return
    workspace = Workspace.read(folder)
    if attempt not in (None, workspace.attempt):
        return
    closing, notes = None, []
    try:
        closing = _Closing(workspace)
        closing.run()
        folder.rename(_spare(folder))
        _spare(folder)
    except OSError as error:
        notes.append(f"Some of what the run wrote cannot be moved ({error}), and is in {folder}.")
        raise
    finally:
        notes[:0] = closing.notes() if closing else []
        with contextlib.suppress(OSError), Path(workspace.log).open("ab") as log:
            log.writelines(os.fsencode(f"\n[dask-offload] {note}\n") for note in notes)


def close_all(cluster_folder: Path) -> dict[Path, OSError]:
    """Call it only while the cluster has no job. Returns those that are left, and why."""
    left = {}
    for folder in sorted((cluster_folder / WORKSPACES).glob("[0-9]*")):
        try:
            close(folder)
        except OSError as error:
            left[folder] = error
    return left

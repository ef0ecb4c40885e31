"""Store the user's own profiles in one versioned JSON file. These calls block."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..files import make_private_folder, write_atomically
from ..model.errors import Conflict, Invalid, NotFound, Problem, Unavailable
from ..model.fields import MAX_ITEMS, Line
from ..model.site import KeptProfile, Profile
from ..model.spec import Options
from ..model.validation import Request, parse
from ..runtime import locks

_VERSION = 1
_LONGEST_NAME = 64
_LOCK_PATIENCE = 10


class _Named(Request):
    name: Line


def profile_name(text: str) -> str:
    """Check and trim a profile's name. Raises Invalid."""
    name = parse(_Named, {"name": text}).name
    if len(name) > _LONGEST_NAME:
        message = f"It has {len(name)} characters, and the limit is {_LONGEST_NAME}. Shorten it."
        raise Invalid.at("name", message)
    return name


@dataclass
class _Entries:
    """The file's entries as they are, so that a change keeps one that we cannot read."""

    profiles: dict[str, Any] = field(default_factory=dict)
    kept: list[Any] = field(default_factory=list)


def _kept(entries: _Entries) -> list[KeptProfile]:
    found = []
    for entry in entries.kept:
        with suppress(ValidationError):  # its clusters then say that there is no such profile
            found.append(KeptProfile.model_validate(entry))
    return found


def _keep(entries: _Entries, kept: Iterable[KeptProfile]) -> None:
    entries.kept = [each.model_dump(mode="json") for each in kept if each.clusters]


class UserProfiles:
    """The file that holds the user's profiles, and what is kept of deleted ones."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _entries(self) -> _Entries:
        """Raises Conflict."""
        try:
            stored = json.loads(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return _Entries()
        except (OSError, ValueError, RecursionError) as error:
            raise Conflict(f"{self._path} cannot be read: {error}. Mend or remove it.") from None
        match stored:
            case {"version": int(version)} if version > _VERSION:
                raise Conflict(f"{self._path} is from a newer dask-offload. Upgrade to use it.")
            case {"version": int(), "profiles": dict(profiles), "kept": list(kept)}:
                return _Entries(profiles, kept)
            case {"version": int(), "profiles": dict(profiles)}:
                return _Entries(profiles)
        raise Conflict(f"{self._path} holds no version or no profiles. Mend or remove it.")

    def revision(self) -> object:
        """Something that differs once any server has changed the file."""
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def load(self) -> tuple[list[Profile], list[KeptProfile], list[Problem]]:
        try:
            entries = self._entries()
        except Conflict as error:
            return [], [], [Problem("profiles", error.message)]
        profiles, problems = [], []
        for name, entry in entries.profiles.items():
            try:
                known_as, spec = profile_name(name), parse(Options, entry)
                profiles.append(Profile(name=known_as, source="user", spec=spec))
            except Invalid as error:
                where = f"profiles.{name.encode(errors='replace').decode()}"
                problems.append(Problem(where, f"In {self._path}: {error.message}"))
        return profiles, _kept(entries), problems

    @contextmanager
    def _changing(self) -> Iterator[_Entries]:
        try:
            make_private_folder(self._path.parent)
            # Another thread, or another server of this user, may be saving too.
            with locks.take_or_raise(self._path.with_suffix(".lock"), _LOCK_PATIENCE):
                entries = self._entries()
                yield entries
                stored = {"version": _VERSION, **vars(entries)}
                write_atomically(self._path, json.dumps(stored, indent=2) + "\n")
        except OSError as error:
            raise Unavailable(f"{self._path} cannot be written: {error.strerror}.") from None

    def save(self, name: str, options: Options) -> None:
        """Clusters that name it follow it, also those that kept an earlier one of that name."""
        with self._changing() as entries:
            if name not in entries.profiles and len(entries.profiles) >= MAX_ITEMS:
                raise Conflict(f"You have {MAX_ITEMS} profiles, which is the limit. Delete one.")
            entries.profiles[name] = options.model_dump(mode="json")
            _keep(entries, (each for each in _kept(entries) if each.name != name))

    def delete(self, name: str, clusters: list[str]) -> None:
        """Remove a profile, and in the same write keep its values for those clusters."""
        with self._changing() as entries:
            if name not in entries.profiles:
                raise NotFound(f"You have no profile {name!r}.")
            spec = entries.profiles.pop(name)
            if clusters:
                entries.kept.append({"name": name, "spec": spec, "clusters": clusters})

    def let_go(self, cluster: str) -> None:
        """Stop keeping values for a cluster. It writes only if some are kept."""
        if any(cluster in each.clusters for each in _kept(self._entries())):
            with self._changing() as entries:
                kept = _kept(entries)
                for each in kept:
                    each.clusters = [name for name in each.clusters if name != cluster]
                _keep(entries, kept)

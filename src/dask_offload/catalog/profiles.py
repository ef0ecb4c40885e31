"""Store the user's own profiles in one versioned JSON file. These calls block.

Runs in the Jupyter server.
"""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..files import make_private_folder, write_atomically
from ..model.errors import Conflict, Invalid, NotFound, Problem, Unavailable
from ..model.fields import MAX_ITEMS, Line
from ..model.site import Profile
from ..model.spec import Options
from ..model.validation import Request, parse

_VERSION = 1


class _Named(Request):
    name: Annotated[Line, Field(max_length=64)]


def profile_name(text: str) -> str:
    """Check and trim a profile's name. Raises Invalid."""
    return parse(_Named, {"name": text}).name


class UserProfiles:
    """The file that holds the user's profiles."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _entries(self) -> dict[str, Any]:
        """The raw entries, so that a change keeps one that we cannot read. Raises Conflict."""
        try:
            stored = json.loads(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, RecursionError) as error:
            raise Conflict(f"{self._path} cannot be read: {error}. Mend or remove it.") from None
        match stored:
            case {"version": int(version)} if version > _VERSION:
                raise Conflict(f"{self._path} is from a newer dask-offload. Upgrade to use it.")
            case {"version": int(), "profiles": dict(entries)}:
                return entries
        raise Conflict(f"{self._path} holds no version or no profiles. Mend or remove it.")

    def load(self) -> tuple[list[Profile], list[Problem]]:
        try:
            entries = self._entries()
        except Conflict as error:
            return [], [Problem("profiles", error.message)]
        profiles, problems = [], []
        for name, entry in entries.items():
            try:
                profiles.append(
                    Profile(name=profile_name(name), source="user", spec=parse(Options, entry))
                )
            except Invalid as error:
                field = f"profiles.{name.encode(errors='replace').decode()}"
                problems.append(Problem(field, f"In {self._path}: {error.message}"))
        return profiles, problems

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        try:
            make_private_folder(self._path.parent)
            # Another thread, or another server of this user, may be saving too.
            with self._path.with_suffix(".lock").open("w") as lock:
                with suppress(OSError):  # some network file systems have no locks
                    fcntl.flock(lock, fcntl.LOCK_EX)
                entries = self._entries()
                yield entries
                stored = {"version": _VERSION, "profiles": entries}
                write_atomically(self._path, json.dumps(stored, indent=2) + "\n")
        except OSError as error:
            raise Unavailable(f"{self._path} cannot be written: {error.strerror}.") from None

    def save(self, name: str, options: Options) -> None:
        with self._changing() as entries:
            if name not in entries and len(entries) >= MAX_ITEMS:
                raise Conflict(f"You have {MAX_ITEMS} profiles, which is the limit. Delete one.")
            entries[name] = options.model_dump(mode="json")

    def delete(self, name: str) -> None:
        with self._changing() as entries:
            if name not in entries:
                raise NotFound(f"You have no profile {name!r}.")
            del entries[name]

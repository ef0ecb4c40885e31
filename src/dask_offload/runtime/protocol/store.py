"""Messages about the store, between the scheduler, its workers and the server."""

from dataclasses import dataclass
from typing import Any

from .wire import Message, Request


@dataclass(frozen=True)
class Place:
    """A folder of the store. `limit` is the bytes that the whole store may hold there."""

    folder: str
    limit: int
    trouble: str | None = None  # why it cannot be used


@dataclass(frozen=True)
class StoredResult:
    """A result's file."""

    key: Any
    path: str
    size: int = 0
    failure: str | None = None  # why it could not be read


@dataclass(frozen=True)
class ResultsSaved(Message):
    """`trouble` says why the others were not."""

    saved: list[StoredResult]
    trouble: str | None = None


@dataclass(frozen=True)
class SaveResults(Request[ResultsSaved]):
    """To a worker: write these results to the first of these folders that you see."""

    keys: list[Any]
    places: list[Place]


@dataclass(frozen=True)
class FindResults(Request[list[StoredResult]]):
    """From a worker: where are these results' files?"""

    keys: list[Any]


@dataclass(frozen=True)
class ResultsUnreadable(Request[None]):
    """From a worker: these files are of no use, each for its `failure`."""

    results: list[StoredResult]

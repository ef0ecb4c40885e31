"""Failures that a user can act on. Free of pydantic, so that the client imports it cheaply."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

#: Errors that a program must tell from others of the same HTTP status.
ErrorCode = Literal["write_forbidden"]

MAX_BODY_BYTES = 2**20


@dataclass(frozen=True)
class Problem:
    """Something wrong with a request. `field` is a dotted path, or None for the whole of it."""

    field: str | None
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class OffloadError(Exception):
    """Any failure of dask-offload. `status` is the HTTP status, where the server answered."""

    status: int | None = None

    def __init__(
        self, message: str, problems: Iterable[Problem] = (), status: int | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.problems = list(problems)
        if status is not None:
            self.status = status

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback. The message says it all."""
        return [f"OffloadError: {self.message}"]


class NotFound(OffloadError):
    """There is no such cluster, job, remote kernel, run, profile or route."""

    status = 404


class Conflict(OffloadError):
    """The name is taken, the cluster is in the wrong state, or another server runs it."""

    status = 409


class Invalid(OffloadError):
    """A request has bad fields. Each of `problems` names one."""

    status = 422

    @classmethod
    def of(cls, *problems: Problem) -> Invalid:
        return cls(" ".join(map(str, problems)), problems)

    @classmethod
    def at(cls, field: str | None, message: str) -> Invalid:
        return cls.of(Problem(field, message))


class Unavailable(OffloadError):
    """The batch system or the disk cannot serve the request now. It may work later."""

    status = 503


def refuse_large_body(size: int) -> None:
    """Raise for a request's body of that many bytes, if it is over the limit."""
    if size > MAX_BODY_BYTES:
        message = f"The body has {size} bytes, and the limit is {MAX_BODY_BYTES}."
        raise OffloadError(message, status=413)

"""What every route shares: reading JSON within limits, and the shape of an error.

Runs in the Jupyter server. Jupyter imports the routes as it starts, so their modules leave pydantic
and the models to `Loader`.
"""

from __future__ import annotations

import json
import re
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from jupyter_server.base.handlers import APIHandler
from tornado import web

from ..locations import VERSION_HEADER
from ..model.errors import ErrorCode, OffloadError, Problem, refuse_large_body
from ..runtime.protocol.wire import VERSION
from .loader import Loader

if TYPE_CHECKING:
    from ..catalog import Catalog
    from ..manager.manager import ClusterManager

AUTH_RESOURCE = "dask-offload"
LOADER_SETTING = "dask_offload_loader"

MAX_NESTING = 8

_TRUTH = {"1": True, "true": True, "0": False, "false": False}


def _depth(data: object) -> int:
    depth, level = 0, [data]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            inner
            for item in containers
            for inner in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def _refuse_constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON number")


def parse_body(body: bytes) -> object:
    """Read a request's JSON, refusing a body that nests too deeply."""
    too_deep = OffloadError(f"The body nests deeper than {MAX_NESTING} levels.", status=413)
    try:
        data = json.loads(body, parse_constant=_refuse_constant)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise OffloadError(f"The body is not JSON: {error}.", status=400) from None
    if _depth(data) > MAX_NESTING:
        raise too_deep
    return data


def _error_code(status: int, message: str) -> ErrorCode | None:
    # Jupyter raises the same error for an authorizer's refusal as for a bad XSRF token.
    if status == HTTPStatus.FORBIDDEN and "not authorized to write" in message:
        return "write_forbidden"
    return None


@web.stream_request_body  # so that `prepare` runs before the body is read
class Handler(APIHandler):
    """The base of every API route. It loads the catalog and the manager, and answers in JSON."""

    auth_resource = AUTH_RESOURCE

    def set_default_headers(self) -> None:
        super().set_default_headers()
        self.set_header(VERSION_HEADER, str(VERSION))

    async def prepare(self) -> None:  # type: ignore[override]
        self._body = bytearray()
        await super().prepare()
        if self._finished:
            return
        if re.fullmatch(r"[0-9]{1,18}", length := self.request.headers.get("Content-Length", "")):
            refuse_large_body(int(length))
        if self.current_user:
            await self.load_parts()

    def data_received(self, chunk: bytes) -> None:
        """A body that is sent in chunks names no length ahead."""
        if self._finished:
            return
        self._body += chunk
        try:
            refuse_large_body(len(self._body))
        except OffloadError as error:
            self.send_error(413, exc_info=(OffloadError, error, None))

    async def load_parts(self) -> None:
        """Load what this route needs. It is called only for a user who is logged in."""
        await self.loader.load()

    @property
    def loader(self) -> Loader:
        loader: Loader = self.settings[LOADER_SETTING]
        return loader

    @property
    def manager(self) -> ClusterManager:
        assert self.loader.parts is not None
        return self.loader.parts.manager

    @property
    def catalog(self) -> Catalog:
        assert self.loader.parts is not None
        return self.loader.parts.catalog

    def json_body(self) -> object:
        return parse_body(bytes(self._body))

    @property
    def has_body(self) -> bool:
        return bool(self._body.strip())

    def flag(self, name: str, default: bool) -> bool:
        """Read a true-or-false query argument."""
        value = self.get_query_argument(name, None)
        if value is not None and value.lower() not in _TRUTH:
            raise OffloadError(f"{name} must be 1 or 0.", [Problem(name, "Give 1 or 0.")], 400)
        return default if value is None else _TRUTH[value.lower()]

    def reply(self, content: object, status: int = 200) -> None:
        """Send a model, or plain data, as JSON."""
        from pydantic_core import to_json

        self.set_status(status)
        self.finish(None if status == HTTPStatus.NO_CONTENT else to_json(content))

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, OffloadError):  # ours are answers, not faults of the server
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        message, problems = HTTPStatus(status_code).phrase + ".", []
        if isinstance(error, OffloadError):
            self.set_status(error.status or status_code)
            message, problems = error.message, error.problems
        elif status_code == HTTPStatus.FORBIDDEN and not self.current_user:
            message = "You are not logged in to Jupyter."
        elif isinstance(error, web.HTTPError) and error.log_message:
            message = error.log_message % error.args if error.args else error.log_message
        elif status_code == HTTPStatus.INTERNAL_SERVER_ERROR:
            message = "Internal error. Jupyter's log has the details."
        body = {"message": message, "problems": [vars(problem) for problem in problems]}
        if code := _error_code(status_code, message):
            body["code"] = code
        # The json module, since it escapes the broken text that a message may quote.
        self.finish(json.dumps(body))

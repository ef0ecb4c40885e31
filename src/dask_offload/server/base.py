"""What every route shares: the login, reading JSON within limits, and the shape of an error.

Jupyter imports the routes as it starts, so they leave pydantic and the models to `Loader`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from ..locations import VERSION_HEADER
from ..model.errors import OffloadError, Problem, refuse_large_body
from ..runtime.protocol.wire import VERSION
from .loader import Loader

if TYPE_CHECKING:
    from ..catalog import Catalog
    from ..manager.manager import ClusterManager

AUTH_RESOURCE = "dask-offload"
LOADER_SETTING = "dask_offload_loader"

MAX_NESTING = 8

_Route = TypeVar("_Route", bound=Callable[..., Awaitable[object]])
_TRUTH = {"1": True, "true": True, "0": False, "false": False}


def _depth(data: object) -> int:
    depth, level = 0, [data]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        parts = (item.values() if isinstance(item, dict) else item for item in containers)
        level = [inner for part in parts for inner in part]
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


def bad_argument(name: str, message: str) -> OffloadError:
    return OffloadError(f"{name}: {message}", [Problem(name, message)], 400)


def error_sentence(status: int, error: object) -> str:
    if isinstance(error, web.HTTPError) and error.log_message:
        return error.log_message % error.args if error.args else error.log_message
    return HTTPStatus(status).phrase + "."


@web.stream_request_body  # so that `prepare` runs before the body is read
class Handler(APIHandler):
    """The base of every API route. It reads the request, and answers in JSON."""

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

    def data_received(self, chunk: bytes) -> None:
        """A body that is sent in chunks names no length ahead."""
        if self._finished:
            return
        self._body += chunk
        try:
            refuse_large_body(len(self._body))
        except OffloadError as error:
            self.send_error(413, exc_info=(OffloadError, error, None))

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

    def whole(self, name: str) -> int | None:
        """Read a query argument that must be a whole number. None if it is left out."""
        given = self.get_query_argument(name, None)
        if given is not None and not re.fullmatch(r"[0-9]{1,18}", given):
            raise bad_argument(name, "It must be a whole number.")
        return None if given is None else int(given)

    def reply(self, content: object, status: int) -> None:
        """Send a model, or plain data, as JSON."""
        self.set_status(status)
        if content is None or content == []:  # an idle server's answer must not load pydantic
            self.finish(None if content is None else "[]")
        else:
            from pydantic_core import to_json

            self.finish(to_json(content))

    def log_exception(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not isinstance(error, OffloadError):  # ours are answers, not faults of the server
            super().log_exception(kind, error, traceback)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        message, problems = error_sentence(status_code, error), []
        if isinstance(error, OffloadError):
            self.set_status(error.status or status_code)
            message, problems = error.message, error.problems
        elif status_code == HTTPStatus.FORBIDDEN and not self.current_user:
            message = "You are not logged in to Jupyter."
        elif status_code == HTTPStatus.INTERNAL_SERVER_ERROR:
            message = "Internal error. Jupyter's log has the details."
        body = {"message": message, "problems": [vars(problem) for problem in problems]}
        # Jupyter raises the same error for an authorizer's refusal as for a bad XSRF token.
        if status_code == HTTPStatus.FORBIDDEN and "not authorized to write" in message:
            body["code"] = "write_forbidden"
        # The json module, since it escapes the broken text that a message may quote.
        self.finish(json.dumps(body))


class Routes:
    """Makes handlers of plain functions, each behind Jupyter's login and its authorizer."""

    def __init__(self) -> None:
        self._methods: dict[str, dict[str, object]] = {}  # by pattern, and then by verb

    def route(
        self, line: str, status: int = 200, loads_parts: bool = True
    ) -> Callable[[_Route], _Route]:
        """`line` is verbs and a path. The function gets the request and each `{part}` of it."""
        *verbs, path = line.split()
        pattern = "/dask-offload/api/" + re.sub(r"\{\w+\}", "([^/]+)", path)

        def add(function: _Route) -> _Route:
            async def method(request: Handler, *parts: str) -> None:
                if loads_parts:
                    await request.loader.load()
                request.reply(await function(request, *parts), status)

            methods = self._methods.setdefault(pattern, {})
            for verb in verbs:  # each on its own, since `authorized` remembers the first verb
                methods[verb.lower()] = web.authenticated(authorized(method))
            return function

        return add

    def handlers(self) -> list[tuple[str, type]]:
        return [(path, type("Route", (Handler,), verbs)) for path, verbs in self._methods.items()]

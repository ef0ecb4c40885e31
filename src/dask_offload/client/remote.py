"""`@offload(name)`: a function that runs as a Dask task. Runs in the user's kernel or script."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import uuid
from collections.abc import Callable, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast

from ..model.errors import OffloadError
from ..runtime.protocol.kernel import Interrupt
from ..runtime.protocol.wire import with_op
from . import tracebacks
from .api import client_for
from .output import say

if TYPE_CHECKING:
    import distributed

    from .dask_client import Client

P = ParamSpec("P")
R = TypeVar("R")

#: The name under which the runtime is importable on a worker, with or without this package.
RUNTIME = "dask_offload_runtime"
#: The module there that has all that a kernel calls by name.
ENTRY = f"{RUNTIME}.entry"

#: Each may refuse a call. It is given the function, the arguments, the caller and its pool.
checks: list[Callable[[Any, list[Any], FrameType, tuple[str, str | None]], None]] = []


def _submit(
    client: distributed.Client,
    label: str,
    function: Callable[..., Any],
    args: Iterable[Any],
    kwargs: dict[str, Any],
    options: dict[str, Any],
) -> distributed.Future[Any]:
    key, names = f"{label}-{uuid.uuid4().hex}", tuple(kwargs)

    # Defined here so that it travels by value. Keywords go by position, or a function's own
    # `workers` or `key` would be taken for Dask's.
    def offloaded(*values: Any) -> Any:
        import sys

        split = len(values) - len(names)
        call = functools.partial(function, *values[:split])
        keywords = dict(zip(names, values[split:], strict=True))
        if entry := sys.modules.get(ENTRY):  # with debug=True there is none
            return entry.call(key, call, **keywords)
        return call(**keywords)

    future: distributed.Future[Any]
    future = client.submit(offloaded, *args, *kwargs.values(), key=key, **options)
    return future


def _wait(client: distributed.Client, future: distributed.Future[R]) -> R:
    """An interrupt cancels the call, even while it runs."""
    try:
        result: R = future.result()
        return result
    except KeyboardInterrupt:
        with contextlib.suppress(Exception):  # the cluster may be gone
            future.cancel()
            order = with_op(Interrupt(str(future.key)))
            assert client.scheduler is not None
            client.sync(client.scheduler.broadcast, msg=order, on_error="ignore")
        raise
    finally:
        future.release()  # a traceback would keep it, and with it the job


def _call_in_place(
    client: Client,
    label: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: dict[str, Any],
) -> Any:
    """Call it there, and change the arguments here as it has changed them."""
    from ..runtime.cells import carried
    from ..runtime.cells.sync.call import REPLY, Call, CallFailed
    from ..runtime.cells.sync.local_end import CannotTravel

    try:
        call = Call(function, args, kwargs)
    except CannotTravel as error:
        raise OffloadError(f"These cannot travel with the call of {label}: {error}.") from None
    futures = [each for each in call.futures if hasattr(each, "key")]
    keys, request, shape = [each.key for each in futures], call.request, call.shape

    def fetch(package: str) -> Any:  # defined here so that it travels by value
        import sys

        return sys.modules[ENTRY].fetch_code(package)

    client.share_code()
    carry_out = carried.entry("cells.sync.call", "carry_out", fetch)

    def in_place(*values: Any) -> Any:  # defined here so that it travels by value
        from distributed import get_client

        return carry_out(request, shape, dict(zip(keys, values, strict=True)), get_client)

    failure: BaseException | None = None
    try:
        reply = _wait(client, _submit(client, label, in_place, futures, {}, options))
    except RuntimeError as carrier:
        if (reply := vars(carrier).pop(REPLY, None)) is None:
            raise
        failure = carrier  # raised only where the error's own class cannot be loaded here
    try:
        result, raised, notes = call.finish(reply)
    except CallFailed as error:
        raise OffloadError(f"{label}: {error}") from failure
    for note in notes:
        say(note)
    if failure is not None:
        raise failure if raised is None else tracebacks.restore(raised)
    return result


def _resolved(value: Any) -> Any:
    """With its result for each future, as Dask would give it. All else stays the same object."""
    import distributed

    return value.result() if isinstance(value, distributed.Future) else value


def _is_in_task() -> bool:
    import distributed

    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True


class Offloaded(Generic[P, R]):
    """A function under `@offload`: calling it runs it on the cluster."""

    def __init__(self, function: Callable[P, R], name: str, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._cluster, self._options = function, name, options
        self._label = getattr(function, "__name__", "offloaded")

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if _is_in_task():
            return self._function(*args, **kwargs)
        self._check(*args, *kwargs.values())
        client = client_for(self._cluster)
        call = (self._label, self._function, args, kwargs, self._options_for(client))
        if not hasattr(client, "dialled"):  # with debug=True
            return self._function(
                *map(_resolved, args), **{k: _resolved(v) for k, v in kwargs.items()}
            )
        result: R = _call_in_place(cast("Client", client), *call)
        return result

    def _check(self, *arguments: Any) -> None:
        __tracebackhide__ = True
        where = self._cluster, self._options.get("pool")
        for check in checks if "resources" not in self._options else ():
            check(self._function, [*arguments], sys._getframe(2), where)

    def _options_for(self, client: distributed.Client) -> dict[str, Any]:
        """A call has a GPU to itself, unless the user has said what it needs."""
        from .pools import resources_for

        options = dict(self._options)
        pool = options.pop("pool", None)
        needs = (options.pop("resources") or {}) if "resources" in options else None
        if pool is None and options.get("workers") and len(getattr(client, "pools", ())) > 1:
            return {**options, "resources": needs}  # they say where
        resources = resources_for(client, pool, needs)
        return {**options, "resources": resources} if resources else options

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> distributed.Future[R]:
        """Start one call on copies of its arguments, and return its future at once."""
        self._check(*args, *kwargs.values())
        client = client_for(self._cluster)
        return _submit(client, self._label, self._function, args, kwargs, self._options_for(client))

    def map(self, /, *iterables: Iterable[Any], **kwargs: Any) -> list[distributed.Future[R]]:
        """Start a call for each item, and return their futures. Every call gets `kwargs`."""
        self._check(*kwargs.values())
        function = functools.partial(self._function, **kwargs) if kwargs else self._function
        client = client_for(self._cluster)
        options = {"pure": False, **self._options_for(client)}
        return list(client.map(function, *map(list, iterables), **options))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return Offloaded(self._function.__get__(instance, owner), self._cluster, self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        """On the cluster it is the plain function, so offloaded functions can call each other."""
        return operator.getitem, ((self._function,), 0)


def offload(name: str, **options: Any) -> Callable[[Callable[P, R]], Offloaded[P, R]]:
    """Make a function run on that cluster. `f(x)` waits; `f.submit(x)` and `f.map(xs)` do not.

    `pool` names a pool other than the main one. Other `options` go to `Client.submit`:
    `resources`, `retries`, `priority`.
    """
    if not isinstance(name, str):
        raise OffloadError('Name the cluster, as in: @dask_offload.offload("gpu")')
    return lambda function: Offloaded(function, name, options)

"""One `@offload` call whose arguments are changed in place. `Call` runs in the notebook, and
`carry_out` in the call's task. Both are the notebook's own copy of this package.
"""

from __future__ import annotations

import builtins
import contextlib
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .exchange import VALUE, Answer, Request, Trouble
from .far import Far
from .form import Side
from .kinds import devices
from .loading import Loader, loads
from .names import Uses, Wanted
from .near import Near
from .twins import Chunks, each_chunk

#: The attribute in which an error carries what the call had changed before it.
CHANGES = "_offload_changes"

_FUNCTION, _RESULT = "the function", "the result"

Packed = tuple[bytes, list[tuple[int, int, Any]]]


class CallFailed(Exception):
    """Its text says why the call, or its result, cannot be what a plain call's would."""


def _pack(message: Request | Answer, chunks: Chunks) -> Packed:
    return pickle.dumps(message, 5), [(t, n, bytes(data)) for t, n, data in each_chunk(chunks)]


def _fill(loader: Loader, chunks: Sequence[tuple[int, int, Any]]) -> Loader:
    for chunk in chunks:
        loader.take(*chunk)
    return loader


class Call:
    """Raises CannotTravel. The `futures` among the arguments arrive as their values."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.futures: list[Any] = []
        side = Side(vars(sys.modules["__main__"]), check_dask=self.futures.append)
        self._near = Near(side, lambda name, _: name == "get_ipython")
        arguments = {f"argument {place}": each for place, each in enumerate(args, 1)}
        arguments |= {f"argument {name}": each for name, each in kwargs.items()}
        extras = {_FUNCTION: function, **arguments}
        # The function is among what comes back for the sake of `self`, where it is a method.
        owners = [_FUNCTION] if hasattr(function, "__self__") else []
        wanted = Wanted(Uses(), bring=[*arguments, *owners, _RESULT], extras=extras)
        self._outgoing = self._near.prepare(wanted)
        self.request = _pack(self._outgoing.request, self._outgoing.chunks)
        self.shape = len(args), tuple(kwargs)

    def finish(self, reply: Packed) -> tuple[object, list[str]]:
        """Change the arguments as the call has. Returns its result, and notes for the user."""
        near, outgoing, answer = self._near, self._outgoing, loads(reply[0])
        near.started(outgoing)
        if both := near.changed_meanwhile(outgoing, answer):
            raise CallFailed(
                f"{both[0].capitalize()} was changed here while the call changed it there, "
                "so none of the call's changes were applied. Give each call a copy of its own."
            )
        if remote := answer.remote.get(_RESULT):
            raise CallFailed(f"The result cannot be pickled ({remote.broken}).")
        token = answer.names.get(_RESULT)
        answer.names, answer.deleted, answer.remote = {VALUE: token} if token else {}, [], {}
        loader = _fill(near.receive(outgoing, answer), reply[1])
        outcome = near.apply(outgoing, answer, loader)
        if token and VALUE not in outcome.extras:
            raise CallFailed(
                f"The result cannot be loaded here ({loader.reaching_failures()[token]})."
            )
        return outcome.extras.get(VALUE), outcome.notes


def carry_out(
    request: Packed,
    shape: tuple[int, tuple[str, ...]],
    values: Mapping[Any, Any],
    client: Callable[[], Any],
) -> Packed:
    """`values` are the futures' results, by key."""
    namespace: dict[str, Any] = {"__name__": "__main__", "__builtins__": builtins}
    far = Far(Side(namespace, values.__getitem__, client, private_classes=True))
    try:
        loader = far.receive(loads(request[0]))
        assert not isinstance(loader, Trouble)
        if trouble := far.begin(_fill(loader, request[1])):
            raise RuntimeError(
                f"The call cannot be loaded here ({next(iter(trouble.failures.values()))})."
            )
        del loader
        args = [namespace[f"argument {place + 1}"] for place in range(shape[0])]
        kwargs = {name: namespace[f"argument {name}"] for name in shape[1]}
        try:
            namespace[_RESULT] = namespace[_FUNCTION](*args, **kwargs)
        except Exception as error:
            with contextlib.suppress(Exception):  # the error itself matters more
                setattr(error, CHANGES, _changes(far))
            raise
        return _changes(far)
    finally:
        namespace.clear()  # which the function's globals keep alive until a collection


def _changes(far: Far) -> Packed:
    devices.finish_work()
    survey = far.survey()
    return _pack(survey.answer, survey.chunks)

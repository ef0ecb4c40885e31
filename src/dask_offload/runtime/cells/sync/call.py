"""One `@offload` call whose arguments are changed in place. `Call` runs in the notebook, and
`carry_out` in the call's task. Both are the notebook's own copy of this package.
"""

from __future__ import annotations

import builtins
import pickle
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...task import REQUEUE_MARK
from . import errors, kinds
from .form import Side, reason, type_name
from .kinds import devices
from .loading import Loader, loads
from .local_end import LocalEnd
from .messages import BARE_ERROR, ERROR, EXTRAS, VALUE, Answer, Request, Trouble
from .names import Uses, Wanted
from .object_table import Chunks, each_chunk
from .remote_end import RemoteEnd

#: Where a call raises, its task fails with a plain error that has the reply in this attribute.
REPLY = "_offload_reply"

_FUNCTION, _RESULT = "the function", "the result"
_LONGEST_TEXT = 1000  # Dask swaps an error that has a much longer one for another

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
        self._local_end = LocalEnd(side, lambda name, _: name == "get_ipython")
        arguments = {f"argument {place}": each for place, each in enumerate(args, 1)}
        arguments |= {f"argument {name}": each for name, each in kwargs.items()}
        extras = {_FUNCTION: function, **arguments}
        # The function is among what comes back for the sake of `self`, where it is a method.
        owners = [_FUNCTION] if hasattr(function, "__self__") else []
        wanted = Wanted(Uses(), bring=[*arguments, *owners, _RESULT], extras=extras)
        self._outgoing = self._local_end.prepare(wanted)
        self._outgoing.request.limit = self._outgoing.request.room  # for its error
        self.request = _pack(self._outgoing.request, self._outgoing.chunks)
        self.shape = len(args), tuple(kwargs)

    def finish(self, reply: Packed) -> tuple[object, BaseException | None, list[str]]:
        """Change the arguments as the call has. Returns its result, its error, and notes."""
        local_end, outgoing, answer = self._local_end, self._outgoing, loads(reply[0])
        local_end.started(outgoing)
        if both := local_end.changed_meanwhile(outgoing, answer):
            raise CallFailed(
                f"{both[0].capitalize()} was changed here while the call changed it there, "
                "so none of the call's changes were applied. Give each call a copy of its own."
            )
        if remote := answer.remote.get(_RESULT):
            raise CallFailed(f"The result cannot be pickled ({remote.broken}).")
        token = answer.names.get(_RESULT)
        answer.names = {name: answer.names[name] for name in EXTRAS if name in answer.names}
        answer.names.update({VALUE: token} if token else {})
        answer.deleted, answer.remote = [], {}
        loader = _fill(local_end.receive(outgoing, answer), reply[1])
        outcome = local_end.apply(outgoing, answer, loader)
        if outcome is None:
            raise CallFailed(outgoing.failure[0].upper() + outgoing.failure[1:])
        if outcome.failure:
            raise CallFailed(outcome.failure)
        if token and VALUE not in outcome.extras:
            raise CallFailed(
                f"The result cannot be loaded here ({loader.reaching_failures()[token]})."
            )
        raised = outcome.extras.get(ERROR)
        return outcome.extras.get(VALUE), raised and errors.from_history(raised), outcome.notes


def carry_out(
    request: Packed,
    shape: tuple[int, tuple[str, ...]],
    values: Mapping[Any, Any],
    client: Callable[[], Any],
) -> Packed:
    """`values` are the futures' results, by key."""
    kinds.watch_libraries()
    namespace: dict[str, Any] = {"__name__": "__main__", "__builtins__": builtins}
    remote_end = RemoteEnd(Side(namespace, values.__getitem__, client, private_classes=True))
    try:
        loader = remote_end.receive(loads(request[0]))
        assert not isinstance(loader, Trouble)
        if trouble := remote_end.begin(_fill(loader, request[1])):
            raise RuntimeError(
                f"The call cannot be loaded here ({next(iter(trouble.failures.values()))})."
            )
        del loader
        args = [namespace[f"argument {place + 1}"] for place in range(shape[0])]
        kwargs = {name: namespace[f"argument {name}"] for name in shape[1]}
        try:
            namespace[_RESULT] = namespace[_FUNCTION](*args, **kwargs)
        except BaseException as error:
            if _steers_the_task(error):
                raise
            carrier = _carrier(remote_end, error)
            for link in errors.chain(error):  # its frames would keep the call's tensors
                traceback.clear_frames(link.__traceback__)
        else:
            return _changes(remote_end)
        raise carrier  # only here, or it would have the error as its context
    finally:
        namespace.clear()  # which the function's globals keep alive until a collection


def _steers_the_task(error: BaseException) -> bool:
    """Such an error is meant for Dask or for us, and not for the caller."""
    home, name = type(error).__module__, type_name(error)
    is_ours = home.startswith("dask_offload") and name == "Interrupted"
    is_dasks = home.startswith("distributed") and name == "Reschedule"
    is_exit = isinstance(error, SystemExit | KeyboardInterrupt)  # the worker turns it into an error
    return is_ours or is_dasks or is_exit or repr(error).startswith(REQUEUE_MARK)


def _carrier(remote_end: RemoteEnd, error: BaseException) -> Exception:
    """Dask's pickle of the error itself would have a copy of the notebook's class, or fail."""
    histories = {ERROR: errors.history(error), BARE_ERROR: errors.history(errors.bare(error))}
    carrier = RuntimeError(f"{type_name(error)}: {errors.text_of(error)}"[:_LONGEST_TEXT])
    try:
        setattr(carrier, REPLY, _changes(remote_end, histories))
    except Exception as cause:  # as after an error that broke the GPU's context
        carrier.args = (f"{carrier} (no change to the arguments came home: {reason(cause):.200})",)
    return carrier.with_traceback(error.__traceback__)


def _changes(remote_end: RemoteEnd, extras: Mapping[str, Any] | None = None) -> Packed:
    devices.finish_work()
    survey = remote_end.survey(extras)
    return _pack(survey.answer, survey.chunks)

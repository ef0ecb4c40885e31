"""Widgets' connections to the browser, by way of the notebook. Runs in the remote kernel."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from ..dialogue import CommMessage
from ..sync.names import Uses, scan

#: Says that the kernel now has a copy of one of the notebook's widgets.
ADOPTED = "adopted"


def _comm() -> Any:
    return importlib.import_module("comm")


def install(send: Callable[[object], None], kernel: Any) -> None:
    """Once the package `comm` has been imported."""

    def publish_msg(
        comm: Any,
        kind: str,
        data: Any = None,
        metadata: Any = None,
        buffers: Any = None,
        **keys: Any,
    ) -> None:
        copies = [bytes(each) for each in buffers or ()]
        send(CommMessage(kind, comm.comm_id, {"data": data or {}, **keys}, metadata, copies))

    members = {"publish_msg": publish_msg, "kernel": kernel, "__del__": lambda _: None}
    _comm().create_comm = type("Comm", (_comm().base_comm.BaseComm,), members)
    kernel.comm_manager = _comm().get_comm_manager()


def adopt(comm_id: str) -> Any:
    """The connection of a widget that the browser has already."""
    comm = _comm().create_comm(comm_id=comm_id, primary=False)
    _comm().get_comm_manager().register_comm(comm)
    comm.publish_msg(ADOPTED)
    return comm


def handle(event: CommMessage) -> None:
    """Pass on what the browser has sent."""
    if comm := _comm().get_comm_manager().comms.get(event.comm):
        buffers = [memoryview(each) for each in event.buffers]
        comm.handle_msg({"content": event.content, "metadata": event.metadata, "buffers": buffers})


def callbacks(namespace: dict[str, Any]) -> Uses | None:
    """What the user's code that widgets may call uses. None where there is no such code."""
    if "comm" not in sys.modules:
        return None
    handlers = [comm._msg_callback for comm in _comm().get_comm_manager().comms.values()]
    uses, _ = scan(handlers, namespace, lambda _: False, set())
    return uses if uses.has_code else None

"""Show what a remote kernel prints and displays, as if it were this one's. In the user's kernel."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ...runtime.cells.dialogue import (
    Clear,
    CommMessage,
    Display,
    Logged,
    Magic,
    Note,
    Text,
    Traceback,
)
from ...runtime.cells.remote.comms import ADOPTED
from ...runtime.cells.state import handlers
from .. import notebook
from ..output import say

_FORWARDS = "_offload_forwards"


def _comms() -> Any:
    return importlib.import_module("comm")


def widget_of(comm: Any) -> Any:
    return getattr(comm._msg_callback, "__self__", None)


class Outlet:
    """Where the running cell's output goes, whatever a later one does to the streams."""

    def __init__(self, shell: Any) -> None:
        self.cell, self.display_pub = notebook.cells().current, shell.display_pub
        self.stdout, self.stderr = sys.stdout, sys.stderr


class Screen:
    """`on_event` gets what the browser sends to a widget that the remote kernel has too."""

    def __init__(self, shell: Any, on_event: Callable[[CommMessage], object]) -> None:
        self._shell, self._on_event = shell, on_event
        self.wants_text = True
        self.has_new_widgets = False
        self.traceback: Traceback | None = None  # that the latest cell has shown
        self._apart: Outlet | None = None
        self._cell, self._is_muted = 0, False
        self.moved: list[tuple[Any, list[str]]] = []  # widgets' connections, and what has changed
        self.shared: weakref.WeakSet[Any] = weakref.WeakSet()  # those that both sides have

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    def begin_cell(self, apart: Outlet | None = None) -> None:
        """`apart` is that of a background cell."""
        self._cell, self._apart = apart.cell if apart else notebook.cells().current, apart
        self.traceback, self.has_new_widgets = None, False

    def show_later(self, message: object) -> None:
        """From any thread: under the cell that last ran there."""
        with contextlib.suppress(Exception):  # nobody is there to catch it
            notebook.cells().context(self._cell).run(self.show, message)

    def show(self, message: object) -> bool:
        """Returns whether it was something to show."""
        streams, display = self._apart or sys, (self._apart or self._shell).display_pub
        match message:
            case Text() | Logged() | Display() | Clear() | Traceback() | Magic() if self._is_muted:
                pass
            case Magic(name, line):
                self._run_magic(name, line)
            case Text(stream, text):
                if self.wants_text:
                    getattr(streams, stream).write(text)
                if not notebook.in_kernel():  # which sends it in its own good time
                    getattr(streams, stream).flush()
            case Note(text):
                say(text)
            case Logged(fields):
                if self.wants_text:
                    handlers.deliver(fields)
            case Display("result", data, metadata) if self._has_prompt():
                self._show_result(data, metadata)
            case Display(kind, data, metadata, transient):
                display.publish(
                    data, metadata=metadata, transient=transient, update=kind == "update"
                )
            case Clear(wait):
                display.clear_output(wait)
            case Traceback(name, text, lines):
                self.traceback = message
                self._shell._showtraceback(type(error := named_error(name, text)), error, lines)
            case CommMessage():
                if notebook.in_kernel():
                    self._pass_to_browser(message)
            case _:
                return False
        return True

    def _has_prompt(self) -> bool:
        return sys.displayhook is self._shell.displayhook and not self._apart

    def _run_magic(self, name: str, line: str) -> None:
        try:
            self._shell.extension_manager.load_extension(name)
            self._shell.find_line_magic(name)(line)  # its variables have been filled in
        except Exception as error:  # the cell goes on there
            say(f"%{name} runs in the notebook, where it failed: {error!r}")

    def _show_result(self, data: dict[str, Any], metadata: Any) -> None:
        hook = self._shell.displayhook
        hook.start_displayhook()
        hook.write_output_prompt()
        hook.write_format_data(data, metadata)
        hook.log_output(data)
        hook.finish_displayhook()

    def _pass_to_browser(self, message: CommMessage) -> None:
        sys.stdout.flush()  # an Output widget catches what comes between two of its messages
        sys.stderr.flush()
        parts = {**message.content, "metadata": message.metadata, "buffers": message.buffers}
        if message.kind == "comm_open":
            self._forward(_comms().create_comm(comm_id=message.comm, **parts))
        elif comm := _comms().get_comm_manager().comms.get(message.comm):
            if message.kind == ADOPTED:
                self._forward(comm)
            else:
                if (data := message.content.get("data", {})).get("method") == "update":
                    self.moved.append((comm, list(data.get("state", ()))))
                (comm.send if message.kind == "comm_msg" else comm.close)(**parts)

    def adopt(self, comm_id: str) -> Any:
        """The connection for a widget that comes home."""
        comm = _comms().get_comm_manager().comms.get(comm_id)
        return comm or _comms().create_comm(comm_id=comm_id, primary=False)

    def tell_of_moves(self) -> None:
        """From now on, the remote kernel's callbacks hear what the notebook's code does too."""
        for comm in list(self.shared) if self.shared else ():
            if hasattr(widget := widget_of(comm), "observe"):
                self.shared.discard(comm)
                widget.observe(self._pass_move)

    def _pass_move(self, change: Any) -> None:
        widget, name = change.owner, change.name
        is_from_code = name in widget.keys and name not in widget._property_lock
        if is_from_code and widget.comm and threading.current_thread() is threading.main_thread():
            data = {"method": "update", "state": widget.get_state(name), "buffer_paths": []}
            widget._trait_values[name] = change.old  # which the observers there must find
            try:
                self._on_event(CommMessage("comm_msg", widget.model_id, {"data": data}, {}))
            finally:
                widget._trait_values[name] = change.new

    def _forward(self, comm: Any) -> None:
        self.has_new_widgets = True
        if self in vars(comm).setdefault(_FORWARDS, []):
            return
        getattr(comm, _FORWARDS).append(self)
        self.shared.add(comm)
        handle_here = comm.handle_msg

        def handle_on_both_sides(message: dict[str, Any]) -> None:
            # Each side's observers must find the old values, though the first brings the new home.
            values = getattr(widget_of(comm), "_trait_values", {})
            named = message["content"].get("data", {}).get("state", ())
            old = {name: values[name] for name in named if name in values}
            buffers = [bytes(each) for each in message.get("buffers") or ()]
            self._on_event(CommMessage("comm_msg", comm.comm_id, message["content"], {}, buffers))
            values.update(old)
            handle_here(message)

        comm.handle_msg = handle_on_both_sides


def named_error(name: str, text: str) -> Exception:
    """Stands for an error that stays in the remote kernel."""
    error: Exception = type(name, (Exception,), {})(text)
    return error

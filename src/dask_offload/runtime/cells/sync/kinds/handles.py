"""Objects that stand for something outside the process: files, futures, widgets. For both sides."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..form import SIDE, Form, Role, Side, StandIn, Step


def _open(path: str, name: Any, mode: str, encoding: str | None, errors: str | None) -> Any:
    file: Any = Path(path).open(mode, encoding=encoding, errors=errors)  # noqa: SIM115
    getattr(file, "buffer", file).raw.name = name
    return file


def _closed(name: Any, mode: str, encoding: str | None) -> Any:
    file = _open(os.devnull, name, mode.replace("x", "w"), encoding, None)
    file.close()
    return file


def _seek(file: Any, position: int) -> None:
    file.seek(position)


def _file(file: Any, _: Side) -> Form:
    """One that is only read is opened again, at the same place. Two writers would garble theirs."""
    for name in ("stdout", "stderr", "stdin", "__stdout__", "__stderr__"):
        if file is getattr(sys, name):
            return Form((getattr, sys, name))
    encoding = getattr(file, "encoding", None)
    if file.closed:
        return Form((_closed, getattr(file, "name", ""), getattr(file, "mode", "r"), encoding))
    raw = getattr(getattr(file, "buffer", file), "raw", None)
    is_file = type(raw) is io.FileIO and isinstance(file.name, str | os.PathLike)
    if not is_file or file.writable() or not file.seekable():
        raise pickle.PicklingError("it is a stream, or a file that is open for writing")
    path = os.path.abspath(file.name)  # noqa: PTH100
    if not os.path.samestat(os.stat(path), os.fstat(file.fileno())):  # noqa: PTH116
        raise pickle.PicklingError(f"it is an open file that is no longer at {path}")
    build = (_open, path, file.name, file.mode, encoding, getattr(file, "errors", None))
    return Form(build, (_seek, file.tell()))


def _stream(stream: Any, _: Side) -> Form:
    for name in ("stdout", "stderr"):
        if stream is getattr(sys, name):
            return Form((getattr, sys, name))
    raise pickle.PicklingError("it is a stream of the kernel")


def _future_here(side: Side, key: Any) -> Any:
    assert side.future is not None
    return side.future(key)


def _client_here(side: Side) -> Any:
    assert side.client is not None
    return side.client()


def _future(future: Any, side: Side) -> Form:
    if side.check_dask:
        side.check_dask(future)
    return Form((_future_here, SIDE, future.key), role=Role.FUTURE)


def _client(client: Any, side: Side) -> Form:
    if side.check_dask:
        side.check_dask(client)
    return Form((_client_here, SIDE))


def _new_widget(side: Side, cls: Any, model: str) -> Any:
    """A second kernel object for the same model in the browser, so both sides can move it."""
    if side.adopt_comm is None:
        return StandIn("a widget works in an offloaded cell, but not in a task")
    widget = cls.__new__(cls)
    widget.comm = side.adopt_comm(model)
    widget._model_id = model
    for name in ("_click_handlers", "_submission_callbacks"):  # which `__init__` would make
        setattr(widget, name, sys.modules["ipywidgets"].CallbackDispatcher())
    return widget


def _fill_widget(widget: Any, names: tuple[str, ...], values: tuple[Any, ...]) -> None:
    # Past the observers and the browser, which have heard of each change already.
    widget._trait_values.update(zip(names, values, strict=True))


def _widget(widget: Any, _: Side) -> Form:
    if widget.comm is None:
        raise pickle.PicklingError("it is a widget that has been closed")
    names = tuple(sorted(widget._trait_values.keys() - {"comm", "log", "_msg_callbacks"}))
    values = tuple(widget._trait_values[name] for name in names)
    return Form((_new_widget, SIDE, type(widget), widget.model_id), (_fill_widget, names, values))


def _spent_generator() -> Any:
    nothing: list[int] = []
    generator = (each for each in nothing)
    generator.close()
    return generator


def _generator(generator: Any, _: Side) -> Form:
    if generator.gi_frame is not None:
        raise pickle.PicklingError("it is a generator that has not ended")
    return Form((_spent_generator,))


def _shell_here(side: Side) -> Any:
    return side.namespace["get_ipython"]()


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    **dict.fromkeys(
        ("_io.TextIOWrapper", "_io.BufferedReader", "_io.BufferedWriter", "_io.BufferedRandom"),
        _file,
    ),
    "builtins.generator": _generator,
    "ipykernel.OutStream": _stream,
    "distributed.Future": _future,
    "distributed.Client": _client,
    "ipywidgets.Widget": _widget,
    "IPython.InteractiveShell": lambda *_: Form((_shell_here, SIDE)),
}

INLINE: dict[str, Callable[[Any, Side], Step] | None] = {}

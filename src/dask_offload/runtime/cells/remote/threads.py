"""The threads that a cell leaves running the user's code. Runs in the remote kernel."""

from __future__ import annotations

import dis
import sys
import threading
import traceback
import types
from collections.abc import Iterable
from typing import Any

from ...wording import names_in_words
from ..sync import names
from ..sync.walk import is_code

_ATOMS = (int, float, str, bool, type(None))

_needed: dict[threading.Thread, dict[str, Any]] = {}


def needed_code() -> dict[str, Any]:
    """The modules, functions and classes that they use, which later cells must not hide."""
    for thread in [each for each in _needed if not each.is_alive()]:
        del _needed[thread]
    return {name: value for each in _needed.values() for name, value in each.items()}


def _work_of(thread: threading.Thread, namespace: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """The notebook's code that it runs or is about to, and the objects that this code has."""
    top = sys._current_frames().get(thread.ident or 0)
    frames = [f for f, _ in (traceback.walk_stack(top) if top else ()) if f.f_globals is namespace]
    target = getattr(thread, "_target", None) or getattr(thread, "function", None) or thread.run
    if not frames and getattr(target, "__globals__", None) is not namespace:
        return [], []
    codes = [frame.f_code for frame in frames] or [target.__code__]
    arguments = (getattr(thread, name, None) for name in ("_args", "_kwargs", "args", "kwargs"))
    return codes, [target, *arguments, *(v for frame in frames for v in frame.f_locals.values())]


def _assigned(code: types.CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"}


def _variables_of(thread: threading.Thread, namespace: dict[str, Any]) -> set[str]:
    codes, held = _work_of(thread, namespace)
    variables = [(n, v) for n, v in namespace.items() if not (is_code(v) or n.startswith("_"))]
    data = {id(v): n for n, v in variables if type(v) not in _ATOMS and v is not thread}
    found = {name for code in codes for name in _assigned(code)}
    found |= {data[id(each)] for each in held if id(each) in data}
    used, seen = {name for code in codes for name in names.of_code(code).sure}, set[int]()
    code_used: dict[str, Any] = {}
    while held or used:
        values = {name: namespace[name] for name in used & namespace.keys() - code_used.keys()}
        code_used |= {name: value for name, value in values.items() if is_code(value)}
        found |= values.keys() - code_used.keys()
        held += [value for value in values.values() if is_code(value)]
        uses, known = names.scan(held, namespace, lambda value: id(value) in data, seen)
        found |= {data[id(each)] for each in known}
        held, used = [], uses.sure
    if codes:
        _needed[thread] = code_used
    return found


def why_wrong(threads: Iterable[threading.Thread], namespace: dict[str, Any]) -> str | None:
    """The two sides exchange variables only around a cell, so a thread must not go on with one."""
    for thread in threads:
        if variables := _variables_of(thread, namespace):
            return (
                f"The thread {thread.name} goes on in the remote kernel with "
                f"{names_in_words(sorted(variables))}, where later cells would not see what it "
                "does. What the cell had done is kept. Join the thread in the cell that starts "
                "it, or start it in a local cell."
            )
    return None

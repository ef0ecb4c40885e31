"""Make a traceback show the user's code, and none of ours. Runs in the user's kernel or script.

tblib rebuilds each remote frame as a module that begins on the failing line. IPython then shows no
function name, and points at the wrong line of the cell.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar, cast

from ..model.errors import OffloadError

E = TypeVar("E", bound=BaseException)
F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_TBLIB_MARK = "__traceback_maker"
# Our own files: here, and in the copy that a cluster runs.
_OURS = (f"{Path(__file__).parents[1]}/", "/lib/dask_offload_runtime/")


def _first_line(filename: str, function: str, line: int) -> int:
    if function == "<module>":
        return 1
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return line
    starts = [
        min(each.lineno for each in (node, *node.decorator_list))
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        and node.name == function
        and node.lineno <= line <= (node.end_lineno or line)
    ]
    return max(starts, default=line)


def _rebuilt(entry: TracebackType) -> TracebackType:
    stub, line = entry.tb_frame.f_code, entry.tb_lineno
    if _TBLIB_MARK not in stub.co_names:
        return entry
    first = _first_line(stub.co_filename, stub.co_name, line)
    tree = ast.parse("raise RuntimeError")
    for node in ast.walk(tree.body[0]):  # no columns, so that none is underlined wrongly
        node.__dict__.update(col_offset=-1, end_col_offset=-1)
    code = compile(ast.increment_lineno(tree, line - first), stub.co_filename, "exec")
    code = code.replace(co_firstlineno=first, co_name=stub.co_name)
    if hasattr(code, "co_qualname"):
        code = code.replace(co_qualname=stub.co_name)
    try:
        exec(code, dict(entry.tb_frame.f_globals), {})
    except RuntimeError as raised:
        return (raised.__traceback__ and raised.__traceback__.tb_next) or entry
    return entry


def _restored(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry:
        code = entry.tb_frame.f_code
        if not any(folder in code.co_filename for folder in _OURS):
            entries.append(entry)
        entry = entry.tb_next
    for each in map(_rebuilt, reversed(entries)):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def restore(error: E) -> E:
    """Mend the tracebacks of an error and its causes in place, and drop our own frames."""
    from ..runtime.cells.sync.errors import chain

    for link in chain(error):
        link.with_traceback(_restored(link.__traceback__))
    return error


def without_our_frames(function: F) -> F:
    """Decorate what users call, so that an `OffloadError` comes from their own line."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return function(*args, **kwargs)
        except OffloadError as error:
            error.__traceback__, error.__suppress_context__ = None, True
            raise
        except BaseException as error:
            # Not by assignment, which an error that is a frozen dataclass refuses.
            error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
            raise

    return cast(F, call)


def all_without_our_frames(kind: C) -> C:
    """`without_our_frames` for each public method and property of a class."""
    for name, member in list(vars(kind).items()):
        if name.startswith("_") and name not in ("__enter__", "__exit__"):
            continue
        if inspect.isfunction(member):
            setattr(kind, name, without_our_frames(member))
        elif isinstance(member, property) and member.fget:
            setattr(kind, name, property(without_our_frames(member.fget)))
    return kind

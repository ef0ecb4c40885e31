"""Make a task's traceback read like one raised here. Runs in the user's kernel or script.

tblib rebuilds each remote frame as a module that begins on the failing line. IPython then shows no
function name, and points at the wrong line of the cell.
"""

from __future__ import annotations

import ast
import linecache
from pathlib import Path
from types import TracebackType
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

_TBLIB_MARK = "__traceback_maker"
# Our own frames, by file and function. Older clusters have `interrupting` in place of `entry`.
_PLUMBING = {
    ("entry", "call"),
    ("interrupting", "call"),
    ("remote", "offloaded"),
    ("dask_client", "watched"),
}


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
        if (Path(code.co_filename).stem, code.co_name) not in _PLUMBING:
            entries.append(entry)
        entry = entry.tb_next
    for each in map(_rebuilt, reversed(entries)):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return entry


def restore(error: E) -> E:
    """Mend the tracebacks of an error and its causes in place, and drop our own frames."""
    link: BaseException | None = error
    seen = set()
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.with_traceback(_restored(link.__traceback__))
        link = link.__cause__ or link.__context__
    return error

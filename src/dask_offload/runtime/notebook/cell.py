"""Run a `%%offload` cell on a worker. The notebook's side is `client/magic.py`."""

from __future__ import annotations

import ast
import contextlib
import importlib
import linecache
import pickle
import re
import subprocess
import sys
import traceback
from typing import Any

from tblib import pickling_support  # type: ignore[import-untyped]

from ..protocol.kernel import CellRan, CellRefused, RunCell
from ..protocol.wire import decode, encode
from ..task import REQUEUE_MARK
from . import display, variables

# They travel among the variables, under names that no variable can have.
VALUE = "the last value"
ERROR = "the error"

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}|\$([A-Za-z_]\w*)")


def evaluate(source: str, filename: str, namespace: dict[str, Any]) -> object:
    """Returns the value of the last line, if that is an expression."""
    body = ast.parse(source, filename).body
    last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
    exec(compile(ast.Module(body, []), filename, "exec", dont_inherit=True), namespace)
    if not isinstance(last, ast.Expr):
        return None
    return eval(compile(ast.Expression(last.value), filename, "eval", dont_inherit=True), namespace)


class _Shell:
    """As much of IPython as `!nvidia-smi` needs."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def _fill_in(self, match: re.Match[str]) -> str:
        try:
            return str(eval(match[1] or match[2], self._namespace))
        except Exception:
            return match[0]  # the shell's own, such as $HOME

    def _start(self, command: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            _PLACEHOLDER.sub(self._fill_in, command),
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )

    def system(self, command: str) -> None:
        with self._start(command) as process:
            try:
                sys.stdout.writelines(process.stdout or ())
            except BaseException:
                process.kill()
                raise

    def getoutput(self, command: str) -> list[str]:
        return self._start(command).communicate()[0].splitlines()


def run(request: bytes) -> bytes:
    """Bytes both ways, so that Dask and the scheduler unpickle none of the user's values."""
    return pickle.dumps(encode(_run(decode(RunCell, pickle.loads(request)))))


def _run(cell: RunCell) -> CellRan | CellRefused:
    source, filename, outputs = cell.source, cell.filename, cell.outputs
    display.draw_for_the_notebook()
    for module in cell.modules:
        with contextlib.suppress(Exception):  # the cell says so, if it does need it
            importlib.import_module(module)
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace: dict[str, Any] = {"__name__": "__main__", "display": display.display}
    namespace["get_ipython"] = lambda: _Shell(namespace)
    received, refused = variables.unpack(cell.inputs, namespace)
    if refused:
        return CellRefused(refused)
    namespace.update(received)
    before = dict(namespace)
    watched = [] if outputs is not None else list(received)
    fingerprints = {
        name: variables.fingerprint(received[name], namespace)
        for name in watched
        if not isinstance(received[name], variables.CODE)
    }

    ending, texts = _finish(source, filename, namespace)

    def has_changed(name: str) -> bool:
        if name not in before or namespace[name] is not before[name]:
            return not name.startswith("__")
        return name in fingerprints and (
            fingerprints[name] != variables.fingerprint(namespace[name], namespace)
        )

    names = list(filter(has_changed, list(namespace))) if outputs is None else outputs
    values = {name: namespace[name] for name in names if name in namespace}
    packed = variables.pack({**values, **ending}, namespace)
    if ERROR not in ending:
        packed.failures.update({n: "the cell did not assign it" for n in names if n not in values})
    return CellRan(packed.parcels, packed.failures, texts)


def _finish(
    source: str, filename: str, namespace: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The value or the error, and the same as text in case that cannot travel."""
    try:
        value = evaluate(source, filename, namespace)
        return {VALUE: value}, {VALUE: repr(value)}
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        if repr(error).startswith(REQUEUE_MARK):
            raise
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        pickling_support.install(error.with_traceback(frames))
        return {ERROR: error}, {ERROR: "".join(traceback.format_exception(error))}
    finally:
        display.show()

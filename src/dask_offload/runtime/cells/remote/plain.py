"""Run cells in an environment that has no IPython. Runs in the remote kernel."""

from __future__ import annotations

import ast
import inspect
import re
import subprocess
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any

from ...task import REQUEUE_MARK
from ..dialogue import Code, CommMessage, Traceback
from ..state.side_effects import SideEffects
from ..sync.loading import remember_source
from ..sync.names import explain_absence
from . import plain_display

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}|\$([A-Za-z_]\w*)")


class _Commands:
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

    def run_line_magic(self, name: str, *_: object) -> None:
        raise RuntimeError(
            f"%{name} needs IPython, which {sys.executable} lacks. Install it there."
        )

    run_cell_magic = run_line_magic


class Shell:
    """Python, `await`, `!commands`, `display` and Matplotlib's figures."""

    adopt_comm = None

    def __init__(self, main: types.ModuleType, send: Callable[[object], None]) -> None:
        sys.modules["__main__"], self._namespace, self._send = main, vars(main), send
        self._namespace["get_ipython"] = lambda: _Commands(self._namespace)
        self._namespace["display"] = plain_display.display
        plain_display.install(send)
        self._effects = SideEffects(self._namespace)

    async def run(self, code: Code) -> tuple[object, BaseException | None]:
        """The cell's value, and its error, which has been shown."""
        remember_source(code.filename, code.source)
        try:
            body = [*self._effects.visit(ast.parse(code.source, code.filename)).body]
            last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
            await self._evaluate(ast.Module(body, []), code.filename, "exec")
            if not isinstance(last, ast.Expr):
                return None, None
            value = await self._evaluate(ast.Expression(last.value), code.filename, "eval")
            if value is not None and not code.is_quiet:
                plain_display.show_result(value)
            return None if code.is_quiet else value, None
        except BaseException as error:
            if not repr(error).startswith(REQUEUE_MARK):
                explain_absence(error, code.absent)
                self._show(error)
            return None, error
        finally:
            plain_display.show()
            self._effects.end()

    async def _evaluate(self, tree: Any, filename: str, mode: str) -> object:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = compile(tree, filename, mode, flags, dont_inherit=True)
        value = eval(compiled, self._namespace)
        return await value if compiled.co_flags & inspect.CO_COROUTINE else value

    def _show(self, error: BaseException) -> None:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        lines = "".join(traceback.format_exception(error.with_traceback(frames))).splitlines()
        self._send(Traceback(type(error).__name__, str(error), lines))

    def handle(self, event: CommMessage, parent: Code) -> None:
        """Widgets need IPython."""

    def refresh_modules(self) -> None:
        """So does `%autoreload`."""

    def forget_error(self) -> None:
        """None is kept."""

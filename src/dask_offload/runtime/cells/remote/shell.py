"""The remote kernel's IPython shell, which shows everything in the notebook. Runs there."""

# mypy: allow-untyped-calls, allow-subclassing-any

from __future__ import annotations

import contextlib
import importlib
import os
import pdb
import sys
import types
from collections.abc import Callable
from typing import Any

from IPython.core import debugger, page
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from ... import modules
from ...importing import when_imported
from ...task import REQUEUE_MARK
from ..dialogue import Clear, Code, CommMessage, Display, Magic, Traceback
from ..state import own_modules
from ..state.side_effects import SideEffects
from ..sync.names import explain_absence
from . import comms

# As ipykernel sets them.
_VARIABLES = {"TERM": "xterm-color", "CLICOLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat"}
_INLINE_FIGURES = "module://matplotlib_inline.backend_inline"


class _Publisher(DisplayPublisher):
    shell: Any

    def publish(
        self,
        data: Any,
        metadata: Any = None,
        *_: Any,
        transient: Any = None,
        update: bool = False,
        **__: Any,
    ) -> None:
        self.shell.send(Display("update" if update else "display", data, metadata, transient))

    def clear_output(self, wait: bool = False) -> None:
        self.shell.send(Clear(wait))


class _ResultHook(DisplayHook):
    """It keeps no value: `Out` and `_` are the notebook's."""

    shell: Any

    def quiet(self) -> bool:
        return bool(self.shell.code and self.shell.code.is_quiet)

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        self.shell.send(Display("result", format_dict, md_dict))

    def _do_nothing(self, *_: Any) -> None:
        pass

    write_output_prompt = finish_displayhook = update_user_ns = log_output = _do_nothing
    check_for_underscore = _do_nothing


class _Compiler(CachingCompiler):
    """A cell has the file name that the notebook gave it, so tracebacks read alike."""

    code: Code | None = None

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        if self.code and transformed_code == self.code.source:
            return self.code.filename
        return str(super().get_code_name(raw_code, transformed_code, number))


class ZMQInteractiveShell(InteractiveShell):
    """Libraries take this name, `kernel` and `IPKernelApp` for the signs of a notebook."""

    send: Callable[[object], None]
    code: Code | None = None
    kernel: Any = None

    def enable_gui(self, gui: object = None) -> None:
        """A job has no screen, and inline figures need no event loop."""

    def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
        """A server that is started on the node has an address that the browser cannot reach."""
        __tracebackhide__ = True
        if magic_name == "tensorboard":
            return self.send(Magic(magic_name, self.var_expand(line, _stack_depth)))
        return super().run_line_magic(magic_name, line, _stack_depth + 1)

    def ask_exit(self) -> None:
        sys.exit()

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        error = sys.exc_info()[1]
        if not repr(error).startswith(REQUEUE_MARK):
            explain_absence(error, self.code.absent if self.code else {})
            super().showtraceback(*args, **kwargs)

    def _showtraceback(self, etype: Any, evalue: Any, stb: Any) -> None:
        self.send(Traceback(etype.__name__, str(evalue), stb))


class Shell:
    """Runs cells as ipykernel does."""

    def __init__(self, main: types.ModuleType, send: Callable[[object], None]) -> None:
        os.environ.update(_VARIABLES, MPLBACKEND=_INLINE_FIGURES)
        with contextlib.suppress(ImportError):  # tqdm takes this module for the sign of a notebook
            importlib.import_module("ipykernel.zmqshell")
        config = Config(HistoryManager={"enabled": False}, IPKernelApp={"name": "dask-offload"})
        self._shell: Any = ZMQInteractiveShell.instance(
            config=config,
            user_module=main,
            compiler_class=_Compiler,
            displayhook_class=_ResultHook,
            display_pub_class=_Publisher,
        )
        shell: Any = self._shell
        shell.builtin_trap.activate()  # a thread may call `display` between cells
        shell.send = send
        shell.ast_transformers.append(effects := SideEffects(vars(main)))
        shell.events.register("post_run_cell", effects.end)
        shell.kernel = types.SimpleNamespace(get_parent=self._parent, shell=shell)
        shell.display_formatter.active_types = shell.display_formatter.format_types
        shell.set_hook("show_in_pager", page.as_hook(page.display_page), 99)
        pdb.Pdb = debugger.Pdb = debugger.InterruptiblePdb  # type: ignore[misc,assignment]
        pdb.set_trace = debugger.set_trace
        when_imported("comm", lambda: comms.install(send, shell.kernel))
        self.adopt_comm = comms.adopt

    def _parent(self, channel: object = None) -> dict[str, Any]:
        return {"header": self._shell.code.parent} if self._shell.code else {}

    def refresh_modules(self) -> None:
        """Under `%autoreload`, values may arrive that need their module's new code."""
        if magics := self._shell.magics_manager.registry.get("AutoreloadMagics"):
            with contextlib.suppress(Exception):  # it says so itself, as the cell begins
                modules.revalidate(own_modules.loads if magics._reloader.enabled else ())
                magics._reloader.check()

    async def run(self, code: Code) -> tuple[object, BaseException | None]:
        """The cell's value, and its error, which has been shown."""
        shell, result = self._shell, None
        shell.code = shell.compile.code = code
        shell.execution_count = code.count
        getattr(shell.compile, "_filename_map", {}).update(code.counts)
        try:
            result = await shell.run_cell_async(code.source, transformed_cell=code.source)
        finally:
            shell.events.trigger("post_execute")
            shell.events.trigger("post_run_cell", result)
            shell.last_execution_result = None
        return result.result, result.error_before_exec or result.error_in_exec

    def handle(self, event: CommMessage, parent: Code) -> None:
        self._shell.code = parent
        comms.handle(event)

    def forget_error(self) -> None:
        """Its frames hold their variables."""
        vars(self._shell.InteractiveTB).pop("tb", None)

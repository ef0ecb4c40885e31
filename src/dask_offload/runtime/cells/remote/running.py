"""Run the user's code so that interrupts and prompts work as at home. In the remote kernel."""

from __future__ import annotations

import ast
import asyncio
import builtins
import contextlib
import getpass
import inspect
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from ..dialogue import Code, CommMessage, Heard, Prompt, Started
from .inbox import Inbox
from .output import Output

_LOOK_SECONDS = 0.25
_LAST_ERROR = ("last_exc", "last_type", "last_value", "last_traceback")


def _ignore(*_: object) -> None:
    """Not SIG_IGN, which child processes would inherit."""


def _awaits(code: Code) -> bool:
    if "await" not in code.source and "async" not in code.source:
        return False
    with contextlib.suppress(SyntaxError):
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return bool(compile(code.source, "", "exec", flags).co_flags & inspect.CO_COROUTINE)
    return False


class Runner:
    """`shell` is the `Shell` of `shell` or of `plain`."""

    run_ranks: Callable[[Code], tuple[object, BaseException | None]]

    def __init__(self, shell: Any, inbox: Inbox, output: Output) -> None:
        self._shell, self._inbox, self._output = shell, inbox, output
        self.is_running = self._is_background = False
        builtins.input = lambda prompt="": self._ask(str(prompt), is_password=False)
        getpass.getpass = lambda prompt="Password: ", stream=None: self._ask(
            prompt, is_password=True
        )
        signal.signal(signal.SIGURG, lambda *_: output.send(Heard(), wait=False))

    def _ask(self, prompt: str, *, is_password: bool) -> str:
        if not self.is_running or self._output.is_forked:
            raise EOFError("Only a running cell can ask for input.")
        if self._is_background or self._inbox.is_alone:
            raise EOFError("A cell in the background, or in ranks, cannot ask for input.")
        while not self._inbox.typed.empty():  # the answer to a prompt that was interrupted
            self._inbox.typed.get()
        self._output.send(Prompt(prompt, is_password))
        typed = self._inbox.typed.get()
        if typed.error:
            name, text = typed.error
            raise getattr(builtins, name, None) or type(name, (NotImplementedError,), {})(text)
        return typed.line

    async def run(
        self, code: Code | None, event: CommMessage | None
    ) -> tuple[object, BaseException | None, list[threading.Thread]]:
        """The value, the error, and the threads that it has left running."""
        outcome: tuple[object, BaseException | None] = None, None
        before, task = set(threading.enumerate()), asyncio.current_task()
        assert task is not None
        self._is_background = bool(code and (code.is_background or code.is_rank))

        def interrupt_or_cancel(*_: object) -> None:
            if asyncio.current_task() is task:
                raise KeyboardInterrupt
            task.get_loop().call_soon_threadsafe(task.cancel)

        if code and "debug" not in code.source and "'tb'" not in code.source:
            self._forget_error()
        try:
            try:
                awaits = code is not None and _awaits(code)
                signal.signal(
                    signal.SIGINT, interrupt_or_cancel if awaits else signal.default_int_handler
                )
                self._output.send(Started(), wait=False)
                if code:
                    self._inbox.go.get()
                    self.is_running = True
                if code and self._inbox.is_stopped:
                    raise KeyboardInterrupt
                if code and event:
                    self._shell.handle(event, code)
                elif code and code.ranks:
                    outcome = self.run_ranks(code)
                elif code:
                    outcome = await self._shell.run(code)
            finally:
                signal.signal(signal.SIGINT, _ignore)
        except BaseException as error:
            signal.signal(signal.SIGINT, _ignore)  # again: an interrupt may have come just before
            outcome = None, error
        sys.settrace(None)  # or a debugger would step on into our own code
        self.is_running = False
        return *outcome, [each for each in threading.enumerate() if each not in before]

    def wait_while(self, condition: Callable[[], object]) -> None:
        """Raises KeyboardInterrupt, as the cell would."""
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            while condition():
                time.sleep(_LOOK_SECONDS)
        finally:
            signal.signal(signal.SIGINT, _ignore)

    def _forget_error(self) -> None:
        for name in _LAST_ERROR:
            vars(sys).pop(name, None)
        self._shell.forget_error()

"""Processes that import Dask while the form is open, for the next start to take over.

Each runs `runtime/standby.py`. These calls block.
"""

import contextlib
import json
import os
import shlex
import socket
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypedDict

from ..batch import process
from ..batch.process import ProcessId

#: How long after the last `prepare` a standby is kept.
_KEEP_SECONDS = 120
_ORDER_SECONDS = 10
_MOST_EARLY_BYTES = 2**16


@dataclass(frozen=True)
class Recipe:
    """How a standby is started. It serves only a start whose own recipe is equal."""

    shell: str
    script: str  # it ends in a command that takes the socket's descriptor as one more word
    environment: Mapping[str, str]
    folder: Path


class Order(TypedDict):
    """The message that turns a standby into a scheduler or a Local job."""

    boot: list[str]  # the path of boot.py, and its arguments
    variables: dict[str, str]  # what the start's own script would have added
    argv: Sequence[str]  # with `environment`, how to start from scratch if Dask has changed
    environment: Mapping[str, str]


@dataclass
class _Standby:
    recipe: Recipe
    identity: ProcessId
    link: socket.socket
    early_output: IO[bytes]  # of the shell, the activation and the imports

    def obeys(self, order: Order, log: Path) -> bool:
        try:
            # Until it has greeted us, the shell may yet fail to start it.
            if not (self.link.recv(1, socket.MSG_DONTWAIT) and process.is_alive(self.identity)):
                return False
            self.link.settimeout(_ORDER_SECONDS)
            with process.open_log(log) as output:
                output.write(os.pread(self.early_output.fileno(), _MOST_EARLY_BYTES, 0))
                output.flush()
                socket.send_fds(self.link, [b"+"], [output.fileno()])
            self.link.sendall(json.dumps(order).encode())
        except OSError:
            return False
        self._let_go()
        return True

    def _let_go(self) -> None:
        self.link.close()
        self.early_output.close()

    def end(self) -> None:
        self._let_go()
        process.reap(self.identity)


class Standbys:
    """The waiting standbys. There is at most one for each role, however often the form changes."""

    def __init__(self) -> None:
        self._waiting: dict[str, _Standby] = {}
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def prepare(self, recipes: Mapping[str, Recipe]) -> None:
        """Have a standby for each of these recipes, by role, and end all others."""
        with self._lock:
            for role, standby in list(self._waiting.items()):
                if standby.recipe != recipes.get(role):
                    self._waiting.pop(role).end()
            for role in recipes.keys() - self._waiting.keys():
                with contextlib.suppress(OSError, ValueError):  # the start itself will say why
                    self._waiting[role] = _spawn(recipes[role])
            if self._timer:
                self._timer.cancel()
            if self._waiting:
                self._timer = threading.Timer(_KEEP_SECONDS, self.dismiss)
                self._timer.daemon = True
                self._timer.start()

    def dismiss(self) -> None:
        """End every standby."""
        self.prepare({})

    def take(self, role: str, recipe: Recipe, order: Order, log: Path) -> ProcessId | None:
        """Hand the order to a matching standby, and return its process.

        None means that the caller must start a process of its own.
        """
        with self._lock:
            if role not in self._waiting or self._waiting[role].recipe != recipe:
                return None
            standby = self._waiting.pop(role)
        if standby.obeys(order, log):
            return standby.identity
        standby.end()
        return None


def _spawn(recipe: Recipe) -> _Standby:
    ours, theirs = socket.socketpair()
    with theirs, contextlib.ExitStack() as on_failure:
        on_failure.enter_context(ours)
        output = on_failure.enter_context(tempfile.TemporaryFile())
        argv = [*shlex.split(recipe.shell), "-c", f"{recipe.script} {theirs.fileno()}"]
        identity = process.spawn(argv, recipe.environment, recipe.folder, output, [theirs.fileno()])
        on_failure.pop_all()
    return _Standby(recipe, identity, ours, output)

"""Find the system of each `kind` of cluster. Its code is loaded when it is first needed.

Runs in the Jupyter server, and in `dask offload doctor`.
"""

import os
import shutil
from collections.abc import Collection
from functools import cache
from importlib import import_module

from ..model.settings import Settings
from ..model.spec import Kind
from ..model.systems import SYSTEMS
from .commands import path_of
from .environment import PRIVATE, THIS_HOST
from .host import Host
from .ssh import SubmitHost
from .system import BatchConnection, BatchSystem, Connection, System


@cache
def system_of(kind: Kind) -> System:
    module = ".local" if kind == "local" else f".{kind}.system"
    system: System = import_module(module, __package__).SYSTEM
    return system


def batch_system_of(kind: Kind | None) -> BatchSystem:
    """Local, and a profile without a kind, may hold options that were written for Slurm."""
    system = system_of(kind if kind and kind != "local" else "slurm")
    assert isinstance(system, BatchSystem)
    return system


def batch_systems() -> list[BatchSystem]:
    """Slurm, and any other system in one of whose jobs this process runs."""
    around = (kind for kind, known in SYSTEMS.items() if known.job_variable in os.environ)
    return list(dict.fromkeys(map(batch_system_of, (None, *around))))


def kept_from_cells(kind: Kind, settings: Settings) -> tuple[list[str], list[str]]:
    """Patterns of the variables that do not go with an offloaded cell, and of the exceptions."""
    systems = dict.fromkeys([*batch_systems(), batch_system_of(kind)])
    steering = (pattern for system in systems for pattern in system.variables.steering)
    return [*PRIVATE, *steering, *THIS_HOST, *settings.drop_variables], settings.keep_variables


def _signs(settings: Settings) -> list[str]:
    return [path_of(command, settings) for known in SYSTEMS.values() for command in known.commands]


def _kinds_with(programs: Collection[str], settings: Settings) -> list[Kind]:
    return [
        kind
        for kind, known in SYSTEMS.items()
        if all(path_of(command, settings) in programs for command in known.commands)
    ]


def kinds_here(settings: Settings) -> list[Kind]:
    """The batch systems whose commands this machine has. It blocks."""
    return _kinds_with([*filter(shutil.which, _signs(settings))], settings)


class Connections:
    """One server's connection to each system."""

    def __init__(self, settings: Settings, host: str) -> None:
        self._settings = settings
        self._host = (SubmitHost if settings.submit_host else Host)(settings, host)
        self._made: dict[Kind, Connection] = {}

    async def kinds(self) -> list[Kind]:
        """The batch systems whose commands are found, also on `submit_host`. Raises BatchError."""
        return _kinds_with(await self._host.find(_signs(self._settings)), self._settings)

    def to(self, kind: Kind) -> Connection:
        if kind not in self._made:
            self._made.setdefault(kind, system_of(kind).connect(self._settings, self._host))
        return self._made[kind]

    def to_batch(self, kind: Kind) -> BatchConnection:
        connection = self.to(kind)
        assert isinstance(connection, BatchConnection)
        return connection

    async def close(self) -> None:
        await self._host.close()

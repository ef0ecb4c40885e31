"""Find the system of each `kind` of cluster. Its code is loaded when it is first needed.

Runs in the Jupyter server, and in `dask offload doctor`.
"""

from functools import cache
from importlib import import_module

from ..model.settings import Settings
from ..model.spec import Kind
from .system import BatchConnection, BatchSystem, Connection, System

#: The module of each kind, which has its `SYSTEM`.
_MODULES: dict[Kind, str] = {"local": ".local", "slurm": ".slurm.system"}
BATCH_KINDS: list[Kind] = [kind for kind in _MODULES if kind != "local"]


@cache
def system_of(kind: Kind) -> System:
    system: System = import_module(_MODULES[kind], __package__).SYSTEM
    return system


def batch_system_of(kind: Kind | None) -> BatchSystem:
    """Local, and a profile without a kind, may hold options that were written for Slurm."""
    system = system_of(kind if kind and kind != "local" else "slurm")
    assert isinstance(system, BatchSystem)
    return system


def batch_systems() -> list[BatchSystem]:
    return [batch_system_of(kind) for kind in BATCH_KINDS]


class Connections:
    """One server's connection to each system."""

    def __init__(self, settings: Settings, host: str) -> None:
        self._settings, self._host = settings, host
        self._made: dict[Kind, Connection] = {}

    def to(self, kind: Kind) -> Connection:
        if kind not in self._made:
            self._made.setdefault(kind, system_of(kind).connect(self._settings, self._host))
        return self._made[kind]

    def to_batch(self, kind: Kind) -> BatchConnection:
        connection = self.to(kind)
        assert isinstance(connection, BatchConnection)
        return connection

    async def close(self) -> None:
        for kind in self._made.keys() & BATCH_KINDS:
            await self.to_batch(kind).close()

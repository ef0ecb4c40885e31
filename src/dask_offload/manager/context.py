"""What every cluster of one Jupyter server shares."""

from dataclasses import dataclass, field
from logging import Logger, LoggerAdapter
from pathlib import Path
from typing import Any

from ..batch.kinds import Connections
from ..model.settings import Settings
from .standbys import Standbys
from .store import Store


@dataclass(frozen=True)
class ServerContext:
    """This server's identity, and the settings and services that its clusters share."""

    name: str
    holder: str  # this server, as another one names it to the user
    working_directory: Path
    settings: Settings
    store: Store
    connections: Connections
    log: "Logger | LoggerAdapter[Any]"
    is_private: bool = False  # a client has started it, and it stays while a cluster runs
    standbys: Standbys = field(default_factory=Standbys)

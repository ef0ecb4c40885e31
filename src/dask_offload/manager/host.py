"""What every cluster of one Jupyter server shares."""

from dataclasses import dataclass
from logging import Logger, LoggerAdapter
from pathlib import Path
from typing import Any

from ..model.settings import Settings
from ..slurm.queue import Queue
from .store import Store


@dataclass(frozen=True)
class Host:
    name: str
    holder: str  # this server, as another one names it to the user
    working_directory: Path
    settings: Settings
    store: Store
    queue: Queue
    log: "Logger | LoggerAdapter[Any]"

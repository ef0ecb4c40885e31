"""Slurm's commands, and its words for a lack of answer."""

import re

from ...model.settings import Settings
from ..commands import Commands
from ..host import Host
from .environment import VARIABLES

_OUT_OF_REACH = re.compile(
    r"unable to contact slurm|socket timed out|zero bytes were transmitted|connection refused"
    r"|transport endpoint|communication connection failure|unexpected message received"
    r"|standby mode|protocol authentication error|temporarily unavailable|try again",
    re.IGNORECASE,
)


class Slurm(Commands):
    """Runs Slurm's commands."""

    def __init__(self, settings: Settings, host: Host) -> None:
        super().__init__(settings, host, VARIABLES, _OUT_OF_REACH)

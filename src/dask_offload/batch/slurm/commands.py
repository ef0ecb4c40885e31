"""Run Slurm's commands, here or on `submit_host`, and tell a refusal from a lack of answer."""

import re

from ...model.settings import Settings, SlurmCommand
from ..system import BatchRefused, BatchUnreachable
from .host import Output, ThisHost
from .ssh import SubmitHost

_OUT_OF_REACH = re.compile(
    r"unable to contact slurm|socket timed out|zero bytes were transmitted|connection refused"
    r"|transport endpoint|communication connection failure|unexpected message received"
    r"|standby mode|protocol authentication error|temporarily unavailable|try again",
    re.IGNORECASE,
)
# Colours and the like, window titles, and what `tput sgr0` prints.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*\a?|[ -/]*[0-~])|\x0f")


class Slurm:
    """Runs Slurm's commands, with the site's paths and time limit."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.submit_host = settings.submit_host
        self.host = (SubmitHost if settings.submit_host else ThisHost)(settings)

    def path(self, command: SlurmCommand) -> str:
        """The program to run for a command, which the site's settings may replace."""
        return self._settings.commands.get(command, command)

    async def run(self, command: SlurmCommand, *arguments: str, stdin: str = "") -> Output:
        """Run a command to its end. Raises BatchError if it fails."""
        raw = await self.host.run([self.path(command), *arguments], stdin, command == "sbatch")
        output = Output(_TERMINAL_CODE.sub("", raw.stdout), _TERMINAL_CODE.sub("", raw.stderr))
        if raw.code == 0:
            return output
        said = output.stderr.strip() or output.stdout.strip()
        failure = BatchUnreachable if _OUT_OF_REACH.search(said) else BatchRefused
        raise failure(said or f"{command} ended with exit code {raw.code}.")

"""Run Slurm's commands without blocking, in a clean environment and under a time limit.

Runs in the Jupyter server.
"""

import asyncio
import contextlib
import os
import re
import signal
from asyncio.subprocess import PIPE
from dataclasses import dataclass

from ..model.environment import slurm_environment
from ..model.settings import Settings, SlurmCommand

_OUT_OF_REACH = re.compile(
    r"unable to contact slurm|socket timed out|zero bytes were transmitted|connection refused"
    r"|transport endpoint|communication connection failure|unexpected message received"
    r"|standby mode|protocol authentication error|temporarily unavailable|try again",
    re.IGNORECASE,
)


class SlurmError(Exception):
    """A command failed. The text is a sentence for the user."""


class SlurmMissing(SlurmError):
    """The command is not installed, or cannot be run."""


class SlurmUnreachable(SlurmError):
    """No answer came. What was asked may still happen."""


class SlurmRefused(SlurmError):
    """Slurm said no. The text is all that it printed, since a site's plugin speaks first."""


@dataclass(frozen=True)
class Output:
    """What a command printed."""

    stdout: str
    stderr: str


class Slurm:
    """Runs Slurm's commands, with the site's paths and time limit."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def path(self, command: SlurmCommand) -> str:
        """The program to run for a command, which the site's settings may replace."""
        return self._settings.commands.get(command, command)

    async def run(self, command: SlurmCommand, *arguments: str, stdin: str = "") -> Output:
        """Run a command to its end. Raises SlurmError if it fails."""
        timeout = self._settings.slurm_timeout
        try:
            process = await asyncio.create_subprocess_exec(
                self.path(command),
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=slurm_environment(os.environ, self._settings),
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SlurmMissing(f"{self.path(command)} was not found on this machine.") from None
        except BlockingIOError:
            raise SlurmUnreachable(f"{command} could not start: too many processes.") from None
        except OSError as error:
            raise SlurmMissing(f"{self.path(command)} cannot be run: {error.strerror}.") from None
        try:
            out, err = await asyncio.wait_for(process.communicate(stdin.encode()), timeout)
        except asyncio.TimeoutError:
            raise SlurmUnreachable(f"{command} gave no answer in {timeout:g} s.") from None
        finally:
            if process.returncode is None:
                # The whole group, because a site's sbatch is often a wrapper script.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        output = Output(out.decode(errors="replace"), err.decode(errors="replace"))
        if process.returncode == 0:
            return output
        said = output.stderr.strip() or output.stdout.strip()
        failure = SlurmUnreachable if _OUT_OF_REACH.search(said) else SlurmRefused
        raise failure(said or f"{command} ended with exit code {process.returncode}.")

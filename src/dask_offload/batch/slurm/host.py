"""Run a program on this host, without blocking and under a time limit.

`ssh.py` does the same on another host.
"""

import asyncio
import contextlib
import os
import pwd
import shutil
import signal
from asyncio.subprocess import PIPE
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...model.settings import Settings
from ..system import BatchMissing, BatchUnreachable
from .environment import slurm_environment


@dataclass(frozen=True)
class Output:
    """What a program printed, and its exit code."""

    stdout: str
    stderr: str
    code: int = 0


@dataclass(frozen=True)
class User:
    """Whom Slurm takes the commands to come from."""

    name: str
    uid: int


def local_user() -> User:
    """It blocks, since the name may come from a directory service."""
    try:
        return User(pwd.getpwuid(os.getuid()).pw_name, os.getuid())
    except KeyError:  # a container that runs under a bare uid
        return User(os.environ.get("USER", str(os.getuid())), os.getuid())


async def run_program(
    words: Sequence[str], stdin: str, variables: Mapping[str, str], seconds: float
) -> Output:
    """Run it to its end. Raises BatchError if it cannot start, and kills it after `seconds`."""
    name = Path(words[0]).name
    try:
        process = await asyncio.create_subprocess_exec(
            *words, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=variables, start_new_session=True
        )
    except FileNotFoundError:
        raise BatchMissing(f"{words[0]} was not found on this machine.") from None
    except BlockingIOError:
        raise BatchUnreachable(f"{name} could not start: too many processes.") from None
    except OSError as error:
        raise BatchMissing(f"{words[0]} cannot be run: {error.strerror}.") from None
    try:
        data = stdin.encode(errors="surrogateescape")
        out, err = await asyncio.wait_for(process.communicate(data), seconds)
    except asyncio.TimeoutError:
        raise BatchUnreachable(f"{name} gave no answer in {seconds:g} s.") from None
    finally:
        if process.returncode is None:
            # The whole group, because a site's sbatch is often a wrapper script.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    code = await process.wait()
    return Output(out.decode(errors="replace"), err.decode(errors="replace"), code)


class ThisHost:
    """Where Slurm's commands run unless `submit_host` is set."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def user(self) -> User:
        return await asyncio.to_thread(local_user)

    async def why_absent(self, sbatch: str) -> str | None:
        """Why Slurm cannot be used at all, or None if that program is there."""
        if await asyncio.to_thread(shutil.which, sbatch):
            return None
        return f"This machine has no Slurm: {sbatch} was not found."

    async def run(self, words: Sequence[str], stdin: str, submits: bool) -> Output:
        """`submits` says that the program hands its environment on to a job."""
        variables = slurm_environment(os.environ, self._settings)
        return await run_program(words, stdin, variables, self._settings.slurm_timeout)

    def as_own_user(self, words: Sequence[str]) -> tuple[list[str], str]:
        """A command line and its input, by which another process runs `words --user=UID`."""
        return [*words, f"--user={os.getuid()}"], ""

    async def close(self) -> None:
        """There is nothing to close."""

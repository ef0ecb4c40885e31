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

from ..model.settings import Settings
from .environment import Variables
from .errors import BatchMissing, BatchUnreachable


@dataclass(frozen=True)
class Output:
    """What a program printed, and its exit code."""

    stdout: str
    stderr: str
    code: int = 0


@dataclass(frozen=True)
class User:
    """Whom a batch system takes the commands to come from."""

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
            # The whole group, because a site's command is often a wrapper script.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    code = await process.wait()
    return Output(out.decode(errors="replace"), err.decode(errors="replace"), code)


class Host:
    """Where a batch system's commands run: on this machine, whose name is `here`."""

    def __init__(self, settings: Settings, here: str = "") -> None:
        self._settings, self.here = settings, here

    async def user(self) -> User:
        return await asyncio.to_thread(local_user)

    async def find(self, programs: Sequence[str]) -> set[str]:
        """Those of the programs that are there."""
        return await asyncio.to_thread(lambda: set(filter(shutil.which, programs)))

    async def run(
        self, words: Sequence[str], stdin: str, variables: Variables, hands_on: bool = False
    ) -> Output:
        """`hands_on` says that the program gives its environment to a job."""
        environment = variables.for_commands(os.environ, self._settings)
        return await run_program(words, stdin, environment, self._settings.slurm_timeout)

    def for_another_process(
        self, words: Sequence[str], variables: Variables, uid_option: str | None = None
    ) -> tuple[list[str], str]:
        """A command line and its input that run `words`, and after them any option for the uid."""
        return [*words, *([f"{uid_option}{os.getuid()}"] if uid_option else [])], ""

    async def close(self) -> None:
        """There is nothing to close."""

"""Run a program on `submit_host`, through the user's own ssh and over one shared connection.

ssh never prompts. Where the user's config names a ControlPath, that connection is the shared one,
so a login that they made by hand, with a second factor, serves too.
"""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from ..files import socket_folder
from ..model.settings import Settings
from . import ssh_script
from .environment import Variables
from .errors import BatchError, BatchMissing, BatchUnreachable
from .host import Host, Output, User, local_user, run_program

_IDLE_SECONDS = 300  # for which the connection outlives its last use
_RETRY_SECONDS = 5  # hosts bar those who fail to log in again and again
_SESSIONS = 8  # sshd allows a connection 10
_GRACE_SECONDS = 2
_NOT_FOUND, _KILLED = 127, 128 + signal.SIGKILL
_OPTIONS = (
    *("BatchMode=yes", "RequestTTY=no", "LogLevel=ERROR", "PermitLocalCommand=no"),
    *("ClearAllForwardings=yes", "ForwardX11=no", "ForwardAgent=no"),
    *("ServerAliveInterval=10", "ServerAliveCountMax=3", f"ControlPersist={_IDLE_SECONDS}"),
)
# Days may pass before another process runs ssh, and a stranger may have made the folder anew.
_IF_STILL_OURS = '[ -O "$0" ] && [ ! -h "$0" ] && exec ssh "-S$0/ssh" "$@"; exec ssh "$@"'
_FIND = ("sh", "-c", 'for each; do command -v "$each" >/dev/null && echo "$each"; done; :', "sh")
_WHO = ("sh", "-c", 'id -u; id -un; printf "%s\\n" "$HOME"')


def _why_cut_off(host: str, raw: Output) -> str:
    said = raw.stderr.strip().rpartition("\n")[2].strip().rstrip(".")[-200:]
    if ssh_script.has_begun(raw):
        return f"The connection to {host} was lost."
    if re.search(r"permission denied \(|authentication failures", raw.stderr, re.IGNORECASE):
        return (
            f"{host} wants a password or a second factor, so give it ControlMaster, ControlPath "
            f"and ControlPersist in ~/.ssh/config and log in once from a terminal with: ssh {host}"
        )
    if "host key verification failed" in raw.stderr.lower():
        return f"ssh does not trust the key of {host}, so check it in a terminal with: ssh {host}"
    return f"ssh cannot run commands on {host}: {said or f'exit code {raw.code}'}."


class SubmitHost(Host):
    """Does on `submit_host` what `Host` does here."""

    def __init__(self, settings: Settings, here: str = "") -> None:
        super().__init__(settings, here)
        assert settings.submit_host
        self._host = settings.submit_host
        self._sessions = asyncio.Semaphore(_SESSIONS)
        self._login: asyncio.Task[User] | None = None
        self._names_of_user: dict[str, str] = {}  # variables, where the far side's is another
        self._good_until = 0.0
        self._folder: Path | None = None  # of our own connection's socket
        self._shares_ours = False  # and not one that the user's config names
        self._own_options: list[str] = []

    async def user(self) -> User:
        return await self._logged_in()

    async def find(self, programs: Sequence[str]) -> set[str]:
        """Raises BatchError where the host cannot be asked."""
        return {*(await self.run([*_FIND, *programs], "", Variables())).stdout.splitlines()}

    async def run(
        self, words: Sequence[str], stdin: str, variables: Variables, hands_on: bool = False
    ) -> Output:
        await self._logged_in()
        ours = variables.for_commands(os.environ, self._settings) | self._names_of_user
        seconds = self._settings.slurm_timeout
        text = ssh_script.script(words, stdin, variables, ours, seconds, replace_all=hands_on)
        async with self._sessions:
            ends = time.monotonic() + seconds + _GRACE_SECONDS
            try:
                output = await self._send(text, words[0])
            except BatchUnreachable as error:
                self._good_until = 0
                raise BatchUnreachable(str(error), runs_until=ends) from None
        self._good_until = time.monotonic() + _IDLE_SECONDS / 2
        return output

    def for_another_process(
        self, words: Sequence[str], variables: Variables, uid_option: str | None = None
    ) -> tuple[list[str], str]:
        ours, seconds = (
            variables.for_commands(os.environ, self._settings),
            self._settings.slurm_timeout,
        )
        text = ssh_script.script(words, "", variables, ours, seconds, uid_option=uid_option)
        _, *rest = self._ssh("-oControlMaster=no", *self._own_options, command=ssh_script.SHELL)
        if not self._shares_ours:
            return ["ssh", *rest], text
        return ["sh", "-c", _IF_STILL_OURS, str(self._folder), *rest], text

    async def close(self) -> None:
        """End the connection if it is ours. One that the user's config shares is left alone."""
        if folder := await asyncio.to_thread(self._own_folder):
            with contextlib.suppress(BatchError):
                await self._call(self._ssh("-Oexit", f"-S{folder}/ssh"))
            shutil.rmtree(folder, ignore_errors=True)

    def _ssh(self, *options: str, command: str | None = None) -> list[str]:
        usual = (f"-o{option}" for option in _OPTIONS)
        return ["ssh", *options, *usual, "--", self._host, *([command] if command else [])]

    async def _call(self, words: Sequence[str], stdin: str = "") -> Output:
        # BatchMode does not reach the ssh of a jump host, which would open a window to ask.
        variables = Variables().for_jobs(os.environ, self._settings) | {
            "SSH_ASKPASS_REQUIRE": "never"
        }
        variables.pop("DISPLAY", None)
        return await run_program(words, stdin, variables, self._settings.slurm_timeout)

    async def _send(self, text: str, program: str) -> Output:
        options = [*self._own_options, *([f"-S{self._folder}/ssh"] if self._shares_ours else [])]
        words = self._ssh("-oControlMaster=auto", *options, command=ssh_script.SHELL)
        silence = f"{Path(program).name} on {self._host} gave no answer"
        try:
            raw = await self._call(words, text)
        except BatchUnreachable:
            raise BatchUnreachable(f"{silence} in {self._settings.slurm_timeout:g} s.") from None
        output = ssh_script.read(raw)
        if output is None:
            raise BatchUnreachable(_why_cut_off(self._host, raw))
        if output.code == _KILLED:
            raise BatchUnreachable(f"{silence}, and was killed.")
        if output == Output("", "", _NOT_FOUND):
            raise BatchMissing(f"{program} was not found on {self._host}.")
        return output

    def _own_folder(self) -> Path | None:
        """None once a cleaner has removed it, whoever has made one of that name since."""
        with contextlib.suppress(OSError):
            if self._folder and self._folder.lstat().st_uid == os.getuid():
                return self._folder
        return None

    async def _logged_in(self) -> User:
        """All callers share one attempt, or each would open a connection of its own."""
        gone = self._folder and not self._own_folder()
        stale = gone or time.monotonic() > self._good_until
        if self._login is None or (self._login.done() and stale):
            self._login = asyncio.create_task(self._log_in())
        return await asyncio.shield(self._login)

    async def _log_in(self) -> User:
        try:
            await self._read_config()
            answer = await self._send(
                ssh_script.script(_WHO, "", Variables(), {}, self._settings.slurm_timeout), "ssh"
            )
        finally:
            self._good_until = time.monotonic() + _RETRY_SECONDS
        who = re.fullmatch(r"([0-9]+)\n(.+)\n(.*)\n", answer.stdout)
        if not who:
            raise BatchUnreachable(f"{self._host} does not say who you are: {answer.stderr[-200:]}")
        user = User(who[2], int(who[1]))
        same = user == await asyncio.to_thread(local_user)
        self._names_of_user = {} if same else {"USER": who[2], "LOGNAME": who[2], "HOME": who[3]}
        return user

    async def _read_config(self) -> None:
        """At each login, so that a mended ~/.ssh/config counts without a restart of Jupyter."""
        listing = (await self._call(self._ssh("-G"))).stdout
        config = dict(line.partition(" ")[::2] for line in listing.splitlines())
        self._own_options = ["-oRemoteCommand=none"] if "remotecommand" in config else []
        self._folder = self._own_folder()
        self._shares_ours = config.get("controlpath", "none") == "none"
        if self._shares_ours:
            try:
                self._folder = self._folder or await asyncio.to_thread(socket_folder)
            except OSError as error:
                raise BatchUnreachable(f"ssh has no folder for its socket: {error}.") from None

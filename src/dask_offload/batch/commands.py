"""Run a batch system's commands, and tell a refusal from a lack of answer."""

import re

from ..model.settings import Settings
from ..model.spec import Kind
from ..model.systems import SYSTEMS
from .environment import Variables
from .errors import BatchError, BatchMissing, BatchRefused, BatchUnreachable
from .host import Host, Output

# Colours and the like, window titles, and what `tput sgr0` prints.
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*\a?|[ -/]*[0-~])|\x0f")
_COMPLAINT = re.compile(r"error|denied|unauthorized|permission|cannot|failed", re.IGNORECASE)


def path_of(command: str, settings: Settings) -> str:
    """The program to run for a command, which the site's settings may replace."""
    return next((path for name, path in settings.commands.items() if name == command), command)


def _is_harmless(output: Output, harmless: re.Pattern[str]) -> bool:
    """What is neither harmless nor a complaint is a banner, or a part of the answer."""
    others = (line for line in output.stderr.splitlines() if not harmless.search(line))
    is_told = harmless.search(output.stderr) or harmless.search(output.stdout)
    return bool(is_told) and not any(map(_COMPLAINT.search, others))


class Commands:
    """One system's commands, here or on `submit_host`, with the site's paths and time limit."""

    def __init__(
        self, settings: Settings, host: Host, variables: Variables, out_of_reach: re.Pattern[str]
    ) -> None:
        self._settings, self._variables, self._out_of_reach = settings, variables, out_of_reach
        self.host, self.submit_host = host, settings.submit_host

    def path(self, command: str) -> str:
        return path_of(command, self._settings)

    async def why_absent(self, kind: Kind) -> str | None:
        """None if its commands are there. Raises BatchError where the host cannot be asked."""
        wanted = [self.path(command) for command in SYSTEMS[kind].commands]
        try:
            found = await self.host.find(wanted)
        except BatchMissing as error:
            return f"submit_host cannot be used: {error}"
        missing = next((program for program in wanted if program not in found), None)
        where = self.submit_host or "This machine"
        return missing and f"{where} has no {SYSTEMS[kind].name}: {missing} was not found."

    async def run(
        self,
        command: str,
        *arguments: str,
        stdin: str = "",
        harmless: re.Pattern[str] | None = None,
    ) -> Output:
        """Run a command to its end. Raises BatchError if it fails, unless only as is `harmless`."""
        words, hands_on = [self.path(command), *arguments], command == self._variables.handed_on_by
        raw = await self.host.run(words, stdin, self._variables, hands_on)
        output = Output(_TERMINAL_CODE.sub("", raw.stdout), _TERMINAL_CODE.sub("", raw.stderr))
        said = output.stderr.strip() or output.stdout.strip()
        if raw.code and self._out_of_reach.search(said):
            raise BatchUnreachable(said)
        if raw.code and not (harmless and _is_harmless(output, harmless)):
            raise BatchRefused(said or f"{command} ended with exit code {raw.code}.")
        return output

    async def ask(self, command: str, *arguments: str) -> str:
        """What a command prints that can be done without. Nothing if it fails."""
        try:
            return (await self.run(command, *arguments)).stdout
        except BatchError:
            return ""

"""What a step of doctor finds, the setting that mends it, and what a report must not hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..batch.kinds import batch_systems

MEND_FOLDER = (
    "Set c.DaskOffload.state_directory to a folder that jobs can write to, such as "
    '"$SCRATCH/dask-offload", and restart the server. Move log_directory too, if it is set.'
)

# The first pattern that a failure's text matches says how to mend it.
_MENDS = {
    r"state_directory|cannot see": MEND_FOLDER,
    r"cannot reach the scheduler": (
        "Name a network that nodes share with this host in scheduler_interface (a flag here, or "
        "in the site's defaults). Behind a firewall, set c.DaskOffload.scheduler_ports."
    ),
    **{sign: mend for system in batch_systems() for sign, mend in system.mends.items()},
    r"module: (command )?not found": 'Set c.DaskOffload.shell = "/bin/bash -l".',
}

_HIDDEN = "[hidden]"
_SECRET_NAME = (
    r"token|secret|passw(?:or)?d|passphrase|credential|jwt|cookie|auth(?!_sock)|_key\b|apikey"
)
_SHORTEST_SECRET = 6  # a shorter value, such as 1 or true, is a switch
_SECRETS = (
    r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*-----|\Z)",
    r"(://)[^/\s@]+(?=@)",
    r"(\bBearer |\bAuthorization: *\w+ )\S+",
    rf"""((?:{_SECRET_NAME})\w{{0,40}}(?:=|["']: *))(?:"[^"\n]*"|'[^'\n]*'|[^\s&]+)""",
    rf"(--[\w-]{{0,40}}(?:{_SECRET_NAME}|key) )\S+",
)


@dataclass(frozen=True)
class Finding:
    """The result of one step, and how to mend it if it went wrong."""

    result: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    mend: str | None = None


class Failed(Exception):
    """Ends the steps. `mend` stands unless the detail shows which setting is wanted."""

    def __init__(self, detail: str, mend: str) -> None:
        known = (text for sign, text in _MENDS.items() if re.search(sign, detail, re.IGNORECASE))
        self.finding = Finding("failed", detail, next(known, mend))


def secret_values(variables: Iterable[tuple[str, str]]) -> list[str]:
    """The values of those variables whose names say that they are secret, longest first."""
    secret = (value for name, value in variables if re.search(_SECRET_NAME, name, re.IGNORECASE))
    return sorted((v for v in secret if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def set_in(prologue: Iterable[str]) -> list[tuple[str, str]]:
    """The variables that these shell lines plainly set."""
    found = re.findall(r"""\b(\w+)=(?:"([^"]*)"|'([^']*)'|([^\s;]+))""", "\n".join(prologue))
    return [(name, "".join(spellings)) for name, *spellings in found]


def without_secrets(text: str, values: Iterable[str]) -> str:
    """A report quotes logs and prologues, which may print anything."""
    for value in values:
        text = text.replace(value, _HIDDEN)
    for pattern in _SECRETS:
        text = re.sub(pattern, rf"\1{_HIDDEN}", text, flags=re.IGNORECASE)
    return text

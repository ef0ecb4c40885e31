"""How to start Python in the environment that a cluster names. Runs in the Jupyter server."""

import re
import shlex

from pydantic import BaseModel, ConfigDict

_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}", re.ASCII)


def shell_word(text: str) -> str:
    """One shell word in which `$NAME`, `${NAME}` and a leading `~/` expand, and nothing runs."""
    pieces = _VARIABLE.split(re.sub(r"^~(?=/|$)", "${HOME}", text))
    word = shlex.quote(pieces[0]) if pieces[0] else ""
    for plain, braced, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        word += f'"${{{plain or braced}}}"' + (shlex.quote(after) if after else "")
    return word or "''"


class Interpreter(BaseModel):
    """The command that starts a cluster's Python, and the variables that it needs.

    `$VAR` and a leading `~` in `command` and `env` are expanded where they run.
    """

    model_config = ConfigDict(frozen=True)

    command: list[str]
    env: dict[str, str] = {}
    activate: list[str] = []  # paths of scripts to source first

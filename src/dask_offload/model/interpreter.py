"""How to start Python in the environment that a cluster names."""

from pydantic import BaseModel, ConfigDict


class Interpreter(BaseModel):
    """`$VAR` and a leading `~` in `command` and `env` are expanded where they run."""

    model_config = ConfigDict(frozen=True)

    command: list[str]
    env: dict[str, str] = {}
    activate: list[str] = []  # paths of scripts to source first

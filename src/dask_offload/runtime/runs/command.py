"""The words and variables with which a run's process starts. Runs in the launcher."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from ..gpus.devices import Devices
from .journal import StoredRun
from .workspace import Workspace

_HERE = Path(__file__).parent


def words(run: StoredRun, workspace: Workspace | None) -> list[str]:
    script = str(workspace.code / run.script) if workspace and run.script else run.path
    if copies := list(map(str, run.outputs)):
        extras = [json.dumps(run.params), str(workspace.code) if workspace else ""]
        return [sys.executable, str(_HERE / "execute_notebook.py"), str(script), *copies, *extras]
    if run.path:
        return ["bash" if run.path.endswith(".sh") else sys.executable, str(script)]
    command = list(run.command or [""])
    if workspace and script:
        command[run.script_at] = script
    elif workspace:  # the word is `-m`
        runner = [str(_HERE / "execute_module.py"), str(workspace.code)]
        command[run.script_at : run.script_at + 1] = runner
    # A system's own Python may go by python3 alone.
    return [sys.executable if command[0] == "python" else command[0], *command[1:]]


def variables(
    run: StoredRun, inherited: Mapping[str, str], devices: list[int], workspace: Workspace | None
) -> dict[str, str]:
    """Raises LookupError for a device that the job lacks."""
    path = os.pathsep.join([str(Path(sys.executable).parent), inherited.get("PATH", os.defpath)])
    visible = Devices.inherited(inherited).showing(devices) if devices else {}
    own = {"RUN_ID": str(run.id), "RUN_ATTEMPT": str(run.attempts)}
    env = {**inherited, "PATH": path, "PWD": run.cwd, **run.env, **visible, **own}
    if workspace and env.get("PYTHONPATH"):
        given = (os.path.normpath(Path(run.cwd, p)) for p in env["PYTHONPATH"].split(os.pathsep))
        env["PYTHONPATH"] = os.pathsep.join(map(workspace.counterpart, given))
    return env

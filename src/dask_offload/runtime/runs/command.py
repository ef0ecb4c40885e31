"""The words and variables with which a run's process starts. Runs on a worker."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from ..gpus.devices import Devices
from .journal import StoredRun
from .snapshot_links import Snapshot

_HERE = Path(__file__).parent


def words(run: StoredRun, snapshot: Snapshot | None) -> list[str]:
    script = str(snapshot.code / run.script) if snapshot and run.script else run.path
    if copies := list(map(str, run.outputs)):
        extras = [json.dumps(run.params), str(snapshot.code) if snapshot else ""]
        return [sys.executable, str(_HERE / "execute_notebook.py"), str(script), *copies, *extras]
    if run.path:
        return ["bash" if run.path.endswith(".sh") else sys.executable, str(script)]
    command = list(run.command or [""])
    if snapshot and script:
        command[run.script_at] = script
    elif snapshot:  # the word is `-m`
        runner = [str(_HERE / "execute_module.py"), str(snapshot.code)]
        command[run.script_at : run.script_at + 1] = runner
    # A system's own Python may go by python3 alone.
    return [sys.executable if command[0] == "python" else command[0], *command[1:]]


def variables(run: StoredRun, devices: list[int], snapshot: Snapshot | None) -> dict[str, str]:
    """Raises LookupError for a device that the job lacks."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    visible = Devices.inherited(os.environ).showing(devices) if devices else {}
    own = {"RUN_ID": str(run.id), "RUN_ATTEMPT": str(run.attempts)}
    env = {**os.environ, "PATH": path, "PWD": run.cwd, **run.env, **visible, **own}
    if snapshot and env.get("PYTHONPATH"):
        given = (os.path.normpath(Path(run.cwd, p)) for p in env["PYTHONPATH"].split(os.pathsep))
        env["PYTHONPATH"] = os.pathsep.join(map(snapshot.counterpart, given))
    return env

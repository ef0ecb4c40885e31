"""The shell scripts that start a scheduler and a job. Only `prologue` is taken as shell."""

import time
from pathlib import Path
from shlex import join, quote

from .. import runtime
from ..batch.kinds import system_of
from ..model.interpreter import Interpreter, shell_word
from ..model.settings import Settings
from ..model.spec import MAIN, Resolved
from ..runtime.launch import POOL_VARIABLE
from . import prologue

#: Where the runtime is copied to, in a start folder.
RUNTIME = Path("lib", "dask_offload_runtime")


def _exports(variables: dict[str, str]) -> list[str]:
    return [f"export {quote(name)}={shell_word(value)}" for name, value in variables.items()]


def _activation(interpreter: Interpreter) -> list[str]:
    return [
        "export PYTHONUNBUFFERED=1",
        *_exports(interpreter.env),
        *(f". {quote(script)}" for script in interpreter.activate),
    ]


def _environment(
    resolved: Resolved, interpreter: Interpreter, folder: Path, log_level: str | None
) -> list[str]:
    return [
        f"export DASK_OFFLOAD_CLUSTER={quote(str(folder.parent))}",
        *_activation(interpreter),
        *_exports(resolved.env),
        *_exports({"DASK_LOGGING__DISTRIBUTED": log_level} if log_level else {}),
        *prologue.watched(resolved.prologue),
    ]


def boot_arguments(role: str, folder: Path) -> list[str]:
    return [str(folder / RUNTIME / "boot.py"), role, str(folder)]


def _run(role: str, words: list[str], folder: Path) -> str:
    return f"exec {' '.join(map(shell_word, words))} {join(boot_arguments(role, folder))}"


def standby_script(role: str, resolved: Resolved, interpreter: Interpreter) -> str | None:
    """None where that would run what a user is still typing, or go through a wrapper."""
    typed = resolved.python or resolved.env or resolved.prologue
    program, *more = interpreter.command
    if typed or more or not Path(program).name.startswith("python"):
        return None
    if role == "job" and (resolved.kind != "local" or resolved.local_directory):
        return None
    standby = join([str(Path(runtime.__file__).with_name("standby.py")), role])
    return "\n".join([*_activation(interpreter), f"exec {shell_word(program)} {standby}"])


def _pool_variables(resolved: Resolved, pool: str) -> dict[str, str]:
    return {POOL_VARIABLE: pool} if resolved.pools else {}


def standby_variables(role: str, folder: Path, resolved: Resolved, pool: str) -> dict[str, str]:
    """What the scripts below export that a standby could not know."""
    of_a_job = {"DASK_OFFLOAD_STARTED": str(int(time.time())), **_pool_variables(resolved, pool)}
    return {"DASK_OFFLOAD_CLUSTER": str(folder.parent), **(of_a_job if role == "job" else {})}


def scheduler_script(
    resolved: Resolved, interpreter: Interpreter, folder: Path, log_level: str | None = None
) -> str:
    lines = _environment(resolved, interpreter, folder, log_level)
    return "\n".join([*lines, _run("scheduler", interpreter.command, folder), ""])


def job_script(
    resolved: Resolved,
    interpreter: Interpreter,
    settings: Settings,
    folder: Path,
    log_level: str | None = None,
    pool: str = MAIN,
) -> str:
    system = system_of(resolved.kind)
    prefix = system.launch_words(resolved.of_pool(pool), settings.launch_prefix)
    scratch = {"DASK_OFFLOAD_SCRATCH": resolved.local_directory} if resolved.local_directory else {}
    gone = f"The cluster has stopped, or this node cannot see {folder}."
    lines = [
        f"#!{settings.shell}",
        *system.header(resolved.of_pool(pool), settings),
        "",
        f"test -d {quote(str(folder))} || {{ echo {quote(gone)}; exit 0; }}",
        'export DASK_OFFLOAD_STARTED="$(date +%s)"',
        *system.setup(settings),
        *_exports(_pool_variables(resolved, pool)),
        *_environment(resolved, interpreter, folder, log_level),
        *_exports(scratch),
        _run("job", [*prefix, *interpreter.command], folder),
    ]
    return "\n".join([*lines, ""])

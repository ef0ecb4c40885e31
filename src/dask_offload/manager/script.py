"""The shell scripts that start a scheduler and a job. Only `prologue` is taken as shell."""

from pathlib import Path
from shlex import quote

from ..model.interpreter import Interpreter, shell_word
from ..model.settings import Settings
from ..model.spec import Resolved
from ..slurm.options import sbatch_options

#: Where the runtime is copied to, in a start folder.
RUNTIME = Path("lib", "dask_offload_runtime")


def _exports(variables: dict[str, str]) -> list[str]:
    return [f"export {quote(name)}={shell_word(value)}" for name, value in variables.items()]


def _environment(
    resolved: Resolved, interpreter: Interpreter, folder: Path, log_level: str | None
) -> list[str]:
    return [
        f"export DASK_OFFLOAD_CLUSTER={quote(str(folder.parent))} PYTHONUNBUFFERED=1",
        *_exports(interpreter.env),
        *(f". {quote(script)}" for script in interpreter.activate),
        *_exports(resolved.env),
        *_exports({"DASK_LOGGING__DISTRIBUTED": log_level} if log_level else {}),
        *resolved.prologue,
        "",  # in case the prologue ends in a backslash
    ]


def _run(role: str, words: list[str], folder: Path) -> str:
    boot = folder / RUNTIME / "boot.py"
    return f"exec {' '.join(map(shell_word, words))} {quote(str(boot))} {role} {quote(str(folder))}"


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
) -> str:
    on_slurm = resolved.kind == "slurm"
    scratch = {"DASK_OFFLOAD_SCRATCH": resolved.local_directory} if resolved.local_directory else {}
    gone = f"The cluster has stopped, or this node cannot see {folder}."
    lines = [
        f"#!{settings.shell}",
        *(
            f"#SBATCH {option}"
            for option in (sbatch_options(resolved, settings) if on_slurm else [])
        ),
        "",
        f"test -d {quote(str(folder))} || {{ echo {quote(gone)}; exit 0; }}",
        'export DASK_OFFLOAD_STARTED="$(date +%s)"',
        *([] if on_slurm else ["export DASK_OFFLOAD_JOB=$$"]),
        *_environment(resolved, interpreter, folder, log_level),
        *_exports(scratch),
        _run("job", [*(settings.launch_prefix if on_slurm else []), *interpreter.command], folder),
    ]
    return "\n".join([*lines, ""])

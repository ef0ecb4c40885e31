"""Lay out the folders of one start, run its scheduler, and clear them away. These calls block."""

import contextlib
import errno
import importlib
import json
import os
import secrets
import shlex
import shutil
import time
from pathlib import Path

from .. import runtime
from ..batch import process
from ..batch.kinds import batch_system_of, kept_from_cells, system_of
from ..batch.process import ProcessId
from ..catalog import Approved
from ..files import make_private_folder, remove_private_folder, socket_folder
from ..locations import CURRENT
from ..model.interpreter import Interpreter
from ..model.spec import MAIN, Resolved, Spec
from ..runtime import launch as files
from ..runtime.protocol.wire import encode
from . import logs, saved_values, script
from .context import ServerContext
from .record import PoolRecord, Record, Start
from .standbys import Order, Recipe

_SCHEDULER_SCRIPT = "scheduler.sh"
# `dask_offload` as tasks see it where the package is not installed.
_STAND_IN = """\
from dask_offload_runtime.task import Requeue, time_left


def offload(name, **options):
    return lambda function: function  # it is on the cluster already
"""
_SILENT_SECONDS = 120  # NFS shows another host's writes up to a minute late


def job_script_name(pool: str) -> str:
    return "job.sh" if pool == MAIN else f"job-{pool}.sh"


def new_record(
    context: ServerContext, spec: Spec, approved: Approved, log_level: str | None = None
) -> Record:
    assert approved.interpreter is not None
    log_folder = context.store.folder(spec.name) / "logs"
    if elsewhere := context.settings.log_directory:
        log_folder = Path(os.path.expandvars(elsewhere), spec.name).expanduser()
    pools = {
        name: PoolRecord(
            cores=pool.nodes * pool.cores, gpus=pool.nodes * pool.gpus, **vars(approved.terms[name])
        )
        for name, pool in approved.resolved.all_pools.items()
    }
    start = Start(
        tag=f"dask-{spec.name}-{secrets.token_hex(4)}",
        host=context.name,
        holder=context.holder,
        sockets=str(socket_folder()),
        logs=str(log_folder.absolute()),
        interpreter=approved.interpreter,
        log_level=log_level,
        **vars(pools.pop(MAIN)),
        pools=pools,
    )
    return Record(
        state="starting",
        spec=spec,
        resolved=approved.resolved,
        warnings=approved.warnings,
        start=start,
    )


def _launch(context: ServerContext, record: Record, pool: str = MAIN) -> files.Launch:
    resolved, settings = record.resolved.of_pool(pool), context.settings
    cancel = context.connections.to(resolved.kind).cancel_command(record.start.tag)
    others = record.resolved.pools if pool == MAIN else {}
    withheld, kept = kept_from_cells(resolved.kind, settings)
    return files.Launch(
        pool=pool,
        pools={name: _launch(context, record, name) for name in others},
        withheld=withheld,
        kept=kept,
        places=saved_values.places(settings, context.store.state_directory),
        local=resolved.kind == "local",
        cores=resolved.cores,
        memory=resolved.memory,
        nodes=resolved.nodes,
        workers=resolved.all_workers,
        threads=resolved.threads_per_worker,
        gpus=resolved.gpus,
        walltime=resolved.walltime,
        resources=record.resolved.supplies[pool],
        interface=resolved.interface,
        scheduler_interface=resolved.scheduler_interface,
        ports=list(settings.scheduler_ports) if settings.scheduler_ports else None,
        tls=settings.tls,
        sockets=record.start.sockets,
        logs=record.start.logs,
        stop_after=resolved.stop_after,
        cancel_command=cancel[0],
        cancel_input=cancel[1],
        id_forms=list(record.system.id_forms),
        node_variable=batch_system_of(resolved.kind).node_variable,
        node_number_variable=record.system.node_number_variable,
        end_variable=record.system.end_variable,
        memory_variables=dict(record.system.memory_variables),
        may_only_count_gpus=record.system.may_only_count_gpus,
    )


def _copy_runtime(target: Path) -> None:
    """With its bytecode and dates, so that nothing is compiled again, but not with its modes."""
    source = Path(runtime.__file__).parent
    for file in (*source.rglob("*.py"), *source.rglob("__pycache__/*.pyc")):
        copy, dates = target / file.relative_to(source), file.stat()
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        os.utime(copy, ns=(dates.st_atime_ns, dates.st_mtime_ns))


def start_scheduler(context: ServerContext, record: Record) -> ProcessId:
    from .keys import new_certificate_and_key  # cryptography is slow to import

    folder, start = context.store.start_folder(record), record.start
    make_private_folder(folder)
    make_private_folder(Path(start.logs))
    # A copy, because compute nodes may not see Jupyter's environment, and it may be upgraded.
    _copy_runtime(folder / script.RUNTIME)
    contents = {
        script.RUNTIME.with_name("dask_offload.py"): _STAND_IN,
        Path(files.LAUNCH_FILE): json.dumps(encode(_launch(context, record))),
        Path(_SCHEDULER_SCRIPT): script.scheduler_script(
            record.resolved, start.interpreter, folder, start.log_level
        ),
    }
    for pool in start.all_pools:
        contents[Path(job_script_name(pool))] = script.job_script(
            record.resolved, start.interpreter, context.settings, folder, start.log_level, pool
        )
    if context.settings.tls:
        certificate, key = new_certificate_and_key()
        contents |= {Path(files.CERTIFICATE_FILE): certificate, Path(files.KEY_FILE): key}
    for name, text in contents.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_text(text, encoding="utf-8")
    folder.with_name(CURRENT).unlink(missing_ok=True)
    folder.with_name(CURRENT).symlink_to(folder.name)
    return run(context, record, "scheduler", logs.path_of(start.logs, logs.SCHEDULER))


def _environment(context: ServerContext, resolved: Resolved) -> dict[str, str]:
    return system_of(resolved.kind).environment(os.environ, context.settings)


def _recipe(
    context: ServerContext, role: str, resolved: Resolved, interpreter: Interpreter
) -> Recipe | None:
    text = script.standby_script(role, resolved, interpreter)
    shell, folder = context.settings.shell, context.working_directory
    return Recipe(shell, text, _environment(context, resolved), folder) if text else None


def warm(context: ServerContext, resolved: Resolved, interpreter: Interpreter) -> None:
    """Do now what would take longest, should such a cluster be started soon."""
    recipes = {role: _recipe(context, role, resolved, interpreter) for role in ("scheduler", "job")}
    context.standbys.prepare({role: recipe for role, recipe in recipes.items() if recipe})
    importlib.import_module(".keys", __package__)


def run(
    context: ServerContext, record: Record, role: str, log: Path, pool: str = MAIN
) -> ProcessId:
    """Start the scheduler or a Local job, in a standby if there is one that fits."""
    folder, start = context.store.start_folder(record), record.start
    name = job_script_name(pool) if role == "job" else _SCHEDULER_SCRIPT
    argv = [*shlex.split(context.settings.shell), str(folder / name)]
    environment = _environment(context, record.resolved)
    recipe = _recipe(context, role, record.resolved, start.interpreter)
    if recipe and not start.log_level:  # Dask reads the level as it is imported
        order = Order(
            boot=script.boot_arguments(role, folder),
            variables=script.standby_variables(role, folder, record.resolved, pool),
            argv=argv,
            environment=environment,
        )
        if identity := context.standbys.take(role, recipe, order, log):
            return identity
    with process.open_log(log) as output:
        return process.spawn(argv, environment, context.working_directory, output)


def exit_reason(context: ServerContext, record: Record) -> str | None:
    """Why the scheduler chose to end. None where it runs, or had no say."""
    try:
        return (context.store.start_folder(record) / files.EXIT_FILE).read_text() or None
    except OSError:
        return None


def socket_path(context: ServerContext, record: Record, name: str) -> Path:
    """Where the scheduler has that socket. Raises OSError where another user could have put it."""
    folder = files.current_sockets(context.store.start_folder(record), record.start.sockets)
    if not files.is_private(folder):
        raise PermissionError(errno.EACCES, "It is gone, or is no longer private", str(folder))
    return folder / name


def died_elsewhere(context: ServerContext, record: Record) -> bool:
    """For a scheduler on another host, whose pid says nothing here."""
    folder = context.store.start_folder(record)
    heartbeat = folder / files.HEARTBEAT_FILE
    try:
        last_sign = (heartbeat if heartbeat.exists() else folder).stat().st_mtime
    except FileNotFoundError:
        return True
    return exit_reason(context, record) is not None or time.time() > last_sign + _SILENT_SECONDS


def clear_away(context: ServerContext, record: Record) -> None:
    """Without its start folder, a scheduler stops and a job that starts late exits at once."""
    folder = context.store.start_folder(record)
    sockets = files.current_sockets(folder, record.start.sockets)
    with contextlib.suppress(OSError):
        folder.with_name(CURRENT).unlink()
        folder.rename(folder := folder.with_name(f".{folder.name}"))  # or its heartbeat refills it
    shutil.rmtree(folder, ignore_errors=True)
    if record.start.host == context.name:
        remove_private_folder(sockets)

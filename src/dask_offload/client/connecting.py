"""Find a cluster's scheduler, and connect a client to it. Runs in the user's kernel or script."""

from __future__ import annotations

import contextlib
import json
import time
from typing import TYPE_CHECKING, Any

from ..locations import CURRENT, clusters_folder, connection_in
from ..model import status
from ..model.errors import OffloadError
from ..model.fields import NAME_PATTERN
from ..runtime import versions
from ..runtime.launch import SCHEDULER_FILE
from ..runtime.network import why_unreachable
from . import rest
from .handle import Handle, has_settled, wait_until

if TYPE_CHECKING:
    import distributed

_DIAL_SECONDS = 10
_NOTICE_SECONDS = 5  # for the server to notice that a scheduler has died

#: The latest client of each cluster, which `%%offload` and `@offload` use.
latest_clients: dict[str, distributed.Client] = {}


def new_client(cluster: Handle, **options: Any) -> distributed.Client:
    """A client of that cluster, which is started if it is stopped."""
    name = cluster.name
    try:
        if (state := cluster.state) not in ("starting", "running"):
            cluster.start()
    except rest.NoServer:
        connection = _from_files(name)
        if connection is None:
            raise
    else:
        connection = None

    from .dask_client import Client  # slow, so the scheduler starts meanwhile

    connection = connection or _from_server(cluster, was_running=state == "running")
    try:
        return Client(cluster, connection, **options)
    except OSError as error:
        raise OffloadError(f"Cannot connect to {name} at {connection.address}: {error}") from None


def running_connection(cluster: Handle) -> status.Connection:
    """How to reach a cluster that runs, or is about to. It does not start a stopped one."""
    try:
        cluster.info()
    except rest.NoServer:
        if connection := _from_files(cluster.name):
            return connection
        raise
    info = wait_until(cluster, lambda info: info.state != "starting")
    if info.connection is None:
        way_out = f"Start it with cluster.start(), or use connect({info.name!r})."
        raise OffloadError(f"{info.with_message(f'{info.name} is {info.state}.')} {way_out}")
    return info.connection


def _from_server(cluster: Handle, *, was_running: bool) -> status.Connection:
    give_up = None
    while True:
        info = wait_until(cluster, lambda info: info.state != "starting" and has_settled(info))
        if info.connection is None:
            if give_up is None and not was_running:
                raise OffloadError(f"{info.name} is {info.state}. {_with_our_side(info.message)}")
            cluster.start()  # it had died just before we came, and the server has now noticed
            give_up, was_running = None, False
            continue
        failure = why_unreachable(info.connection.address, _DIAL_SECONDS)
        if failure is None:
            return info.connection
        give_up = give_up or time.monotonic() + _NOTICE_SECONDS
        if time.monotonic() > give_up:
            address = info.connection.address
            raise OffloadError(f"Cannot reach {info.name} at {address} from this host: {failure}.")
        time.sleep(0.1)


def _with_our_side(message: str) -> str:
    """A cluster that lacks Dask cannot know which version its client needs."""
    said, found, command = message.rpartition(versions.INSTALL_ADVICE)
    if not found:
        return message
    ours = versions.this_side()
    command = f"{command.rpartition(' ')[0]} distributed=={ours['distributed']}"
    return f"{said}You are using {versions.describe(ours)}. {found}{command}"


def _from_files(name: str) -> status.Connection | None:
    for state in rest.state_directories() if NAME_PATTERN.fullmatch(name) else ():
        folder = clusters_folder(state) / name / CURRENT
        with contextlib.suppress(OSError, ValueError):
            address = json.loads((folder / SCHEDULER_FILE).read_text())["address"]
            if why_unreachable(address, _DIAL_SECONDS) is None:
                return connection_in(address, folder)
    return None

"""`connect`, `create` and `clusters`. Runs in the user's kernel or script."""

from __future__ import annotations

import contextlib
import html
import json
import shlex
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..locations import CURRENT, clusters_folder, connection_in
from ..model import status
from ..model.errors import OffloadError, Problem
from ..model.fields import NAME_PATTERN
from ..model.spec import LIVE_FIELDS, Spec
from ..model.validation import parse
from ..runtime import versions
from ..runtime.launch import SCHEDULER_FILE
from ..runtime.network import why_unreachable
from . import rest
from .handle import Cluster, has_settled, wait_until

if TYPE_CHECKING:
    import distributed

_DIAL_SECONDS = 10
_NOTICE_SECONDS = 5  # for the server to notice that a scheduler has died


# The latest client of each cluster, which `%%offload` and `@offload` use.
_clients: dict[str, distributed.Client] = {}


def connect(
    name: str, *, output: bool = True, debug: bool = False, **options: Any
) -> distributed.Client:
    """A client of that cluster, which is started if it is stopped. It does not wait for workers.

    Closing the client leaves the cluster running, and `client.shutdown()` stops it.
    With `output=False`, what tasks print stays in the jobs' logs. With `debug=True`, tasks run
    in this process and the cluster is not touched. `options` go to `distributed.Client`.
    """
    if debug:
        from .debugging import DebugClient

        _clients[name] = DebugClient(name, **options)
    else:
        _clients[name] = _connect(name, output=output, **options)
    return _clients[name]


def client_for(name: str) -> distributed.Client:
    """The latest client of that cluster, or a new one where that cannot be used."""
    client = _clients.get(name)
    if client is None or client.status != "running" or client.asynchronous:
        return connect(name, set_as_default=False)
    return client


def _connect(name: str, **options: Any) -> distributed.Client:
    cluster = Cluster(name)
    try:
        state = rest.try_request("GET", "clusters", name)["state"]
        if state not in ("starting", "running"):
            cluster.start()
    except rest.NoServer as error:
        connection = _from_files(name)
        if connection is None:
            raise error.explained() from None
    else:
        connection = None

    from .dask_client import Client  # slow, so the scheduler starts meanwhile

    connection = connection or _from_server(cluster, was_running=state == "running")
    try:
        return Client(cluster, connection, **options)
    except OSError as error:
        raise OffloadError(f"Cannot connect to {name} at {connection.address}: {error}") from error


def _from_server(cluster: Cluster, *, was_running: bool) -> status.Connection:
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


def create(name: str, **fields: Any) -> Cluster:
    """Make a cluster from the fields of a spec, and start it. Safe to run again.

    If the name exists, `scaling` and the idle limits are applied at any time. Any other
    difference is applied to a stopped cluster, and raises for a running one.
    Where nothing names an environment, the cluster runs in the caller's.
    """
    cluster = Cluster(name)
    if _needs_our_python(name, fields):
        fields["python"] = sys.executable
    try:
        rest.request("POST", "clusters", body={"name": name, **fields})
    except OffloadError as error:
        if error.status != 409 or all(
            each["name"] != name for each in rest.request("GET", "clusters")
        ):
            raise
        _bring_in_line(cluster, fields)
    return cluster


def _needs_our_python(name: str, fields: dict[str, Any]) -> bool:
    if fields.get("kernel") or fields.get("python"):
        return False
    check = status.Check.model_validate(
        rest.request("POST", "check", body={"name": name, **fields})
    )
    if not (check.resolved and check.script) or check.resolved.kernel or check.resolved.python:
        return False
    # The job script ends: exec [prefix] PYTHON boot.py job FOLDER
    default, ours = Path(shlex.split(check.script.splitlines()[-1])[-4]), Path(sys.executable)
    # The folder counts too: every venv's python is a link to the same file.
    return (default.parent.resolve(), default.resolve()) != (ours.parent.resolve(), ours.resolve())


def _bring_in_line(cluster: Cluster, fields: dict[str, Any]) -> None:
    wanted = parse(Spec, {"name": cluster.name, **json.loads(rest.as_json(fields))})
    info = wait_until(cluster, has_settled)
    # What the cell does not mention goes back to its default, but not a scaling set in the panel.
    differing = wanted.differences(info.spec) - (LIVE_FIELDS - set(fields))
    if info.state not in ("stopped", "failed"):
        differing -= _same_in_effect(wanted, info)
        if fixed := sorted(differing - LIVE_FIELDS):
            now, new = info.spec.model_dump(), wanted.model_dump()
            problems = [Problem(f, f"it has {now.get(f)!r}, not {new.get(f)!r}") for f in fixed]
            raise OffloadError(
                f"{info.name} is running with another spec ({'; '.join(map(str, problems))}). "
                "Stop it first, or choose another name.",
                problems,
                409,
            )
    if differing:
        changes = {field: wanted.model_dump().get(field) for field in differing}
        rest.request("PATCH", "clusters", cluster.name, body=changes)
    if info.state not in ("starting", "running"):
        cluster.start()


def _same_in_effect(wanted: Spec, info: status.Cluster) -> set[str]:
    """Fields that come to the same, however they are spelled: `128g` and `128 GiB`."""
    if not wanted.differences(info.spec) - LIVE_FIELDS or info.resolved is None:
        return set()
    resolved = rest.request("POST", "check", body=wanted.model_dump())["resolved"] or {}
    running = info.resolved.model_dump(mode="json")
    comparable = (resolved.keys() & running.keys()) - LIVE_FIELDS
    return {field for field in comparable if resolved[field] == running[field]}


class ClusterList(list[status.Cluster]):
    """A list that shows as a table."""

    def _rows(self) -> list[list[str]]:
        rows = [["name", "kind", "state", "workers", "message"]]
        for each in self:
            kind = each.resolved.kind if each.resolved else ""
            rows.append([each.name, kind, each.state, str(each.workers), each.message])
        return rows

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            inner = (f'<{tag} style="text-align: left">{html.escape(c)}</{tag}>' for c in cells)
            return f"<tr>{''.join(inner)}</tr>"

        head, *body = self._rows()
        return f"<table>{row(head, 'th')}{''.join(row(cells, 'td') for cells in body)}</table>"


def clusters() -> list[status.Cluster]:
    """Every cluster as it is now, stopped ones included."""
    return ClusterList(map(status.Cluster.model_validate, rest.request("GET", "clusters")))

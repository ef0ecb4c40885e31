"""`connect`, `create` and `clusters`. Runs in the user's kernel or script."""

from __future__ import annotations

import html
import json
import numbers
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model import status
from ..model.errors import Invalid, OffloadError, Problem
from ..model.pools import field_of, fixed_part
from ..model.spec import LIVE_FIELDS, MAIN, Spec
from ..model.units import parse_scaling
from ..model.validation import parse
from . import rest
from .cluster import Cluster
from .connecting import latest_clients, new_client
from .handle import has_settled, wait_until
from .tracebacks import without_our_frames

if TYPE_CHECKING:
    import distributed


@without_our_frames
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

        latest_clients[name] = DebugClient(name, **options)
    else:
        latest_clients[name] = new_client(Cluster(name), output=output, **options)
    return latest_clients[name]


def client_for(name: str) -> distributed.Client:
    """The latest client of that cluster, or a new one where that cannot be used."""
    client = latest_clients.get(name)
    if client is None or client.status != "running" or client.asynchronous:
        return connect(name, set_as_default=False)
    return client


@without_our_frames
def create(name: str, **fields: Any) -> Cluster:
    """Make a cluster from the fields of a spec, and start it. Safe to run again.

    If the name exists, `scaling`, the idle limits and `keep_running` are applied at any time. Any
    other difference is applied to a stopped cluster, and raises for a running one. Each value
    that is replaced is listed on stderr.
    Where nothing names an environment, the cluster runs in the caller's.
    `scaling` may be given as on the command line: `2`, or `"0:5"`.
    """
    cluster = Cluster(name)
    fields = _with_long_scaling(fields, MAIN)
    if isinstance(pools := fields.get("pools"), dict):
        fields["pools"] = {name: _with_long_scaling(pool, name) for name, pool in pools.items()}
    if _needs_our_python(name, fields):
        fields["python"] = sys.executable
    try:
        rest.request("POST", "clusters", body={"name": name, **fields})
    except OffloadError as error:
        if error.status != 409 or all(
            each["name"] != name for each in rest.request("GET", "clusters")
        ):
            raise
        cluster._began_here = _bring_in_line(cluster, fields)
    else:
        cluster._began_here = True
    return cluster


def _with_long_scaling(fields: Any, pool: str) -> Any:
    if not (isinstance(fields, dict) and isinstance(fields.get("scaling"), str | numbers.Number)):
        return fields
    try:
        return {**fields, "scaling": parse_scaling(str(fields["scaling"]))}
    except ValueError as error:
        raise Invalid.of(Problem(field_of(pool, "scaling"), str(error))) from None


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
    if (default.parent.resolve(), default.resolve()) != (ours.parent.resolve(), ours.resolve()):
        return True
    try:
        return Cluster(name).spec.python == sys.executable  # either comes to the same, so it stays
    except OffloadError:
        return rest.private_origin() is not None  # the next such server may have another Python


def _bring_in_line(cluster: Cluster, fields: dict[str, Any]) -> bool:
    """Returns whether it had to be started."""
    wanted = parse(Spec, {"name": cluster.name, **json.loads(rest.as_json(fields))})
    info = wait_until(cluster, has_settled)
    wanted = _with_present_scaling(wanted, info.spec)
    # What the cell does not mention goes back to its default, but not a scaling set in the panel.
    differing = wanted.differences(info.spec) - (LIVE_FIELDS - set(fields))
    changes = {field: wanted.model_dump().get(field) for field in differing}
    if info.state not in ("stopped", "failed"):
        same = _same_in_effect(wanted, info)
        changes = {field: value for field, value in changes.items() if field not in same}
        if "pools" in same & differing:
            changes |= _live_changes_in_pools(wanted, info.spec)
        if fixed := sorted(differing - same - LIVE_FIELDS):
            now, new = info.spec.model_dump(), wanted.model_dump()
            problems = [Problem(f, f"it has {now.get(f)!r}, not {new.get(f)!r}") for f in fixed]
            raise OffloadError(
                f"{info.name} is running with another spec ({'; '.join(map(str, problems))}). "
                "Stop it first, or choose another name.",
                problems,
                409,
            )
    if changes:
        answer = rest.request("PATCH", "clusters", cluster.name, body=changes)
        if replaced := _describe_replaced(info.spec, status.Cluster.model_validate(answer).spec):
            print(replaced, file=sys.stderr)
    if was_stopped := info.state not in ("starting", "running"):
        cluster.start()
    return was_stopped


def _with_present_scaling(wanted: Spec, present: Spec) -> Spec:
    """Each of its pools keeps the live fields that it does not mention, as the main one does."""
    if not (wanted.pools and present.pools):
        return wanted
    pools = {
        name: pool.model_copy(
            update={
                field: value
                for field, value in present.pools.get(name, pool)
                if field in LIVE_FIELDS and field not in pool.model_fields_set
            }
        )
        for name, pool in wanted.pools.items()
    }
    return wanted.model_copy(update={"pools": pools})


def _live_changes_in_pools(wanted: Spec, present: Spec) -> dict[str, object]:
    return {
        field_of(name, field): pool.model_dump().get(field)
        for name, pool in (wanted.pools or {}).items()
        for field, value in pool
        if field in LIVE_FIELDS and value != getattr((present.pools or {}).get(name), field, None)
    }


def _same_in_effect(wanted: Spec, info: status.Cluster) -> set[str]:
    """Fields that come to the same, however they are spelled: `128g` and `128 GiB`."""
    if not wanted.differences(info.spec) - LIVE_FIELDS or info.resolved is None:
        return set()
    answer = rest.request("POST", "check", body=wanted.model_dump())
    resolved, running = status.Check.model_validate(answer).resolved, info.resolved
    if resolved is None:
        return set()
    same = {field for field, value in resolved if value == getattr(running, field)}
    if fixed_part(resolved.pools) == fixed_part(running.pools):
        same.add("pools")
    return same - LIVE_FIELDS


def _values(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By path, such as `pools.cpu.cores` or `env.SEED`."""
    values: dict[str, Any] = {}
    for field, value in fields.items():
        if field == "pools":
            for name, pool in value.items():
                values |= _values(pool, f"pools.{name}.") or {f"pools.{name}": pool}
        elif field == "env":
            values |= {f"{prefix}env.{name}": text for name, text in value.items()}
        else:
            values[prefix + field] = value
    return values


def _change(path: str, old: object, new: object) -> str:
    if "env" in path.split(".")[-2:-1]:  # it may be a token, and a notebook keeps what is printed
        return "added" if old is None else "removed" if new is None else "changed"
    was, now = ("not set" if value is None else repr(value) for value in (old, new))
    return f"was {was}, now {now}"


def _describe_replaced(before: Spec, after: Spec) -> str:
    """A line for each value that differs, under a heading. Empty where none does."""
    old, new = (_values(spec.model_dump(exclude_none=True)) for spec in (before, after))
    lines = [
        f"  {path}: {_change(path, old.get(path), new.get(path))}"
        for path in old | new
        if old.get(path) != new.get(path)
    ]
    heading = f"{before.name} existed already, and create has replaced these of its values:"
    return "\n".join([heading, *lines]) if lines else ""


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


@without_our_frames
def clusters() -> list[status.Cluster]:
    """Every cluster as it is now, stopped ones included."""
    return ClusterList(map(status.Cluster.model_validate, rest.request("GET", "clusters")))

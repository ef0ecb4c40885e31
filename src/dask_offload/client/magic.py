"""`%%offload NAME`. The worker's side is `runtime/notebook/cell.py`."""

# mypy: allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

import pickle
import re
import sys
import types
from collections.abc import Iterable
from typing import Any

import dask
from IPython.core.error import UsageError
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from ..model.errors import OffloadError
from ..runtime.notebook import variables
from ..runtime.notebook.cell import ERROR, VALUE, evaluate
from ..runtime.protocol.kernel import CellRan, CellRefused, Parcel, RunCell
from ..runtime.protocol.wire import decode, encode
from . import notebook, reads, remote, tracebacks
from .api import client_for
from .debugging import DebugClient
from .output import say

_PROVIDED = ("display", "get_ipython")  # the worker has its own


def _names(given: list[str] | None) -> list[str] | None:
    if given is None:
        return None
    names = [name for text in given for name in text.strip("'\"").replace(",", " ").split()]
    if wrong := [name for name in names if not name.isidentifier()]:
        raise UsageError(f"{wrong[0]!r} is not the name of a variable. Write it like -i x,y.")
    return names


def _listed(failures: dict[str, str]) -> str:
    return "; ".join(f"{name} ({why})" for name, why in failures.items())


def _cannot_send(cluster: str, failures: dict[str, str]) -> OffloadError:
    return OffloadError(
        f"These cannot travel to {cluster}: {_listed(failures)}. "
        "Make them inside the cell, or name the variables to send with -i."
    )


def _pack_inputs(
    cluster: str, source: str, chosen: list[str] | None, namespace: dict[str, Any]
) -> list[Parcel]:
    if missing := [name for name in chosen or () if name not in namespace]:
        raise UsageError(f"-i names {', '.join(missing)}, which this notebook has not defined.")

    def goes_unasked(name: str) -> bool:
        if name not in namespace or name.startswith("__"):
            return False
        if name in _PROVIDED and getattr(namespace[name], "__module__", "").startswith("IPython"):
            return False
        return chosen is None or isinstance(namespace[name], variables.CODE)

    names = sorted({*filter(goes_unasked, reads.names_read(source)), *(chosen or ())})
    packed = variables.pack({name: namespace[name] for name in names}, namespace, goes_unasked)
    if packed.failures:
        raise _cannot_send(cluster, packed.failures)
    return packed.parcels


def _submodules(source: str, namespace: dict[str, Any]) -> list[str]:
    """After `import PIL.Image` the variable is `PIL`, which arrives without its `Image`."""
    words = set(re.findall(r"\w+", source))
    used = (namespace.get(word) for word in words)
    prefixes = [f"{each.__name__}." for each in used if isinstance(each, types.ModuleType)]
    return [
        name
        for name in list(sys.modules)
        for prefix in prefixes
        if name.startswith(prefix) and words.issuperset(name.removeprefix(prefix).split("."))
    ]


def _run_remotely(client: Any, request: RunCell) -> CellRan | CellRefused:
    version = remote.cluster_version(client)
    module, name = remote.entry_point("run_cell", version)
    pickled = pickle.dumps(encode(request, version))

    def cell(data: bytes) -> Any:  # defined here so that it travels by value
        import importlib

        return getattr(importlib.import_module(module), name)(data)

    # The inputs are in the task on purpose: scattered data would not outlast a job.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        answer = remote.call(client, "cell", cell, [pickled], {}, {})
    outcome = pickle.loads(answer)
    return decode(CellRefused, outcome) if "refused" in outcome else decode(CellRan, outcome)


def _bring_home(
    sent: Iterable[Parcel],
    failures: dict[str, str],
    texts: dict[str, str],
    namespace: dict[str, Any],
) -> object:
    __tracebackhide__ = True
    values, unloadable = variables.unpack(sent, namespace)
    failures = {**failures, **unloadable}
    value, error = values.pop(VALUE, None), values.pop(ERROR, None)
    namespace.update(values)
    if failures.pop(ERROR, None):
        error = OffloadError(f"The cell raised an error that cannot travel:\n{texts[ERROR]}")
    if failures.pop(VALUE, None):
        print(texts[VALUE])
    if failures:
        say(f"These did not come back: {_listed(failures)}. Choose what comes back with -o.")
    if error is not None:
        raise tracebacks.restore(error)
    return value


@magic_arguments("%offload")
@argument("cluster", help="The cluster's name.")
@argument("-i", action="append", metavar="NAMES", help="Send only these variables: -i x,y")
@argument("-o", action="append", metavar="NAMES", help="Bring back only these. -o '' for none.")
def offload(line: str, cell: str) -> object:
    """Run this cell on a cluster.

    The variables that it reads go with it, and those that it assigns or changes come back.
    """
    __tracebackhide__ = True
    shell, options = notebook.shell(), parse_argstring(offload, line)
    name, inputs, outputs = options.cluster.strip("'\""), _names(options.i), _names(options.o)
    # With the lines above the code, which IPython drops, so that line numbers are the cell's.
    blank = "\n" * (len(cell) - len(cell.lstrip("\n")))
    source = f"# %%offload {line}\n{blank}{shell.transform_cell(cell)}"
    filename = shell.compile.cache(source, shell.execution_count - 1)
    compile(source, filename, "exec", dont_inherit=True)  # a typo should not wait in the queue
    if magics := reads.magics(source):
        raise UsageError(f"%{magics[0]} cannot run on a cluster. Move it to another cell.")

    client = client_for(name)
    if isinstance(client, DebugClient):
        value = evaluate(source, filename, shell.user_ns)
    else:
        sent = _pack_inputs(name, source, inputs, shell.user_ns)
        modules = _submodules(source, shell.user_ns)
        got = _run_remotely(client, RunCell(source, filename, sent, outputs, modules))
        if isinstance(got, CellRefused):
            raise _cannot_send(name, got.refused)
        value = _bring_home(got.parcels, got.failures, got.texts, shell.user_ns)
    return None if cell.rstrip().endswith(";") else value

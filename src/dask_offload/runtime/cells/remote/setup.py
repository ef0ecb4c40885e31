"""Run a `%%offload --setup` cell again, and keep only what is each side's own. Runs there."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from ...modules import is_own_module
from ..dialogue import Replay
from ..state import module_variables, patches, places
from ..sync import names, setup_values
from ..sync.form import Side
from ..sync.walk import Node, Walk, is_code, reach

_HOLDERS = (dict, list, set, tuple, types.SimpleNamespace, types.CellType)

_devices: dict[str, Any] = {}
_own_names: list[str] = []


def devices(code_has: list[str] | None) -> dict[str, Any]:
    """This side's, of those names that are still each side's own."""
    if code_has is not None:
        _own_names[:] = code_has
    return {name: _devices[name] for name in _own_names if name in _devices}


def _is_users(value: Any) -> bool:
    home = str(type(value).__module__)
    return type(value) in _HOLDERS or is_code(value) or home == "__main__" or is_own_module(home)


def parts_that_stay(value: Any, namespace: dict[str, Any]) -> list[Any]:
    """For both sides. A library's object stays whole, and the user's travels but for such parts."""
    walk = Walk(Side(namespace))
    order = reach([root := walk.add(value, "")])
    tainted = {node for node in order if node.broken}
    while more := [n for n in order if n not in tainted and not tainted.isdisjoint(n.below())]:
        tainted.update(more)
    found: dict[Node, None] = {}

    def enter(node: Node) -> bool:
        if node in tainted and (node.broken or not _is_users(node.obj)):
            found[node] = None
        return node in tainted and node not in found

    reach([root], enter)
    return [node.obj for node in found]


def keep(replay: Replay, name: str, parts: list[Any], namespace: dict[str, Any]) -> list[str]:
    """For both sides, which so come to the same keys. Returns those."""
    keys = [f"{name} {place}/{len(parts)} {replay.number}" for place in range(len(parts))]
    variables = {id(value): key for key, value in namespace.items() if not is_code(value)}
    for key, part in zip(keys, parts, strict=True):
        uses, held = names.scan([part], namespace, lambda each: id(each) in variables, set())
        uses.maybe |= uses.sure | {variables[id(each)] for each in held}
        uses.sure = set()
        setup_values.add(key, part, uses)
    return keys


@contextlib.contextmanager
def replaying(replay: Replay, namespace: dict[str, Any]) -> Iterator[None]:
    """The notebook sends its settings anew afterwards, the working folder among them."""
    before = dict(namespace)
    namespace.update({name: namespace.pop(sent) for sent, name in replay.inputs.items()})
    with contextlib.suppress(OSError):
        os.chdir(replay.folder)
    if multiprocessing := sys.modules.get("multiprocessing"):  # it can be set only once
        multiprocessing.set_start_method(None, force=True)
    for name in replay.in_modules:
        module_variables.keep_original(name)
    patches.in_setup = True
    try:
        yield
        _devices.update({name: namespace[name] for name in replay.devices if name in namespace})
        for name, is_whole in replay.own.items():
            value = namespace[name] if name in namespace else places.read(name)
            if value is not places.Missing:
                parts = [value] if is_whole else parts_that_stay(value, namespace)
                keep(replay, name, parts, namespace)
    finally:
        patches.in_setup = False
        for name in namespace.keys() - before.keys():
            del namespace[name]
        namespace.update(before)

"""`%%offload --setup`: cells that run at home, and again in each remote kernel.

Runs in the user's kernel.
"""

from __future__ import annotations

import ast
import contextlib
import itertools
import pickle
import re
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...model.errors import OffloadError
from ...runtime.cells.dialogue import Code, Replay
from ...runtime.cells.remote.setup import keep, parts_that_stay
from ...runtime.cells.state import imports, module_variables, patches, setters
from ...runtime.cells.sync import registries, setup_values
from ...runtime.cells.sync.form import Side
from ...runtime.cells.sync.names import Uses, Wanted
from ...runtime.cells.sync.walk import Node, Walk, is_code, reach
from ...runtime.cells.sync.whereabouts import Whereabouts
from ...runtime.wording import names_in_words
from ..output import say
from . import reads

if TYPE_CHECKING:
    from .exchange import Exchange
    from .link import Link

_DEVICE_TEXT = re.compile(r"/?(cpu|cuda|gpu|mps|xpu|tpu)(:\d+)?", re.IGNORECASE)
_DEVICE_CLASSES = ("torch.device", "jaxlib.Device", "cupy.Device")
_MOST_COPIED = 2**20


def _is_device(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_DEVICE_TEXT.fullmatch(value))
    cls = type(value)
    return f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}" in _DEVICE_CLASSES


def _pickled(value: Any, nodes: list[Node]) -> bytes | None:
    if is_code(value) or sum(node.size for node in nodes) > _MOST_COPIED:
        return None
    with contextlib.suppress(Exception):
        return pickle.dumps(value)
    return None


@dataclass(eq=False)
class _Setup:
    """One such cell, with what it has read."""

    cell_id: str | None
    code: Code
    replay: Replay
    packages: set[str]
    inputs: dict[str, Any] = field(default_factory=dict)
    copies: dict[str, bytes] = field(default_factory=dict)  # of the small ones, as they were
    keys: list[str] = field(default_factory=list)  # of what is each side's own
    classes: list[type] = field(default_factory=list)  # those that its inputs lead to
    registers: set[tuple[str, str]] = field(default_factory=set)  # of those, with libraries
    has_failed: bool = False

    def input(self, name: str) -> Any:
        """The very object, so that what holds it stays tied to it, unless that has changed."""
        value = self.inputs[name]
        if name in self.copies and _pickled(value, []) != self.copies[name]:
            return pickle.loads(self.copies[name])
        return value


class Setups:
    """`begin` and `end` go around such a cell's run at home."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._numbers = shell, itertools.count(1)
        self._cells: list[_Setup] = []
        self._running: tuple[Any, _Setup, dict[str, int], set[str]] | None = None
        self._done: weakref.WeakKeyDictionary[Link, set[_Setup]] = weakref.WeakKeyDictionary()
        self._named = weakref.WeakKeyDictionary["Link", set[str]]()  # the setters, in a note
        self._devices: dict[str, Any] = {}

    def is_own_device(self, name: str) -> bool:
        return name in self._devices and self._shell.user_ns.get(name) is self._devices[name]

    def _is_hidden(self, name: str, _: bool) -> bool:
        return self._shell.user_ns_hidden.get(name, self) is self._shell.user_ns[name]

    def own_devices(self) -> list[str]:
        return list(filter(self.is_own_device, self._devices))

    def note_local_cell(self, tree: ast.Module) -> None:
        """`device = "cpu"` may bind the very object that the name had."""
        for name in reads.names_bound(tree) if self._devices else ():
            self._devices.pop(name, None)

    def drop(self, cell_id: str | None) -> None:
        """That cell is run again, perhaps edited."""
        self._drop(each for each in self._cells if cell_id and each.cell_id == cell_id)

    def _drop(self, cells: Iterable[_Setup]) -> None:
        for each in list(cells):
            self._cells.remove(each)
            for key in each.keys:
                setup_values.remove(key)

    def begin(self, info: Any, tree: ast.Module) -> None:
        cell_id = getattr(info, "cell_id", None)
        namespace, count = self._shell.user_ns, self._shell.displayhook.prompt_count
        source = ast.unparse(tree)
        # Some front ends give cells no id. The next one is then taken to mend one that has failed.
        self._drop(
            e for e in self._cells if not e.cell_id and (e.has_failed or e.code.source == source)
        )
        where = Whereabouts(namespace, self._is_hidden)
        uses = where.all_uses(reads.wanted_by(source, self._shell.transform_cell).uses)
        code = Code(source, f"<setup cell {count}>", count, True, {}, {}, {})
        packages = {name.partition(".")[0] for name, _ in imports.named_in(tree)}
        setup = _Setup(cell_id, code, Replay(str(Path.cwd()), next(self._numbers)), packages)
        walk = Walk(Side(namespace))
        for name in (name for name in uses.sure | uses.maybe if where.has(name, True)):
            if self.is_own_device(name):
                continue
            value = namespace[name]
            nodes = reach([walk.add(value, name)])
            if name in uses.sure or not any(node.broken for node in nodes):
                setup.inputs[name] = value
                setup.copies.update({name: data} if (data := _pickled(value, nodes)) else {})
                home = getattr(value, "__module__", None) or getattr(value, "__name__", "")
                packages.add(str(home).partition(".")[0])
        setup.classes = [
            node.obj for node in walk.nodes.values() if issubclass(type(node.obj), type)
        ]
        setup.registers, patches.in_setup = registries.keys(setup.classes), True
        before = {name: id(value) for name, value in namespace.items()}
        before |= {name: id(module_variables.read(name)) for name in module_variables.names()}
        self._running = info, setup, before, reads.names_bound(tree)

    def end(self, result: Any) -> None:
        """After any cell. One that has raised is not run again."""
        if not (self._running and result and result.info is self._running[0]):
            return
        (_, setup, before, named), self._running = self._running, None
        patches.in_setup = False
        if not result.success:
            return
        namespace = self._shell.user_ns
        values = Whereabouts(namespace, self._is_hidden).variables()
        values |= {name: module_variables.read(name) for name in module_variables.names()}
        bound = {n: v for n, v in values.items() if n in named or before.get(n) != id(v)}
        setup.replay.in_modules = {name for name in bound if "." in name}
        devices = {name: v for name, v in bound.items() if "." not in name and _is_device(v)}
        self._devices |= devices
        setup.replay.devices = list(devices)
        for name in sorted(bound.keys() - devices.keys()):
            if parts := parts_that_stay(bound[name], namespace):
                setup.replay.own[name] = parts[0] is bound[name]
                setup.keys += keep(setup.replay, name, parts, namespace)
        setup.registers = registries.keys(setup.classes) - setup.registers
        self._cells.append(setup)

    def replay(self, link: Link, travel: Callable[[Wanted, Code], Exchange]) -> bool:
        """Run those that this remote kernel has not. Returns whether there were any."""
        __tracebackhide__ = True
        if link not in self._done:
            self._done[link] = set()
            self._say_it_is_new()
        for warning in setters.warnings(self._named.setdefault(link, set()), "the notebook"):
            say(warning)
        pending = [each for each in self._cells if each not in self._done[link]]
        for place, setup in enumerate(pending):
            count = setup.code.count
            sent = setup.replay.inputs = {
                f"{n}, which setup cell [{count}] reads": n for n in setup.inputs
            }
            extras = {"the setup": None, **{key: setup.input(name) for key, name in sent.items()}}
            wanted = Wanted(Uses(), only=set(), bring=[], extras=extras)
            wanted.left_out = {name for each in pending[place:] for name in each.replay.in_modules}
            setup.replay.registers = {key for each in pending[place:] for key in each.registers}
            setup.code.replay, setup.code.devices = setup.replay, self.own_devices()
            setup.has_failed = True
            finished = travel(wanted, setup.code).finished
            if finished.error and finished.error[0] == "KeyboardInterrupt" and not finished.failure:
                setup.has_failed = False
                raise KeyboardInterrupt
            if why := finished.failure or ": ".join(finished.error or ()):
                raise OffloadError(
                    f"The setup cell [{count}] failed in the remote kernel ({why}), so this cell "
                    "has not run. Mend that one, or take its first line off, and run it again."
                )
            setup.has_failed = False
            self._done[link].add(setup)
        return bool(pending)

    def _say_it_is_new(self) -> None:
        set_up = {package for each in self._cells for package in each.packages}
        if unknown := sorted(imports.unknown_libraries() - set_up):
            say(
                f"This remote kernel is new. What earlier cells have set up inside "
                f"{names_in_words(unknown)}, such as a setting or a registry, is not there. To "
                "have it on both sides, begin those cells with %%offload --setup."
            )

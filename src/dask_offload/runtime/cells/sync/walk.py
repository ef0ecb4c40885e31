"""A picture of all that some variables reach: a node for each object that has an identity.

Runs on both sides. A node's pickles name other nodes by their place in its own lists, so they do
not depend on tokens, and one node can change or fail without the others.
"""

from __future__ import annotations

import gc
import io
import pickle
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from . import kinds, names, plain_data, setup_values, shared_memory
from .form import SIDE, Form, Role, Side, StandIn, Step, reason
from .kinds import attached, code, containers, instances, set_order
from .memory import Memory, digest
from .own_pickles import OwnPickles, fall_back

NAMESPACE, THIS_SIDE = "namespace", "side"

_NUMBERS = frozenset({int, float, bool, type(None)})
_ATOMS = _NUMBERS | {str, bytes}
_CODE = (type, types.FunctionType, types.ModuleType)
# Code tells these from equal values with `is`, and so does `in` for a NaN.
_SINGLETONS = (("numpy", "nan"), ("math", "nan"), ("argparse", "SUPPRESS"))
_NODE_BYTES = 64


class Node:
    """One object: how to build it from its `parts`, and how to fill it with its `children`."""

    __slots__ = (
        *("broken", "build", "builder", "children", "fill", "filler", "identity", "key", "links"),
        *("memory", "obj", "origin", "parts", "prints", "role", "size", "token", "entry"),
        *("fallback", "hides"),
    )

    def __init__(self, obj: Any, key: Hashable, origin: str) -> None:
        self.obj, self.key = obj, key
        self.origin = origin  # the variable through which it was found
        self.builder: Callable[..., Any] | None = None
        self.filler: Callable[..., Any] | None = None
        self.build = self.fill = b""
        self.parts: list[Node] = []
        self.children: list[Node] = []
        self.identity: Hashable | None = None
        self.memory: Callable[[Any], Memory] | None = None
        self.links: Callable[[Any], Iterable[Any]] | None = None
        self.role, self.size = Role.DATA, _NODE_BYTES
        self.broken: str | None = None  # why it cannot travel
        self.prints: list[Any] | None = None
        self.entry: Any = None
        self.token = 0
        self.fallback: Callable[[Any], Form] | None = None
        self.hides: tuple[str, ...] = ()

    def below(self) -> list[Node]:
        return self.parts + self.children if self.parts else self.children

    def fingerprints(self) -> list[Any]:
        """Of its memory. They are taken at first need, so what stays is never read."""
        if self.prints is None:
            self.prints = self.memory(self.obj).fingerprints() if self.memory else []
        return self.prints


def is_code(value: object) -> bool:
    return issubclass(type(value), _CODE)


def reach(roots: Iterable[Node], enter: Callable[[Node], object] = lambda _: True) -> list[Node]:
    """The nodes that these lead to, each after those that it needs. `enter` may rule nodes out."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        holder, rest = stack[-1]
        for node in rest:
            if node not in seen and enter(node):
                seen.add(node)
                if below := node.below():
                    stack.append((node, iter(below)))
                    break
                order.append(node)
        else:
            stack.pop()
            if holder is not None:
                order.append(holder)
    return order


def _only_ours(holder: object, most: int) -> list[Any]:
    parts = gc.get_referents(holder)
    return [each for each in parts if type(each) not in _ATOMS and sys.getrefcount(each) <= most]


_SOLE = next(most for most in range(1, 10) if _only_ours([[]], most))


class _Pickler(pickle.Pickler):
    dispatch_table = cloudpickle.Pickler.dispatch_table

    def __init__(self, file: io.BytesIO, walk: Walk, origin: str) -> None:
        super().__init__(file, 5)
        self._walk, self._origin = walk, origin
        self.found: dict[Node, int] = {}
        self.temporaries: dict[int, Any] = {}

    def note_temporaries(self, holder: object) -> None:
        """What a `__getstate__` has just made has no identity worth keeping."""
        holders = [holder]
        while holders:
            for each in _only_ours(holders.pop(), _SOLE):
                if not issubclass(type(each), (*_CODE, StandIn)):
                    self.temporaries[id(each)] = each
                    holders.append(each)

    def persistent_id(self, value: Any) -> Any:
        cls = type(value)
        if (cls is float or cls is str) and id(value) in self._walk.singletons:
            return self._walk.singletons[id(value)]
        if cls in _NUMBERS or cls is tuple:
            return None
        if cls is str or cls is bytes:
            return self._blob(value) if len(value) >= containers.BLOB_BYTES else None
        if cls is frozenset:
            return set_order.Frozen(value)
        if cls is pickle.PickleBuffer:
            raw = value.raw()
            if raw.nbytes < containers.BLOB_BYTES:
                return None
            return self._blob(raw) if raw.readonly else (self._blob(raw),)  # copied on loading
        if value is SIDE or value is self._walk.side.namespace:
            return THIS_SIDE if value is SIDE else NAMESPACE
        if id(value) in self.temporaries or not self._walk.has_identity(value):
            return None
        return self.found.setdefault(self._walk.node(value, self._origin), len(self.found))

    def _blob(self, value: Any) -> int:
        return self.found.setdefault(self._walk.blob(value, self._origin), len(self.found))

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if issubclass(cls, _CODE):
            return self._walk.by_name(value)
        if cls is set_order.Frozen:
            return NotImplemented
        describe, reduce = self._walk.rule(cls)
        step = reduce(value, self._walk.side) if reduce else None
        step = step or (describe and kinds.describe_temporary(value))
        if step:
            return step[0], step[1:]
        if cls in self.dispatch_table and cls.__module__ != "numpy":
            parts = self.dispatch_table[cls](value)
        elif cls is types.BuiltinFunctionType:
            return NotImplemented
        else:
            parts = instances.reduced(value)
            parts = (*parts[:3], *(p if p is None else iter(p) for p in parts[3:5]), parts[5])
        self.note_temporaries(parts)
        return parts


class Walk:
    """Add variables, then `close` it. Its nodes are good for as long as it lives."""

    def __init__(self, side: Side, stop_at: Callable[[Any], bool] | None = None) -> None:
        self.side, self._stop_at = side, stop_at
        side.residents.update(side.module_containers())
        found = ((getattr(sys.modules.get(n[0]), n[1], None), n) for n in _SINGLETONS)
        self.singletons = {id(value): ".".join(name) for value, name in found if value is not None}
        self.nodes: dict[Hashable, Node] = {}
        self.uses = names.Uses()  # of the notebook's code that was met
        self.overlapping: list[Node] = []  # they share memory in a way that cannot be kept
        self._rules: dict[type, Any] = {}
        self._importable: dict[int, tuple[Any, bool]] = {}
        self._constants: dict[tuple[int, ...], tuple[bytes, list[Node]]] = {}
        self._pending: list[Node] = []
        #: What `plain_data` must not pack, by id. With None it packs nothing.
        self.apart: Set[Hashable] | None = frozenset()
        self._packed_in = plain_data.Holders[Node]()
        self._to_pack_again: set[Node] = set()
        self._own_pickles: OwnPickles | None = None
        self._has_broken = False
        self._stuck: set[Node] = set()  # the broken nodes, and those that cannot do without one

    def __del__(self) -> None:
        self.let_go()

    def let_go(self) -> None:
        """Nodes in a circle would keep their objects alive until the next garbage collection."""
        for node in self.nodes.values():
            node.obj = None
        self._importable.clear()

    def add(self, value: Any, origin: str, *, even_if_known: bool = False) -> Node:
        """The node of a variable's value. Here even a number gets one."""
        is_blob = type(value) in (str, bytes) and len(value) >= containers.BLOB_BYTES
        root = self.blob(value, origin) if is_blob else self.node(value, origin)
        if even_if_known and root.builder is None and root not in self._pending:
            self._pending.append(root)
        fresh = self._describe_pending()
        if self._has_broken and fall_back(fresh, self._stuck, self._describe_again):
            self._drop_unused(root, fresh)
        return root

    def _describe_pending(self) -> list[Node]:
        fresh = []
        while self._pending or self._to_pack_again:
            fresh.append(node := (self._pending or self._to_pack_again).pop())
            self._describe(node)
        return fresh

    def _describe_again(self, node: Node) -> list[Node]:
        self._describe(node)
        return self._describe_pending()

    def _drop_unused(self, root: Node, fresh: list[Node]) -> None:
        """Those that only a form which was given up led to. A packed one may be another root's."""
        roots = [root, *self._packed_in.all.intersection(fresh)]
        for node in set(fresh).difference(reach(roots, set(fresh).__contains__)):
            self.nodes.pop(node.key).obj = None
        self._constants.clear()

    def close(self) -> None:
        """Find the objects that lie in another's memory."""
        self.overlapping += shared_memory.find(self.nodes, self.side, self._describe)

    def rule(self, cls: type) -> Any:
        if cls not in self._rules:
            self._rules[cls] = kinds.rule_for(cls)
        return self._rules[cls]

    def has_identity(self, value: Any) -> bool:
        cls = type(value)
        if issubclass(cls, _CODE):
            if id(value) not in self._importable:
                self._importable[id(value)] = (
                    value,
                    not self._in_module(value) and code.is_importable(value),
                )
            return not self._importable[id(value)][1]
        if cls is types.BuiltinFunctionType:  # its name may lead to a patch
            return bool(self._in_module(value))
        return cls not in _ATOMS and self.rule(cls)[0] is not None

    def ids_of_code(self) -> Iterable[int]:
        """Of the functions and classes that it holds once more than by their nodes."""
        return self._importable.keys()

    def _in_module(self, value: Any) -> Step | None:
        variables = self.side.module_variables
        return variables.step_for(value) if variables else None

    def modules_met(self) -> set[str]:
        """Those that it has met, or whose functions and classes it has."""
        met = (value for value, _ in self._importable.values())
        return {str(getattr(each, "__module__", None) or each.__name__) for each in met}

    def by_name(self, value: Any) -> Any:
        return code.by_name(value) if not isinstance(value, types.FunctionType) else NotImplemented

    def node(self, value: Any, origin: str) -> Node:
        node = self.nodes.get(id(value))
        if node is None:
            node = self.nodes[id(value)] = Node(value, id(value), origin)
            if not (self._stop_at and self._stop_at(value)):
                self._pending.append(node)
            if holder := self._packed_in.of(value):  # some object's own pickle has reached into it
                self._to_pack_again.add(holder)
        return node

    def blob(self, value: Any, origin: str) -> Node:
        form = containers.blob(value)
        assert form.memory is not None
        prints = form.memory(value).fingerprints()
        key: Any = type(value), digest(b"".join(prints))
        if key not in self.nodes:
            self.nodes[key] = node = Node(value, key, origin)
            self._encode(node, form)
            node.prints = prints
        return self.nodes[key]

    def _describe(self, node: Node) -> None:
        value = node.obj
        try:
            if fallback := node.fallback:
                node.fallback, node.filler, node.fill, node.children = None, None, b"", []
                form = fallback(value)
            elif type(value) is StandIn:
                form = Form((StandIn, value._why), identity="stand-in")
            elif self.side.why_broken and (why := self.side.why_broken(value)):
                raise ValueError(why)
            elif key := setup_values.keys.get(id(value)):
                form = Form((setup_values.get, key), identity=key)
                self.uses.add(setup_values.uses[key])
            elif step := self._in_module(value):
                form = Form(step, identity=step[1])
            elif value is self.side.namespace or not self.has_identity(value):
                form = Form((_itself, value), identity=code.import_name(value))
            else:
                form = self.rule(type(value))[0](value, self.side)
                if form.fill and form.fill[0] is instances.fill_reduced:
                    self._own_pickles = self._own_pickles or OwnPickles(self.side)
                    form = self._own_pickles.check(value, form)
                form = attached.with_tag(value, form)
            self._encode(node, form)
        except Exception as error:
            if node.fallback:
                self._describe(node)
                return
            self._has_broken = True
            node.broken, node.identity = reason(error), "stand-in"
            node.parts, node.children, node.memory, node.filler = [], [], None, None
            node.build = node.fill = b""
        if type(value) is types.FunctionType and value.__globals__ is self.side.namespace:
            self.uses.add(names.of_code(value.__code__))
        if node.role is Role.CODE and getattr(value, "__module__", None) == "__main__":
            # For `torch.save` and pickle, which look for it there by name.
            self.uses.maybe.add(str(getattr(value, "__qualname__", "")).partition(".")[0])

    def _encode(self, node: Node, form: Form) -> None:
        node.identity, node.role, node.links = form.identity, form.role, form.links
        node.memory, node.builder = form.memory, form.build[0]
        node.fallback, node.hides = form.fallback, form.hides
        if len(form.build) == 2 and isinstance(form.build[1], type):  # all instances of a class
            key = id(form.build[0]), id(form.build[1])
            if key not in self._constants:
                self._constants[key] = self._dump(form.build, node)
            node.build, node.parts = self._constants[key]
        elif len(form.build) > 1:
            node.build, node.parts = self._dump(form.build, node)
        if form.fill:
            node.filler = form.fill[0]
            node.fill, node.children = self._dump(form.fill, node)
        node.size = _NODE_BYTES + len(node.build) + len(node.fill)
        if form.memory:
            node.size += form.memory(node.obj).size

    def _is_flat(self, items: tuple[Any, ...]) -> bool:
        return _ATOMS.issuperset(map(type, items)) and self.singletons.keys().isdisjoint(
            map(id, items)
        )

    def _packed(self, step: Step, node: Node) -> Step:
        if self.apart is None or type(node.obj) not in (list, dict):
            return step
        if made := plain_data.packed(step, self.apart, self.singletons):
            step, node.filler = made[0], plain_data.fill
            self._packed_in.add(node, made[1])
        return step

    def _dump(self, step: Step, node: Node) -> tuple[bytes, list[Node]]:
        if step[0] in _FLAT and all(map(self._is_flat, step[1:])):
            return pickle.dumps(step[1:], 5), []  # many times faster, for numbers and words
        if step[0] in _FLAT and len(step[1]) >= plain_data.LONG:
            step = self._packed(step, node)
        pickler = _Pickler(file := io.BytesIO(), self, node.origin)
        if node.role in (Role.OWN_PICKLING, Role.REMADE):
            pickler.note_temporaries(step)
        pickler.dump(step[1:])
        return file.getvalue(), list(pickler.found)


def _itself(value: Any) -> Any:
    return value


_FLAT = (containers.fill_list, containers.fill_set, containers.fill_mapping)

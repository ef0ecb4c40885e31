"""Whether a cell must wait for one in the background. Runs in the user's kernel.

Where the two have nothing in common that either can change, their order makes no difference.
"""

from __future__ import annotations

import ast
import bisect
import contextlib
import dis
import enum
import functools
import gc
import itertools
import pathlib
import sys
import types
import weakref
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...runtime.cells.state import own_modules
from ...runtime.cells.sync import letting_go, names, returning
from ...runtime.cells.sync.form import Role
from ...runtime.cells.sync.gathering import Gathering
from ...runtime.cells.sync.kinds import arrays, tensors
from ...runtime.cells.sync.local_end import LocalEnd
from ...runtime.cells.sync.names import Uses, Wanted
from ...runtime.cells.sync.walk import Node, Walk
from ...runtime.cells.sync.walk import reach as nodes_below
from ...runtime.cells.sync.whereabouts import Whereabouts
from . import reads

_SETTERS = frozenset({"setattr", "delattr", "__dict__", "__setattr__"})
_BINDING_MAGICS = ("store", "aimport")
_NEVER_CHANGED = (pathlib.PurePath, enum.Enum)


@dataclass
class Reach:
    """All that a cell may get at. It keeps no object alive."""

    uses: Uses = field(default_factory=Uses)
    binds: set[str] = field(default_factory=set)  # or deletes
    away: set[str] = field(default_factory=set)  # the remote variables, with their groups
    has_own_module: bool = False
    sets_attributes: bool = False  # of anything but `self`, so perhaps of a class or a function
    ids: set[int] = field(default_factory=set)
    memory: list[tuple[int, int]] = field(default_factory=list)

    @property
    def reads(self) -> set[str]:
        return self.uses.sure | self.uses.maybe


@functools.lru_cache(maxsize=4096)
def _sets_attributes(code: types.CodeType) -> bool:
    last = None
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_ATTR", "DELETE_ATTR") and last != "self":
            return True
        last = step.argval[-1] if step.opname.count("FAST") > 1 else step.argval
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return not _SETTERS.isdisjoint(code.co_names) or any(map(_sets_attributes, inner))


def _note_source(reach: Reach, source: str, transform: Callable[[str], str]) -> None:
    tree = ast.parse(source)
    reach.binds |= reads.names_bound(tree)
    reach.uses.anything |= any(getattr(node, "name", None) == "*" for node in ast.walk(tree))
    code = compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    reach.binds |= names.of_code(code).stores
    reach.sets_attributes |= _sets_attributes(code)
    for method, texts in reads.ipython_calls(tree):
        if method == "run_cell_magic" and len(texts) > 1:  # as in `%%capture out`
            reach.binds |= names.words_in(texts[1])
        if "magic" in method and texts[:1] and texts[0] in reads.CODE_MAGICS:
            try:
                _note_source(reach, transform(texts[-1]), transform)
            except SyntaxError:  # the magic has options
                reach.binds |= names.words_in(texts[-1])
        elif method == "run_line_magic" and texts[:1] and texts[0] in _BINDING_MAGICS:
            reach.binds |= names.words_in(texts[-1])


def _is_a(value: object, module: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def _is_in_an_array(value: object) -> bool:
    """Such as a record, which is a view though it is no array."""
    return _is_a(value, "numpy", "void") or _is_a(value, "numpy", "flatiter")


def _spans(value: Any) -> Iterator[tuple[int, int]]:
    """Where its memory begins and ends."""
    if _is_a(value, "numpy", "ndarray"):
        bare = sys.modules["numpy"].ndarray.view(value, sys.modules["numpy"].ndarray)
        steps = [
            stride * (count - 1) for stride, count in zip(bare.strides, bare.shape, strict=True)
        ]
        start = arrays.address(bare) + sum(min(step, 0) for step in steps)
        yield start, start + (sum(map(abs, steps)) + bare.itemsize) * bool(bare.size)
    elif _is_a(value, "torch", "UntypedStorage"):
        yield value.data_ptr(), value.data_ptr() + value.nbytes()
    elif _is_a(value, "torch", "Tensor"):
        with contextlib.suppress(Exception):  # it has none
            for storage in tensors.storages_of(value):
                yield from _spans(storage)


def _unseen_parts(value: Any) -> list[Any]:
    """What an array, a tensor or a weak reference leads to, unknown to the garbage collector."""
    if issubclass(type(value), weakref.ref):
        return [weakref.ref.__call__(value)]
    if type(value) in weakref.ProxyTypes:
        with contextlib.suppress(Exception):  # it is dead
            return [value.__getattribute__.__self__]
        return []
    if _is_a(value, "torch", "Tensor"):
        with tensors.as_plain_tensors():
            return [value.grad if value.is_leaf else None, *tensors.graph_leaves(value)]
    if _is_in_an_array(value):
        return [value.base]
    bare = sys.modules["numpy"].ndarray.view(value, sys.modules["numpy"].ndarray)
    return [value.base, bare.tolist() if bare.dtype.hasobject else None]


def reach_of(source: str, wanted: Wanted, wheres: Collection[Whereabouts], shell: Any) -> Reach:
    """Of a cell, with the variables as they are now. There is one of `wheres` for each cluster."""
    away_names = {name for where in wheres for name in where.away}
    # A remote variable goes along with any cell that spells its name, even for a local one.
    reach, first = (
        Reach(binds=wanted.assigned & away_names | wanted.only_deleted),
        next(iter(wheres)),
    )
    reach.uses.add(wanted.uses)
    _note_source(reach, source, shell.transform_cell)

    def hides_parts(value: Any) -> bool:
        if type(value) is types.FunctionType and value.__globals__ is shell.user_ns:
            reach.sets_attributes |= _sets_attributes(value.__code__)
        elif issubclass(type(value), types.ModuleType):
            reach.has_own_module |= getattr(value, "__name__", "") in own_modules.loads
        elif type(value) is types.FunctionType or issubclass(type(value), type):
            reach.has_own_module |= str(value.__module__) in own_modules.loads
        is_weak = issubclass(type(value), (weakref.ref, *weakref.ProxyTypes))
        is_array = _is_a(value, "numpy", "ndarray") or _is_in_an_array(value)
        return is_weak or is_array or _is_a(value, "torch", "Tensor")

    looked, alive = set[str](), []  # what has an id among those seen must not be freed meanwhile
    while fresh := reach.reads - looked:
        looked |= fresh
        todo = [first.namespace[n] for n in fresh if first.has(n, n in reach.uses.sure)]
        for away in (where.away[name] for where in wheres for name in fresh & where.away.keys()):
            reach.away.update(away.remote.group)
            reach.uses.add(away.remote.uses)
            reach.sets_attributes |= away.remote.uses.has_code
            todo += away.anchors
        while todo:
            alive.append(todo)
            uses, found = names.scan([todo], shell.user_ns, hides_parts, reach.ids)
            reach.uses.add(uses)
            reach.memory += itertools.chain(*map(_spans, found))
            todo = [*gc.get_referents(*found), *itertools.chain(*map(_unseen_parts, found))]
    reach.binds, words = reach.binds | reach.uses.stores, reach.uses.attributes
    reach.has_own_module |= any(name.partition(".")[0] in words for name in own_modules.loads)
    return reach


def _is_only_code(node: Node) -> bool:
    """Only setting an attribute changes it. `super()` keeps its class in a closure's cell."""
    if type(node.obj) is types.CellType:
        return any(issubclass(type(each), type) for each in gc.get_referents(node.obj))
    return node.role is Role.CODE


def sharing_with(variables: Collection[str], end: LocalEnd) -> set[str]:
    """The other variables that lead to a mutable object of these."""
    walk = Walk(end.side)
    roots = [walk.add(end.namespace[name], name) for name in variables if end.has(name)]
    walk.close()
    data = nodes_below(roots, lambda node: node.role is not Role.CODE)
    mutable = (node.obj for node in data if returning.can_change(node))
    ids = {id(each) for each in mutable if not isinstance(each, _NEVER_CHANGED)}
    found = set(letting_go.other_holders(end, ids, variables) if ids else ())
    walk.let_go()
    return found


class Claim:
    """What a background cell may change. `found` is what would be sent with it."""

    def __init__(self, reach: Reach, found: Gathering | None = None, others: Any = ()) -> None:
        """`others` are the objects that it reaches through another cluster's variables."""
        self.reach, self.names = reach, reach.binds | reach.away
        self._objects, self._code, spans = set[int](), set[int](), list[tuple[int, int]]()
        if found:
            reach.uses.add(found.uses)
            reach.away.update(found.anchors)
            reach.binds |= found.uses.stores
            roots = {n: r for n, r in found.roots.items() if reach.has_own_module or "." not in n}
            extra = [*itertools.chain(*found.anchors.values())]
            extra += [found.walk.add(each, "") for each in others]
            for node in filter(returning.can_change, found.below([*roots.values(), *extra])):
                if not isinstance(node.obj, _NEVER_CHANGED):
                    (self._code if _is_only_code(node) else self._objects).add(id(node.obj))
                    spans += _spans(node.obj) if node.memory else ()
            self.names |= (
                reach.binds
                | reach.away
                | {
                    name
                    for name, root in roots.items()
                    if any(id(node.obj) in self._objects for node in found.below([root]))
                }
            )
        spans = sorted(span for span in spans if span[0] < span[1])
        self._starts = [start for start, _ in spans]
        self._ends = list(itertools.accumulate((end for _, end in spans), max))

    def why_wait(self, later: Reach) -> str | None:
        """In words that follow "since", where that later cell must."""
        own = self.reach
        if shared := sorted((later.reads | later.binds) & (own.binds | own.away)):
            return f"both use {shared[0]}"
        if own.uses.anything or later.uses.anything:
            return f"{'that' if own.uses.anything else 'this'} one may use any variable"
        if own.has_own_module and later.has_own_module:
            return "both use your own modules"
        may_set = own.sets_attributes or later.sets_attributes
        if (
            not self._objects.isdisjoint(later.ids)
            or (may_set and not self._code.isdisjoint(later.ids))
            or any(itertools.starmap(self._overlaps, later.memory))
        ):
            named = sorted(later.uses.sure & self.names)
            return f"both use {named[0]}" if named else "both can reach one object"
        return None

    def _overlaps(self, start: int, end: int) -> bool:
        before = bisect.bisect_left(self._starts, end)
        return start < end and before > 0 and self._ends[before - 1] > start

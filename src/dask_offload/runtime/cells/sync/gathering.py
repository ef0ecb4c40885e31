"""Collect the variables that a cell may use, with all that they reach. Runs in the notebook."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import notes
from .form import StandIn
from .hidden_copies import hidden_copies
from .names import Uses, Wanted, is_in_module
from .object_table import ObjectTable
from .paths import path_to
from .walk import Node, Walk, is_code, reach
from .whereabouts import Whereabouts


class Gathering:
    """Follows a cell's names through the code that they lead to, until no more turn up."""

    def __init__(
        self,
        where: Whereabouts,
        objects: ObjectTable,
        link_uses: Mapping[int, Uses],
        wanted: Wanted,
    ) -> None:
        self._where, self._objects, self._link_uses, self._wanted = (
            where,
            objects,
            link_uses,
            wanted,
        )
        self.walk = Walk(objects.side)
        # Where only some changes come home, a part of a container must be able to come alone.
        self.walk.apart = objects.keys() if wanted.bring is None or wanted.is_fetch else None
        self.uses = self.walk.uses
        self.uses.add(wanted.uses)
        self.roots = {name: self.walk.add(value, name) for name, value in wanted.extras.items()}
        self.anchors: dict[str, list[Node]] = {}  # of each remote variable that is used
        self.linked: dict[Node, list[Node]] = {}
        self._tried: set[str] = set(self.roots)
        named = (wanted.assigned | wanted.only_deleted) & where.away.keys()
        self._follow(lambda: self.uses.sure | named)
        self.sure = set(self._tried)
        self._follow(self._possible)
        self.left_out = set(wanted.left_out)
        if objects.side.module_variables and not wanted.is_fetch:
            self._add_module_variables(objects.side.module_variables)
        self.walk.close()

    def _add_module_variables(self, variables: Any) -> None:
        """Last, since a variable may share an object with one."""
        self.left_out.update([] if self.anchors else variables.unreached(self.walk))
        for name in [name for name in self._where.away if is_in_module(name)]:
            if type(variables.read(name)) is StandIn:
                self._add(name)
            else:
                del self._where.away[name]
        skipped = self.left_out | self.anchors.keys()
        if found := variables.gather(self.walk, skipped, self._wanted.refused):
            self.roots |= found
            self._held = [node.obj for node in found.values()]  # so they count as held elsewhere
            self._follow(self._possible)

    def _possible(self) -> set[str]:
        where, names = self._where, self.uses.sure | self.uses.maybe
        if where.tied and self._wanted.bring is None:
            names = names.union(*(where.tied.get(name, ()) for name in names))
        if self.uses.anything:
            return names | {*where.variables(), *where.away}
        if self.uses.unpickles:
            own = (n for n, v in where.variables().items() if is_code(v))
            return names | {
                n for n in own if getattr(where.namespace[n], "__module__", "") == "__main__"
            }
        return names

    def _follow(self, names: Callable[[], set[str]]) -> None:
        seen = 0
        while True:
            nodes = list(self.walk.nodes.values())[seen:] if self._link_uses else []
            seen += len(nodes)
            for node in nodes:
                self._follow_links(node)
            fresh = sorted(names() - self._tried)
            if not (fresh or nodes):
                return
            for name in fresh:
                self._add(name)

    def _follow_links(self, node: Node) -> None:
        entry = self._objects.of(node.obj, node.key)
        if entry and entry.token in self._link_uses and node not in self.linked:
            self.uses.add(self._link_uses[entry.token])
            self.linked[node] = [self.walk.add(each, node.origin) for each in entry.links]

    def _add(self, name: str) -> None:
        where, only = self._where, self._wanted.only
        self._tried.add(name)
        if name in where.away and (only is None or name in only):
            for member in where.away[name].remote.group:
                if member in where.away and member not in self.anchors:
                    away = where.away[member]
                    self.anchors[member] = [self.walk.add(each, member) for each in away.anchors]
                    self.uses.add(away.remote.uses)
        elif where.has(name, name in self.uses.sure) and (
            only is None or name in only or is_code(where.namespace[name])
        ):
            self.roots[name] = self.walk.add(where.namespace[name], name)

    def below(self, nodes: Iterable[Node]) -> list[Node]:
        """`reach`, with what the copies of those nodes lead to on the other side."""
        roots = list(nodes)
        while True:
            order = reach(roots)
            known = set(order)
            more = [n for node in order for n in self.linked.get(node, ()) if n not in known]
            if not more:
                return order
            roots += more

    def leave_out_broken(self) -> dict[str, str]:
        """For those that the cell is sure to need, returns the path to the part, and why."""
        walk = self.walk
        suspects = [node for node in walk.nodes.values() if node.broken or node.hides]
        refused = {node.key: notes.OVERLAP for node in walk.overlapping} | self._wanted.refused
        refused |= {node.key: notes.copy_of(name) for node, name in hidden_copies(walk, suspects)}
        if not (refused or any(node.broken for node in suspects)):
            return {}
        failures = {}
        for name, nodes in [
            *((n, [root]) for n, root in self.roots.items()),
            *self.anchors.items(),
        ]:
            causes = {n: why for n in self.below(nodes) if (why := n.broken or refused.get(n.key))}
            if causes:
                self.roots.pop(name, None)
                if name in self.sure or name in self.anchors or is_in_module(name):
                    part = next((n for n in causes if n.broken), next(iter(causes)))
                    is_variable = name not in self.anchors
                    failures[path_to(part, nodes[0], name) if is_variable else name] = causes[part]
        return failures

    def submodules(self) -> list[str]:
        """Those that the code reaches through a package's name, which `import a.b` had loaded."""
        level = [
            node.obj.__name__
            for node in self.roots.values()
            if issubclass(type(node.obj), types.ModuleType)
        ]
        found: list[str] = []
        while level:
            inner = (f"{package}.{name}" for package in level for name in self.uses.attributes)
            level = [name for name in inner if name in sys.modules]
            found += level
        return found

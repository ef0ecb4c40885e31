"""Find what a cell has done to the variables, and what of that goes home. Runs on the cluster."""

from __future__ import annotations

import types
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from . import handover, names, returning
from .form import Role, type_name
from .hidden_copies import hidden_copies
from .holds import Holdings, key_of
from .kinds.code import import_name
from .kinds.tensors import graph_leaves
from .messages import EXTRAS, VALUE, Answer, Remote, Request
from .object_table import (
    Entry,
    ObjectTable,
    Shipment,
    is_known_weakly,
    with_loose_holders,
    with_new_below,
)
from .outline import Outliner
from .paths import path_to, shortened
from .references import referred_to_elsewhere
from .saving import Picture
from .walk import Node, Walk, is_code, reach

_STAYS = "is only in the remote kernel"
_SMALL_ERROR = 2**20  # it comes home whatever the limit, so that `except` can catch it


class Survey:
    """An answer that the notebook has yet to load. Until it is committed, it can be made anew."""

    def __init__(
        self,
        objects: ObjectTable,
        held: Holdings,
        request: Request,
        values: Mapping[str, Any],
        most: int,
    ) -> None:
        """`most` is the bytes of new variables that may go, even of those that were asked for."""
        self._objects, self._held, self._request = objects, held, request
        self.most = most
        self._links: dict[Node, tuple[names.Uses, list[Node]]] = {}
        self._walk = walk = self._look(values)
        replaced = self._match()
        changed, discarded = self._changes()
        handed_over, self._handed = self._hand_over(changed)
        costs = handover.costs_of(changed := [node for node in changed if node.entry])
        cost = sum(size for size, _ in costs.values())
        futures = (node for node in self.order if node.role is Role.FUTURE and not node.entry)
        pulled_home = with_new_below([*changed, *futures])
        bound = {
            name: node
            for name, node in self.roots.items()
            if not (node.entry and node.entry.token == request.names.get(name))
        }
        home, self._left_out = self._choose(
            bound, pulled_home, min(most, max(request.room - cost, 0))
        )
        fresh = with_new_below(bound[name] for name in home if not bound[name].entry)
        self.going = pulled_home | fresh
        if not request.is_declined:
            self.going = with_loose_holders(self.order, self.going)
        stuck = {node: self._path(node) for node in self.going if node.broken and not node.entry}
        for node, path in stuck.items():
            where = "was only in the ranks of its cell" if request.is_last else _STAYS
            node.broken = f"{path} {where} ({node.broken})"
        shipment, self.chunks = objects.pack(self.order, self.going)
        answer = self.answer = Answer(shipment, {name: bound[name].token for name in home})
        answer.remote = self._describe(bound.keys() - home - {*EXTRAS})
        visible = (*request.names, *request.remote, *request.only_deleted)
        gone = (name for name in visible if name not in objects.side.namespace)
        answer.deleted = [name for name in gone if not names.is_in_module(name)]
        answer.discarded = [node.token for node in discarded]
        imports = ((name, import_name(values[name])) for name in self._left_out)
        answer.imports = {name: imported for name, imported in imports if imported}
        answer.stuck = sorted(stuck.values())
        answer.overlapping = [node.origin for node in walk.overlapping if node in self.going]
        touched = (n for n in self.order if n.hides and (n in self.going or not n.entry))
        answer.hidden_copies = [
            (self._path(node), name)
            for node, name in hidden_copies(walk, touched)
            if not self._ends_here(name)
        ]
        stale = (self._entry_of(node) for node in replaced if node.role is not Role.INNER)
        answer.replaced = [entry.token for entry in stale if entry]
        answer.forgotten = [*held.forgotten, *(held.reach.keys() - {n.token for n in self.order})]
        answer.kept_alive = self._kept_alive(walk, values)
        answer.handed_over = handed_over
        for node, (size, _) in costs.items():
            answer.pulled_home[node.token] = size
        self._note_links()
        if cost > max(request.room, handover.SMALL):
            answer.is_too_large, answer.shipment, self.chunks = True, Shipment(), []

    def keep(self, variables: list[str], tokens: list[int]) -> dict[str, Remote]:
        """The notebook could not load these after all, so they stay. Returns all that stays."""
        unloaded = set(tokens)
        for node in [node for node in self.going if node.token in unloaded]:
            self.going.remove(node)
            node.token = 0
        self.answer.remote = self._describe({*self.answer.remote, *variables})
        return self.answer.remote

    def _ends_here(self, name: str) -> bool:
        """A rank's variable that loses a part, such as the trainer which a model refers to."""
        root = self.roots.get(name) if self._request.is_last else None
        return root is not None and any(node.broken for node in reach([root]))

    def _path(self, node: Node) -> str:
        if root := self.roots.get(node.origin):
            return path_to(node, root, node.origin)
        return f"a {type_name(node.obj)} inside a variable"

    def _why_broken(self, name: str, nodes: list[Node]) -> str | None:
        if (part := next((node for node in nodes if node.broken), None)) is None:
            return None
        path, why = path_to(part, self.roots[name], name), shortened(str(part.broken))
        return why if path == name else f"{path}: {why}"

    def _entry_of(self, node: Node) -> Entry | None:
        return self._objects.of(node.obj, node.key)

    def _look(self, values: Mapping[str, Any]) -> Walk:
        walk, entries = Walk(self._objects.side), self._objects.by_token
        walk.apart = {entries[token].key for token in self._held.reach if token in entries}
        code_first = sorted(values, key=lambda name: not is_code(values[name]))
        self.roots = {name: walk.add(values[name], name) for name in code_first}
        pinned = (self._held.reach[token].obj for token in self._request.pinned)
        request, variables = self._request, self._objects.side.module_variables
        if variables and not (request.is_fetch or request.is_declined):
            self.roots |= variables.gather(walk, request.left_out, {})
        others = [walk.add(value, "") for value in pinned if value is not None]
        data = {id(v) for v in values.values() if not issubclass(type(v), types.ModuleType | type)}
        while fresh := [
            n for n in walk.nodes.values() if (n.broken or n.links) and n not in self._links
        ]:
            for node in fresh:
                uses, targets = self._unseen(node, data)
                self._links[node] = uses, [walk.add(value, node.origin) for value in targets]
                others += self._links[node][1]
        walk.close()
        self.order = reach([*self.roots.values(), *others])
        return walk

    def _unseen(self, node: Node, variables: set[int]) -> tuple[names.Uses, list[Any]]:
        """What a graph or an object that cannot be pickled leads to."""
        if node.links:
            return names.Uses(), [each for each in node.links(node.obj) if self._shares(each)]

        def is_known(value: Any) -> bool:
            return self._shares(value) or id(value) in variables

        return names.scan([node.obj], self._objects.side.namespace, is_known, set())

    def _shares(self, value: Any) -> bool:
        entry = self._objects.of(value)
        return entry is not None and entry.token in self._held.reach

    def _match(self) -> list[Node]:
        request, holds = self._request, self._held.reach
        # A new list may have the address of one that the cell freed. Unless it is where the old
        # one was, it is better taken as new, and so may stay here if it is large.
        expected = {*map(holds.get, request.pinned)}
        for node in self.order:
            if (entry := self._entry_of(node)) and entry.token in holds:
                now = {holds.get(each.token) for each in map(self._entry_of, node.below()) if each}
                expected.update(now.intersection(holds[entry.token].below))
        for name, node in self.roots.items():
            if (entry := self._entry_of(node)) and request.names.get(name) == entry.token:
                expected.add(holds[entry.token])
        for name in request.remote:
            expected.update(self._held.own[name].anchors)
        for _, targets in self._links.values():
            expected.update(holds.get(t.token) for t in map(self._entry_of, targets) if t)

        def accept(node: Node, entry: Entry) -> bool:
            hold = holds.get(entry.token)
            # Once declined, what is taken for the notebook's array gets that one's values.
            may_be_another = node.memory and not request.is_declined
            return hold is not None and bool(entry.ref or may_be_another or hold in expected)

        return self._objects.match(self.order, accept)

    def _changes(self) -> tuple[list[Node], list[Node]]:
        """The changed objects that go home, and those that `-o` leaves out."""
        request, changed = self._request, self._objects.changed(self.order)
        if request.bring is None or request.is_fetch:
            return changed, []
        brought = (*request.bring, *filter(names.is_in_module, self.roots))
        wanted = set(reach(self.roots[name] for name in brought if name in self.roots))
        return [n for n in changed if n in wanted], [n for n in changed if n not in wanted]

    def _hand_over(self, changed: list[Node]) -> tuple[list[int], set[str]]:
        """Take objects whose changes are too large for new ones. Returns tokens and variables."""
        request, tokens = self._request, {*self._request.needed}
        if request.bring is not None or not changed:
            return [], set()
        needed = [node for node in self.order if node.entry and node.entry.token in tokens]
        needed += [each for node, (_, to) in self._links.items() if node.broken for each in to]
        needed += [node for name, node in self.roots.items() if names.is_in_module(name)]
        variables = {name: node for name, node in self.roots.items() if name not in EXTRAS}
        limit = min(request.limit, max(request.room, handover.SMALL))
        nodes, handed = handover.choose(self.order, variables, changed, needed, limit)
        handed_over = [node.entry.token for node in nodes]
        for node in nodes:
            node.entry = None
        return handed_over, handed

    def _choose(
        self, bound: Mapping[str, Node], pulled_home: set[Node], room: int
    ) -> tuple[set[str], set[str]]:
        """The names that come home, and those that `-o` leaves out."""
        request, limit = self._request, min(self._request.limit, room)
        new = {
            name: reach([node], lambda each: each.entry is None and each not in pulled_home)
            for name, node in bound.items()
        }
        broken = {name for name, nodes in new.items() if any(node.broken for node in nodes)}
        broken -= bound.keys() - {*EXTRAS} if request.is_last else set()
        own = {name: self._held.own[name] for name in request.remote if name in bound}
        before = {name for name in own if own[name].key == key_of(bound[name].obj)}
        left_out = {name for name in before if own[name].remote.left_out}
        extras = [name for name in EXTRAS if name in bound]
        able = {name: new[name] for name in bound if name not in broken and name not in extras}
        if request.bring is None:
            stay = (before | self._handed) - broken
            home = returning.coming_home(bound, able, stay, limit) - left_out
        else:
            home = returning.fitting(request.bring, able, room)
            if not request.is_fetch:
                left_out |= bound.keys() - before - {*request.bring}
        # No cell spells a module's variable, so none would fetch it.
        in_modules = {*filter(names.is_in_module, bound)}
        home |= returning.fitting(sorted(in_modules - before), able, room)
        left_out -= in_modules
        taken = {node for name in home for node in new[name]}
        kept = {node for name in bound.keys() - home - {*extras} for node in new[name]} - taken
        for name in extras:
            alone = set(new[name]) - taken
            is_free = not any(node in kept and returning.can_change(node) for node in alone)
            most = limit if name == VALUE else max(limit, _SMALL_ERROR)
            if name not in broken and is_free and returning.size(alone) <= most:
                home.add(name)
        return home, left_out - home

    def _describe(self, stay: Iterable[str]) -> dict[str, Remote]:
        private = {name: self._private(self.roots[name]) for name in sorted(stay)}
        ties = {name: list(filter(returning.can_change, each[0])) for name, each in private.items()}
        found, outliner = {}, Outliner()
        for group in map(sorted, returning.groups(ties)):
            anchors = list(dict.fromkeys(node for name in group for node in private[name][1]))
            tokens = [node.token for node in anchors]
            for name in group:
                nodes, _, uses = private[name]
                found[name] = Remote(
                    type=type_name(self.roots[name].obj),
                    size=returning.size(nodes),
                    broken=self._why_broken(name, nodes),
                    left_out=name in self._left_out,
                    group=group,
                    anchors=tokens,
                    uses=uses,
                    outline=outliner.of(self.roots[name].obj),
                )
            size = returning.size({node for name in group for node in private[name][0]})
            stamp = self._stamp([name for name in group if not found[name].broken], anchors)
            for name in group:
                found[name].stamp, found[name].group_size = stamp, size
        return found

    def _stamp(self, group: list[str], anchors: list[Node]) -> str:
        """A group that the cell has only read keeps its stamp, and so its place in the store."""
        own = self._held.own.get(group[0]) if group else None
        if own and (saved := self._held.saved.get(own.remote.stamp)):
            values = {name: self.roots[name].obj for name in group}
            if Picture(self._objects.side, values, [n.obj for n in anchors]).has_digest(saved):
                return own.remote.stamp
        return f"{uuid.uuid4().hex}-{len(group)}"

    def _private(self, root: Node) -> tuple[list[Node], list[Node], names.Uses]:
        """The nodes below one that only this side has, where they end, and what their code uses."""
        nodes: dict[Node, None] = {}
        anchors: dict[Node, None] = {}
        uses, todo, namespace = names.Uses(), [root], self._objects.side.namespace
        while todo:
            node = todo.pop()
            if node.token:
                anchors[node] = None
            elif node not in nodes:
                nodes[node] = None
                todo += node.below()
                if node in self._links:
                    uses.add(self._links[node][0])
                    todo += self._links[node][1]
                if type(node.obj) is types.FunctionType and node.obj.__globals__ is namespace:
                    uses.add(names.of_code(node.obj.__code__))
        return list(nodes), list(anchors), uses

    def _kept_alive(self, walk: Walk, values: Mapping[str, Any]) -> list[int]:
        """Such as a class's own list. No other at its copy's address may be taken for it."""
        new = {n for n in self.going if not n.entry and n.filler and not is_known_weakly(n.obj)}
        known = [id(value) for value in values.values()] * 2  # in `values`, and in the namespace
        known += [id(hold.obj) for hold in self._held.reach.values()] if new else []
        return [n.token for n in (referred_to_elsewhere(walk, known) if new else ()) if n in new]

    def _note_links(self) -> None:
        answer, held = self.answer, self._held
        owners = {node.token: node.obj for node in self._links if node.token}
        for node, (uses, targets) in self._links.items():
            if node.token:
                ends = (anchor for each in targets for anchor in self._private(each)[1])
                answer.links[node.token] = [anchor.token for anchor in ends]
                answer.link_uses[node.token] = uses
                if node.links:
                    held.graphs.add(node.token)
                    # `backward()` changes the remote variables that its graph leads to.
                    found = (self._walk.nodes.get(id(each)) for each in node.links(node.obj))
                    remote = {each.origin for each in found if each and not each.token}
                    uses.maybe |= remote & answer.remote.keys()
        # Leaves that come home now may belong to the graph of a tensor that went before them.
        fresh = {id(node.obj): node.token for node in self.order if node.token and not node.entry}
        held.graphs = {token for token in held.graphs if held.of(token) or token in answer.links}
        for token in held.graphs if fresh else ():
            hold = held.of(token)
            owner = hold.obj if hold and token not in held.reach else owners.get(token)
            leaves = graph_leaves(owner) if owner is not None else ()
            if more := [fresh[id(leaf)] for leaf in leaves if id(leaf) in fresh]:
                answer.links[token] = [*answer.links.get(token, ()), *more]

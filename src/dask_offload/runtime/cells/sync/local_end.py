"""The notebook's end of the exchange. Runs in the user's kernel.

Between cells it holds no object of the user's, except those that a variable in the remote kernel
leads to, which that variable would keep alive in any case.
"""

from __future__ import annotations

import dataclasses
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import letting_go, notes, references, saving, shared_memory
from .collector import collector_paused
from .form import Role, Side, StandIn
from .gathering import Gathering
from .kinds.code import import_name
from .loading import Loader
from .messages import BARE_ERROR, ERROR, EXTRAS, Answer, Remote, Request, Tidy, Trouble
from .names import Uses, Wanted, is_in_module
from .object_table import Entry, ObjectTable, with_loose_holders, with_new_below
from .outgoing import Outgoing
from .paths import shortened
from .walk import Node, Walk, is_code
from .whereabouts import AS_SENT, Away, Whereabouts

_ONLY_KEPT = 2  # the table's reference, and the call's


class CannotTravel(Exception):
    """Variables that the code reads cannot be sent. Its text lists them, each with the cause."""

    def __init__(self, failures: dict[str, str]) -> None:
        super().__init__("; ".join(f"{name} ({shortened(why)})" for name, why in failures.items()))


@dataclass
class Outcome:
    """What is left to do once an answer has been applied."""

    extras: dict[str, Any]
    bound: set[str]  # the names that the cell has given other objects
    notes: list[str]
    pulled_home: Counter[str]  # the bytes that came home with each variable that could not stay
    unloadable: dict[str, str]  # variables that are to stay after all, and why
    unloaded: list[int]  # the tokens of their objects
    failure: str  # if the notebook is not as a plain run would leave it, the error that says so


class LocalEnd(Whereabouts):
    """A cell is `prepare`, `started`, `receive` and `apply`."""

    def __init__(self, side: Side, is_hidden: Callable[[str, bool], bool] = lambda *_: False):
        super().__init__(side.namespace, is_hidden)
        self.side = side
        self.start_over()

    def start_over(self) -> None:
        """The other side is gone. What was only there is now in the store, if anywhere."""
        self.objects = ObjectTable(self.side, 1)
        self._link_uses: dict[int, Uses] = {}
        self._copied: dict[str, int] = {}  # the id of each variable that the other side keeps
        self._dropped: set[str] = set()
        self._kept_alive: dict[int, Any] = {}
        self.stand_ins: weakref.WeakValueDictionary[int, StandIn] = weakref.WeakValueDictionary()
        self._told_stand_ins: list[int] = []
        for away in self.away.values():
            away.is_loaded = False

    def drop(self, names: Iterable[str]) -> None:
        """The notebook has deleted these variables, or bound them anew."""
        for name in list(names):
            if [table.pop(name, None) for table in (self.away, self._copied)] != [None, None]:
                self._dropped.add(name)
                self.tied = {n: tied - {name} for n, tied in self.tied.items() if n != name}

    def tidy(self) -> Tidy | None:
        """What the remote kernel can let go of, if anything."""
        namespace = self.namespace
        self.drop(name for name in self.away if name in namespace)
        self.drop(
            name for name, was in self._copied.items() if id(namespace.get(name, self)) != was
        )
        stand_ins = sorted(self.stand_ins)
        if not self._dropped and stand_ins == self._told_stand_ins:
            return None
        # With its token forgotten, an object's address may be used again.
        kept = self._kept_alive
        self._forget([token for token in kept if sys.getrefcount(kept[token]) <= _ONLY_KEPT])
        dropped, self._dropped, self._told_stand_ins = self._dropped, set(), stand_ins
        return Tidy(sorted(dropped), stand_ins)

    def restore(self, name: str, pieces: Iterator[Any]) -> None:
        """Load a variable from the store, with its group. Raises as `saving.load` does."""
        stamp = self.away[name].remote.stamp
        values = saving.load(self.side, pieces, self.away[name].anchors)
        for member in [each for each, away in self.away.items() if away.remote.stamp == stamp]:
            self.namespace[member] = values[member]
            self.drop([member])  # a remote kernel that was refused a cell may have restored it
        self._bind_in_modules(values)

    def _bind_in_modules(self, names: Iterable[str]) -> None:
        """A module's variable that has not come home gets a stand-in."""
        for name in filter(is_in_module, names):
            if name in self.namespace:
                value = self.namespace.pop(name)
            else:
                value = StandIn(f"{name} cannot come to the notebook. Use it in an offloaded cell")
            self.side.module_variables.take({name: value})

    def gather(self, wanted: Wanted) -> Gathering:
        return Gathering(self, self.objects, self._link_uses, wanted)

    @collector_paused()
    def prepare(self, wanted: Wanted) -> Outgoing:
        """Raises CannotTravel."""
        earlier = self.tidy()
        self._dropped.update(earlier.dropped if earlier else ())  # told again, until a cell starts
        found = self.gather(wanted)
        if failures := found.leave_out_broken():
            raise CannotTravel(failures)
        # Code first, since a `__setstate__` may use it. Then what code uses, which was found last.
        latest_first = reversed(found.roots)
        names = sorted(latest_first, key=lambda name: not is_code(found.roots[name].obj))
        anchors = [node for nodes in found.anchors.values() for node in nodes]
        order = found.below([*(found.roots[name] for name in names), *anchors])
        self.objects.match(order)
        new = (node for node in order if node.entry is None)
        going = with_loose_holders(order, with_new_below([*self.objects.changed(order), *new]))
        shipment, chunks = self.objects.pack(order, going)
        unread = (wanted.assigned | wanted.only_deleted) - found.roots.keys() - found.anchors.keys()
        stale = sorted(self._dropped | (unread & self._copied.keys()))
        shared = {n.token for n in (() if wanted.is_fetch else self._shared(found)) if n.token}
        keeps_all = wanted.bring is not None or wanted.extras
        request = Request(
            shipment,
            names={name: node.token for name, node in found.roots.items()},
            remote=list(found.anchors),
            only_deleted=[name for name in wanted.only_deleted & unread if self.has(name)],
            reach=[node.token for node in order],
            pinned=[node.token for node in order if keeps_all or node.token in shared],
            submodules=found.submodules(),
            tidy=Tidy(stale, sorted(self.stand_ins)),
            bring=wanted.bring,
            is_fetch=wanted.is_fetch,
            left_out=sorted(found.left_out),
        )
        if not any(map(self.has, unread)):  # or the cell may let go of the view
            request.viewed = [node.token for node in shared_memory.viewed_from_outside(order)]
        for name, nodes in found.anchors.items():
            away, tokens = self.away[name], [node.token for node in nodes]
            if away.is_loaded and tokens == away.remote.anchors:
                continue
            if away.is_loaded and any(self.away[each].remote.broken for each in self._group(name)):
                pairs = zip(nodes, away.remote.anchors, strict=True)
                moved = next(node for node, was in pairs if node.token != was)
                if name in found.uses.sure or name not in wanted.assigned | wanted.only_deleted:
                    raise CannotTravel({name: notes.old_state(moved)})
            else:
                request.saved[name] = dataclasses.replace(away.remote, anchors=tokens, outline=None)
        is_call = bool(wanted.extras)
        return Outgoing(request, chunks, order, going, found.roots, shared, found.walk, is_call)

    def _group(self, name: str) -> list[str]:
        return [each for each in self.away[name].remote.group if each in self.away]

    def _shared(self, found: Gathering) -> list[Node]:
        groups = (found.roots.values(), *found.anchors.values(), *found.linked.values())
        return references.referred_to_elsewhere(found.walk, (id(n.obj) for g in groups for n in g))

    def started(self, outgoing: Outgoing) -> None:
        """The other side has loaded the request."""
        self.objects.agree(outgoing.order, outgoing.going)
        for name in outgoing.request.tidy.dropped:
            self._copied.pop(name, None)
        self._dropped.difference_update(outgoing.request.tidy.dropped)
        outgoing.chunks = []  # they refer to their objects

    def withdraw(self, outgoing: Outgoing, trouble: Trouble | None, wanted: Wanted) -> None:
        """The other side has not loaded the request, or only a part of it."""
        self.objects.mark_changed(node.token for node in outgoing.going)
        self._forget(trouble.missing if trouble else [])
        for token, why in trouble.failures.items() if trouble else ():
            wanted.refused[outgoing.nodes[token].key] = why

    @collector_paused()
    def still_needed(self, outgoing: Outgoing, answer: Answer) -> list[int]:
        """The objects that the answer hands over, though the notebook cannot let go of them."""
        if not answer.handed_over:
            return []
        walk, forgotten = outgoing.walk, {0, *answer.forgotten}
        replaced = {*answer.names, *answer.deleted}
        replaced |= {name for name, remote in answer.remote.items() if not remote.left_out}
        known = [id(walk.add(self.namespace[n], n).obj) for n in replaced if self.has(n, True)]
        known += [id(each) for n in replaced & self.away.keys() for each in self.away[n].anchors]
        known += [id(each) for entry in self._graphs() for each in entry.links]
        going = [node for node in walk.nodes.values() if node.token in forgotten]
        leaving = {outgoing.nodes[token] for token in answer.handed_over}
        needed = letting_go.still_needed(walk, going, leaving, known)
        passed = {*replaced, *outgoing.roots, *outgoing.request.remote}
        ids = {id(node.obj) for node in needed}
        if tied := set(letting_go.other_holders(self, ids, passed) if ids else ()):
            outgoing.tied |= tied
            for name in outgoing.variables_holding(node.token for node in needed):
                self.tied.setdefault(name, set()).update(tied)
        return [node.token for node in needed]

    def _graphs(self) -> list[Entry]:
        """Of the tensors whose graph is on the other side. No code can follow their links here."""
        tokens = self._link_uses.keys() - self.stand_ins.keys()
        return list(filter(None, map(self.objects.by_token.get, tokens)))

    def _link_by_name(self, outgoing: Outgoing, answer: Answer) -> None:
        """A graph's leaves that are handed over are from now on sent along by their variables."""
        ids = {id(outgoing.nodes[token].obj) for token in answer.handed_over}
        for entry in self._graphs():
            if not ids.isdisjoint(map(id, entry.links)):
                entry.links[:] = [each for each in entry.links if id(each) not in ids]
                self._link_uses[entry.token].maybe.update(answer.remote)

    def receive(self, outgoing: Outgoing, answer: Answer) -> Loader:
        present = {token: node.obj for token, node in outgoing.nodes.items()}
        return Loader(self.side, answer.shipment, present)

    def changed_meanwhile(self, outgoing: Outgoing, answer: Answer) -> list[str]:
        """The variables with an object that has changed both here and on the other side."""
        theirs = (record.token for record in answer.shipment.records if not record.is_new)
        return self._changed_among(outgoing, theirs)

    def _changed_among(self, outgoing: Outgoing, tokens: Iterable[int]) -> list[str]:
        agreed = (outgoing.nodes[token] for token in tokens)
        walk = Walk(self.side, stop_at=self.objects.knows)
        nodes = [walk.add(node.obj, node.origin, even_if_known=True) for node in agreed]
        for node in walk.nodes.values():
            node.entry = self.objects.of(node.obj, node.key)
        return sorted({node.origin for node in self.objects.changed(nodes)})

    @collector_paused()
    def apply(
        self, outgoing: Outgoing, answer: Answer, loader: Loader, cell: int | None = None
    ) -> Outcome | None:
        """Make the notebook's objects and variables as the cell has left them.

        Returns None where that fails. They are then as before, and the other side is to answer
        again, by `Far.survey_declined`.
        """
        namespace, request = self.namespace, outgoing.request
        names = {name: token for name, token in answer.names.items() if name not in EXTRAS}
        if not self._load(loader, names):
            self._decline(outgoing, loader)
            return None
        if answer.handed_over:
            self._link_by_name(outgoing, answer)
        self._forget(answer.forgotten)
        self.objects.adopt(loader.loaded, loader.blobs())
        self.objects.mark_changed(answer.discarded)
        self._link(answer, loader)
        self._kept_alive.update({token: loader.get(token) for token in answer.kept_alive})
        tainted = loader.reaching_failures()
        # With `-o`, a name that the notebook has keeps its value, whatever the cell did to it.
        overruled = {n for n, there in answer.remote.items() if there.left_out and self.has(n)}
        if request.bring is not None and not request.is_fetch:
            overruled |= {*answer.deleted} - {*self.away, *request.bring}
        said, failure = self._words_for(outgoing, answer, overruled)
        unloadable = {name: tainted[token] for name, token in names.items() if token in tainted}
        for name in {*answer.deleted, *answer.remote, *unloadable} - overruled:
            namespace.pop(name, None)
            self._copied.pop(name, None)
        for name in (*answer.deleted, *names):
            self.away.pop(name, None)
        self._dropped |= overruled
        self.note_away(answer.remote, loader, cell)
        namespace.update({n: loader.get(t) for n, t in names.items() if n not in unloadable})
        self._bind_in_modules({*names, *answer.remote})
        for name in {*outgoing.roots, *names} - {*answer.deleted, *answer.remote}:
            if self.has(name, True):
                self._copied[name] = id(namespace[name])
        extras = {
            name: loader.get(token)
            for name, token in answer.names.items()
            if name not in names and token not in tainted
        }
        if BARE_ERROR in extras:
            extras.setdefault(ERROR, extras.pop(BARE_ERROR))
        pulled_home: Counter[str] = Counter()
        for token, size in answer.pulled_home.items() if not outgoing.tied else ():
            pulled_home[outgoing.nodes[token].origin] += size
        self._forget(unloaded := list(tainted))
        bound = {*names, *answer.remote}
        return Outcome(extras, bound, said, pulled_home, unloadable, unloaded, failure)

    def _load(self, loader: Loader, names: Mapping[str, int]) -> bool:
        namespace, by_token = self.namespace, {token: name for name, token in names.items()}
        earlier = {name: namespace[name] for name in names if name in namespace}
        bound: list[str] = []

        def bind(token: int, value: Any) -> None:
            if token in by_token and is_code(value):  # a `__setstate__` may look for it
                bound.append(by_token[token])
                namespace[by_token[token]] = value

        is_applied = False
        try:
            is_applied = loader.finish(bind, needs_all=False, is_quiet=AS_SENT.get() is None)
        finally:
            for name in () if is_applied else bound:
                if name in earlier:
                    namespace[name] = earlier[name]
                else:
                    del namespace[name]
        return is_applied

    def _decline(self, outgoing: Outgoing, loader: Loader) -> None:
        causes = {outgoing.nodes[t].origin: why for t, why in loader.failed_updates().items()}
        damaged = self._changed_among(outgoing, loader.in_doubt())
        outgoing.failure = notes.not_applied(causes, damaged)
        outgoing.request.decline()

    def _words_for(
        self, outgoing: Outgoing, answer: Answer, overruled: set[str]
    ) -> tuple[list[str], str]:
        """The notes, and the error if there is one."""
        request, nodes = outgoing.request, outgoing.nodes
        discarded = {*answer.discarded} - {record.token for record in answer.shipment.records}
        changed = outgoing.variables_holding(
            t for t in discarded if nodes[t].role is not Role.INNER
        )
        deleted = overruled.intersection(answer.deleted)
        bound = {
            name
            for name in overruled - deleted
            if answer.imports.get(name, "") != import_name(self.namespace[name])
        }
        if request.is_declined:
            as_before = {*changed, *bound, *deleted} - self.away.keys()
            left = answer.remote.keys() - overruled
            gone = self.away.keys() & answer.deleted
            return [], outgoing.failure + notes.after_declining(as_before, left, gone)
        said = list(map(notes.stays_there, answer.stuck))
        if request.bring is not None and (changed or bound or deleted) and not outgoing.is_call:
            said.append(notes.dropped(changed - bound - deleted, bound, deleted))
        replaced = (nodes[token] for token in sorted(outgoing.shared.intersection(answer.replaced)))
        wanted = [n for n in replaced if request.bring is None or n.origin in request.bring]
        return said, notes.differences(answer, wanted)

    def note_away(self, returning: Mapping[str, Remote], loader: Loader, cell: int | None) -> None:
        for name, remote in returning.items():
            if name not in self._dropped:
                earlier = self.away.get(name)
                is_same = earlier and (cell is None or earlier.remote.stamp == remote.stamp)
                anchors = [loader.get(token) for token in remote.anchors]
                self.away[name] = Away(
                    remote, anchors, earlier.cell if earlier and is_same else cell
                )

    def _forget(self, tokens: list[int]) -> None:
        self.objects.forget(tokens)
        for token in tokens:
            self._link_uses.pop(token, None)
            self._kept_alive.pop(token, None)
            self.stand_ins.pop(token, None)

    def _link(self, answer: Answer, loader: Loader) -> None:
        links = dict(answer.links)
        for record in answer.shipment.records:
            if type(value := loader.get(record.token)) is StandIn:
                self.stand_ins[record.token] = value
                links.setdefault(record.token, [*record.parts, *record.children])
        for token, targets in links.items():
            entry = self.objects.by_token.get(token)
            if entry and entry.ref and (owner := entry.ref()) is not None:
                earlier = [] if token in answer.link_uses else entry.links
                self.objects.link(token, owner, [*earlier, *map(loader.get, targets)])
                self._link_uses[token] = answer.link_uses.get(token, Uses())

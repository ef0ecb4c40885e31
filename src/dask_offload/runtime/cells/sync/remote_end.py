"""The remote kernel's end of the exchange. Runs there, and in the task of an `@offload` call.

A cell sees only the variables that the notebook has just brought up to date.
"""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

from ...store.files import why_unreadable
from . import device_choices, errors, saving
from .collector import collector_paused
from .form import Side, StandIn
from .holds import Holdings, Own, has_finalizer, key_of
from .loading import Loader
from .messages import BARE_ERROR, ERROR, EXTRAS, Remote, Request, Tidy, Trouble
from .names import NOT_VARIABLES, is_compilers, is_in_module
from .object_table import ObjectTable
from .survey import Survey

_PLACEHOLDER = StandIn("this variable was not sent, since the cell only deletes it")


def import_all(modules: Iterable[str]) -> None:
    """After `import PIL.Image` the variable is `PIL`, which arrives without its `Image`."""
    for module in modules:
        with contextlib.suppress(Exception):  # the code says so, if it does need it
            importlib.import_module(module)


class RemoteEnd:
    """A cell is `receive`, `begin`, the user's code, `survey` and `commit`."""

    def __init__(self, side: Side, read: Callable[[str], Iterator[Any]] | None = None) -> None:
        """`read` gives the pieces of the saved group with that stamp."""
        self.side, self.objects, self.held, self._read = (
            side,
            ObjectTable(side, -1),
            Holdings(),
            read,
        )
        self._shells = dict(side.namespace)
        self._views: list[memoryview] = []  # in place of the notebook's, during a cell
        self.provided = self._shells  # no variables, while they keep these values
        self.choose_again: Callable[[dict[int, Any]], dict[int, str]] = device_choices.choose_again
        self.is_begun = False  # a request, whose answer the notebook has yet to take

    def provide(self, values: Mapping[str, Any]) -> None:
        """The next cell finds these too, though the notebook does not send them."""
        self.provided = {**self._shells, **values} if values else self._shells

    def tidy(self, tidy: Tidy) -> None:
        self.held.stand_ins = list(filter(None, map(self.held.of, tidy.stand_ins)))
        for name in tidy.dropped:
            if name not in self.provided:
                self.side.namespace.pop(name, None)
            self.held.drop(name)

    def unsaved(self) -> dict[str, list[str]]:
        """The variables that can be saved and are not, by their group's stamp."""
        groups: dict[str, list[str]] = {}
        for name, own in self.held.own.items():
            if not own.remote.broken and own.remote.stamp not in self.held.saved:
                groups.setdefault(own.remote.stamp, []).append(name)
        return groups

    def picture(self, group: list[str]) -> saving.Picture:
        own = self.held.own
        anchors = [hold.obj for hold in own[group[0]].anchors]
        return saving.Picture(self.side, {name: own[name].value for name in group}, anchors)

    def receive(self, request: Request) -> Loader | Trouble:
        self._request, held = request, self.held
        holds = {token: held.of(token) for token in request.reach}
        new = {record.token for record in request.shipment.records if record.is_new}
        if missing := [token for token, hold in holds.items() if not hold and token not in new]:
            return Trouble(missing=missing)
        held.reach = {token: hold for token, hold in holds.items() if hold}
        self.tidy(request.tidy)
        present = {token: hold.obj for token, hold in held.reach.items()}
        return Loader(self.side, request.shipment, present)

    @collector_paused()
    def begin(self, loader: Loader) -> Trouble | None:
        """Load the request, and let go of all that the cell is free to delete."""
        request, namespace, held = self._request, self.side.namespace, self.held
        import_all(request.submodules)
        waiting: dict[int, list[str]] = {}
        for name, token in request.names.items():
            waiting.setdefault(token, []).append(name)
        present = {n: held.reach[t].obj for n, t in request.names.items() if t in held.reach}
        present |= {name: held.own[name].value for name in request.remote if name in held.own}
        namespace.update(present := {**self.provided, **present})
        for name in namespace.keys() - present.keys():
            if not is_compilers(name):
                del namespace[name]
        # A `__setstate__` may use the notebook's globals, so each is bound as soon as it is whole.
        if not loader.finish(lambda t, v: namespace.update(dict.fromkeys(waiting.get(t, ()), v))):
            return self._refuse(Trouble(failures=loader.failures))
        self._hold_loaded(loader)
        if trouble := self._restore(request.saved):
            return self._refuse(trouble)
        self.objects.adopt(loader.loaded, loader.blobs())
        if failures := self.choose_again(loader.loaded):  # as the cell's first change
            return self._refuse(Trouble(failures=failures))
        if (variables := self.side.module_variables) and not request.is_fetch:
            sent = [name for name in (*request.names, *request.remote) if is_in_module(name)]
            variables.keep_only([*sent, *request.left_out])
            variables.take({name: namespace.pop(name) for name in sent})
        namespace.update(dict.fromkeys(request.only_deleted, _PLACEHOLDER))
        self._views = [memoryview(held.reach[token].obj) for token in request.viewed]
        for name in request.remote:
            held.own[name].value = None
        for token in held.reach.keys() - set(request.pinned):
            if not has_finalizer(held.reach[token].obj):
                held.reach[token].obj = None
        self.is_begun = True
        return None

    def _refuse(self, trouble: Trouble) -> Trouble:
        self.withdraw()
        return trouble

    def withdraw(self) -> None:
        """The request will not be begun."""
        self.held.reach = {}

    def _hold_loaded(self, loader: Loader) -> None:
        reach = self.held.reach
        for token, value in loader.loaded.items():
            if token not in reach:
                reach[token] = self.held.add(token, value)
        for record in self._request.shipment.records:
            reach[record.token].below += [reach[t] for t in (*record.parts, *record.children)]

    def _restore(self, saved: Mapping[str, Remote]) -> Trouble | None:
        groups: dict[str, list[str]] = {}
        for name, remote in saved.items():
            groups.setdefault(remote.stamp, []).append(name)
        for stamp, group in groups.items():
            assert self._read is not None
            anchors = [self.held.reach[token] for token in saved[group[0]].anchors]
            is_here = all(name in self.held.own for name in group)
            try:
                pieces = self.picture(group).pieces() if is_here else self._read(stamp)
                values = saving.load(self.side, pieces, [anchor.obj for anchor in anchors])
            except OSError as error:
                return Trouble(unreadable=dict.fromkeys(group, why_unreadable(error)))
            except saving.CannotLoad as error:
                return Trouble(unreadable=dict.fromkeys(group, str(error)))
            for name in group:
                value = self.side.namespace[name] = values[name]
                self.held.own[name] = Own(value, key_of(value), saved[name], anchors)
            if not is_here or stamp in self.held.saved:
                self.held.saved[stamp] = self.picture(group).digest()
        return None

    def _variables(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in list(self.side.namespace.items())
            if isinstance(name, str)
            and not (name in self.provided and value is self.provided[name])
            and not (name in NOT_VARIABLES or is_compilers(name))
            and value is not _PLACEHOLDER
        }

    @collector_paused()
    def survey(self, extras: Mapping[str, Any] | None = None, most: int = 2**62) -> Survey:
        """What the cell has done. `most` is the bytes of new variables that may go home."""
        self._views.clear()
        values = self._variables()
        if extras and not self._request.is_declined:
            values.update(extras)
        if isinstance(values.get(ERROR), BaseException):
            values[BARE_ERROR] = errors.bare(values[ERROR])
        return Survey(self.objects, self.held, self._request, values, most)

    def note_needed(self, tokens: list[int]) -> None:
        """The notebook cannot let go of these, so the next survey hands none of them over."""
        self._request.needed += tokens

    def survey_declined(self) -> Survey:
        """The notebook could not apply the last answer. This one changes nothing there."""
        self._request.decline()
        return self.survey()

    def survey_for_nobody(self, kept: Mapping[str, Container[int]]) -> Survey:
        """The notebook has gone. So all that is new stays, and only its other variables count.

        `kept` has the tokens that each variable in its inventory leads to.
        """
        request, held = self._request, self.held
        others = (own for name, own in held.own.items() if name not in request.remote)
        anchors = {hold for own in others for hold in own.anchors}
        unsent = [kept[name] for name in kept.keys() - {*request.names, *request.remote}]
        request.needed = [
            token
            for token, hold in held.reach.items()
            if hold in anchors or any(token in tokens for tokens in unsent)
        ]
        request.room = 2**62
        return self.survey(most=0)

    @collector_paused()
    def commit(self, survey: Survey) -> None:
        """The notebook has loaded the answer."""
        answer, held = survey.answer, self.held
        self.objects.agree(survey.order, survey.going)
        shared = [node for node in survey.order if node.token]
        holds = {n: held.reach.get(n.token) or held.add(n.token, None) for n in shared}
        by_token = {node.token: hold for node, hold in holds.items()}
        for node, hold in holds.items():
            hold.obj = node.obj
            hold.below = [holds[each] for each in node.below() if each in holds]
            hold.below += filter(None, map(by_token.get, answer.links.get(node.token, ())))
        for name in (*answer.deleted, *self._request.remote, *survey.roots):
            held.drop(name)
        for name, node in survey.roots.items():
            if remote := answer.remote.get(name):
                anchors = [by_token[token] for token in remote.anchors]
                held.own[name] = Own(node.obj, key_of(node.obj), remote, anchors)
            elif node.token and name not in EXTRAS:
                held.copies[name] = holds[node]
        held.stand_ins += [holds[node] for node in survey.going if node.broken]
        stamps = {own.remote.stamp for own in held.own.values()}
        held.saved = {stamp: digest for stamp, digest in held.saved.items() if stamp in stamps}
        self.objects.forget(answer.forgotten)
        held.forget(answer.forgotten)
        held.reach, self.is_begun = {}, False

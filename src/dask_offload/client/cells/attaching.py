"""`%offload attach` and `forget`: take over what an earlier kernel left. In the user's kernel."""

from __future__ import annotations

import contextlib
import functools
import time
import types
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...model.errors import OffloadError
from ...runtime import locks
from ...runtime.cells.transcript import Reader
from ...runtime.protocol.cells import NOTEBOOK_GONE, HasKernel, ended_since
from ...runtime.protocol.server import SignalKernel
from ...runtime.protocol.wire import Request
from ...runtime.store import kept, owners
from ...runtime.store.folders import OwnFolders
from ...runtime.wording import names_in_words
from ..handle import Handle
from ..output import say
from . import interrupts, overlap, predecessors, turns
from .background import Background, Cell
from .left_behind import Brought, LeftBehind
from .predecessors import Predecessor
from .screen import Outlet, named_error

if TYPE_CHECKING:
    from .session import Session

_LOOK_SECONDS = 0.2
_ASK_SECONDS = 2
_LOCK_SECONDS = 10


def _whose(each: Predecessor) -> str:
    return each.owner.notebook.path or f"a kernel with no notebook ({each.session[:8]})"


def _chosen(cluster: str | None, source: str | None) -> list[Predecessor]:
    """Of this notebook, or of the one that `source` names. The latest comes first."""

    def matches(each: Predecessor) -> bool:
        if source is None:
            return predecessors.is_this_notebook(each.owner.notebook)
        return _whose(each) == source or _whose(each).endswith((f"/{source}", f"({source})"))

    everyone = [p for p in predecessors.all_of_them() if cluster in (None, p.owner.cluster)]
    if found := [each for each in everyone if matches(each) and each.has_gone()]:
        return found
    if owner := next((each.owner for each in everyone if matches(each)), None):
        raise OffloadError(
            f"Another kernel of that notebook has its variables on {owner.place}, and still runs: "
            f"process {owner.pid} on {owner.host.split()[0]}. Shut that one down first."
        )
    where = f" on {cluster}" if cluster else ""
    others = names_in_words({_whose(each) for each in everyone if each.has_gone()})
    advice = f" Something is kept of {others}. To name one, add --from NOTEBOOK." if others else ""
    raise OffloadError(f"Nothing is kept of {source or 'this notebook'}{where}.{advice}")


def _claim(each: Predecessor) -> OwnFolders:
    """Of two kernels that try at once, one gets it. On a disk that is full, both may."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            held.enter_context(locks.take_or_raise(each.folders[0] / kept.LOCK, _LOCK_SECONDS))
        if not each.has_gone():
            raise OffloadError(
                f"Another kernel has just attached to what was kept on {each.owner.place}."
            )
        notebook = predecessors.this_notebook()
        folders = OwnFolders(each.folders[0].name, owners.VARIABLES, each.owner.place, notebook)
        folders.is_kept = lambda: True
        folders.make(each.stores)
    return folders


def _ask(each: Predecessor, request: Request[Any]) -> Any:
    """None where its cluster has ended. Raises OffloadError or OSError where that is not known."""
    from ...runtime.compat import messaging
    from ...runtime.compat.client import ask_once
    from ...runtime.launch import mutual_tls

    try:
        info = Handle(each.owner.cluster).info()
    except OffloadError as error:
        if error.status == 404:
            return None
        raise
    if info.state in ("stopped", "failed"):
        return None
    if not (connection := info.connection):
        raise OffloadError(f"{info.name} is {info.state}.")
    security = mutual_tls(connection.certificate, connection.key)
    return ask_once(connection.address, security, lambda remote: messaging.ask(remote, request))


def announce() -> None:
    """As the extension is loaded."""
    if found := predecessors.of_this_notebook():
        places = names_in_words({each.owner.place for each in found})
        say(f"An earlier kernel of this notebook has left work on {places}. Run: %offload attach")


def forget(cluster: str | None, source: str | None) -> None:
    """A cell that still runs is ended."""
    for each in _chosen(cluster, source):
        folders = _claim(each)
        if not each.find(kept.REMOTES):
            with contextlib.suppress(OffloadError, OSError):
                _ask(each, SignalKernel(each.session, ended_since(NOTEBOOK_GONE)))
        folders.remove()
        say(f"What was kept on {each.owner.place} has been deleted.")


@dataclass
class _Wish:
    """One `%offload attach`, which may reach several clusters."""

    replace: bool
    brought: Brought = field(default_factory=Brought)


class Attaching:
    """`session` gives the notebook's for a place, and `sessions` is a view of them all."""

    def __init__(
        self,
        shell: Any,
        background: Background,
        session: Callable[[str], Session],
        sessions: Collection[Session],
    ) -> None:
        self._shell, self._background = shell, background
        self._session, self._sessions = session, sessions

    def attach(self, cluster: str | None, source: str | None, *, replace: bool) -> None:
        """It returns at once where a background cell still runs."""
        __tracebackhide__ = True
        first, *others = _chosen(cluster, source)
        kernel = first.owner.host, first.owner.pid
        found = [first, *(p for p in others if (p.owner.host, p.owner.pid) == kernel)]
        with contextlib.ExitStack() as undo:
            cells, wish = [], _Wish(replace)
            for each in found:
                undo.callback((folders := _claim(each)).leave)
                cells.append(self._cell_for(each, folders, wish))
            undo.pop_all()
        if len(found) <= len(others):
            say("A kernel before that one has left work too. To take it as well, attach again.")
        for cell in cells:
            self._background.start(cell)
        over = [cell for cell in cells if not cell.began]
        self._background.wait(over, None)

    def _cell_for(self, each: Predecessor, folders: OwnFolders, wish: _Wish) -> Cell:
        __tracebackhide__ = True
        left, place = LeftBehind(each), each.owner.place
        running = left.running if not each.find(kept.REMOTES) else None
        names = {*left.variables, *(running.names if running else ())}
        if not wish.replace:
            self._refuse_taken(names)
        self._session(place).absent.make_folders(each.stores)  # to note cells that queue behind
        reach = overlap.Reach(binds=names)
        work = functools.partial(self._follow, each, folders, Outlet(self._shell), wish)
        count, title = self._shell.displayhook.prompt_count, running.title if running else "attach"
        cell = Cell(place, count, title, None, lambda: overlap.Claim(reach), work)
        cell.began, cell.on_end = running.began if running else None, folders.leave
        self._background.check(cell, reach)
        for line in left.unbegun():
            say(line)
        return cell

    def _refuse_taken(self, names: Collection[str]) -> None:
        __tracebackhide__ = True
        here, hidden = self._shell.user_ns, self._shell.user_ns_hidden
        taken = {n for n in names if n in here and hidden.get(n, self) is not here[n]}
        taken = {name for name in taken if type(here[name]) is not types.ModuleType}
        taken.update(n for session in self._sessions for n in names if n in session.local_end.away)
        if taken:
            raise OffloadError(
                f"This kernel already has {names_in_words(taken)}, so nothing was attached. To "
                "take the earlier kernel's in their place, run: %offload attach --replace"
            )

    def _follow(
        self, each: Predecessor, folders: OwnFolders, outlet: Outlet, wish: _Wish, cell: Cell
    ) -> None:
        session = self._session(each.owner.place)
        session.screen.begin_cell(outlet)
        if cell.began:
            cell.note_begun(cell.began)
        self._await_end(each, session)
        left = LeftBehind(each)
        if not wish.replace:
            self._refuse_taken(left.variables.keys() - wish.brought.ranks.keys())
        left.bring(session, self._sessions, wish.brought)
        folders.remove()
        for line in left.report():
            say(line)
        if left.error:
            cell.traceback = session.screen.traceback
            name, text = left.error
            raise OffloadError(text) if name == "OffloadError" else named_error(name, text)

    def _await_end(self, each: Predecessor, session: Session) -> None:
        """Of the earlier kernel's remote one, whose output is shown meanwhile."""
        readers, ask_at = [Reader(folder / kept.OUTPUT) for folder in each.folders], 0.0
        inventory, has_said = each.read(kept.NOTEBOOKS), False
        is_over = bool(inventory and not inventory.instance and not each.find(kept.GONE))
        while True:
            is_over = is_over or bool(each.find(kept.REMOTES))
            for message in (message for reader in readers for message in reader.news()):
                with contextlib.suppress(Exception):  # no output is worth the cell's results
                    session.screen.show(message)
            if is_over:
                return
            with turns.resting(), turns.given_up():
                time.sleep(_LOOK_SECONDS)
                if interrupts.take_pending():
                    _ask(each, SignalKernel(each.session))
                elif time.monotonic() > ask_at:
                    ask_at = time.monotonic() + _ASK_SECONDS
                    try:
                        is_over = not _ask(each, HasKernel(each.session))
                    except (OffloadError, OSError) as error:
                        if not has_said:
                            say(f"Waiting to learn whether the remote kernel still runs: {error}")
                        has_said = True
                    _look_afresh(each.folders if is_over else ())


def _look_afresh(folders: Collection[Path]) -> None:
    """A network file system remembers which files a folder lacked, until this host changes it."""
    for folder in folders:
        with contextlib.suppress(OSError):
            (folder / f"{kept.NOTES}look").touch(mode=0o600)
            (folder / f"{kept.NOTES}look").unlink()

"""Steer each of a notebook's cells: offload it, or bring it the variables that it needs.

Runs in the user's kernel. IPython parses a cell and then lets us change its tree, which is the one
place where we can act before it and have an error or an interrupt count as the cell's own.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError

from ...runtime.notebook.dialogue import Code
from ...runtime.notebook.sync.exchange import ERROR, VALUE
from ...runtime.notebook.sync.form import StandIn
from ...runtime.notebook.sync.names import Uses, Wanted, explain_absence
from ...runtime.notebook.sync.whereabouts import Whereabouts
from ..output import say
from ..tracebacks import without_our_frames
from . import reads, routing
from .advice import Advice
from .screen import named_error

if TYPE_CHECKING:
    from .session import Session

_CARRY_ON = "get_ipython().magics_manager.registry['Offload'].offloader.carry_on()"
_RESETS = {"reset", "reset_selective", "xdel"}
_LOOKS_AT_THE_ERROR = {"debug", "tb"}
_LARGE = 256 * 2**20
_PLACEHOLDER = StandIn("this variable is in the remote kernel")


def _raise(error: BaseException) -> None:
    raise error.with_traceback(None)


class Offloader:
    """One for each kernel. `limit` gives the bytes of new variables that come home at once."""

    def __init__(self, shell: Any, limit: Callable[[], int]) -> None:
        self._shell, self._limit = shell, limit
        self.sessions: dict[str, Session] = {}
        self.always: str | None = None  # under `%offload on`
        self.last_used: str | None = None
        self._advice = Advice(shell.history_manager.input_hist_parsed)
        self._running: list[Any] = []  # more than one under the likes of `%%capture`
        self._unread: str | None = None  # the text of the cell whose tree comes next
        self._next: Callable[[], object] | None = None
        self._placed: set[str] = set()
        self._shown: tuple[BaseException, str] | None = None  # a remote error, and its cluster
        shell.events.register("pre_run_cell", self._begin)
        shell.events.register("post_run_cell", self._end)
        shell.ast_transformers.append(self)
        shell.showtraceback = functools.partial(self._show_error, shell.showtraceback)

    @property
    def is_cells_own_magic(self) -> bool:
        return bool(self._running) and "offload" in routing.cell_magics(self._running[-1].raw_cell)

    def _begin(self, info: Any) -> None:
        self._running.append(info)
        self._unread = info.raw_cell

    def _end(self, result: Any) -> None:
        self._unread = None
        if self._running and (result is None or result.info is self._running[-1]):
            self._running.pop()
        self._take_placeholders()
        for session in self.sessions.values():
            session.tidy()

    def visit(self, tree: ast.Module) -> ast.Module:
        """IPython's hook. It also sees the code in `%time` and the like, which is left alone."""
        cell, self._unread = self._unread, None
        if cell is None or not (self.sessions or self.always):
            return tree
        try:
            self._next = self._steer(cell, tree)
        except SyntaxError:  # which IPython is about to find too
            return tree
        except BaseException as error:
            self._next = functools.partial(_raise, error)
        return ast.parse(_CARRY_ON) if self._next else tree

    def carry_on(self) -> None:
        __tracebackhide__ = True
        step, self._next = self._next, None
        assert step is not None
        step()

    def _steer(self, cell: str, tree: ast.Module) -> Callable[[], object] | None:
        first, magics = routing.cell_magics(cell), reads.magics(tree)
        is_ours = magics == {"offload"} and len(tree.body) == 1
        if is_ours or ("offload" in first and cell.lstrip().split()[0] != "%%offload"):
            return None  # the magic sees to it
        for session in self.sessions.values():
            session.catch_up()
        shown = self._shown
        if shown and magics & _LOOKS_AT_THE_ERROR and shown[0] is getattr(sys, "last_value", None):
            return functools.partial(self.offload, shown[1], cell)
        may_go = self.always and len(self._running) == 1 and not {"here", "offload"} & {*first}
        if not (may_go or any(s.near.away or s.absent.lost for s in self.sessions.values())):
            return None
        wanted = reads.wanted_by(ast.unparse(tree), self._shell.transform_cell)
        if may_go and self.always and not routing.runs_here(self.always):
            uses = Whereabouts(self._shell.user_ns, lambda *_: False).all_uses(
                wanted.uses, shallow=True
            )
            if not routing.stays_home(tree, uses, self._shell.user_ns):
                return functools.partial(self.offload, self.always, cell)
        self._bring(wanted, self.sessions.values(), resets=bool(magics & _RESETS))
        return None

    def _bring(self, wanted: Wanted, sessions: Iterable[Session], *, resets: bool = False) -> None:
        """Fetch what code may read. For what it may delete or bind anew, a placeholder will do."""
        for session in sessions:
            uses = Uses() if resets else wanted.uses
            if needed := session.near.away and session.near.away_among(uses):
                session.fetch(needed)
            absent = {*session.near.away, *session.absent.lost}
            unread = (
                absent if resets else (wanted.assigned | wanted.doomed) & absent - {*(needed or ())}
            )
            self._shell.user_ns.update(dict.fromkeys(unread, _PLACEHOLDER))
            self._placed |= unread

    def _take_placeholders(self) -> None:
        namespace = self._shell.user_ns
        while self._placed:
            if namespace.get(name := self._placed.pop()) is _PLACEHOLDER:
                del namespace[name]
            else:
                self._forget([name], self.sessions.values())

    def _forget(self, names: list[str], sessions: Iterable[Session]) -> None:
        for session in sessions:
            session.near.drop(name for name in names if name in session.near.away)
            for name in names:
                session.absent.lost.pop(name, None)

    def _show_error(self, show: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        kind, error, frames = sys.exc_info()
        if self._shown and error is self._shown[0]:
            vars(sys).update(
                last_type=kind, last_value=error, last_traceback=frames, last_exc=error
            )
            return
        if isinstance(error, NameError):
            for session in self.sessions.values():
                explain_absence(error, session.absent.reasons())
        show(*args, **kwargs)

    def session(self, cluster: str) -> Session:
        from .session import Session  # it imports distributed, which takes a second

        if cluster not in self.sessions:
            self.sessions[cluster] = Session(cluster, self._shell)
        return self.sessions[cluster]

    @without_our_frames
    def offload(
        self,
        cluster: str,
        cell: str,
        first_line: str = "",
        only: list[str] | None = None,
        bring: list[str] | None = None,
    ) -> object:
        """Run a cell on a cluster. Its value, which has been shown, is returned if it came home."""
        __tracebackhide__ = True
        shell, session = self._shell, self.session(cluster)
        code = self._code(cell, first_line, session)
        wanted = reads.wanted_by(code.source, shell.transform_cell)
        wanted.only, wanted.bring = None if only is None else set(only), bring
        for each in self.sessions.values():
            each.catch_up()
        others = [each for each in self.sessions.values() if each is not session]
        self._bring(wanted, others)
        known = {*shell.user_ns, *session.near.away, *session.absent.lost}
        if missing := [name for name in only or () if name not in known]:
            raise UsageError(f"-i names {', '.join(missing)}, which this notebook has not defined.")
        doomed = wanted.doomed & session.absent.lost.keys()
        shell.user_ns.update(dict.fromkeys(doomed, _PLACEHOLDER))
        self._placed |= doomed
        wanted.uses.maybe.update(only or ())
        session.limit = self._limit()
        self._advice.note_offloaded(code.count)
        trip = session.run(wanted, code)
        self.last_used, outcome = cluster, trip.outcome
        assert outcome is not None
        self._forget(list(session.near.away), others)
        has_gpus = bool(session.link and session.link.gpus)
        self._advice.on_device_choice(
            trip.outgoing.roots.keys() - outcome.bound, outcome.bound, has_gpus
        )
        self._advice.on_size(outcome.dragged, max(session.limit, _LARGE))
        if trip.finished.error:
            error = _as_raised(outcome.extras.get(ERROR), *trip.finished.error)
            if session.screen.has_shown_error or not isinstance(error, KeyboardInterrupt):
                self._shown = error, cluster
            raise error
        if unassigned := [n for n in bring or () if n not in {*shell.user_ns, *session.near.away}]:
            say(f"-o names {', '.join(unassigned)}, which the cell did not assign.")
        if (value := outcome.extras.get(VALUE)) is not None:
            shell.displayhook.update_user_ns(value)
            shell.displayhook.fill_exec_result(value)
        return value

    def _code(self, cell: str, first_line: str, session: Session) -> Code:
        shell, count = self._shell, self._shell.displayhook.prompt_count
        source = shell.transform_cell(cell)
        if first_line:  # with the lines that IPython drops, so that line numbers are the cell's
            blank = "\n" * (len(cell) - len(cell.lstrip("\n")))
            source = f"# {first_line}\n{blank}{source}"
        filename = shell.compile.cache(source, count, raw_code=source if first_line else cell)
        # A typo should not wait in the queue.
        compile(source, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        is_quiet = False
        with contextlib.suppress(Exception):  # older versions of IPython lack it
            is_quiet = bool(shell.displayhook.semicolon_at_end_of_expression(source))
        counts = getattr(shell.compile, "_filename_map", {})
        return Code(
            source, filename, count, is_quiet, session.parent_header(), counts, session.absent.lost
        )


def _as_raised(arrived: object, name: str, text: str) -> BaseException:
    """SystemExit would make IPython warn a second time."""
    if isinstance(arrived, Exception | KeyboardInterrupt):
        return arrived
    return KeyboardInterrupt() if name == "KeyboardInterrupt" else named_error(name, text)

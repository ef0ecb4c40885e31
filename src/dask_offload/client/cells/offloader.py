"""Steer each of a notebook's cells: offload it, or bring it the variables that it needs.

Runs in the user's kernel. IPython parses a cell and then lets us change its tree, which is the one
place where we can act before it and have an error or an interrupt count as the cell's own.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.error import UsageError

from ...model.errors import OffloadError
from ...runtime.cells.dialogue import Code
from ...runtime.cells.following import scope
from ...runtime.cells.sync.messages import ERROR, VALUE
from ...runtime.cells.sync.names import Wanted, explain_absence
from ...runtime.cells.sync.whereabouts import Whereabouts
from ..output import say
from ..tracebacks import without_our_frames
from . import endings, interrupts, reads, routing, turns
from .advice import Advice
from .attaching import Attaching
from .background import Background, CellFailed
from .placeholders import Placeholders
from .presence import Presence
from .screen import named_error
from .sending_off import SendingOff
from .setup import Setups
from .widths import Width

if TYPE_CHECKING:
    from .carrying import Apart
    from .exchange import Exchange
    from .session import Session

_CARRY_ON = "get_ipython().magics_manager.registry['Offload'].offloader.carry_on()"
_RESETS = {"reset", "reset_selective", "xdel"}
_LOOKS_AT_THE_ERROR = {"debug", "tb"}
_LARGE = 256 * 2**20


class Options(NamedTuple):
    """What a cell's first line says."""

    line: str = ""
    only: list[str] | None = None
    bring: list[str] | None = None
    again: bool = False
    background: bool = False
    width: Width = Width()


class Offloader:
    """One for each kernel. `limit` gives the bytes of new variables that come home at once."""

    def __init__(self, shell: Any, limit: Callable[[], int]) -> None:
        self._shell, self._limit = shell, limit
        self.sessions: dict[str, Session] = {}
        self.always: str | None = None  # under `%offload on`
        self.last_used: str | None = None
        self._advice = Advice(shell)
        self._presence = Presence(shell, self.sessions.values())
        self._following = contextlib.ExitStack()
        self._local: tuple[str, int] | None = None  # the local cell that runs, and its number
        self._setups = Setups(shell)
        self.is_setup: Callable[[str], bool] = lambda _: False  # given a cell
        self._running: list[Any] = []  # more than one under the likes of `%%capture`
        self._unread: str | None = None  # the text of the cell whose tree comes next
        self._next: Callable[[], object] | None = None
        self._placeholders, self.background = Placeholders(shell.user_ns), Background(shell)
        self._sending_off = SendingOff(shell, self.background, self.sessions)
        self.attaching = Attaching(shell, self.background, self.session, self.sessions.values())
        self._shown: tuple[BaseException, str] | None = None  # a remote error, and its cluster
        shell.events.register("pre_run_cell", self._begin)
        shell.events.register("post_run_cell", self._end)
        shell.ast_transformers.append(self)
        shell.showtraceback = functools.partial(self._show_error, shell.showtraceback)
        # An interrupt in there can leave a lock held, which the next cell would wait for.
        history = shell.history_manager
        history.store_inputs = interrupts.held_in(history.store_inputs)

    @property
    def is_cells_own_magic(self) -> bool:
        return bool(self._running) and "offload" in routing.cell_magics(self._running[-1].raw_cell)

    def _begin(self, info: Any) -> None:
        # By the stack, since an interrupt can keep `_end` from being called.
        stack = traceback.walk_stack(None) if self._running else ()
        outer = sum(frame.f_code.co_name == "run_cell_async" for frame, _ in stack) - 1
        self._running[max(outer, 0) :] = [info]
        self._unread = info.raw_cell
        if outer <= 0:
            self._following.close()
        turns.set_working(True)
        self._setups.drop(getattr(info, "cell_id", None))
        self.background.forget_failure(getattr(info, "cell_id", None))

    def _end(self, result: Any) -> None:
        self._unread = None
        if self._running and (result is None or result.info is self._running[-1]):
            self._running.pop()
        with contextlib.suppress(KeyboardInterrupt), interrupts.held():  # the cell is over
            if not self._running:
                self._following.close()
            self._placeholders.take()
            self._setups.end(result)
            for session in self.sessions.values():
                session.tidy()
            self._advise(result)
        turns.set_working(bool(self._running))

    def _begin_local_cell(self, cell: str, tree: ast.Module) -> None:
        """It runs here, and has the variables that it needs."""
        shell = self._shell
        if self.is_setup(cell):
            self._setups.begin(self._running[-1], tree)
            cell = cell.lstrip().partition("\n")[2]
        elif "offload" in routing.cell_magics(cell):
            return
        self._setups.note_local_cell(tree)
        self._local = cell, shell.displayhook.prompt_count
        self._write_news()
        if scope.is_needed_at_home(cell, shell.user_ns):
            self._following.close()  # that of a cell such as `%%capture`, around this one
            self._following.enter_context(scope.followed())

    def _advise(self, result: Any) -> None:
        local, self._local = self._local, None
        if local:
            cell_id = getattr(getattr(result, "info", None), "cell_id", None)
            self._advice.after_local_cell(*local, cell_id)
        self._advice.show_offer()

    def visit(self, tree: ast.Module) -> ast.Module:
        """IPython's hook. It also sees the code in `%time` and the like, which is left alone."""
        cell, self._unread = self._unread, None
        if cell is None:
            return tree
        try:
            with interrupts.held():
                self._placeholders.take()
                self._next = self._steer(cell, tree) if self.sessions or self.always else None
                if not self._next:
                    self._begin_local_cell(cell, tree)
        except SyntaxError:  # which IPython is about to find too
            return tree
        except BaseException as error:
            self._next = functools.partial(self._raise, error)
        return ast.parse(_CARRY_ON) if self._next else tree

    def _raise(self, error: BaseException) -> None:
        __tracebackhide__ = True
        with self.raising_failures():
            raise error.with_traceback(None)

    def raising_failures(self) -> contextlib.ExitStack:
        """A background cell's error is shown again, and raised as the running cell's own."""
        stack = contextlib.ExitStack()  # and no generator, for the sake of a frozen error
        stack.push(self._raise_instead)
        return stack

    def _raise_instead(self, _: object, raised: BaseException | None, __: object) -> None:
        __tracebackhide__ = True
        if isinstance(raised, KeyboardInterrupt) and not self._is_shown(raised):
            raise endings.one_line(raised) from None
        if isinstance(raised, CellFailed):
            error, shown = raised.cell.error, raised.cell.traceback
            assert error is not None and shown is not None
            self._shell._showtraceback(type(error), error, shown.lines)
            self._shown = error, raised.cell.place
            raise error from error.__cause__

    def _is_shown(self, error: BaseException | None) -> bool:
        return bool(self._shown and error is self._shown[0])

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
            return functools.partial(self.offload, shown[1], cell, Options())
        may_go = self.always and len(self._running) == 1 and not {"here", "offload"} & {*first}
        has_news = (
            s.local_end.away or s.absent.lost or s.carrying.carried for s in self.sessions.values()
        )
        if not (may_go or self.background.cells or any(has_news)):
            return None
        rest = self._presence.without_looks(tree)
        wanted = self._wanted_by(source := ast.unparse(rest))
        if may_go and self.always and not routing.runs_here(self.always):
            uses = Whereabouts(self._shell.user_ns, lambda *_: False).all_uses(
                wanted.uses, shallow=True
            )
            if not routing.stays_home(rest, uses, self._shell.user_ns):
                return functools.partial(self.offload, self.always, cell, Options())
        wanted.uses.anything |= bool(self.background.cells and magics & _RESETS)
        self.background.before_cell(lambda: self._sending_off.reach(source, wanted))
        self._prepare_local_cell(source, wanted, resets=bool(magics & _RESETS))
        return None

    def prepare_rest_of_cell(self) -> None:
        """For the lines below a magic that has brought remote variables."""
        with contextlib.suppress(SyntaxError, IndexError):
            source = self._shell.transform_cell(self._running[-1].raw_cell)
            wanted = self._wanted_by(source)
            self.background.before_cell(lambda: self._sending_off.reach(source, wanted))
            self._prepare_local_cell(source, wanted, resets=False)
            self._write_news()

    def _write_news(self) -> None:
        for session in self.sessions.values():
            session.inventory.write_news(self._shell.displayhook.prompt_count)

    def _wanted_by(self, source: str) -> Wanted:
        wanted = reads.wanted_by(source, self._shell.transform_cell)
        wanted.uses.maybe |= reads.words_in_variables(wanted.uses, self._shell.user_ns)
        return wanted

    def _prepare_local_cell(self, source: str, wanted: Wanted, *, resets: bool) -> None:
        """Fetch what it may read. For what it may delete or bind anew, a placeholder will do."""
        needed = set() if resets else self._fetch(wanted, self.sessions.values())
        for session in self.sessions.values():
            if session.carrying.carried or self.background.cells:
                session.carrying.note_local_cell(source, session.local_end)
            absent = {*session.local_end.away, *session.absent.lost}
            named = (wanted.assigned | wanted.only_deleted) & absent - needed
            self._placeholders.place(absent if resets else named, session)

    def _fetch(self, wanted: Wanted, sessions: Iterable[Session]) -> set[str]:
        """Returns the names that were asked for. One may lead to others, on another cluster."""
        sessions, asked = list(sessions), set[str]()
        while True:
            before = len(asked)
            for session in (each for each in sessions if each.local_end.away):
                if needed := [
                    n for n in session.local_end.away_among(wanted.uses) if n not in asked
                ]:
                    asked.update(needed)
                    session.fetch(needed)
            if len(asked) == before or len(sessions) == 1:
                return asked

    def _forget_elsewhere(self, session: Session, exchange: Exchange) -> None:
        """A name that a cell has bound or deleted on one cluster is outdated on the others."""
        self._placeholders.note_replaced(exchange.replaced)
        for other in self.sessions.values():
            if other is not session:
                other.forget(exchange.replaced)
                other.inventory.write_news(None)  # or the next kernel could attach the old value

    def _show_error(self, show: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        kind, error, frames = sys.exc_info()
        if self._is_shown(error):
            vars(sys).update(
                last_type=kind, last_value=error, last_traceback=frames, last_exc=error
            )
            return
        if error is not None:
            for session in self.sessions.values():
                explain_absence(error, session.absent.reasons())
        show(*args, **kwargs)

    def session(self, cluster: str) -> Session:
        from .session import Session  # it imports distributed, which takes a second

        if cluster not in self.sessions:
            self.sessions[cluster] = Session(
                cluster, self._shell, self._setups, self._forget_elsewhere
            )
        return self.sessions[cluster]

    @without_our_frames
    @interrupts.held_in
    def offload(self, cluster: str, cell: str, options: Options) -> object:
        """Run a cell on a cluster. Its value, which has been shown, is returned if it came home."""
        __tracebackhide__ = True
        self._placeholders.take()
        shell, session = self._shell, self.session(cluster)
        code = self._code(cell, options, session)
        wanted = self._wanted_by(code.source)
        wanted.only, wanted.bring = None if options.only is None else {*options.only}, options.bring
        wanted.uses.maybe.update(options.only or ())
        run = functools.partial(self._run, cluster, wanted, code, options)
        with self.raising_failures():
            if options.background:
                cell_id = getattr(self._running[-1], "cell_id", None) if self._running else None
                self._advice.before_offloading(code.source, wanted, session.local_end, cluster)
                self._sending_off.send(cluster, code, wanted, cell_id, run)
                self.last_used = cluster
                return None
            self.background.before_cell(
                lambda: self._sending_off.reach(code.source, wanted), cluster
            )
            try:
                value = run(None)
            finally:
                self._placeholders.take()
        if value is not None:
            shell.displayhook.update_user_ns(value)
            shell.displayhook.fill_exec_result(value)
        return value

    def _run(
        self, cluster: str, wanted: Wanted, code: Code, options: Options, apart: Apart | None
    ) -> object:
        __tracebackhide__ = True
        session = self.sessions[cluster]
        for each in list(self.sessions.values()) if not apart else [session]:
            each.catch_up()
        code.absent = self._bring_from_others(wanted, session, has_placeholders=not apart)
        known = {*session.local_end.namespace, *session.local_end.away, *code.absent}
        if missing := [name for name in options.only or () if name not in known]:
            raise UsageError(f"-i names {', '.join(missing)}, which this notebook has not defined.")
        session.limit = self._limit()
        used = self._advice.before_offloading(code.source, wanted, session.local_end, cluster)
        try:
            exchange = session.run(wanted, code, options.again, apart, options.width)
        except OffloadError as failure:
            raise endings.for_a_cell(failure, session.cluster) from None
        outcome = exchange.outcome
        assert outcome is not None
        self.last_used = self.last_used if apart else cluster
        has_gpus = bool(session.link and session.link.gpus)
        completed = "" if exchange.finished.error else code.source
        self._advice.after_offloading(completed, used, outcome.bound, has_gpus)
        if options.bring is None:
            self._advice.on_size(outcome.pulled_home, max(session.limit, _LARGE))
        if exchange.finished.failure:
            session.screen.traceback = None
            raise OffloadError(exchange.finished.failure)
        if exchange.finished.error:
            error = _as_raised(outcome.extras.get(ERROR), *exchange.finished.error)
            if not apart and (session.screen.traceback or not isinstance(error, KeyboardInterrupt)):
                self._shown = error, cluster
            raise error
        known = {*session.local_end.namespace, *session.local_end.away}
        if unassigned := [name for name in options.bring or () if name not in known]:
            say(f"-o names {', '.join(unassigned)}, which the cell did not assign.")
        return outcome.extras.get(VALUE)

    def _bring_from_others(
        self, wanted: Wanted, session: Session, *, has_placeholders: bool
    ) -> dict[str, str]:
        """Fetch what a cell needs of other clusters. Returns why each missing name is missing."""
        __tracebackhide__ = True
        others = [each for each in self.sessions.values() if each is not session]
        reasons: dict[str, str] = {}
        if any(each.local_end.away or each.absent.lost for each in others):
            uses = session.local_end.all_uses(wanted.uses)  # also through the code that only it has
            uses.maybe.update(() if has_placeholders else wanted.only_deleted)
            self._fetch(Wanted(uses), others)
            reasons = {name: why for each in others for name, why in each.absent.reasons().items()}
        if lacking := sorted(wanted.uses.sure & reasons.keys()):
            raise OffloadError(" ".join(reasons[name] for name in lacking))
        for each in self.sessions.values() if has_placeholders else ():
            absent = {*each.absent.lost, *(() if each is session else each.local_end.away)}
            self._placeholders.place(wanted.only_deleted & absent, each)
        return reasons | session.absent.lost

    def _code(self, cell: str, options: Options, session: Session) -> Code:
        shell, count, first_line = self._shell, self._shell.displayhook.prompt_count, options.line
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
        header, devices = session.parent_header(), self._setups.own_devices()
        return Code(
            source, filename, count, is_quiet, header, counts, {}, devices, None, options.background
        )


def _as_raised(arrived: object, name: str, text: str) -> BaseException:
    """SystemExit would make IPython warn a second time."""
    if isinstance(arrived, Exception | KeyboardInterrupt):
        return arrived
    return KeyboardInterrupt() if name == "KeyboardInterrupt" else named_error(name, text)

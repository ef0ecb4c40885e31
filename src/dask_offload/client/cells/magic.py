"""`%%offload`, `%offload` and `%%here`, as the user types them. Runs in the user's kernel."""

# mypy: allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

import contextlib
import functools
import shlex
from typing import Any

from dask.utils import parse_bytes
from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from traitlets import Int, TraitError, Unicode, Union, validate

from ...model.errors import OffloadError
from ...model.fields import NAME_PATTERN
from ...model.pools import known_pool
from ...runtime.cells.state.side_effects import SideEffects
from ...runtime.wording import names_in_words
from .. import notebook
from ..connecting import latest_clients
from ..handle import Handle
from ..output import say
from ..tracebacks import without_our_frames
from . import attaching, interrupts, routing, status, widths
from .offloader import Offloader, Options

_cell_magic: Any = cell_magic  # their own types refuse a name
_line_magic: Any = line_magic
#: Each with its flags. A NAME may follow where None is among them.
_VERBS: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(("off", "status", "wait", "cancel"), ()),
    "on": (None, "--pool"),
    "restart": (None, "--pool", "--force"),
    "attach": (None, "--from", "--replace"),
    "forget": (None, "--from"),
}
_WITH_A_VALUE = {"--pool": "NAME", "--from": "NOTEBOOK"}
_USAGE = (
    "Write %offload on [NAME], off, status, restart, wait, cancel, attach or forget. To offload "
    "one cell, begin it with %%offload, with two percent signs."
)


def _usage_of(verb: str) -> str:
    parts = (
        f"{flag} {_WITH_A_VALUE[flag]}" if flag in _WITH_A_VALUE else flag or "NAME"
        for flag in _VERBS[verb]
    )
    options = "".join(f" [{part}]" for part in parts)
    return f"Write %offload {verb}{options}." if options else f"%offload {verb} takes nothing more."


def _parse(line: str) -> tuple[str, dict[str | None, str]]:
    try:
        verb, *words = shlex.split(line, comments=True) or [""]
    except ValueError:
        raise UsageError("A quote is not closed.") from None
    if (verb := verb.lower()) not in _VERBS:
        raise UsageError(_USAGE)
    given: dict[str | None, str] = {}
    while words:
        word = words.pop(0)
        name, _, value = word.partition("=")
        if name in _WITH_A_VALUE:
            flag: str | None = name
            value = value or (words.pop(0) if words else "")
            if not value or value.startswith("--"):
                raise UsageError(f"{flag} needs a name.")
        else:
            flag, value = (word, "") if word.startswith("--") else (None, word)
        if flag not in _VERBS[verb] or flag in given:
            raise UsageError(_usage_of(verb))
        given[flag] = value
    return verb, given


def _unquoted(given: str | None, what: str) -> str | None:
    name = given and given.strip("'\"")
    if name is not None and not NAME_PATTERN.fullmatch(name):
        raise UsageError(f"{name!r} is not the name of a {what}. Name one, or leave it out.")
    return name


def _names(given: list[str] | None) -> list[str] | None:
    if given is None:
        return None
    names = [name for text in given for name in text.strip("'\"").replace(",", " ").split()]
    if wrong := [name for name in names if not name.isidentifier()]:
        raise UsageError(f"{wrong[0]!r} is not the name of a variable. Write it like -i x,y.")
    return names


@magics_class
class Offload(Magics):
    """The extension's magics, and its setting."""

    shell: Any

    home_limit = Union(
        [Int(), Unicode()],
        default_value="256 MiB",
        help="How much of what a cell makes or changes comes home at once, and not at first use.",
    ).tag(config=True)

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        notebook.cells()
        effects = SideEffects(shell.user_ns, shell.history_manager.input_hist_parsed)
        shell.events.register("post_run_cell", effects.end)  # first: a setup cell's end reads them
        self.offloader = Offloader(shell, lambda: parse_bytes(self.home_limit))
        self.offloader.is_setup = self._is_setup
        shell.ast_transformers.append(effects)  # second, so it sees only what runs here
        shell.input_transformers_cleanup.append(self._unmark)
        attaching.announce()

    @validate("home_limit")
    def _check_limit(self, proposal: Any) -> Any:
        with contextlib.suppress(ValueError):
            if str(proposal.value).strip() and parse_bytes(proposal.value) >= 0:
                return proposal.value
        raise TraitError(f"{proposal.value!r} is not a size. Write it like '1 GiB'.")

    def _unmark(self, lines: list[str]) -> list[str]:
        """A cell that runs at home is an ordinary one, so its mark becomes a comment."""
        magic, _, rest = lines[0].strip().partition(" ") if lines else ("", "", "")
        is_home = magic == "%%here" and not rest
        if magic == "%%offload":
            with contextlib.suppress(UsageError, OffloadError):  # the magic says so
                options = self._options(rest)
                is_home = options.setup or (
                    not options.ranks
                    and routing.runs_here(self._place(options.cluster, options.pool))
                )
        if not is_home:
            return lines
        return (
            lines[1:] if routing.cell_magics("".join(lines[1:])) else [f"# {lines[0]}", *lines[1:]]
        )

    def _is_setup(self, cell: str) -> bool:
        magic, _, rest = cell.lstrip().partition("\n")[0].strip().partition(" ")
        with contextlib.suppress(UsageError):  # the magic says so
            return magic == "%%offload" and bool(self._options(rest).setup)
        return False

    @functools.lru_cache(maxsize=1)  # noqa: B019 (there is one of these a kernel)
    def _options(self, line: str) -> Any:
        """IPython has a cell's first line read three times."""
        options = parse_argstring(self.run_cell, line)
        options.gpus = widths.parse(options.gpus, "--gpus")
        options.ranks = widths.parse(options.ranks, "--ranks")
        others = (
            options.i,
            options.o,
            options.again,
            options.background,
            options.gpus,
            options.ranks,
        )
        if options.setup and any(others):
            raise UsageError("--setup runs a cell on both sides, so it takes no other option.")
        if options.gpus and options.ranks:
            raise UsageError("Give --gpus for one process, or --ranks for one on each GPU.")
        return options

    def _place(self, given: str | None, pool: str | None) -> str:
        cluster, pool = _unquoted(given, "cluster"), _unquoted(pool, "pool")
        if cluster is None:
            usual = routing.default_cluster(self.offloader.last_used)
            cluster = routing.cluster_and_pool(usual)[0]
        return routing.place(cluster, pool)

    @magic_arguments("%offload")
    @argument("cluster", nargs="?", help="By default the one that was last used, or the only one.")
    @argument("-i", action="append", metavar="NAMES", help="Send only these variables: -i x,y")
    @argument("-o", action="append", metavar="NAMES", help="Bring back only these: -o x,y")
    @argument("--pool", metavar="NAME", help="Run it in this pool, and not in the main one.")
    @argument("--again", action="store_true", help="If its job is lost, run it anew on the next.")
    @argument("-b", "--background", action="store_true", help="Return at once, and let it run on.")
    @argument("--gpus", metavar="N", help="Let it see so many GPUs of one node, or all.")
    @argument("--ranks", metavar="N", help="Run it in so many processes, or all, as torchrun does.")
    @argument("--setup", action="store_true", help="Run it here, and again in each remote kernel.")
    @_cell_magic("offload")
    @without_our_frames
    def run_cell(self, line: str, cell: str) -> object:
        """Run this cell on a cluster. It gives what it would give in the notebook."""
        __tracebackhide__ = True
        options = self._options(line)
        if options.setup:  # under another magic, or called by a program
            return self.shell.run_cell(f"%%offload --setup\n{cell}").raise_error()
        cluster = self._place(options.cluster, options.pool)
        only, bring = _names(options.i), _names(options.o)
        if routing.runs_here(cluster):
            if options.ranks:
                raise OffloadError(
                    f"--ranks needs a job of its own, and cells of {cluster} run where they are "
                    "here. Use another pool, or a script with dask offload run --ranks."
                )
            return self.shell.run_cell(cell).raise_error()
        width = widths.of(cluster, options.gpus, options.ranks)
        given = Options(f"%%offload {line}", only, bring, options.again, options.background, width)
        value = self.offloader.offload(cluster, cell, given)
        return None if self.offloader.is_cells_own_magic else value

    @_cell_magic("here")
    def here(self, line: str, cell: str) -> None:
        """Run this cell in the notebook, though `%offload on` is in force."""
        if line.strip():
            raise UsageError("%%here takes no arguments.")
        self.shell.run_cell(cell).raise_error()

    @_line_magic("offload")
    @without_our_frames
    def run_line(self, line: str) -> None:
        """Steer where cells run.

        %offload on [NAME]       Later cells run on that cluster, but for those marked %%here.
        %offload off             Later cells run in the notebook.
        %offload status          List the variables that are not in the notebook.
        %offload restart [NAME]  Start the remote kernel anew, which frees its GPU memory.
        %offload wait            Wait for the cells in the background.
        %offload cancel          Interrupt them.
        %offload attach [NAME]   Take over what this notebook's last kernel has left.
        %offload forget [NAME]   Delete that.

        `on` and `restart` take --pool NAME, for a pool other than the main one.
        `restart` loses nothing, unless you add --force. Nor does `attach`, without --replace.
        `attach` and `forget` take --from NOTEBOOK, for what another notebook has left.
        """
        __tracebackhide__ = True
        (verb, given), offloader = _parse(line), self.offloader
        name, pool = _unquoted(given.get(None), "cluster"), given.get("--pool")
        if verb == "on":
            place = self._place(name, pool)
            if not routing.runs_here(place) and place not in latest_clients:
                cluster, pool = routing.cluster_and_pool(place)
                info = Handle(cluster).info()  # which raises for a wrong name
                known_pool(pool, [each.name for each in info.pools], cluster)
            offloader.always = offloader.last_used = place
        elif verb == "off":
            offloader.always = None
        else:
            with offloader.raising_failures(), interrupts.held():
                self._act(verb, name, given)

    def _act(self, verb: str, name: str | None, given: dict[str | None, str]) -> None:
        __tracebackhide__ = True
        offloader, background = self.offloader, self.offloader.background
        if verb == "status":
            print(status.describe(offloader.sessions.values(), offloader.always, background.cells))
        elif verb == "restart":
            self._restart(self._place(name, given.get("--pool")), force="--force" in given)
        elif verb == "wait":
            background.wait(background.cells, None)
        elif verb == "cancel":
            background.cancel()
        elif verb == "forget":
            attaching.forget(name, given.get("--from"))
        else:
            offloader.attaching.attach(name, given.get("--from"), replace="--replace" in given)
            offloader.prepare_rest_of_cell()

    def _restart(self, cluster: str, *, force: bool) -> None:
        if any(c.place == cluster and not c.ended for c in self.offloader.background.cells):
            raise OffloadError(
                f"A cell runs in the background on {cluster}. First run %offload wait, or cancel."
            )
        session = self.offloader.sessions.get(cluster)
        if not (session and session.link):
            say(f"There is no remote kernel on {cluster}. The next offloaded cell starts one.")
        elif lost := session.restart(force=force):
            say(f"Lost with the old remote kernel: {names_in_words(lost)}.")

"""`%%offload`, `%offload` and `%%here`, as the user types them. Runs in the user's kernel."""

# mypy: allow-untyped-calls, allow-untyped-decorators

from __future__ import annotations

import contextlib
import functools
import re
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
from . import interrupts, routing, status
from .offloader import Offloader

_cell_magic: Any = cell_magic  # their own types refuse a name
_line_magic: Any = line_magic
_VERBS = ("on", "off", "status", "restart")
_POOL_FLAG = re.compile(r"\s--pool(?:=|\s+)(\S+)")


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
        self.offloader = Offloader(shell, lambda: parse_bytes(self.home_limit))
        self.offloader.is_setup = self._is_setup
        effects = SideEffects(shell.user_ns, shell.history_manager.input_hist_parsed)
        shell.ast_transformers.append(effects)  # second, so it sees only what runs here
        shell.events.register("post_run_cell", effects.end)
        shell.input_transformers_cleanup.append(self._unmark)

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
                is_home = options.setup or routing.runs_here(
                    self._place(options.cluster, options.pool)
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
        if options.setup and (options.i or options.o or options.again):
            raise UsageError("--setup runs a cell on both sides, so it takes no -i, -o or --again.")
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
            return self.shell.run_cell(cell).raise_error()
        first_line = f"%%offload {line}"
        value = self.offloader.offload(cluster, cell, first_line, only, bring, again=options.again)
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

        `on` and `restart` take --pool NAME, for a pool other than the main one.
        `restart` loses nothing, unless you add --force.
        """
        line = line.partition("#")[0]
        pool = next(iter(_POOL_FLAG.findall(line)), None)
        verb, *names = _POOL_FLAG.sub("", line, count=1).split() or [""]
        verb, offloader = verb.lower(), self.offloader
        if force := verb == "restart" and "--force" in names:
            names.remove("--force")
        if verb not in _VERBS or len(names) > (verb in ("on", "restart")):
            raise UsageError(
                "Write %offload on [NAME], off, status or restart. To offload one cell, begin it "
                "with %%offload, with two percent signs."
            )
        if verb == "on":
            place = self._place(names[0] if names else None, pool)
            if not routing.runs_here(place) and place not in latest_clients:
                cluster, pool = routing.cluster_and_pool(place)
                info = Handle(cluster).info()  # which raises for a wrong name
                known_pool(pool, [each.name for each in info.pools], cluster)
            offloader.always = offloader.last_used = place
        elif verb == "off":
            offloader.always = None
        elif verb == "status":
            with interrupts.held():
                print(status.describe(offloader.sessions.values(), offloader.always))
        else:
            self._restart(self._place(names[0] if names else None, pool), force=force)

    @interrupts.held_in
    def _restart(self, cluster: str, *, force: bool) -> None:
        session = self.offloader.sessions.get(cluster)
        if not (session and session.link):
            say(f"There is no remote kernel on {cluster}. The next offloaded cell starts one.")
        elif lost := session.restart(force=force):
            say(f"Lost with the old remote kernel: {names_in_words(lost)}.")

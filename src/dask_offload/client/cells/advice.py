"""What a notebook is told of how it uses its job: notes, and the refusal that spares a GPU.

Runs in the user's kernel.
"""

from __future__ import annotations

import html
import json
import linecache
import re
from collections import Counter
from collections.abc import Collection
from types import FrameType
from typing import Any

from ...model.errors import OffloadError
from ...runtime.cells.sync import device_choices
from ...runtime.cells.sync.names import Uses, Wanted, of_code, scan
from ...runtime.cells.sync.walk import is_code
from ...runtime.cells.sync.whereabouts import Whereabouts
from ...runtime.pools import MAIN
from ...runtime.wording import describe_bytes
from .. import remote
from ..handle import Handle
from ..output import say
from .choices import Cell, Choice, Choices
from .queueing import first_environment
from .routing import cell_magics, cluster_and_pool, runs_here
from .routing import place as place_of

_WRAPPERS = re.compile(r"\A(\s*%%(time|capture|here|prun)\b.*)+")
_BY_HASH = frozenset({"set", "frozenset", "hash"})
_SET_IN_TEXT = re.compile(r"\{[^{}:]*\sfor\s|\{\*[^*]")


def _has_gpus(place: str) -> bool:
    """By its spec, so that a stopped cluster is not started to find out."""
    cluster, pool = cluster_and_pool(place)
    resolved = Handle(cluster).info().resolved
    return bool(resolved and pool in resolved.all_pools and resolved.all_pools[pool].gpus)


def _as_typed(place: str) -> str:
    cluster, pool = cluster_and_pool(place)
    return cluster if pool == MAIN else f"{cluster} --pool {pool}"


def _refusal(choice: Choice, place: str) -> str:
    name, *keys = choice.path
    what = f"{name} holds" if not keys else f"{name} holds, in {'.'.join(keys)},"
    return (
        f'{what} the answer "no GPU": cell [{choice.cell.number}] chose it in the notebook, which '
        "has none. This cell has not run, since it would leave the job's GPU idle. Begin cell "
        f"[{choice.cell.number}] with %%offload {_as_typed(place)} and run it again, then this one."
    )


def _call_refusal(choice: Choice, label: str) -> str:
    return (
        f'{".".join(choice.path)} holds the answer "no GPU": cell [{choice.cell.number}] chose it '
        f"in the notebook, which has none. {label} has not been called, since it would leave the "
        f"job's GPU idle. Ask for the GPU inside {label}."
    )


def _button(cell: Cell, place: str) -> str:
    arguments = json.dumps({"number": cell.number, "id": cell.id, "place": _as_typed(place)})
    return (
        '<button class="jp-Button jp-mod-styled jp-mod-accept" '
        'data-commandlinker-command="dask-offload:offload-choice" '
        f'data-commandlinker-args="{html.escape(arguments)}">'
        f"Offload cell [{cell.number}] and run it</button>"
    )


class Advice:
    """One for each kernel. Each note comes once."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._choices = shell, Choices(shell.user_ns)
        self._large: set[str] = set()
        self._offer: str | None = None
        self._may_differ_in_hashes = first_environment().get("PYTHONHASHSEED", "random") == "random"
        device_choices.watch()
        remote.checks[:] = [self.before_calling]
        for number, source in enumerate(shell.history_manager.input_hist_raw):
            if "offload" not in cell_magics(source):
                self.after_local_cell(source, number, None)

    def after_local_cell(self, source: str, number: int, cell_id: str | None) -> None:
        if self._choices.is_worth_reading(source):
            python = self._shell.transform_cell(_WRAPPERS.sub("", source))
            self._choices.read_local_cell(python, Cell(number, cell_id))

    def before_offloading(
        self, source: str, wanted: Wanted, where: Whereabouts, place: str
    ) -> set[str]:
        """Raises OffloadError. Returns the variables that it uses, if any holds a choice."""
        __tracebackhide__ = True
        if self._may_differ_in_hashes and (
            _SET_IN_TEXT.search(source) or _BY_HASH & where.all_uses(wanted.uses, shallow=True).sure
        ):
            self._may_differ_in_hashes = False
            say(
                "This kernel's hashes are its own, so a set of texts has another order in an "
                "offloaded cell. Use sorted(), or start the kernel with PYTHONHASHSEED set."
            )
        if not self._choices:
            return set()
        used = where.all_uses(wanted.uses).sure
        own = {name for name in used if name in where.namespace and not where.has(name, True)}
        used -= own  # a setup cell's device is chosen again there
        used = used if wanted.only is None else used & wanted.only
        if (found := self._choices.in_the_way(source, wanted.uses.sure - own, used)) and _has_gpus(
            place
        ):
            self._offer = _button(found[0].cell, place)
            raise OffloadError(_refusal(found[0], place))
        return used

    def before_calling(
        self,
        function: Any,
        arguments: Collection[Any],
        caller: FrameType,
        where: tuple[str, str | None],
    ) -> None:
        """Raises OffloadError, for an `@offload` call whose arguments or globals hold a choice."""
        __tracebackhide__ = True
        namespace = self._shell.user_ns
        if caller.f_globals is namespace and caller.f_code.co_name == "<module>":
            self._read_so_far(caller)
        if not self._choices:
            return
        used, seen = Uses(), set[int]()
        values = [function]
        while values:
            used.add(scan(values, namespace, lambda _: False, seen)[0])
            code = (namespace[name] for name in used.sure & namespace.keys())
            values = [each for each in code if is_code(each) and id(each) not in seen]
            values = [each for each in values if getattr(each, "__module__", "") == "__main__"]
        named = of_code(caller.f_code).sure if caller.f_globals is namespace else ()
        found = self._choices.in_the_way("", (), used.sure)
        found += self._choices.given(self._choices.in_the_way("", (), named), arguments)
        if found and not runs_here(place := place_of(*where)) and _has_gpus(place):
            raise OffloadError(_call_refusal(found[0], getattr(function, "__name__", "it")))

    def _read_so_far(self, frame: FrameType) -> None:
        """The statements of the running cell that are over."""
        source = "".join(linecache.getlines(frame.f_code.co_filename))
        if self._choices.is_worth_reading(source):
            cell = Cell(len(self._shell.history_manager.input_hist_raw) - 1)
            self._choices.read_local_cell(source, cell, frame.f_lineno)

    def after_offloading(
        self, source: str, used: Collection[str], bound: Collection[str], has_gpus: bool
    ) -> None:
        if not self._choices:
            return
        self._choices.note_offloaded_cell(source, bound)
        for choice in self._choices.note_gpu_cell(used)[:1] if has_gpus else ():
            say(
                f"{'.'.join(choice.path)} is on the CPU, where cell [{choice.cell.number}] put it "
                "since the notebook has no GPU. To use the job's, move it in an offloaded cell."
            )

    def show_offer(self) -> None:
        """Once a refused cell has ended, so that the button is under its error."""
        if offer := self._offer:
            self._offer = None
            self._shell.display_pub.publish({"text/html": offer, "text/plain": ""})

    def on_size(self, pulled_home: Counter[str], limit: int) -> None:
        if (
            pulled_home.total() > limit
            and (name := pulled_home.most_common(1)[0][0]) not in self._large
        ):
            self._large.add(name)
            say(
                f"{describe_bytes(pulled_home.total())} came home, since the changes to {name} "
                "cannot stay in the job. Something other than a variable refers to it, such as a "
                "cell's output in Out, or it has a part that cannot leave the notebook."
            )

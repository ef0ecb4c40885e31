"""Notes on how a notebook could use its job better. Each comes once. Runs in the user's kernel."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

from ...runtime.wording import describe_bytes
from ..output import say

_PROBES = ("is_available", "device_count")


def _asks_for_gpus(node: ast.AST) -> bool:
    return any(getattr(each, "attr", None) in _PROBES for each in ast.walk(node))


def _base_name(target: ast.AST) -> str | None:
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    return target.id if isinstance(target, ast.Name) else None


def chosen_by_probe(source: str) -> Iterator[str]:
    """The variables whose value a cell has made to depend on whether there is a GPU."""
    with contextlib.suppress(SyntaxError):
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.FunctionDef) or not _asks_for_gpus(statement):
                continue
            if isinstance(statement, ast.ClassDef):
                yield statement.name
                continue
            stored = (n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", 0), ast.Store))
            yield from filter(None, map(_base_name, stored))


class Advice:
    """`history` is IPython's list of cells as Python, by their numbers."""

    def __init__(self, history: list[str]) -> None:
        self._history, self._read = history, 0
        self._offloaded: set[int] = set()
        self._chosen_here: dict[str, int] = {}
        self._large: set[str] = set()

    def note_offloaded(self, cell: int) -> None:
        self._offloaded.add(cell)

    def on_device_choice(self, sent: Iterable[str], rebound: Iterable[str], has_gpus: bool) -> None:
        for cell in range(self._read, len(self._history)):
            if cell not in self._offloaded and any(p in self._history[cell] for p in _PROBES):
                self._chosen_here.update(dict.fromkeys(chosen_by_probe(self._history[cell]), cell))
        self._read = len(self._history)
        names = sorted(self._chosen_here.keys() & sent) if has_gpus else []
        torch = sys.modules.get("torch")
        if names and not (torch and torch.cuda.is_available()):
            say(
                f"{names[0]} was chosen in cell [{self._chosen_here[names[0]]}], in the notebook, "
                "which has no GPU. So this cell may have left the job's GPU unused. Offload that "
                "cell too, or choose the device again in this one."
            )
        for name in (*names, *rebound):
            self._chosen_here.pop(name, None)

    def on_size(self, pulled_home: Counter[str], limit: int) -> None:
        if (
            pulled_home.total() > limit
            and (name := pulled_home.most_common(1)[0][0]) not in self._large
        ):
            self._large.add(name)
            say(
                f"{describe_bytes(pulled_home.total())} came home, since the notebook has {name} "
                "too. To have it stay in the remote kernel, make it in an offloaded cell. If it is "
                "small at first, run this before that cell: %config Offload.home_limit = 0"
            )

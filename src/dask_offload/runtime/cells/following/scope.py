"""Which cells have their devices followed. For both sides.

Following slows each of PyTorch's operations, so it is only for a cell that can reach a tensor whose
device is missing, or that names such a device. `modes` does the work.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import importlib
import re
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from ...importing import when_imported
from ...modules import is_own_module
from ..sync.form import Side
from ..sync.kinds import devices, tensors
from ..sync.names import words_in

_MOST_OBJECTS = 20_000
_LONGEST_NAME = 16
_CONTAINERS = (list, tuple, dict, set)
_NUMBERS = frozenset({int, float, bool, bytes, type(None)})
_ANY_VARIABLE = re.compile(r"(?<!\.)\b(eval|exec|globals|locals)\(|%run\b")
_BY_NUMBER = r"""\.to\(\d|\bdevice\s*=\s*\d|\bcurrent_accelerator\("""
_IN_TEXT = r"""\.({0})\(|["']({0})[:"']|\b({0})\.\w+Tensor\b|""" + _BY_NUMBER
# These may hand a cell a tensor from a job.
_CALLERS = ("dask_offload.client", "distributed.client")
_NOT_THE_USERS = ("IPython", "ipykernel", "asyncio", "logging", "distributed")
_NO_GPU_IN_JOB = (
    "This cell uses tensors that belong on a GPU, and PyTorch finds none in this job. "
    "So the CPU computes with them here."
)

_told: list[Side] = []


@functools.lru_cache(maxsize=4096)
def _words_of(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The names that it may look up, and its texts and methods, which may name a device."""
    names, words, previous = set(code.co_names), set(), None
    for step in dis.get_instructions(code):
        if isinstance(step.argval, str) and previous not in ("torch", "backends"):
            words.add(step.argval.partition(":")[0])
        previous = step.argval
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names |= _words_of(inner)[0]
            words |= _words_of(inner)[1]
    return frozenset(names), frozenset(words)


def _is_users(module: object) -> bool:
    return module == "__main__" or (isinstance(module, str) and is_own_module(module))


class _Search:
    """A look through what some values refer to. `kinds` are the devices whose names count."""

    def __init__(self, namespace: dict[str, Any], kinds: Iterable[str]) -> None:
        self._namespace, self._kinds = namespace, set(kinds)
        self._torch = devices.torch()

    def finds_one(self, values: list[Any]) -> bool:
        """Where there is too much to look through, the answer is whether there is any at all."""
        seen, is_whole = {id(self._namespace)}, True
        while values:
            value = values.pop()
            if type(value) in _NUMBERS or id(value) in seen:
                continue
            seen.add(id(value))
            if self._is_one(value):
                return True
            if len(seen) > _MOST_OBJECTS:
                return devices.has_marked
            if type(value) in _CONTAINERS and len(value) > _MOST_OBJECTS:
                is_whole = False
            else:
                values += self._parts(value)
        return not is_whole and devices.has_marked

    def _is_one(self, value: Any) -> bool:
        cls = type(value)
        if cls is str:
            return len(value) < _LONGEST_NAME and value.partition(":")[0] in self._kinds
        if cls is self._torch.device:
            return value.type in self._kinds or devices.meant_by(value) is not None
        if issubclass(cls, self._torch.Tensor):  # its graph may lead to one
            with tensors.as_plain_tensors():
                return bool(tensors.missing_device(value) or (devices.has_marked and value.grad_fn))
        if cls is types.FunctionType and _is_users(value.__globals__.get("__name__")):
            return not self._kinds.isdisjoint(_words_of(value.__code__)[1])
        return bool(self._kinds) and str(cls.__module__).startswith(_CALLERS)

    def _parts(self, value: Any) -> list[Any]:
        cls = type(value)
        if cls is types.FunctionType:
            parts = [value.__closure__, value.__defaults__, value.__kwdefaults__]
            if _is_users(value.__globals__.get("__name__")):
                parts += map(value.__globals__.get, _words_of(value.__code__)[0])
            return parts
        if issubclass(cls, types.ModuleType):
            own = object.__getattribute__(value, "__dict__")
            is_users = _is_users(own.get("__name__"))
            return [each for name, each in own.items() if name[:2] != "__"] if is_users else []
        if issubclass(cls, type):
            return gc.get_referents(value) if _is_users(value.__module__) else []
        if cls is types.FrameType or str(cls.__module__).startswith(_NOT_THE_USERS):
            return []
        return gc.get_referents(value)


def is_needed_at_home(cell: str, namespace: dict[str, Any]) -> bool:
    """Whether a local cell reaches a tensor whose device is missing, or names such a device."""
    is_loaded = "torch" in sys.modules
    kinds = devices.missing_kinds() if is_loaded else ["cuda"]
    if kinds and re.search(_IN_TEXT.format("|".join(kinds)), cell):
        return True
    if not (is_loaded and (kinds or devices.has_marked)):
        return False
    names = namespace.keys() if _ANY_VARIABLE.search(cell) else words_in(cell) & namespace.keys()
    values = [namespace[name] for name in names]
    return bool(devices.missing_default) or _Search(namespace, kinds).finds_one(values)


def is_needed_in_job(namespace: dict[str, Any]) -> bool:
    """There the namespace has only what the cell may use. To name a missing device is an error."""
    is_possible = devices.has_marked and bool(devices.missing_kinds())
    return is_possible and _Search(namespace, ()).finds_one(list(namespace.values()))


def note_for_job(side: Side) -> list[str]:
    """Once for each remote kernel."""
    is_first = not any(each is side for each in _told)
    _told[:] = [side]
    return [_NO_GPU_IN_JOB] * is_first


@contextlib.contextmanager
def followed() -> Iterator[None]:
    """Within it, tensors go where they would with a GPU, also in new threads."""
    is_over = False

    def follow() -> None:
        if not is_over:
            stack.enter_context(importlib.import_module(".modes", __package__).following())

    def compile_nothing() -> None:
        """It would not under a mode in any case, but `fullgraph=True` would raise for that."""
        set_stance = getattr(sys.modules["torch._dynamo"], "set_stance", None)  # since 2.6
        if set_stance and not is_over:
            stack.enter_context(set_stance("force_eager"))

    with contextlib.ExitStack() as stack:
        when_imported("torch", follow)
        when_imported("torch._dynamo", compile_nothing)
        try:
            yield
        finally:
            is_over = True

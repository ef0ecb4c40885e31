"""The values of the globals that a compiler reads once, as numba and `jax.jit` do. For both sides.

A plain notebook goes on with those values whatever the globals become. The other side compiles
later, so each compilation is noted with a mark of each value, which is the same in any process.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ....modules import is_own_module
from ....wording import listing
from .. import names
from ..memory import digest
from .layout import attributes_of

#: By a global's name: a number or a text as itself, in a tuple, and any other value as a digest.
Marks = tuple[tuple[str, Any], ...]

NOTES = "_offload_compiled"

#: Whether a module's variable differs from its import's, which each side has made for itself.
has_changed: Callable[[str], bool] = lambda _: False  # noqa: E731 (`own_modules` sets it)

_ATOMS = (bool, int, float, complex, str, bytes, type(None))
_MOST_PARTS = 10_000
CONFIGS = ("__main__", "types", "argparse")


class CompiledWithOther(RuntimeError):
    """A function is about to be compiled with other globals than a plain notebook's has."""

    def __init__(self, function: Any, *changed: str) -> None:
        label, name = _label(function), listing(sorted(filter(None, changed)), most=4)
        subject, old = (name, name) if name else ("A value that it reads or draws", "value")
        super().__init__(
            f"{subject} has changed since {label} was compiled in another kernel. A plain notebook "
            f"would go on with the old {old}, and compiling here would take the new one. "
            f"{_again(function)}, or give it {name or 'that value'} as an argument."
        )


class CompiledUnseen(RuntimeError):
    """It may be about to be, since nobody has noted those of its first compilation."""

    def __init__(self, function: Any, read: Iterable[str]) -> None:
        label, name = _label(function), listing(sorted(filter(None, read)), most=4) or "a value"
        super().__init__(
            f"{label} was compiled before dask_offload was loaded, and {name} may have changed "
            f"since. A plain notebook would go on with the old value. {_again(function)}."
        )


def _again(function: Any) -> str:
    verb = "Call jit on" if type(function) is types.MethodType else "Define"
    return f"{verb} {_label(function)} again"


def _label(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _home(function: Any) -> str | None:
    """The notebook or the user's module that has its globals. None for all else."""
    home = function.__globals__.get("__name__") if type(function) is types.FunctionType else None
    return home if home == "__main__" or (home and is_own_module(home)) else None


def is_users(function: Any) -> bool:
    return _home(function) is not None


def is_users_class(cls: Any) -> bool:
    home = str(cls.__module__) if issubclass(type(cls), type) else ""
    return home == "__main__" or is_own_module(home)


def module_globals() -> Iterator[tuple[types.ModuleType, str, Any]]:
    """Those of the user's modules."""
    for home in [home for home in list(sys.modules) if home != "__main__" and is_own_module(home)]:
        module = sys.modules[home]
        yield from ((module, name, value) for name, value in list(vars(module).items()))


def place_of_notes(holder: Any, function: Any, is_modules: bool) -> tuple[dict[str, Any], str]:
    """A table and a key that travel. A module's function goes by name, without its attributes."""
    if is_modules and _home(function) not in (None, "__main__"):
        return function.__globals__, NOTES + function.__qualname__.replace(".", "_")
    return vars(holder), NOTES


class Reader:
    """Of a config it reads only the parts that the code names, so the rest is free to change."""

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {}
        self.words: set[str] = set()
        self._arrays: dict[int, tuple[Any, Any]] = {}

    def read(self, *roots: Any) -> None:
        """Until it has met all the globals that they lead to."""
        size = None
        while size != (size := (len(self.globals), len(self.words))):
            for value in (*roots, *self.globals.values()):
                list(self.parts(value))

    def _is_array(self, value: Any) -> bool:
        return hasattr(type(value), "dtype") and hasattr(type(value), "__array__")

    def parts(self, root: Any, *, is_whole: bool = False) -> Iterator[Any]:
        """Plain values that stand for it. The globals that its code reads are noted meanwhile."""
        todo, count, seen = [root], 0, dict[int, Any]()
        while todo and (count := count + 1) < _MOST_PARTS:
            if type(value := todo.pop()) in _ATOMS:
                yield value
            elif self._is_array(value):
                if is_whole and id(value) not in self._arrays:
                    self._arrays[id(value)] = value, of_array(value)
                yield self._arrays[id(value)][1] if is_whole else None
            elif id(value) not in seen or type(value) is tuple:
                seen[id(value)] = value
                yield type(value).__name__
                todo += self._inside(value)

    def _inside(self, value: Any) -> list[Any]:
        cls = type(value)
        if cls is types.FunctionType:
            cells = [c.cell_contents for c in value.__closure__ or () if c != types.CellType()]
            if not (home := _home(value)):  # it may wrap one of the user's
                return [value.__code__.co_name, *filter(callable, cells)]
            for name in names.of_code(value.__code__).sure & value.__globals__.keys():
                self.globals[f"{home}.{name}".removeprefix("__main__.")] = value.__globals__[name]
            return [value.__code__, value.__defaults__, *cells]
        if cls is types.CodeType:
            self.words.update(value.co_names, (c for c in value.co_consts if type(c) is str))
            return [value.co_code, value.co_names, value.co_consts]
        if cls is types.MethodType:
            return [value.__func__, value.__self__]
        if cls is functools.partial:
            return [value.func, value.args, *value.keywords.items()]
        if issubclass(cls, list | tuple):
            return list(value[:_MOST_PARTS])
        if issubclass(cls, dict):
            return self._named(value) or list(value.items())
        if issubclass(cls, type):
            home = str(value.__module__)
            own = vars(value) if home == "__main__" or is_own_module(home) else {}
            return [value.__name__, own.get("__call__"), *self._named(own)]
        own = attributes_of(value) or {}
        if cls is types.ModuleType:
            named = self._named(own) if is_own_module(value.__name__) else []
            self.globals.update((f"{value.__name__}.{name}", each) for name, each in named)
            return []
        if cls.__module__ in CONFIGS or is_own_module(str(cls.__module__)):
            return [cls, *self._named(own)]
        if "py_func" in own:  # numba's, which notes by itself what it has read
            return [getattr(own["py_func"], "__code__", None)]
        return [own.get("__wrapped__")] if callable(value) else []

    def _named(self, mapping: Any) -> list[Any]:
        pairs = mapping.items()
        return [pair for pair in pairs if type(pair[0]) is str and pair[0] in self.words]

    def mark(self, value: Any) -> Any:
        if type(value) in _ATOMS or isinstance(value, sys.modules["numpy"].number):
            return (value,)
        return digest(repr(list(self.parts(value, is_whole=True))).encode())


def cells_of(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def of_array(value: Any) -> Any:
    numpy = sys.modules["numpy"]
    if not type(value).__name__.endswith("Tracer"):  # whose error is slow to make
        with contextlib.suppress(Exception):
            array = numpy.asarray(getattr(value, "_base_array", value))  # which a random key has
            if not array.dtype.hasobject:
                return array.shape, str(array.dtype), digest(array.ravel().view(numpy.uint8))
    return None


def mark_of(value: Any) -> Any:
    return Reader().mark(value)


def read_by(function: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The globals and cells that it reads, also through other functions, and how to mark them.

    A callback runs at each call, so beside one a list or a dict is taken for its log.
    """
    reader = Reader()
    reader.read(function)
    live = (list, dict) if any(word.endswith("callback") for word in reader.words) else ()
    read = sorted((reader.globals | cells_of(function)).items())
    return {name: value for name, value in read if not isinstance(value, live)}, reader.mark


def marks_of(function: Any) -> Marks:
    read, mark = read_by(function)
    return tuple((name, mark(value)) for name, value in read.items())


def changed(earlier: Marks, now: Marks) -> dict[str, Any]:
    """Those of the earlier marks that are no longer true."""
    marks = dict(now)
    found = ((name, mark) for name, mark in earlier if repr(marks.get(name, mark)) != repr(mark))
    return {name: mark for name, mark in found if not _is_each_sides_own(name)}


def _is_each_sides_own(name: str) -> bool:
    return (
        names.is_in_module(name)
        and is_own_module(name.rpartition(".")[0])
        and not has_changed(name)
    )

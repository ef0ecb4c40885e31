"""The variables that hold the answer "no GPU", since a local cell asked whether there is one.

Runs in the user's kernel. It reads each such cell's text, and looks at the values that it left.
None of the user's code is evaluated for that.
"""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
import re
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...runtime.cells.sync import device_choices as libraries
from ...runtime.cells.sync.kinds import devices, tensors
from ...runtime.cells.sync.names import words_in
from ...runtime.modules import is_own_module

#: A variable, and the attributes or keys that lead to a part of it.
Path = tuple[str, ...]

_PROBE = re.compile(
    r"(\b(cuda|accelerator|xpu)\.|^)(is_available|device_count|is_bf16_supported)\b"
    r"|\b(current_accelerator|is_torch_(cuda|bf16_gpu)_available)\b"
    r"|\bjax\.((local_)?(devices|device_count)|default_backend)\b"
    r"|\b(distribution|config|experimental)\.list_(physical_|logical_)?devices\b"
)
_WORTH_READING = re.compile(
    "|".join(["_available", "device_count", "_supported", "accelerator", *libraries.CLASS_NAMES])
    + r"|\bimport\b|devices\(|default_backend|\.device\.type|\.is_cuda"
)
_CONVERSIONS = frozenset({"device", "int", "bool", "str", "min", "max", "len"})
_LIBRARIES = ("torch", "jax", "tensorflow")
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd")
_SCALARS = (bool, int, float, str, type(None))
_TORCHS_SCALARS = ("device", "dtype", "tensortype")
_OF_MODELS_AND_DATA = ("forward", "predict", "tokenize", "dataset", "shape")
_MOST_ITEMS = 16
_MOST_PARTS = 1000
_ABSENT: Any = object()


class Cell(NamedTuple):
    """`id` is the front end's, where it has told."""

    number: int
    id: str | None = None


@dataclass
class Choice:
    """What a part of a variable was after that cell."""

    path: Path
    cell: Cell
    picture: object


def _path(node: ast.AST) -> Path | None:
    match node:
        case ast.Name(name):
            return (name,)
        case ast.Attribute(holder, key) | ast.Subscript(holder, ast.Constant(str(key))):
            return (*start, key) if (start := _path(holder)) else None
    return None


def _is_probe(node: ast.AST) -> bool:
    called = _path(node.func) if isinstance(node, ast.Call) else None
    return bool(called and _PROBE.search(".".join(called)))


def _lacks_gpu() -> bool:
    if "torch" in sys.modules:
        return bool(devices.missing_kinds())
    return not any(map(os.path.exists, _DRIVERS))


def _stored_paths(node: ast.AST) -> Iterator[Path]:
    """What a cell itself assigns, and not its functions."""
    if isinstance(getattr(node, "ctx", None), ast.Store) and (path := _path(node)):
        yield path
    elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.alias):
        yield (getattr(node, "asname", None) or node.name,)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _stored_paths(child)


def _own_parts(value: object) -> Any:
    """By name. A config may be a dict, an object or a class."""
    if issubclass(type(value), dict):
        return value
    with contextlib.suppress(AttributeError):
        return object.__getattribute__(value, "__dict__")
    return {}


def _part(holder: object, key: str) -> object:
    if issubclass(type(holder), dict):
        return dict.get(holder, key, _ABSENT)  # type: ignore[call-overload]
    found = inspect.getattr_static(holder, key, _ABSENT)
    is_slot = isinstance(found, types.MemberDescriptorType)
    return getattr(holder, key, _ABSENT) if is_slot else found


def _picture(value: Any, depth: int = 2) -> object:
    """Of a setting, for telling whether it is still the same. None for what is no setting."""
    cls = type(value)
    if cls in _SCALARS or (cls.__module__ == "torch" and cls.__name__ in _TORCHS_SCALARS):
        return repr(value)
    if cls in (list, tuple, dict) and len(value) <= _MOST_ITEMS and depth:
        parts = [_picture(each, depth - 1) for each in (value.items() if cls is dict else value)]
        return None if None in parts else parts
    return id(value) if libraries.chooses_a_device(value) else None


def _is_cpu(value: object) -> bool:
    is_device = type(value).__module__ == "torch" and type(value).__name__ == "device"
    return (is_device or type(value) is str) and str(value) == "cpu" and not devices.meant_by(value)


def _is_model_or_data(value: object) -> bool:
    cls = type(value)
    if libraries.chooses_a_device(value) or issubclass(cls, type | types.ModuleType):
        return False
    is_data_set = any(base.__name__.endswith(("Dataset", "DataLoader")) for base in cls.__mro__)
    return is_data_set or any(hasattr(cls, name) for name in _OF_MODELS_AND_DATA)


def _tensor_of(value: Any) -> Any:
    """A tensor itself, or a module's first. None for all else."""
    if (torch := sys.modules.get("torch")) and issubclass(type(value), torch.nn.Module):
        return next(torch.nn.Module.parameters(value), None)
    return value if torch and issubclass(type(value), torch.Tensor) else None


def _is_on_cpu(value: Any) -> bool:
    """A tensor, a module, or an estimator with a `device`."""
    if (tensor := _tensor_of(value)) is not None:
        return all(devices.home_of(each) == "cpu" for each in tensors.storages_of(tensor))
    return _is_cpu(_part(value, "device"))


def _cpus_in(value: object, path: Path, depth: int = 2) -> Iterator[Path]:
    if _is_cpu(value):
        yield path
    elif depth and not (_is_model_or_data(value) or isinstance(value, types.ModuleType)):
        parts = {} if libraries.chooses_a_device(value) else _own_parts(value)
        for key, part in list(parts.items()) if len(parts) <= _MOST_PARTS else ():
            if isinstance(key, str):
                yield from _cpus_in(part, (*path, key), depth - 1)


def _asks_as_imported(module: str | None) -> bool:
    if not (module and is_own_module(module)):
        return False
    with contextlib.suppress(OSError, TypeError, KeyError):
        return bool(_PROBE.search(inspect.getsource(sys.modules[module])))
    return False


def _names_the_cpu(call: ast.Call) -> bool:
    return any(
        isinstance(each.value, ast.Constant)
        and (each.value.value == "cpu" or each.arg == "enabled")
        for each in call.keywords
    )


class Choices:
    """It is true while any variable may hold a choice."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._answers: dict[Path, Choice] = {}
        self._libraries: dict[Path, Choice] = {}  # objects that have chosen for themselves
        self._placed: dict[Path, Choice] = {}  # models and tensors that an answer left on the CPU
        self._askers: dict[Path, bool] = {}  # code, and the like, by whether it returns an answer
        self._cell = Cell(0)

    def __bool__(self) -> bool:
        return bool(self._answers or self._libraries or self._placed)

    def _tables(self) -> Iterable[dict[Path, Any]]:
        return self._answers, self._libraries, self._placed, self._askers

    def _value(self, path: Path) -> Any:
        value = self._namespace.get(path[0], _ABSENT)
        for key in path[1:]:
            value = _part(value, key)
        return value

    def forget(self, paths: Iterable[Path]) -> None:
        starts = set(paths)
        for table in self._tables():
            for path in [p for p in table if any(p[: n + 1] in starts for n in range(len(p)))]:
                del table[path]

    def is_worth_reading(self, cell: str) -> bool:
        if sys.modules.keys().isdisjoint(_LIBRARIES):
            return False
        known = {path[0] for table in self._tables() for path in table}
        return bool(_WORTH_READING.search(cell) or (known and known & words_in(cell)))

    def read_local_cell(self, source: str, cell: Cell, line: int = sys.maxsize) -> None:
        """Once it has run, or has come to that line."""
        self._cell = cell
        with contextlib.suppress(SyntaxError, RecursionError):
            if _lacks_gpu():
                body = [each for each in ast.parse(source).body if (each.end_lineno or 0) < line]
                self._read(body, (), is_certain=True, is_asked=False)

    def _read(self, body: list[ast.stmt], at: Path, *, is_certain: bool, is_asked: bool) -> None:
        """`is_asked` is for the branches of an `if` that tests an answer."""
        for node in body:
            bound = [(*at, *path) for path in self._bound_by(node)]
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
                self._read_assignment(node, node.value, at, is_certain, is_asked)
                continue
            self.forget(bound if is_certain else ())
            match node:
                case ast.FunctionDef() if self._depends(node):
                    returned = (n.value for n in ast.walk(node) if isinstance(n, ast.Return))
                    self._askers[bound[0]] = any(self._is_answer(n) for n in returned if n)
                case ast.ClassDef():
                    self._read(node.body, bound[0], is_certain=is_certain, is_asked=is_asked)
                case ast.Import(names) | ast.ImportFrom(names=names):
                    for alias, path in zip(names, bound, strict=True):
                        if _asks_as_imported(getattr(node, "module", alias.name)):
                            self._note_outcome(path)
                case ast.Expr(ast.Call(ast.Attribute(receiver)) as call) if self._depends(call):
                    if held := _path(receiver):  # such as `parser.add_argument(default=device)`
                        self._note_outcome(held)
                case ast.If() | ast.For() | ast.While() | ast.With() | ast.Try():
                    asks = is_asked or (isinstance(node, ast.If) and self._is_answer(node.test))
                    is_sure = is_certain and isinstance(node, ast.With)
                    for part in (node, *getattr(node, "handlers", ())):
                        for name in ("body", "orelse", "finalbody"):
                            inner = getattr(part, name, [])
                            self._read(inner, at, is_certain=is_sure, is_asked=asks)

    def _bound_by(self, node: ast.stmt) -> list[Path]:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            return [(node.name,)]
        if isinstance(node, ast.Import | ast.ImportFrom):
            return [(each.asname or each.name.partition(".")[0],) for each in node.names]
        return []

    def _read_assignment(
        self, node: Any, value: ast.expr, at: Path, is_certain: bool, is_asked: bool
    ) -> None:
        for target in getattr(node, "targets", None) or [node.target]:
            targets, values = getattr(target, "elts", [target]), [value]
            if len(targets) > 1:
                is_paired = len(getattr(value, "elts", ())) == len(targets)
                values = value.elts if is_paired else values * len(targets)  # type: ignore[attr-defined]
            for each, given in zip(targets, values, strict=False):
                if path := _path(each):
                    found = list(self._findings((*at, *path), given, is_asked))
                    is_anew = is_certain and not isinstance(node, ast.AugAssign)
                    self.forget([(*at, *path)] if is_anew else ())
                    for note, where in found:
                        note(where)

    def _findings(self, path: Path, node: ast.expr, is_asked: bool) -> Iterator[tuple[Any, Path]]:
        """How to note each part of what an expression gave."""
        value = self._value(path)
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        is_simple = all((_path(c.func) or ("",))[-1] in _CONVERSIONS for c in calls)
        if isinstance(node, ast.Call) and libraries.chooses_a_device(value):
            arguments = (*node.args, *(each.value for each in node.keywords))
            if any(map(self._is_answer, arguments)):
                yield self._note_answer, path
            elif not _names_the_cpu(node):
                yield self._note_library, path
        elif self._is_answer(node) or (is_asked and is_simple):
            yield self._note_answer, path
        elif isinstance(node, ast.Dict):
            for key, item in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant) and isinstance(key.value, str):
                    yield from self._findings((*path, key.value), item, is_asked)
                elif key is None and self._depends(item):
                    yield self._note_outcome, path
        elif is_asked or self._depends(node):
            yield self._note_outcome, path
            for each in () if _is_model_or_data(value) else getattr(node, "keywords", ()):
                if each.arg and self._is_answer(each.value):
                    yield self._note_answer, (*path, each.arg)

    def _note_answer(self, path: Path) -> None:
        if (picture := _picture(self._value(path))) is None:
            self._note_outcome(path)
        else:
            self._answers[path] = Choice(path, self._cell, picture)

    def _note_library(self, path: Path) -> None:
        self._libraries[path] = Choice(path, self._cell, id(self._value(path)))

    def _note_outcome(self, path: Path) -> None:
        """It came of code that had an answer, which it may or may not hold."""
        value = self._value(path)
        if _is_model_or_data(value):
            if _is_on_cpu(value):
                self._placed[path] = Choice(path, self._cell, id(value))
            return
        for each in _cpus_in(value, path):
            if each not in self._answers:
                self._note_answer(each)
        is_library = isinstance(value, types.ModuleType) and not is_own_module(value.__name__)
        if value is not _ABSENT and _picture(value) is None and not is_library:
            self._askers.setdefault(path, False)

    def _is_answer(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(function, arguments):
                path = _path(function) or ("",)
                converts = path[-1] in _CONVERSIONS and any(map(self._is_answer, arguments))
                return converts or _is_probe(node) or self._askers.get(path, False)
            case ast.Attribute(holder, "type" | "platform") if self._is_answer(holder):
                return True
            case ast.Attribute(ast.Attribute(holder, "device"), "type") | ast.Attribute(
                holder, "is_cuda"
            ):
                named = (self._value(path) for path in map(_path, ast.walk(holder)) if path)
                held = (each for each in map(_tensor_of, named) if each is not None)
                return any(map(tensors.missing_device, held))
            case ast.Subscript(ast.Call() as call):
                return _is_probe(call)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return _path(node) in self._answers
            case ast.IfExp() | ast.BoolOp() | ast.UnaryOp() | ast.BinOp() | ast.Compare():
                return any(map(self._is_answer, ast.iter_child_nodes(node)))
            case ast.JoinedStr() | ast.FormattedValue() | ast.Tuple() | ast.List():
                return any(map(self._is_answer, ast.iter_child_nodes(node)))
        return False

    def _depends(self, node: ast.AST) -> bool:
        if _is_probe(node):
            return True
        if (path := _path(node)) is None:
            return any(map(self._depends, ast.iter_child_nodes(node)))
        known = (*self._answers, *self._askers)
        return any(path[: len(each)] == each[: len(path)] for each in known)

    def _among(self, table: dict[Path, Choice], names: Collection[str]) -> Iterator[Choice]:
        return (choice for path, choice in table.items() if path[0] in names)

    def in_the_way(self, source: str, read: Collection[str], used: Collection[str]) -> list[Choice]:
        """For a cell that is to go to a GPU, the earliest first.

        It reads `read` itself before it assigns them, and `used` also through its functions.
        """
        tree = ast.parse(source)
        asks = any(map(_is_probe, ast.walk(tree)))
        own = {path for path in _stored_paths(tree) if asks or path[1:] or path[0] not in read}
        answers, objects = self._among(self._answers, used), self._among(self._libraries, used)
        found = [each for each in answers if _picture(self._value(each.path)) == each.picture]
        for each in objects:
            value = self._value(each.path)
            found += [each] * (id(value) == each.picture and libraries.is_bound_to_cpu(value))
        kept = (c for c in found if not any(c.path[: len(path)] == path for path in own))
        return sorted(kept, key=lambda choice: choice.cell.number)

    def given(self, choices: list[Choice], arguments: Collection[object]) -> list[Choice]:
        """Those that are among a call's arguments, or inside one of them."""
        ids = set(map(id, arguments))
        starts = ((each, each.path[: n + 1]) for each in choices for n in range(len(each.path)))
        return [each for each, start in starts if id(self._value(start)) in ids]

    def note_gpu_cell(self, used: Collection[str]) -> list[Choice]:
        """It has run. Returns the models and tensors that it found and left on the CPU."""
        for choice in list(self._among(self._libraries, used)):  # the job has had its say
            del self._libraries[choice.path]
        placed = [self._placed.pop(each.path) for each in list(self._among(self._placed, used))]
        values = ((each, self._value(each.path)) for each in placed)
        return [each for each, value in values if id(value) == each.picture and _is_on_cpu(value)]

    def note_offloaded_cell(self, source: str, bound: Iterable[str]) -> None:
        self.forget([*_stored_paths(ast.parse(source)), *((name,) for name in bound)])

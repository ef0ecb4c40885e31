"""Move a cell's variables between two namespaces, naming each one that cannot go."""

from __future__ import annotations

import hashlib
import importlib
import io
import pickle
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from ..protocol.kernel import Parcel

CODE = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
_IMMUTABLE = (str, bytes, tuple, frozenset, types.CodeType, *CODE)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A function of the namespace gets the other side's namespace as its globals, not a copy."""

    def __init__(self, file: object, namespace: Mapping[str, Any]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._namespace = namespace
        self.needed: set[str] = set()  # the globals that those functions use

    def persistent_id(self, value: object) -> str | None:
        return "namespace" if value is self._namespace else None

    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        if not isinstance(value, types.FunctionType) or value.__globals__ is not self._namespace:
            return reduced
        if reduced is NotImplemented:
            return reduced
        build, (code, _, *others), (state, slots), *rest = reduced
        self.needed.update(slots["__globals__"])
        return (
            build,
            (code, self._namespace, *others),
            (state, {**slots, "__globals__": {}}),
            *rest,
        )


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, namespace: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._namespace = namespace

    def persistent_load(self, _: object) -> object:
        return self._namespace

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return _load_tensor_data
        return super().find_class(module, name)


def _load_tensor_data(data: bytes) -> object:
    """A model that was trained on a GPU comes home to a notebook that has none."""
    torch = importlib.import_module("torch")
    device = None if torch.cuda.is_available() else "cpu"
    return torch.load(io.BytesIO(data), map_location=device, weights_only=False)


@dataclass
class Packed:
    """Pickled variables, and for each one that could not be pickled, the reason."""

    parcels: list[Parcel] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def _ties(value: object) -> bool:
    """Every array of a kind holds the same dtype, which is no reason to travel together."""
    is_dtype = any(kind.__name__ == "dtype" for kind in type(value).__mro__)
    return not (is_dtype or isinstance(value, _IMMUTABLE))


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _dump(values: list[Any], namespace: Mapping[str, Any]) -> tuple[bytes, _Pickler]:
    file = io.BytesIO()
    pickler = _Pickler(file, namespace)
    pickler.dump(values)
    return file.getvalue(), pickler


def pack(
    values: Mapping[str, Any],
    namespace: Mapping[str, Any],
    follow: Callable[[str], bool] = lambda name: False,
) -> Packed:
    """`follow` says which further variables to take along, where a function uses them."""
    packed, values = Packed(), dict(values)
    # Each holds its objects, so that no id is used again.
    groups: list[tuple[list[str], bytes | None, dict[int, object]]] = []
    queue = list(values)
    while queue:
        name = queue.pop(0)
        try:
            data, pickler = _dump([values[name]], namespace)
        except Exception as error:
            packed.failures[name] = _reason(error)
            continue
        for more in sorted(filter(follow, pickler.needed - values.keys())):
            values[more] = namespace[more]
            queue.append(more)
        memo = pickler.memo.copy().items()
        objects = {key: each for key, (_, each) in memo if _ties(each)}
        names = [name]
        # An optimizer must arrive holding the very tensors of its model.
        for group in [group for group in groups if not objects.keys().isdisjoint(group[2])]:
            groups.remove(group)
            names += group[0]
            objects.update(group[2])
        groups.append((names, data if len(names) == 1 else None, objects))
    for names, alone, _ in groups:
        packed.parcels.append((names, alone or _dump([values[n] for n in names], namespace)[0]))
    return packed


def unpack(
    parcels: Iterable[Parcel], namespace: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and why each of the others could not be loaded."""
    values: dict[str, Any] = {}
    waiting = list(parcels)
    while True:  # a `__setstate__` may use a global that a later parcel brings
        failures: dict[str, str] = {}
        for names, data in waiting:
            try:
                values.update(zip(names, _Unpickler(data, namespace).load(), strict=True))
                namespace.update({name: values[name] for name in names if name.isidentifier()})
            except Exception as error:
                failures.update(dict.fromkeys(names, _reason(error)))
        left = [parcel for parcel in waiting if parcel[0][0] in failures]
        if len(left) in (0, len(waiting)):
            return values, failures
        waiting = left


def fingerprint(value: object, namespace: Mapping[str, Any]) -> bytes | None:
    """It changes when the value is changed in place."""
    digest = hashlib.sha256()

    def write(data: Any) -> None:
        digest.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

    try:
        _Pickler(types.SimpleNamespace(write=write), namespace).dump(value)
    except Exception:
        return None
    return digest.digest()

"""Keras's layers, models, optimizers and settings. For both sides.

Its pickle saves and loads a whole model, which copies the layers and forgets their random states.
So they go by their attributes. Keras keeps some tables by `id`, and those go by their objects.
"""

from __future__ import annotations

import collections
import gc
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ...form import Form, Side
from .. import instances
from ..layout import Layout

# They are traced for one process, and Keras makes them again at need.
_STEPS = ("train_function", "test_function", "predict_function")
_BY_ID = (
    *("_trainable_variables_indices", "_loss_ids", "_nnx_op_mapping"),
    *("_exclude_from_weight_decay", "_exclude_from_weight_decay_cache"),
    *("_weight_decay_by_var_key", "_var_to_optimizer_idx"),
)
_HOLDERS = ("_trainable_variables", "_losses", "_operations")
_OPTIONS = ("floatx", "epsilon", "image_data_format")
_GLOBALS = ("flash_attention", "interactive_logging", "traceback_filtering", "global_random_seed")
_GENERATOR = "global_seed_generator"

Table = tuple[str, tuple[Any, ...], tuple[Any, ...] | None]  # a name, objects, and a dict's values

_registered: dict[str, str] = {}  # the notebook's classes and functions, by their name in Keras


def _table(name: str, table: Any, objects: Iterable[Any]) -> Table:
    found = {id(each): each for each in objects if id(each) in table}
    if len(found) < len(table) and "decay" in name:  # it was named before the optimizer was built
        variable = sys.modules["keras"].Variable
        found |= {id(v): v for v in gc.get_objects() if id(v) in table and type(v) is variable}
    values = tuple(table[key] for key in found) if isinstance(table, dict) else None
    return name, tuple(found.values()), values


def _by_id(objects: tuple[Any, ...], values: tuple[Any, ...] | None) -> Any:
    ids = map(id, objects)
    return set(ids) if values is None else dict(zip(ids, values, strict=True))


def _fill(value: Any, cls: type, own: Any, tables: tuple[Table, ...], nodes: Any) -> None:
    instances.fill_plain(value, cls, own, (), None)
    vars(value).update({name: _by_id(objects, values) for name, objects, values in tables})
    if nodes is not None:
        vars(value)["_nodes"] = {f"{id(operation)}{rest}" for operation, rest in nodes}


def _nodes(keys: Iterable[str], objects: Iterable[Any]) -> tuple[tuple[Any, str], ...]:
    """A graph knows its nodes by texts that begin with their operation's id."""
    ends: dict[int, list[str]] = {}
    for key in sorted(keys):
        address, mark, rest = key.partition("_")
        ends.setdefault(int(address), []).append(mark + rest)
    return tuple((each, end) for each in objects for end in ends.pop(id(each), ()))


def _form(value: Any, side: Side, fill: Any, own: dict[str, Any], *rest: Any) -> Form:
    form = instances.by_attributes(value, side, Layout(type(value)))
    return form._replace(fill=(fill, type(value), (tuple(own), tuple(own.values())), *rest))


def _saveable(value: Any, side: Side) -> Form:
    own: dict[str, Any] = {
        name: None if name in _STEPS else item for name, item in vars(value).items()
    }
    objects = [each for name in _HOLDERS for each in own.get(name) or ()]
    tables = tuple(_table(n, own.pop(n), objects) for n in _BY_ID if own.get(n) is not None)
    nodes = _nodes(own.pop("_nodes"), objects) if "_nodes_by_depth" in own else None
    return _form(value, side, _fill, own, tables, nodes)


def _fill_tracker(tracker: Any, cls: type, own: Any, tables: tuple[Table, ...]) -> None:
    instances.fill_plain(tracker, cls, own, (), None)
    tracker.stored_ids = {name: _by_id(objects, values) for name, objects, values in tables}


def _tracker(tracker: Any, side: Side) -> Form:
    own = dict(vars(tracker))
    stores = own.pop("stored_ids").items()
    tables = tuple(_table(name, ids, tracker.config[name][1]) for name, ids in stores)
    return _form(tracker, side, _fill_tracker, own, tables)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "keras.Layer": _saveable,  # ahead of PyTorch's Module, which it may extend
    "keras.KerasSaveable": _saveable,
    "keras.Tracker": _tracker,
}


def _state() -> Any:
    return sys.modules["keras.src.backend.common.global_state"]


def _generator(keras: Any) -> tuple[Any, ...] | None:
    if (generator := _state().get_global_attribute(_GENERATOR)) is None:
        return None
    state = keras.ops.convert_to_numpy(generator.state.value).tolist()
    return generator.name, generator._initial_seed, state


def read(keras: Any) -> dict[str, Any]:
    get = _state().get_global_attribute
    for name, each in keras.saving.get_custom_objects().items():
        if getattr(each, "__module__", None) == "__main__":
            _registered[name] = each.__name__
    return {
        "options": {name: getattr(keras.config, name)() for name in _OPTIONS},
        "globals": {name: get(name) for name in _GLOBALS},
        "policy": (policy := get("dtype_policy")) and policy.name,
        "names": dict(get("object_name_uids") or {}),
        "generator": _generator(keras),
        "registered": dict(sorted(_registered.items())),
    }


def write(keras: Any, values: dict[str, Any]) -> None:
    state, now = _state(), read(keras)
    for name, value in values["options"].items():
        getattr(keras.config, f"set_{name}")(value)
    for name, value in values["globals"].items():
        state.set_global_attribute(name, value)
    if (policy := values["policy"]) != now["policy"]:
        state.set_global_attribute("dtype_policy", policy and keras.dtype_policies.get(policy))
    if values["generator"] != now["generator"]:
        generator = None
        if values["generator"]:
            name, seed, numbers = values["generator"]
            generator = keras.random.SeedGenerator(seed or 0, name=name)
            generator._initial_seed = seed
            generator.state.assign(keras.ops.convert_to_tensor(numbers, generator.state.dtype))
        state.set_global_attribute(_GENERATOR, generator)
    counts = collections.defaultdict(int, values["names"])
    state.set_global_attribute("object_name_uids", counts)
    _registered.update(values["registered"])
    for name, variable in _registered.items():
        found = getattr(sys.modules["__main__"], variable, None)
        if getattr(found, "__name__", None) == variable:
            keras.saving.register_keras_serializable(*name.split(">", 1))(found)

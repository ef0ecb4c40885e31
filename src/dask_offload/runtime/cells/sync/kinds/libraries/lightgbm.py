"""LightGBM's boosters, and its `Dataset`, which goes as a file once constructed. Both sides.

A data set may have freed its raw data by then, and binning that again could give other bins.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import logging
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ...form import Form, Side
from ...wrapping import wrap
from .. import instances

Pairs = tuple[tuple[str, Any], ...]

_NOT_IN_FILE = ("init_score", "position")
_NEED_DATA = ("update", "rollback_one_iter", "add_valid", "eval", "eval_train", "eval_valid")

#: The boosters that have arrived between two rounds. A pickle has only their trees.
_interrupted: weakref.WeakSet[Any] = weakref.WeakSet()


@contextlib.contextmanager
def _file() -> Iterator[Path]:
    """LightGBM would print a line for each use of it."""
    basic: Any = sys.modules["lightgbm.basic"]
    logger, quiet = basic._LOGGER, logging.Logger("quiet", logging.CRITICAL)
    names = basic._INFO_METHOD_NAME, basic._WARNING_METHOD_NAME
    basic.register_logger(quiet)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "dataset")
    finally:
        basic.register_logger(logger, *names)


def _saved(dataset: Any) -> bytes | None:
    if vars(dataset).get("_handle") is None:
        return None
    with _file() as file:
        dataset.save_binary(file)
        return file.read_bytes()


def _load(data: bytes, options: str) -> Any:
    basic, handle = sys.modules["lightgbm.basic"], ctypes.c_void_p()
    with _file() as file:
        file.write_bytes(data)
        arguments = bytes(file), options.encode(), None, ctypes.byref(handle)
        basic._safe_call(basic._LIB.LGBM_DatasetCreateFromFile(*arguments))
    return handle


def _fill(dataset: Any, data: bytes | None, options: str, fields: Pairs, pairs: Pairs) -> None:
    handle = old = vars(dataset).get("_handle")
    if data != _saved(dataset):
        handle = data and _load(data, options)
        if old is not None:  # a booster on this side may still point to it
            free = sys.modules["lightgbm.basic"]._LIB.LGBM_DatasetFree
            weakref.finalize(dataset, free, old).atexit = False
    vars(dataset).clear()
    vars(dataset).update(pairs, _handle=handle)
    for name, values in fields:
        dataset.set_field(name, values)
    vars(dataset).update(pairs)  # since that has counted as a new version


def _dataset(dataset: Any, _: Side) -> Form:
    data = _saved(dataset)
    fields = tuple((name, dataset.get_field(name)) for name in _NOT_IN_FILE) if data else ()
    options = sys.modules["lightgbm.basic"]._param_dict_to_str(dataset.get_params()) if data else ""
    pairs = tuple(pair for pair in vars(dataset).items() if pair[0] != "_handle")
    return Form((object.__new__, type(dataset)), (_fill, data, options, fields, pairs))


def _need_data(real: Any, booster: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if booster in _interrupted:
        variables = vars(sys.modules["__main__"]).items()
        name = next((name for name, value in variables if value is booster), "This booster")
        raise RuntimeError(
            f"{name} began its rounds in another kernel, where its scores and its sampler have "
            "stayed. Run all of its update() and eval() calls in one place, or go on with "
            "lightgbm.train(init_model=...)."
        )
    return real(booster, *args, **kwargs)


@functools.cache
def _watch() -> None:
    for name in _NEED_DATA:
        wrap(sys.modules["lightgbm"].Booster, name, _need_data)


def _fill_booster(booster: Any, is_in_training: bool, *state: Any) -> None:
    instances.fill_reduced(booster, *state)
    booster.free_dataset()
    _interrupted.discard(booster)
    if is_in_training:
        _watch()
        _interrupted.add(booster)


def _booster(booster: Any, side: Side) -> Form:
    form = instances.by_pickle(booster, side)
    assert form.fill is not None
    is_in_training = "train_set" in vars(booster) or booster in _interrupted
    return form._replace(fill=(_fill_booster, is_in_training, *form.fill[1:]))


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "lightgbm.Dataset": _dataset,
    "lightgbm.Booster": _booster,
}

"""XGBoost's `DMatrix`, which goes as a file, its boosters and its random state. For both sides.

That state is a Mersenne Twister for each thread, which no call shows. Training that goes on from an
earlier booster draws from it with no new seed. It is found by what a known seed writes there.
"""

from __future__ import annotations

import ctypes
import functools
import os
import pickle
import re
import struct
import sys
import tempfile
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...form import Form, Side
from ...memory import view_at
from ...wrapping import wrap
from .. import instances

_TLS_DATA = 10  # asks `dlinfo` for this thread's variables of a library
_MOST_THREAD_BYTES = 2**16
_WORDS = 624
_STATE_BYTES = 8 * (_WORDS + 1)
_PROBE = 20240229
_SAMPLES = re.compile(r'"(subsample|colsample_by\w+)":"(?!1")')

#: The boosters between two rounds, by whether this process has their sampler, as no pickle does.
_in_training: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def _new(cls: Any) -> Any:
    return cls.__new__(cls)


def _fill(matrix: Any, data: bytes, pairs: tuple[tuple[str, Any], ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "matrix")).write_bytes(data)
        loaded = sys.modules["xgboost"].DMatrix(file, silent=True)
    old = vars(matrix).get("handle")
    vars(matrix).update(pairs, handle=vars(loaded).pop("handle"))
    if old is not None:
        loaded.handle = old  # which frees it


def _matrix(matrix: Any, _: Side) -> Form:
    with tempfile.TemporaryDirectory() as folder:
        try:
            matrix.save_binary(file := Path(folder, "matrix"))
        except ValueError:
            raise pickle.PicklingError(
                f"XGBoost cannot save this {type(matrix).__name__}, as it can a plain DMatrix"
            ) from None
        data = file.read_bytes()
    pairs = tuple(pair for pair in vars(matrix).items() if pair[0] != "handle")
    return Form((_new, type(matrix)), (_fill, data, pairs))


def _fill_booster(booster: Any, is_in_training: bool, *state: Any) -> None:
    instances.fill_reduced(booster, *state)
    _in_training.pop(booster, None)
    if is_in_training:
        _in_training[booster] = False


def _booster(booster: Any, side: Side) -> Form:
    form = instances.by_pickle(booster, side)
    assert form.fill is not None
    return form._replace(fill=(_fill_booster, booster in _in_training, *form.fill[1:]))


def _update(real: Any, booster: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if not _in_training.get(booster, True) and _SAMPLES.search(booster.save_config()):
        variables = vars(sys.modules["__main__"]).items()
        name = next((name for name, value in variables if value is booster), "This booster")
        raise RuntimeError(
            f"{name} began its rounds in another kernel, where its sampler's random state has "
            "stayed. Run all of its update() calls in one place, or go on with "
            "xgboost.train(xgb_model=...)."
        )
    _in_training[booster] = True
    return real(booster, *args, **kwargs)


def _reset(real: Any, booster: Any) -> Any:
    _in_training.pop(booster, None)
    return real(booster)


@functools.cache
def watch() -> None:
    booster = sys.modules["xgboost"].Booster
    for name, wrapper in (("update", _update), ("boost", _update), ("reset", _reset)):
        if hasattr(booster, name):
            wrap(booster, name, wrapper)


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "xgboost.DMatrix": _matrix,
    "xgboost.Booster": _booster,
}


def _thread_variables(xgboost: Any) -> int:
    """Their address, which is 0 until this thread has used one."""
    address, library = ctypes.c_void_p(), ctypes.c_void_p(xgboost.core._LIB._handle)
    ctypes.CDLL(None).dlinfo(library, _TLS_DATA, ctypes.byref(address))
    return address.value or 0


def _seed(xgboost: Any) -> None:
    xgboost.Booster({"seed": _PROBE, "num_feature": 1, "nthread": 1}).save_config()


@functools.cache
def _offset(xgboost: Any) -> int | None:
    """Of the state, among a thread's variables. None for a build that keeps none there."""
    words = [_PROBE]
    for place in range(1, _WORDS):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + place) % 2**32)

    def find() -> int:
        _seed(xgboost)
        with Path("/proc/self/mem").open("rb") as memory:  # past their end, a read cannot crash
            data = os.pread(memory.fileno(), _MOST_THREAD_BYTES, _thread_variables(xgboost))
        return data.find(struct.pack(f"{_WORDS + 1}Q", *words, _WORDS))

    try:
        with ThreadPoolExecutor(1) as thread:  # whose state is nobody's
            offset = thread.submit(find).result()
    except (OSError, AttributeError):  # it is not Linux
        return None
    return offset if offset >= 0 else None


def _state(xgboost: Any) -> memoryview | None:
    offset = _offset(xgboost)
    if offset is None or not (address := _thread_variables(xgboost)):
        return None
    return view_at(address + offset, _STATE_BYTES)


def read(xgboost: Any) -> bytes | None:
    state = _state(xgboost)
    return bytes(state) if state and any(state[:16]) else None


def write(xgboost: Any, state: bytes | None) -> None:
    if state is not None and _offset(xgboost) is not None:
        _seed(xgboost)  # or its first use would set it up over what we write
        if own := _state(xgboost):
            own[:] = state

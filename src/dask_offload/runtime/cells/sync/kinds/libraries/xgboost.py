"""XGBoost's `DMatrix`, which goes as the file that it saves itself to. For both sides."""

from __future__ import annotations

import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...form import Form, Side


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


FORMS: dict[str, Callable[[Any, Side], Form]] = {"xgboost.DMatrix": _matrix}

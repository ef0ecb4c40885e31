"""What cells have imported on either side, since an import may do more than bind a name.

Runs on both sides. The remote kernel imports all of it before a cell. The notebook, whose
environment may be a lighter one, imports a submodule only once it has the package.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ... import modules
from ...importing import when_imported
from . import own_modules

#: Those whose state travels, or that have none which changes a result.
_KNOWN = frozenset(
    {
        *("numpy", "pandas", "scipy", "sklearn", "matplotlib", "mpl_toolkits", "seaborn", "PIL"),
        *("torch", "torchvision", "jax", "flax", "optax", "keras", "scikeras", "skorch"),
        *("lightning", "pytorch_lightning", "transformers", "peft", "accelerate", "tensorboard"),
        *("torchmetrics", "lightgbm"),
        *("xgboost", "optuna", "polars", "xarray", "numba", "plotly", "tqdm", "joblib", "psutil"),
        *("dask", "distributed", "cloudpickle", "IPython", "ipykernel", "ipywidgets"),
    }
)
_NOT_REPEATED = ("__main__", "__future__", "dask_offload", "antigravity")

#: The dotted name behind each name that a `from` statement has bound.
bound_as: dict[str, str] = {}
_named: dict[str, None] = {}  # by a cell, and perhaps not imported: it may be a function's name
_imported: dict[str, int] = {}  # each with how often it has been reloaded
_seen = (0, 0, 0)


def named_in(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """Each dotted name that is imported, with the variable that gets it, if any."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                yield from ((each.name, each.asname or "") for each in names)
            case ast.ImportFrom(str(module), names, 0):
                yield module, ""
                yield from ((f"{module}.{each.name}", each.asname or each.name) for each in names)


def note(tree: ast.AST) -> None:
    for name, variable in named_in(tree):
        bound_as[variable] = name
        if name.partition(".")[0] not in _NOT_REPEATED:
            _named[name] = None


def is_unknown(package: str) -> bool:
    """Whether it is a library that may keep state which we do not see."""
    is_known = package in _KNOWN or package in sys.stdlib_module_names
    return not (is_known or package in own_modules.loads)


def unknown_libraries() -> set[str]:
    packages = {name.partition(".")[0] for name in read(None)}
    own = {name.partition(".")[0] for name in own_modules.loads}
    return set(filter(is_unknown, packages - own))


def read(_: object) -> dict[str, int]:
    global _seen
    if (now := (len(sys.modules), len(_named), own_modules.loads.total())) != _seen:
        _seen = now
        for name in filter(sys.modules.__contains__, _named):
            _imported.setdefault(name, 0)
    # One module's import may have changed another's data, and must not do so again.
    for name, loads in own_modules.loads.items():
        if loads > 1 or own_modules.changed:
            _imported[name] = max(_imported.get(name, 0), loads - 1)
    return _imported


def write(_: object, imported: Mapping[str, int], *, at_once: bool) -> None:
    for name, reloads in imported.items():
        before, is_here = _imported.get(name), name in sys.modules
        _imported[name] = max(before or 0, reloads)
        if is_here and reloads >= own_modules.loads.get(name, reloads + 1):
            _reload(name)
        elif not is_here and before is None and (at_once or not _is_installed(name)):
            _import(name)
        elif not is_here and before is None and "." in name:
            when_imported(name.partition(".")[0], functools.partial(_import, name))
        if name in own_modules.loads:
            own_modules.loads[name] = max(own_modules.loads[name], reloads + 1)


def _is_installed(name: str) -> bool:
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        return True
    return not (spec and modules.is_own_file(spec.origin or ""))


@contextlib.contextmanager
def _unseen() -> Iterator[None]:
    """The other side has shown its output. If it fails, so does the code that needs it."""
    with (
        contextlib.suppress(Exception, SystemExit),
        contextlib.redirect_stdout(_Muted(sys.stdout)) as out,  # type: ignore[type-var]
        contextlib.redirect_stderr(_Muted(sys.stderr)) as err,  # type: ignore[type-var]
    ):
        try:
            yield
        finally:
            out.is_muted = err.is_muted = False


class _Muted:
    """A log handler that an import makes keeps this stream, so it must work afterwards."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.is_muted = stream, True

    def write(self, text: str) -> int:
        return len(text) if self.is_muted else self._stream.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def _import(name: str) -> None:
    with _unseen():
        importlib.import_module(name)


def _reload(name: str) -> None:
    if "IPython.extensions.autoreload" not in sys.modules:  # which sees to it, and to instances
        with _unseen():
            modules.reload(name)

"""Each setting that goes with a cell and comes back: how to read it and write it. For both sides.

`docs/reference/cells.md` lists them for users.
"""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ... import modules, umask
from ...log_levels import log_levels
from . import generators, handlers, imports, python, pytorch

_EACH_SIDES_OWN_RC = ("backend", "backend_fallback", "interactive")
_EACH_SIDES_OWN = (
    *("MPLBACKEND", "PYDEVD_*", "TERM", "CLICOLOR*", "FORCE_COLOR", "*PAGER"),  # kernels set these
    *("*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "CUDA_DEVICE_ORDER", "DASK_OFFLOAD_*"),
)
_AUTORELOAD = ("enabled", "check_all", "autoload_obj", "modules", "skip_modules")
_OUR_EXTENSIONS = ("dask_offload", "storemagic")


class Setting(NamedTuple):
    """`read` and `write` are given the module."""

    module: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    is_early: bool = False  # imports depend on it
    is_random: bool = False
    has_code: bool = False  # it may hold a function of the notebook's


class Environment:
    """The variables that were changed since the process began, but for those that stay its own."""

    def __init__(self, first: Mapping[str, str], withheld: Sequence[str], kept: Sequence[str]):
        """The last two are patterns: of those that do not travel, and of the exceptions."""
        self._first, self._touched = dict(first), set[str]()
        self._withheld, self._kept = [*withheld, *_EACH_SIDES_OWN], kept
        self._seen: dict[bytes, bytes] = {}

    def _is_withheld(self, name: str) -> bool:
        def matches(patterns: Sequence[str]) -> bool:
            return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)

        return matches(self._withheld) and not matches(self._kept)

    def read(self, _: object) -> dict[str, str | None]:
        if (raw := vars(os.environ)["_data"]) != self._seen:  # decoding all takes much longer
            self._seen, changed = dict(raw), dict(os.environ).items() ^ self._first.items()
            self._touched.update(name for name, _ in changed if not self._is_withheld(name))
        return {name: os.environ.get(name) for name in sorted(self._touched)}

    def write(self, _: object, changed: Mapping[str, str | None]) -> None:
        for name, value in changed.items():
            if not self._is_withheld(name):
                self._touched.add(name)
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


class _Folders:
    """What the user has added to `sys.path`."""

    def __init__(self, own: Sequence[str]) -> None:
        self._path: list[str] = []
        self._added: tuple[list[str], list[str]] = ([], [])
        self._own = set(own)

    def read(self, _: object) -> tuple[list[str], list[str]]:
        if sys.path != self._path:
            self._path = list(sys.path)
            before, after = modules.added_entries()
            self._added = self._others(before), self._others(after)
        return self._added

    def _others(self, entries: list[str]) -> list[str]:
        return [entry for entry in entries if entry not in self._own]

    def write(self, _: object, added: tuple[list[str], list[str]]) -> None:
        gone = {*self.read(None)[0], *self._added[1]} - {*added[0], *added[1]}
        sys.path[:] = [entry for entry in sys.path if entry not in gone]
        if added != self.read(None):
            modules.extend_path(*added)


def _working_folder(_: object) -> str:
    try:
        return os.getcwd()  # noqa: PTH109 (this runs for every cell)
    except OSError:  # it was deleted
        return str(Path.home())


def _set_log_levels(logging: Any, levels: tuple[tuple[str, int], ...]) -> None:
    for name, level in levels:
        if (logger := logging.getLogger(name)).level != level:
            logger.setLevel(level)


def _filters(_: object) -> list[tuple[Any, ...]]:
    return [(*each[:2], _name_of(each[2]), *each[3:]) for each in warnings.filters]


def _name_of(category: Any) -> tuple[str, str]:
    return getattr(category, "__module__", ""), getattr(category, "__name__", "")


def _set_filters(_: object, filters: list[tuple[Any, ...]]) -> None:
    """A filter for a library that one side has not imported stays on the side that has."""
    named = ((each, getattr(sys.modules.get(each[2][0]), each[2][1], None)) for each in filters)
    new = [(*each[:2], category, *each[3:]) for each, category in named if category]
    own = [f for f in warnings.filters if _name_of(f[2])[0] != "builtins" and f not in new]
    warnings.resetwarnings()
    warnings.filters.extend([*new, *own])  # type: ignore[attr-defined]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Libraries warn when an outdated setting is so much as read."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _flat(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _pandas_options(pandas: Any) -> dict[str, Any]:
    return dict(_flat(pandas.options.d))


def _set_pandas_options(pandas: Any, options: Mapping[str, Any]) -> None:
    with _quietly():
        for name, now in _pandas_options(pandas).items():
            if options.get(name, now) != now:
                pandas.set_option(name, options[name])


def _rc(matplotlib: Any) -> dict[str, Any]:
    return {k: v for k, v in dict.items(matplotlib.rcParams) if k not in _EACH_SIDES_OWN_RC}


def _set_rc(matplotlib: Any, values: Mapping[str, Any]) -> None:
    with _quietly():
        now = _rc(matplotlib)
        matplotlib.rcParams.update({k: v for k, v in values.items() if now.get(k, v) != v})


def _set_numpy_printing(numpy: Any, options: Mapping[str, Any]) -> None:
    numpy.set_printoptions(**{k: v for k, v in options.items() if k in numpy.get_printoptions()})


def _set_numpy_state(random: Any, state: Mapping[str, Any]) -> None:
    try:
        random.set_state(state)
    except ValueError:  # it is of another kind of generator
        random.set_bit_generator(getattr(random, state["bit_generator"])())
        random.set_state(state)


def _colour_codes(colors: Any) -> dict[str, Any]:
    """Seaborn's themes change them."""
    return {code: colors.colorConverter.colors[code] for code in "bgrmyck"}


def _set_colour_codes(colors: Any, codes: Mapping[str, Any]) -> None:
    for code, colour in codes.items():
        colors.colorConverter.colors[code] = colour  # `update` would leave its cache


def _set_progress_bars(logging: Any, is_on: bool) -> None:
    if is_on != logging.is_progress_bar_enabled():
        (logging.enable_progress_bar if is_on else logging.disable_progress_bar)()


def _shell_settings(ipython: Any) -> dict[str, Any] | None:
    if (shell := ipython.get_ipython()) is None:
        return None
    reloader = _reloader(shell)
    loaded = shell.extension_manager.loaded
    return {
        "extensions": sorted(name for name in loaded if name not in _OUR_EXTENSIONS),
        "autoreload": reloader and {name: getattr(reloader, name, None) for name in _AUTORELOAD},
        "precision": shell.display_formatter.formatters["text/plain"].float_precision,
        "future": shell.compile.flags,
        "shown": shell.ast_node_interactivity,
        "figures": dict(shell.config.get("InlineBackend", {})),
    }


def _reloader(shell: Any) -> Any:
    return getattr(shell.magics_manager.registry.get("AutoreloadMagics"), "_reloader", None)


def _set_shell_settings(ipython: Any, values: Mapping[str, Any] | None) -> None:
    shell = ipython.get_ipython()
    if shell is None or values is None:
        return
    for name in set(values["extensions"]) - shell.extension_manager.loaded:
        with contextlib.suppress(ImportError):  # a cell that uses its magic is told so
            shell.extension_manager.load_extension(name)
    if (reloader := _reloader(shell)) and values["autoreload"]:
        vars(reloader).update(values["autoreload"])
    formatter = shell.display_formatter.formatters["text/plain"]
    if formatter.float_precision != values["precision"]:
        formatter.float_precision = values["precision"]
    shell.compile.flags = values["future"]
    shell.ast_node_interactivity = values["shown"]
    if values["figures"] != dict(shell.config.get("InlineBackend", {})):
        shell.config.InlineBackend.update(values["figures"])
        if inline := sys.modules.get("matplotlib_inline.config"):
            inline.InlineBackend.instance().update_config(shell.config)


def _in_library(module: str, file: str, **options: bool) -> Setting:
    """One whose `read` and `write` are in that library's own file."""

    def rules() -> Any:
        return importlib.import_module(f"...sync.kinds.libraries.{file}", __name__)

    return Setting(module, lambda m: rules().read(m), lambda m, v: rules().write(m, v), **options)


def _slots(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__}


def _set_slots(value: Any, slots: Mapping[str, Any]) -> None:
    for name, item in slots.items():
        setattr(value, name, item)


def _set_xarray_options(options: Any, values: Mapping[str, Any]) -> None:
    now = options.OPTIONS
    options.set_options(**{k: v for k, v in values.items() if now.get(k, v) != v})


def table(
    environment: Environment, own_path: Sequence[str] = (), *, is_remote: bool = False
) -> dict[str, Setting]:
    """Every setting, under the words by which a note names it. `own_path` stays on this side."""
    folders = _Folders(own_path)
    return {
        "environment variables": Setting("os", environment.read, environment.write, is_early=True),
        "the working folder": Setting("os", _working_folder, lambda m, v: m.chdir(v), True),
        "sys.path": Setting("sys", folders.read, folders.write, is_early=True),
        "IPython's settings": Setting("IPython", _shell_settings, _set_shell_settings, True),
        "imported modules": Setting(
            "sys", imports.read, functools.partial(imports.write, at_once=is_remote), True
        ),
        "sys.argv": Setting("sys", lambda m: m.argv, lambda m, v: setattr(m, "argv", v)),
        "the recursion limit": Setting(
            "sys", lambda m: m.getrecursionlimit(), lambda m, v: m.setrecursionlimit(v)
        ),
        "the umask": Setting("os", lambda _: umask.read(), python.set_umask),
        "the time zone": Setting("time", python.time_zone, python.set_time_zone),
        "the locale": Setting("locale", python.locales, python.set_locales),
        "csv's limit": Setting(
            "csv", lambda m: m.field_size_limit(), lambda m, v: m.field_size_limit(v)
        ),
        "the start method": Setting(
            "multiprocessing", python.start_method, python.set_start_method
        ),
        "what logging leaves out": Setting("logging", python.silenced, python.silence),
        "log levels": Setting("logging", log_levels, _set_log_levels),
        "log handlers": Setting("logging", handlers.read, handlers.write),
        "what a log handler gets": Setting("logging", handlers.check, lambda *_: None),
        "warning filters": Setting("warnings", _filters, _set_filters),
        "decimal's context": Setting(
            "decimal", lambda m: m.getcontext(), lambda m, v: m.setcontext(v)
        ),
        "random's state": Setting(
            "random", lambda m: m.getstate(), lambda m, v: m.setstate(v), is_random=True
        ),
        "NumPy's random state": Setting(
            "numpy.random", lambda m: m.get_state(legacy=False), _set_numpy_state, is_random=True
        ),
        "other libraries' random states": Setting("sys", generators.read, generators.write),
        "NumPy's print options": Setting(
            "numpy", lambda m: m.get_printoptions(), _set_numpy_printing, has_code=True
        ),
        "NumPy's error handling": Setting(
            "numpy", lambda m: m.geterr(), lambda m, v: m.seterr(**v)
        ),
        "pandas' options": Setting("pandas", _pandas_options, _set_pandas_options, has_code=True),
        "Matplotlib's rcParams": Setting("matplotlib", _rc, _set_rc),
        "Matplotlib's colour codes": Setting("matplotlib.colors", _colour_codes, _set_colour_codes),
        "transformers' progress bars": Setting(
            "transformers.utils.logging", lambda m: m.is_progress_bar_enabled(), _set_progress_bars
        ),
        "scikit-learn's config": Setting(
            "sklearn", lambda m: m.get_config(), lambda m, v: m.set_config(**v)
        ),
        "JAX's config": _in_library("jax", "jax", is_early=True),
        # As if random, since a class can be registered only once it has arrived.
        "Keras's settings": _in_library("keras", "keras", is_random=True),
        "Numba's random states": _in_library("numba", "numba"),
        "Plotly's templates": _in_library("plotly.io._templates", "plotly"),
        "Plotly Express's defaults": Setting(
            "plotly.express",
            lambda m: _slots(m.defaults),
            lambda m, v: _set_slots(m.defaults, v),
        ),
        "Polars' config": Setting(
            "polars", lambda m: m.Config.save(), lambda m, v: m.Config.load(v)
        ),
        "xarray's options": Setting(
            "xarray.core.options", lambda m: dict(m.OPTIONS), _set_xarray_options
        ),
        "XGBoost's verbosity": Setting(
            "xgboost", lambda m: m.get_config()["verbosity"], lambda m, v: m.set_config(verbosity=v)
        ),
        "XGBoost's random state": _in_library("xgboost", "xgboost", is_random=True),
        "PyTorch's random state": Setting(
            "torch", pytorch.random_state, pytorch.set_random_state, is_random=True
        ),
        "CUDA's random state": Setting("torch", pytorch.GPU_RANDOM.read, pytorch.GPU_RANDOM.write),
        "PyTorch's settings": Setting("torch", pytorch.settings, pytorch.set_settings),
    }

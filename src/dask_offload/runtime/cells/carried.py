"""Carry the notebook's own copy of this package to the cluster, so both ends run the same code.

They share pickles and tokens, which one protocol number does not vouch for.
`entry` runs in the notebook. The rest travels by value, so it imports only the standard library.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import marshal
import sys
import zlib
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

_RUNTIME = Path(__file__).parents[1]
_LEFT_OUT = ("scheduler", "worker", "jobs", "tasks", "runs", "gpus", "probes")


@functools.cache
def package_and_code() -> tuple[str, bytes]:
    """Its name on the cluster, and its compiled modules. Both sides have one version of Python."""
    modules = {}
    for file in sorted(_RUNTIME.rglob("*.py")):
        if (path := file.relative_to(_RUNTIME).with_suffix("").parts)[0] in _LEFT_OUT:
            continue
        name = "".join(f".{part}" for part in path if part != "__init__")
        loader = SourceFileLoader(name, str(file))
        modules[name] = file.stem == "__init__", marshal.dumps(loader.get_code(name))
    packed = zlib.compress(marshal.dumps(modules), 1)
    return f"dask_offload_{hashlib.sha256(packed).hexdigest()[:12]}", packed


def entry(
    module: str, function: str, fetch: Callable[[str], bytes] | None = None
) -> Callable[..., Any]:
    """A function of ours, such as `entry("cells.remote.main", "serve")`, fit to be pickled.

    Given `fetch`, the code stays out of the pickle. A process that lacks it calls that instead.
    """
    package, packed = package_and_code()
    packed = b"" if fetch else packed

    def carried(*arguments: Any) -> Any:  # defined here so that it travels by value
        class Importer:
            def find_spec(self, name: str, *_: object) -> Any:
                if name.partition(".")[0] != package or name[len(package) :] not in modules:
                    return None
                is_package = modules[name[len(package) :]][0]
                return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

            def create_module(self, spec: object) -> None:
                return None

            def exec_module(self, loading: Any) -> None:
                exec(marshal.loads(modules[loading.__name__[len(package) :]][1]), vars(loading))

        if package not in sys.modules:
            modules = marshal.loads(zlib.decompress(fetch(package) if fetch else packed))
            sys.meta_path.insert(0, Importer())
        return getattr(importlib.import_module(f"{package}.{module}"), function)(*arguments)

    return carried


def pickled_entry(module: str, function: str) -> bytes:
    data: bytes = cloudpickle.dumps(entry(module, function))
    return data

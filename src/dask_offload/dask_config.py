"""Read Dask's config files as they are on disk now. These calls block.

Runs in the Jupyter server.
"""

import contextlib
import os
import re
import site
import sys
from pathlib import Path
from typing import Any

from .model.errors import Problem


def collect() -> tuple[dict[str, Any], list[Problem]]:
    """Dask's whole config, and any problem in reading it.

    Importing Dask is slow, so that is skipped unless a section that we read may exist.
    """
    if "dask.config" not in sys.modules and not any(map(may_have, ("jobqueue", "labextension"))):
        return {}, []
    try:
        import dask.config

        return dask.config.collect(dask.config.paths), []
    except Exception as error:  # even the import fails on a file that is not YAML
        said = " ".join(str(error).split())
        return {}, [Problem("jobqueue", f"Dask's config cannot be read: {said}")]


def may_have(section: str) -> bool:
    """Whether Dask's config may have this section.

    It searches the files that Dask would read, without importing Dask.
    """
    if any(name.startswith(f"DASK_{section.upper()}") for name in os.environ):
        return True
    places = [
        os.environ.get("DASK_ROOT_CONFIG", "/etc/dask"),
        *(f"{prefix}/etc/dask" for prefix in {sys.prefix, *site.PREFIXES}),
        "~/.config/dask",
        os.environ.get("DASK_CONFIG"),
    ]
    outside_comments = re.compile(rb"(?m)^[^#\n]*" + re.escape(section.encode()))
    for place in filter(None, places):
        with contextlib.suppress(OSError, RuntimeError):  # the latter: there is no home folder
            path = Path(place).expanduser()
            for file in path.iterdir() if path.is_dir() else [path]:
                with contextlib.suppress(OSError):
                    if file.is_file() and outside_comments.search(file.read_bytes()):
                        return True
    return False


def mapping(value: object) -> dict[str, Any]:
    """A config section as a dict, with each `-` in its keys changed to `_`. Raises ValueError."""
    if value and not isinstance(value, dict):
        raise ValueError("It must be a mapping.")
    items = value.items() if isinstance(value, dict) else ()
    return {str(key).replace("-", "_"): entry for key, entry in items}

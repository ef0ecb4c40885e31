"""Read `c.DaskOffload.*`. A broken setting is named and left out, so that Jupyter still starts.

Runs in the Jupyter server.
"""

from collections.abc import Mapping
from typing import Any

from ..model.errors import Invalid, Problem
from ..model.settings import Settings
from ..model.validation import parse


def read_settings(given: Mapping[str, Any]) -> tuple[Settings, list[Problem]]:
    """The settings that are valid, and a problem for each that is not."""
    good: dict[str, Any] = {}
    problems = []
    for name, value in given.items():
        # One bad entry should not take the others with it.
        several = name in ("profiles", "clusters") and isinstance(value, dict)
        for part in [{key: entry} for key, entry in value.items()] if several else [value]:
            try:
                parse(Settings, {name: part})
            except Invalid as error:
                problems += [Problem(f"DaskOffload.{p.field}", p.message) for p in error.problems]
            else:
                good[name] = {**good.get(name, {}), **part} if several else part
    return parse(Settings, good), problems

"""Read the values of flags. Bad text raises ValueError with the way out."""

import json
import math
import os
import re
import shlex
from collections.abc import Iterable

from ..model.scaling import parse_scaling
from ..model.trials import NUMBER

_MOST_IDS = 100_000


def parse_resources(texts: Iterable[str]) -> dict[str, float]:
    """`MEM=100e9 CPU=32`, with spaces or commas between."""
    resources: dict[str, float] = {}
    for word in " ".join(texts).replace(",", " ").split():
        name, _, amount = word.partition("=")
        if not (name and amount):
            raise ValueError(f"{word!r} is not NAME=NUMBER. Write it like 'MEM=100e9 CPU=32'.")
        if not re.fullmatch(NUMBER, amount) or not 0 < float(amount) < math.inf:
            raise ValueError(f"{name} needs a number above 0 with no unit, such as 2 or 50e9.")
        if name in resources:
            raise ValueError(f"{name} is given twice.")
        resources[name] = float(amount)
    return resources


def parse_variables(texts: Iterable[str]) -> dict[str, str]:
    """`NAME=value`, or `NAME` for the value that it has here."""
    variables = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals and name not in os.environ:
            raise ValueError(f"{name!r} is not set in this shell. Give it as NAME=value.")
        variables[name] = value if equals else os.environ[name]
    return variables


def parse_pools(texts: Iterable[str]) -> dict[str, object]:
    """`cpu cores=16 scaling=0:10` for each, or the JSON of a spec's `pools`."""
    pools: dict[str, object] = {}
    for text in texts:
        for name, pool in (
            json.loads(text) if text.lstrip().startswith("{") else _pool(text)
        ).items():
            if name in pools:
                raise ValueError(f"The pool {name} is given twice.")
            pools[name] = pool
    return pools


def _pool(text: str) -> dict[str, object]:
    name, *words = shlex.split(text) or ["="]
    if "=" in name:
        raise ValueError("Begin with the pool's name, as in 'cpu cores=16 memory=64g'.")
    values: dict[str, list[str]] = {}
    for word in words:
        field, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"{word!r} is not FIELD=VALUE. Write it like 'cpu cores=16'.")
        values.setdefault(field.lstrip("-").lower().replace("-", "_"), []).append(value.rstrip(","))
    return {name.rstrip(":"): {field: _pool_value(field, given) for field, given in values.items()}}


def _pool_value(field: str, given: list[str]) -> object:
    if field == "resources":
        return parse_resources(given)
    if field == "directives":
        return given
    if len(given) > 1:
        raise ValueError(f"{field} is given twice.")
    return parse_scaling(given[0]) if field == "scaling" else given[0]


def parse_ids(texts: Iterable[str]) -> list[int]:
    """`0,1` or `3-7`, in order and each once."""
    ids: dict[int, None] = {}
    for word in " ".join(texts).replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", word)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise ValueError(f"{word!r} is neither an id, like 3, nor a range, like 3-7.")
        if len(ids) + len(span) > _MOST_IDS:
            raise ValueError(f"That is more than {_MOST_IDS:,} ids.")
        ids.update(dict.fromkeys(span))
    return list(ids)

"""How a task names a pool, and which pools can run it. Pure, and used in any process."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping

#: The pool that a spec's own fields describe.
MAIN = "main"
#: How much a worker has of its pool's resource: enough never to be what limits its tasks.
PLENTY = 1e9

_PREFIX = "pool-"
_ROUNDING = 1e-9

Resources = Mapping[str, float]


def pool_resource(pool: str) -> str:
    """The resource that only this pool's workers have, in a cluster that has pools."""
    return f"{_PREFIX}{pool}"


def named_pools(needs: Iterable[str]) -> list[str]:
    return [name.removeprefix(_PREFIX) for name in needs if name.startswith(_PREFIX)]


def can_meet(supply: Resources, needs: Mapping[str, object]) -> bool:
    """Whether a worker with these resources could ever run a task with those needs."""
    return all(
        isinstance(need, numbers.Real) and float(need) <= supply.get(name, -1)
        for name, need in needs.items()
    )


def lacking(supply: Resources, taken: Resources, needs: Resources) -> dict[str, float]:
    """Those of the needs that a supply cannot meet beside what is taken of it."""
    return {
        name: need
        for name, need in needs.items()
        if taken.get(name, 0) + need > supply.get(name, 0) * (1 + _ROUNDING)
    }


def usual_pool(supplies: Mapping[str, Resources], needs: Resources) -> str:
    """For a call or a run that names no pool: the main one, unless only another has its needs."""
    return next((pool for pool, supply in supplies.items() if can_meet(supply, needs)), MAIN)

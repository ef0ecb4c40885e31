"""Name a cluster's pools, and tell what may change in them while it runs. Pure."""

from collections.abc import Collection, Mapping
from typing import Any

from .errors import Invalid, Problem
from .spec import LIVE_FIELDS, MAIN, POOL_FIELDS, Pool, ResolvedPool
from .units import listing

_PREFIX = "pools."


def field_of(pool: str, field: str) -> str:
    """The path of a pool's field, as in a problem and in a PATCH."""
    return field if pool == MAIN else f"{_PREFIX}{pool}.{field}"


def pool_of(problem: Problem) -> str:
    """The pool that a problem is about."""
    field = problem.field or ""
    return field.split(".")[1] if field.startswith(_PREFIX) else MAIN


def in_pool(pool: str, problem: Problem) -> Problem:
    """The problem of a job, as one of that pool. A field that all pools share keeps its path."""
    if pool == MAIN or (problem.field and problem.field.partition(".")[0] not in POOL_FIELDS):
        return problem
    return Problem(field_of(pool, problem.field or "").rstrip("."), problem.message)


def as_sentence(problem: Problem) -> str:
    """A problem's message, for where its field is not shown."""
    pool = pool_of(problem)
    return problem.message if pool == MAIN else f"Pool {pool}: {problem.message}"


def known_pool(name: str | None, pools: Collection[str], cluster: str) -> str:
    """The pool of that name, by default the main one. Raises Invalid."""
    names = list(dict.fromkeys([MAIN, *pools]))
    if name is None or name in names:
        return name or MAIN
    way_out = f"Choose {listing(names)}." if len(names) > 1 else "Leave it out."
    raise Invalid.at("pool", f"{cluster} has no pool {str(name)[:80]!r}. {way_out}")


def fixed_part(pools: Mapping[str, Pool | ResolvedPool] | None) -> dict[str, object]:
    """All of these pools that cannot change while their cluster runs, for comparing."""
    return {name: pool.model_dump(exclude={*LIVE_FIELDS}) for name, pool in (pools or {}).items()}


def names_pool_fields(changes: object) -> bool:
    return isinstance(changes, dict) and any(key.startswith(_PREFIX) for key in changes)


def with_whole_pools(
    changes: dict[str, Any], pools: Mapping[str, Pool], cluster: str
) -> dict[str, Any]:
    """Turn each `pools.NAME.FIELD` of a PATCH into a change of all `pools`. Raises Invalid."""
    if "pools" in changes:
        raise Invalid.at("pools", "Give all of them, or single fields, but not both.")
    whole = {key: value for key, value in changes.items() if not key.startswith(_PREFIX)}
    changed = {name: pool.model_dump() for name, pool in pools.items()}
    for key in changes.keys() - whole.keys():
        name, _, field = key.removeprefix(_PREFIX).partition(".")
        if known_pool(name, pools, cluster) == MAIN:
            whole[field] = changes[key]
        else:
            changed[name][field] = changes[key]
            whole["pools"] = changed
    return whole

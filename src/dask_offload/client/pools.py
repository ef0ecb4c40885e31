"""The resources that send a cell or a call to its pool. Runs in the user's kernel or script."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..model.pools import known_pool
from ..runtime.pools import named_pools, pool_resource, usual_pool


def pool_of(client: Any, pool: str | None, needs: Mapping[str, float] | None) -> str:
    """The pool of that name, or else the usual one for those needs. Raises Invalid."""
    if pool is None:
        return usual_pool(client.pools, needs or {})
    return known_pool(pool, client.pools, client.cluster_name)


def resources_for(
    client: Any, pool: str | None, needs: Mapping[str, float] | None
) -> dict[str, float]:
    """With `needs` of None, it takes a GPU where that pool's workers have one. Raises Invalid."""
    supplies = getattr(client, "pools", None)  # with debug=True, nothing is known of the cluster
    if supplies is None or (pool is None and supplies and named_pools(needs or ())):
        return dict(needs or {})
    pool = pool_of(client, pool, needs)
    if needs is None:
        has_gpus = supplies[pool].get("GPU", 0) >= 1 if supplies else client.has_gpus
        needs = {"GPU": 1} if has_gpus else {}
    return {**needs, pool_resource(pool): 1} if supplies else dict(needs)

"""The resources that send a cell or a call to its pool. Runs in the user's kernel or script."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..model.pools import known_pool
from ..runtime.pools import named_pools, pool_resource, usual_pool

if TYPE_CHECKING:
    import distributed


def resources_for(
    client: distributed.Client, pool: str | None, needs: Mapping[str, float] | None
) -> dict[str, float]:
    """With `needs` of None, it takes a GPU where that pool's workers have one. Raises Invalid."""
    if not hasattr(client, "pools"):  # with debug=True, where nothing is known of the cluster
        return dict(needs or {})
    supplies: dict[str, dict[str, float]] = client.pools
    if pool is None and supplies and named_pools(needs or ()):
        return dict(needs or {})
    cluster: str = getattr(client, "cluster_name", "")
    pool = (
        known_pool(pool, supplies, cluster)
        if pool is not None
        else usual_pool(supplies, needs or {})
    )
    if needs is None:
        has_gpus = (
            supplies[pool].get("GPU", 0) >= 1 if supplies else getattr(client, "has_gpus", False)
        )
        needs = {"GPU": 1} if has_gpus else {}
    return {**needs, pool_resource(pool): 1} if supplies else dict(needs)

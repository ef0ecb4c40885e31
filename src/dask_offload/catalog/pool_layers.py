"""The options of each of a cluster's pools: its own, those that all share, and the defaults.

Runs in the Jupyter server. Pure.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..model.errors import Invalid, Problem
from ..model.pools import in_pool
from ..model.spec import MAIN, POOL_FIELDS, Adaptive, Kind, Options, Pool
from .layers import Layer, Merged, merge, unfold

_SHARED = [field for field in Options.model_fields if field not in (*POOL_FIELDS, "pools")]


def merge_pools(
    chosen: Sequence[Layer], defaults: Sequence[Layer], kind: Kind | None = None
) -> dict[str, Merged]:
    """By pool, the main one first. `chosen` are the spec and its profile. Raises Invalid."""
    merged = {MAIN: (main := merge([*chosen, *defaults], kind))}
    for name, pool in (main.options.pools or {}).items():
        try:
            merged[name] = _merge_pool(pool, main, defaults, kind)
        except Invalid as error:
            raise Invalid.of(*(in_pool(name, problem) for problem in error.problems)) from None
    return merged


def refuse_unsound(options: Options) -> None:
    """Raise Invalid where a profile contradicts itself, or one of its pools does."""
    merge_pools([Layer(options)], [], options.kind)


def _merge_pool(pool: Pool, main: Merged, defaults: Sequence[Layer], kind: Kind | None) -> Merged:
    own = Options.model_construct(**{field: getattr(pool, field) for field in POOL_FIELDS})
    given, _ = unfold(own, kind)
    if shared := sorted(given.keys() - {*POOL_FIELDS}):
        message = f"They set {shared[0]}, which is the same for all pools. Give it for the cluster."
        raise Invalid.of(Problem("directives", message))
    has_gpu = bool(given.get("gpus") or given.get("gpu_type"))
    usual = Options(scaling=Adaptive(maximum=1), gpus=None if has_gpu else 0)
    first = Layer(own, main.origins["pools"].source)
    merged = merge([first, Layer(usual), *(replace(each, unused=()) for each in defaults)], kind)

    values = {field: getattr(main.options, field) for field in _SHARED} | {"pools": None}
    shares = merged.shares
    if not has_gpu:  # defaults that were written for GPU jobs
        if pool.resources is None and merged.options.resources:
            values["resources"] = {k: v for k, v in merged.options.resources.items() if k != "GPU"}
        shares = {
            field: share
            for field, share in shares.items()
            if share.per != "gpu" or merged.origins[field] is first
        }
    origins = {field: layer for field, layer in merged.origins.items() if field in POOL_FIELDS}
    origins |= {field: layer for field, layer in main.origins.items() if field in _SHARED}
    return Merged(merged.options.model_copy(update=values), shares, origins, [])

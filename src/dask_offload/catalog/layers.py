"""Merge a spec with its profile and the defaults. Each field comes whole from one of them.

A pool's options are its own, then those that all pools share, then the defaults.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..batch.kinds import batch_system_of
from ..batch.site import Directives, Share
from ..model.errors import Invalid, Problem
from ..model.pools import in_pool
from ..model.settings import Settings
from ..model.spec import MAIN, POOL_FIELDS, Adaptive, Kind, Options, Pool
from ..model.units import parse_memory, parse_walltime
from ..model.validation import parse

_MEANING = {"memory": parse_memory, "walltime": parse_walltime}
_SHARED = [field for field in Options.model_fields if field not in (*POOL_FIELDS, "pools")]


@dataclass(frozen=True)
class Dialect:
    """Whose options the directives are, and how the site spells its resources."""

    kind: Kind
    settings: Settings

    def of(self, *kinds: Kind | None) -> "Dialect":
        """Of the first batch system among these. Local may hold what was written for this one."""
        return replace(self, kind=next((k for k in kinds if k and k != "local"), self.kind))

    def read(self, lines: Sequence[str], last_wins: bool = False) -> Directives:
        return batch_system_of(self.kind).read_directives(lines, self.settings, last_wins)


SLURM = Dialect("slurm", Settings())


@dataclass(frozen=True)
class Layer:
    """One source of options: the spec, a profile or a set of defaults."""

    options: Options
    source: str | None = None  # for sentences: "profile 'Small'". None for the spec itself
    chosen: bool = True  # by the user, and not just a default
    #: Where it gives `cores` and these are overridden, it gives none of these fields either.
    tied_to_cores: tuple[str, ...] = ("threads_per_worker",)
    unused: tuple[Problem, ...] = ()  # what its source asks for in vain, by the field it was for


@dataclass(frozen=True)
class Merged:
    """The options after merging, and the layer that each field came from."""

    options: Options
    shares: dict[str, Share]  # by field
    origins: dict[str, Layer]  # by field
    unused: list[Problem]  # of its layers, where no higher one has settled the field

    def traced(self, problems: Iterable[Problem]) -> list[Problem]:
        """Say where a value came from, if the user did not type it."""
        return [
            _traced(problem, self.origins.get((problem.field or "").partition(".")[0]))
            for problem in problems
        ]


def _traced(problem: Problem, layer: Layer | None) -> Problem:
    if not layer or not layer.source:
        return problem
    return Problem(problem.field, f"{problem.message} The value comes from {layer.source}.")


def _same(field: str, one: Any, other: Any) -> bool:
    meaning = _MEANING.get(field, lambda value: str(value).casefold())
    return bool(meaning(one) == meaning(other))


def unfold(options: Options, dialect: Dialect = SLURM) -> tuple[dict[str, Any], dict[str, Share]]:
    """Turn directives into the fields that they stand for.

    Returns all fields that are set, and the directives that give memory or cores per core or GPU.
    Raises Invalid.
    """
    given = {f: value for f in Options.model_fields if (value := getattr(options, f)) is not None}
    reading = dialect.read(options.directives or [])
    refusals = list(reading.refusals)
    try:
        implied = parse(Options, reading.fields)
    except Invalid as error:
        implied = Options()
        refusals += map(str, error.problems)
    for field, value in implied.model_dump().items():
        if not _same(field, given.setdefault(field, value), value):
            refusals.append(f"They set {field} to {value}, but it is {given[field]}. Keep one.")
    shares: dict[str, Share] = {}
    for share in reading.shares:
        if shares.setdefault(share.field, share) != share or share.field in reading.fields:
            refusals.append(f"They set {share.field} twice. Keep one.")
    if refusals:
        raise Invalid.of(*(Problem("directives", refusal) for refusal in refusals[:20]))
    if options.directives is not None:
        given["directives"] = reading.rest
    if "kernel" in given and "python" in given:
        raise Invalid.at("python", "Both kernel and python name the environment. Keep one.")
    if given.get("gpus") == 0 and "gpu_type" in given:
        raise Invalid.at("gpus", "It is 0, but gpu_type is set. Leave one of them out.")
    return given, shares


def merge(layers: Iterable[Layer], dialect: Dialect = SLURM) -> Merged:
    """Combine layers. The first layer that gives a field wins. Raises Invalid."""
    values: dict[str, Any] = {}
    shares: dict[str, Share] = {}
    origins: dict[str, Layer] = {}
    unused: list[Problem] = []
    for layer in layers:
        try:
            given, own_shares = unfold(layer.options, dialect)
        except Invalid as error:
            raise Invalid.of(*(_traced(problem, layer) for problem in error.problems)) from None
        settled = set(origins)
        if settled & {"kernel", "python"}:
            settled |= {"kernel", "python"}
        if "cores" in settled and "cores" in {*given, *own_shares}:
            settled.update(layer.tied_to_cores)
        unused += [Problem(None, p.message) for p in layer.unused if p.field not in settled]
        if values.get("gpus") == 0:
            settled.add("gpu_type")
        if "gpu_type" in values and given.get("gpus") == 0:
            settled.add("gpus")
        values |= {field: value for field, value in given.items() if field not in settled}
        shares |= {field: share for field, share in own_shares.items() if field not in settled}
        origins |= dict.fromkeys({*given, *own_shares} - settled, layer)
    return Merged(Options.model_construct(**values), shares, origins, unused)


def merge_pools(
    chosen: Sequence[Layer], defaults: Sequence[Layer], dialect: Dialect = SLURM
) -> dict[str, Merged]:
    """By pool, the main one first. `chosen` are the spec and its profile. Raises Invalid."""
    merged = {MAIN: (main := merge([*chosen, *defaults], dialect))}
    for name, pool in (main.options.pools or {}).items():
        try:
            merged[name] = _merge_pool(pool, main, defaults, dialect)
        except Invalid as error:
            raise Invalid.of(*(in_pool(name, problem) for problem in error.problems)) from None
    return merged


def refuse_unsound(options: Options, usual: Dialect) -> None:
    """Raise Invalid where a profile contradicts itself, or one of its pools does."""
    merge_pools([Layer(options)], [], usual.of(options.kind))


def _merge_pool(pool: Pool, main: Merged, defaults: Sequence[Layer], dialect: Dialect) -> Merged:
    own = Options.model_construct(**{field: getattr(pool, field) for field in POOL_FIELDS})
    given, _ = unfold(own, dialect)
    if shared := sorted(given.keys() - {*POOL_FIELDS}):
        message = f"They set {shared[0]}, which is the same for all pools. Give it for the cluster."
        raise Invalid.at("directives", message)
    has_gpu = bool(given.get("gpus") or given.get("gpu_type"))
    usual = Options(scaling=Adaptive(maximum=1), gpus=None if has_gpu else 0)
    first = Layer(own, main.origins["pools"].source)
    merged = merge([first, Layer(usual), *(replace(each, unused=()) for each in defaults)], dialect)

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

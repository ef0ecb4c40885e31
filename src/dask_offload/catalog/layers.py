"""Merge a spec with its profile and the defaults. Each field comes whole from one of them.

Runs in the Jupyter server.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..batch.kinds import batch_system_of
from ..batch.site import Share
from ..model.errors import Invalid, Problem
from ..model.spec import Kind, Options
from ..model.units import parse_memory, parse_walltime
from ..model.validation import parse

_MEANING = {"memory": parse_memory, "walltime": parse_walltime}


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


def unfold(options: Options, kind: Kind | None = None) -> tuple[dict[str, Any], dict[str, Share]]:
    """Turn directives into the fields that they stand for.

    Returns all fields that are set, and the directives that give memory or cores per core or GPU.
    Raises Invalid.
    """
    given = {f: value for f in Options.model_fields if (value := getattr(options, f)) is not None}
    reading = batch_system_of(kind).read_directives(options.directives or [])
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
        raise Invalid.of(
            Problem("python", "Both kernel and python name the environment. Keep one.")
        )
    if given.get("gpus") == 0 and "gpu_type" in given:
        raise Invalid.of(Problem("gpus", "It is 0, but gpu_type is set. Leave one of them out."))
    return given, shares


def merge(layers: Iterable[Layer], kind: Kind | None = None) -> Merged:
    """Combine layers. The first layer that gives a field wins. Raises Invalid."""
    values: dict[str, Any] = {}
    shares: dict[str, Share] = {}
    origins: dict[str, Layer] = {}
    unused: list[Problem] = []
    for layer in layers:
        try:
            given, own_shares = unfold(layer.options, kind)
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

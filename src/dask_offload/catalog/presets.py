"""Collect the profiles and defaults that fill in what a spec leaves out."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from .. import dask_config
from ..batch.kinds import batch_system_of
from ..model.errors import Invalid, Problem
from ..model.settings import Definition, Settings
from ..model.site import KeptProfile, Profile
from ..model.spec import Kind, Options, Spec
from ..model.units import listing
from ..model.validation import parse, spelled
from .interop import jobqueue_config, labextension
from .layers import Dialect, Layer, Merged, merge_pools, refuse_unsound
from .profiles import UserProfiles


@dataclass(frozen=True)
class Presets:
    """Every profile, the defaults for each kind of cluster, and problems in reading them."""

    profiles: list[Profile]
    defaults: Callable[[Kind], list[Layer]]
    initial: dict[str, Definition]  # dask-labextension's clusters
    problems: list[Problem]  # with presets that are left out
    kept: list[KeptProfile]
    sections: dict[str, Layer]  # the profiles that come from Dask's jobqueue config
    usual: Dialect  # of the site's first batch system

    def profile_of(self, spec: Spec) -> Profile | KeptProfile | None:
        """The profile that a spec names, if it names one. Raises Invalid.

        An exact spelling goes before another case, and then what is kept for that cluster first.
        """
        if not (name := spec.profile):
            return None
        by_name = {profile.name: profile for profile in self.profiles}
        kept = {each.name: each for each in self.kept if spec.name in each.clusters}
        if (name in kept or name not in by_name) and (known := spelled(name, kept, "profile")):
            return kept[known]
        if known := spelled(name, by_name, "profile"):
            return by_name[known]
        way_out = f"Choose {listing(map(repr, by_name))}." if by_name else "Leave it out."
        raise Invalid.at("profile", f"There is no profile {name!r}. {way_out}")

    def followers(self, name: str, specs: Iterable[Spec]) -> list[str]:
        """The names of the specs that take their values from that profile."""
        found = []
        for spec in specs:
            with suppress(Invalid):
                if (profile := self.profile_of(spec)) and profile.name == name:
                    found.append(spec.name)
        return found

    def merged(self, spec: Spec, kind: Kind | None = None) -> tuple[Kind, dict[str, Merged]]:
        """The spec's kind, and each pool's options, from the spec down to the last defaults.

        Raises Invalid.
        """
        chosen, replaced = [Layer(spec)], False
        if profile := self.profile_of(spec):
            section = self.sections.get(profile.name)
            if section and section.options is profile.spec:
                chosen.append(section)
                replaced = True  # as dask-jobqueue's `config_name` does
            else:
                chosen.append(Layer(profile.spec, f"profile {profile.name!r}"))
        kind = kind or next((layer.options.kind for layer in chosen if layer.options.kind), None)
        if kind is None:
            raise Invalid.at("kind", f'It is required: "local" or "{self.usual.kind}".')
        of_config = jobqueue_config.source_of(kind)
        defaults = [
            each for each in self.defaults(kind) if not replaced or each.source != of_config
        ]
        dialect = self.usual.of(kind, *(layer.options.kind for layer in chosen))
        return kind, merge_pools(chosen, defaults, dialect)


def _inherited(kind: Kind) -> Layer:
    """The defaults that a batch system would take from Jupyter's environment."""
    system, options = batch_system_of(kind), Options()
    with suppress(Invalid):
        options = parse(Options, system.inherited_fields(os.environ))
    return Layer(options, system.inherited_from, chosen=False)


def read_presets(settings: Settings, own: UserProfiles, kinds: Sequence[Kind]) -> Presets:
    """Read the presets from the settings, the user's profiles and Dask's config. It blocks.

    `kinds` are the site's batch systems. Another's defaults are read only once it is asked for.
    """
    users, kept, problems = own.load()
    config, unreadable = dask_config.collect()
    problems += unreadable
    jobqueue, usual = config.get("jobqueue"), Dialect(kinds[0], settings)
    sections: dict[str, Layer] = {}

    @cache
    def from_dask(kind: Kind) -> Layer:
        reading = jobqueue_config.read_config(jobqueue, usual.of(kind), taken=[*sections])
        problems.extend(each for each in reading.problems if each not in problems)
        sections.update(reading.profiles)
        return reading.defaults

    def sound(setting: str, options: Options, kind: Kind | None = None) -> bool:
        try:
            refuse_unsound(options, usual.of(kind))
        except Invalid as error:
            problems.extend(Problem(f"{setting}.{p.field}", p.message) for p in error.problems)
            return False
        return True

    @cache
    def defaults(kind: Kind) -> list[Layer]:
        options = getattr(settings, name := f"{kind}_defaults")
        sites = [Layer(options, f"the site's {name}", chosen=False)] * sound(name, options, kind)
        if kind == "local":
            return sites
        unread = Layer(Options(), unused=tuple(Problem(None, each.message) for each in unreadable))
        return [*sites, from_dask(kind), _inherited(kind), unread]

    for kind in kinds:
        from_dask(kind)
    theirs = labextension.read_config(
        config.get("labextension"), lambda kind: from_dask(kind).options, settings, jobqueue
    )
    problems += theirs.problems
    named = {name: layer.options for name, layer in sections.items()}
    sites = [
        Profile(name=name, source="site", spec=options)
        for name, options in {**named, **theirs.profiles, **settings.profiles}.items()
        # A profile that the user had first keeps its meaning for their clusters.
        if sound(f"profiles.{name}", options) and all(name != each.name for each in users)
    ]
    for kind in (*kinds, "local"):
        defaults(kind)  # for their problems
    return Presets([*sites, *users], defaults, theirs.clusters, problems, kept, sections, usual)

"""The catalog's entry point: describe the site, check specs and keep profiles.

It waits for batch systems and the disk, and leaves the decisions to pure functions.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from traitlets.log import get_logger

from .. import dask_config
from ..batch.errors import BatchError
from ..batch.kinds import Connections, kinds_here
from ..batch.site import SiteFacts
from ..model.errors import Conflict, Invalid, Problem, Unavailable
from ..model.interpreter import Interpreter
from ..model.settings import Definition, Settings
from ..model.site import KeptProfile, Limits, Profile, Site
from ..model.spec import LIVE_FIELDS, MAIN, Kind, Options, Pool, Resolved, Spec
from ..model.status import Check, PoolCheck
from ..model.systems import SYSTEMS
from ..model.validation import parse
from .cache import Cached
from .interop.slurmcluster import Code, Imported, export_code, import_code
from .interpreters import find_interpreter, is_missing, list_kernels
from .layers import Layer, Merged, merge, refuse_unsound
from .machine import enclosure, read_machine
from .presets import Presets, read_presets
from .profiles import UserProfiles, profile_name
from .resolve import live_fields
from .review import (
    Approved,
    PoolReview,
    Review,
    added_up,
    beyond_limits,
    beyond_machine,
    judge,
    outlives_jupyter,
    over_cap,
)

_FRESH_SECONDS = 120
_RETRY_SECONDS = 5  # for an answer that says no: the system may be back, or the site changed
_PATIENCE_SECONDS = 3


def _draft(data: object) -> Spec:
    """Read a spec that may have no name yet."""
    if isinstance(data, dict) and data.get("name") is None:
        data = {**data, "name": "cluster"}
    return parse(Spec, data)


class Catalog:
    """Answers what can be asked for here, and whether a spec fits it."""

    def __init__(
        self,
        settings: Settings,
        setting_problems: list[Problem],
        connections: Connections,
        kernel_specs: KernelSpecManager,
        state_directory: Path,
        render_script: Callable[[Resolved, Interpreter, str], str],
    ) -> None:
        self._settings = settings
        self._setting_problems = list(setting_problems)
        self._logged: set[Problem] = set()
        self._kernel_specs = kernel_specs
        self._render_script = render_script
        self._profiles = UserProfiles(state_directory / "profiles.json")
        self._connections = connections
        self._discovery = {kind: Cached(partial(self._discover, kind)) for kind in SYSTEMS}
        self._found = Cached(self._find_kinds)
        self._own_end = {kind: Cached(partial(self._end_of_own_job, kind)) for kind in SYSTEMS}

    async def site(self, refresh: bool = False) -> Site:
        """The answer to `GET site`. `refresh` asks again instead of using the cache."""

        async def ask(kind: Kind) -> SiteFacts:
            return await (self._discovery[kind].get(0) if refresh else self._facts(kind))

        found = (
            self._found.get(0) if refresh else self._found.get(_FRESH_SECONDS, _PATIENCE_SECONDS)
        )
        slurm, kinds = await asyncio.gather(ask("slurm"), found)
        others: list[Kind] = [kind for kind in kinds if kind != "slurm"]
        facts = dict(zip(others, await asyncio.gather(*map(ask, others)), strict=True))
        return await asyncio.to_thread(self._describe, {"slurm": slurm, **facts})

    async def check(self, data: object, *, ask_slurm: bool) -> Check:
        """Report on a spec without starting it. A bad spec gives problems, and raises nothing."""
        try:
            review = await self._review(await asyncio.to_thread(_draft, data), ask_slurm)
        except Invalid as error:
            return Check(problems=error.problems)
        pools = {
            name: PoolCheck(totals=pool.totals, estimated_start=pool.start)
            for name, pool in review.pools.items()
        }
        if review.interpreter:
            for name, pool in pools.items():
                pool.script = await asyncio.to_thread(
                    self._render_script, review.resolved, review.interpreter, name
                )
        silence = [Problem(None, review.out_of_reach)] if review.out_of_reach else []
        return Check(
            problems=review.problems,
            warnings=[*silence, *review.warnings],
            resolved=review.resolved,
            script=pools[MAIN].script,
            totals=added_up([pool.totals for pool in pools.values()]),
            estimated_start=pools[MAIN].estimated_start,
            pools=pools if len(pools) > 1 else {},
        )

    async def approve(self, spec: Spec, *, ask_slurm: bool) -> Approved:
        """Check a spec that is about to be used. Raises Invalid or Unavailable."""
        review = await self._review(spec, ask_slurm)
        if review.problems:
            raise Invalid.of(*review.problems)
        if review.out_of_reach:
            raise Unavailable(review.out_of_reach)
        return review.approved()

    async def approve_live(self, spec: Spec, running: Resolved) -> Approved:
        """Check a change to a running cluster's LIVE_FIELDS, without waiting for its system.

        Raises Invalid.
        """
        return await asyncio.to_thread(self._approve_live, spec, running)

    async def pools_of(self, spec: Spec) -> dict[str, Pool]:
        """The pools that a spec gives, or else its profile or the defaults."""
        if spec.pools is None:
            with contextlib.suppress(Invalid):
                return (await asyncio.to_thread(self._merge, spec))[1][MAIN].options.pools or {}
        return spec.pools or {}

    def interpreter(self, resolved: Resolved) -> Interpreter:
        """Find the Python that the spec names. It blocks. Raises Invalid."""
        return find_interpreter(resolved.kernel, resolved.python, self._kernel_specs)

    async def export(self, data: object) -> Code:
        """dask-jobqueue code that asks Slurm for the same job. Raises Invalid."""
        review = await self._review(await asyncio.to_thread(_draft, data), ask_slurm=False)
        resolved, each = review.resolved, review.pools[MAIN].totals.memory_per_worker_bytes
        if resolved.kind != "slurm":
            raise Invalid.at("kind", "Only a Slurm cluster has SLURMCluster code.")
        if resolved.pools:
            raise Invalid.at("pools", "A SLURMCluster has one kind of job. Leave them out.")
        if resolved.nodes > 1:
            raise Invalid.at("nodes", "A SLURMCluster has workers on one node of a job. Use 1.")
        # Code can be written on a machine without Slurm, for one that has it.
        problems = [problem for problem in review.problems if problem.field != "kind"]
        if problems or not review.interpreter:
            raise Invalid.of(*problems)
        memory = resolved.memory or (each and each * resolved.workers_per_job)
        return export_code(resolved, review.interpreter, self._settings, memory)

    async def read_code(self, data: object) -> Imported:
        """The spec that a call of dask-jobqueue's comes to. Raises Invalid."""
        code = parse(Code, data).code
        config, _ = await asyncio.to_thread(dask_config.collect)
        return await asyncio.to_thread(import_code, code, config.get("jobqueue"), self._settings)

    async def save_profile(self, name: str, data: object) -> Profile:
        """Add or replace one of the user's profiles. Raises Invalid, Conflict or Unavailable."""
        name = profile_name(name)
        options = parse(Options, data)
        await self._learn_kinds(options)
        await asyncio.to_thread(lambda: refuse_unsound(options, self._presets().usual))
        if name.casefold() in map(str.casefold, self._settings.profiles):
            raise Conflict(f"The site has a profile {name!r}. Give yours another name.")
        await asyncio.to_thread(self._profiles.save, name, options)
        return Profile(name=name, source="user", spec=options)

    async def delete_profile(self, name: str, clusters: Iterable[Spec] = ()) -> None:
        """Remove one of the user's profiles. Those of `clusters` that name it keep its values.

        Raises NotFound, Conflict or Unavailable.
        """
        followers = (await asyncio.to_thread(self._presets)).followers(name, clusters)
        await asyncio.to_thread(self._profiles.delete, name, followers)

    async def uses_deleted_profile(self, spec: Spec) -> bool:
        with contextlib.suppress(Invalid):
            presets = await asyncio.to_thread(self._presets)
            return isinstance(presets.profile_of(spec), KeptProfile)
        return False

    async def let_go_of_profile(self, cluster: str) -> None:
        """Forget what a deleted profile left to a cluster. Raises Conflict or Unavailable."""
        await asyncio.to_thread(self._profiles.let_go, cluster)

    async def revision(self) -> object:
        """Something that differs once the user's profiles, or what is known of a site, do."""
        known = [discovery.last for discovery in self._discovery.values()]
        return await asyncio.to_thread(self._profiles.revision), known

    async def resolve(self, spec: Spec, *, ask_slurm: bool) -> Resolved | None:
        """What a start would ask for, even one that would be refused. None where it is unknown."""
        try:
            kind, merged = await asyncio.to_thread(self._merge, spec)
            facts = None
            if kind != "local":
                facts = await self._facts(kind) if ask_slurm else self._discovery[kind].last
                if facts is None:
                    return None
            return (await asyncio.to_thread(self._judge, spec, kind, merged, facts)).resolved
        except Invalid:
            return None

    async def labextension_clusters(self) -> dict[str, Definition]:
        """The clusters that dask-labextension's config defines.

        Dask is imported only if there is such config.
        """
        if not await asyncio.to_thread(dask_config.may_have, "labextension"):
            return {}
        return (await asyncio.to_thread(self._presets)).initial

    def report(self, problem: Problem) -> None:
        """Name a setting that could not be honoured, in the log and in `site`."""
        get_logger().warning("dask-offload cannot honour a setting. %s", problem)
        self._setting_problems.append(problem)

    async def _find_kinds(self) -> list[Kind]:
        try:
            return await self._connections.kinds()
        except BatchError:  # `submit_host` does not answer, as each system will say for itself
            return self._found.last or []

    async def _learn_kinds(self, options: Options) -> None:
        """Ask `submit_host` which systems it has, where the meaning of options depends on that."""
        if self._settings.submit_host and options.kind is None:
            await self._found.get(_FRESH_SECONDS, _PATIENCE_SECONDS)

    async def _discover(self, kind: Kind) -> SiteFacts:
        return await self._connections.to_batch(kind).discover()

    async def _end_of_own_job(self, kind: Kind) -> float:
        return await self._connections.to_batch(kind).end_of_own_job() or math.inf

    async def _facts(self, kind: Kind) -> SiteFacts:
        discovery = self._discovery[kind]
        is_silent = discovery.last and discovery.last.out_of_reach
        max_age = _RETRY_SECONDS if is_silent else _FRESH_SECONDS
        return await discovery.get(max_age, _PATIENCE_SECONDS)

    def _presets(self) -> Presets:
        kinds = self._found.last if self._settings.submit_host else kinds_here(self._settings)
        presets = read_presets(self._settings, self._profiles, kinds or ["slurm"])
        for problem in set(presets.problems) - self._logged:
            get_logger().warning("dask-offload ignores a setting. %s", problem)
        self._logged = set(presets.problems)
        return presets

    def _describe(self, facts: dict[Kind, SiteFacts]) -> Site:
        presets, settings = self._presets(), self._settings
        return Site(
            **{str(kind): each.view() for kind, each in facts.items()},
            local=read_machine(),
            kernels=list_kernels(self._kernel_specs),
            profiles=presets.profiles,
            kept_profiles=presets.kept,
            limits=Limits(max_jobs=settings.max_jobs, max_clusters=settings.max_clusters),
            problems=[*self._setting_problems, *presets.problems],
        )

    def _merge(self, spec: Spec) -> tuple[Kind, dict[str, Merged]]:
        return self._presets().merged(spec)

    async def _review(self, spec: Spec, ask_slurm: bool) -> Review:
        """Resolve a spec and collect its problems.

        Raises Invalid where the spec cannot even be resolved.
        """
        began = time.monotonic()
        await self._learn_kinds(spec)
        kind, merged = await asyncio.to_thread(self._merge, spec)
        facts = await self._facts(kind) if kind != "local" else None
        review = await asyncio.to_thread(self._judge, spec, kind, merged, facts)
        if facts and ask_slurm and (review.problems or facts.out_of_reach):
            # Say no to a user's action only on what is true now.
            if facts.out_of_reach:
                facts = await self._discovery[kind].get(time.monotonic() - began)
            else:
                facts = await self._discovery[kind].get(_RETRY_SECONDS, _PATIENCE_SECONDS)
            review = await asyncio.to_thread(self._judge, spec, kind, merged, facts)
        if facts and ask_slurm and not review.problems:
            for name in review.pools:
                if not review.out_of_reach:
                    await self._dry_run(review, name)
        left = None
        if facts and not review.out_of_reach:
            left = await self._own_end[kind].get(_FRESH_SECONDS, _PATIENCE_SECONDS) - time.time()
        inside = await asyncio.to_thread(enclosure)
        for name, pool in review.pools.items():
            review.warn(name, *outlives_jupyter(pool.resolved, inside, left))
        return review

    def _judge(
        self, spec: Spec, kind: Kind, pools: dict[str, Merged], facts: SiteFacts | None
    ) -> Review:
        review = judge(spec, kind, pools, facts, self._settings, read_machine())
        try:
            review.interpreter = self.interpreter(review.resolved)
        except Invalid as error:
            review.refuse(MAIN, *error.problems)
            return review
        if is_missing(program := review.interpreter.command[0]):
            message = f"There is no {program} on this machine, where the scheduler runs."
            review.warn(MAIN, Problem("python", message))
        return review

    async def _dry_run(self, review: Review, name: str) -> None:
        pool = review.pools[name]
        connection = self._connections.to_batch(pool.resolved.kind)
        result = await connection.dry_run(pool.resolved, pool.allowance)
        pool.start, review.out_of_reach = result.start, result.out_of_reach
        review.warn(name, *result.warnings)
        review.refuse(name, *result.problems)

    def _approve_live(self, spec: Spec, running: Resolved) -> Approved:
        review, merged = Review(), self._live_options(spec, running)
        facts = None if running.kind == "local" else self._discovery[running.kind].last
        for name, options in merged.items():
            job = running.of_pool(name)
            job = job.model_copy(update=live_fields(options.options, job.kind, job.gpus))
            allowance = facts.allowance(job, self._settings) if facts else None
            review.pools[name] = PoolReview(job, options, allowance)
            if allowance:
                review.warn(name, *beyond_limits(job, allowance))
        if problems := list(over_cap(review.resolved, self._settings)):
            raise Invalid.of(*problems)
        review.warn(MAIN, *outlives_jupyter(review.resolved, enclosure(), None))
        if running.kind == "local":
            review.warn(MAIN, *beyond_machine(review.resolved, read_machine()))
        return review.approved()

    def _live_options(self, spec: Spec, running: Resolved) -> dict[str, Merged]:
        """Its profile may be gone, broken or changed, which must not stop a scale-down."""
        merged: dict[str, Merged] = {}
        with contextlib.suppress(Invalid):
            merged = self._presets().merged(spec, running.kind)[1]
        for name in running.all_pools.keys() - merged.keys():
            given = spec if name == MAIN else (spec.pools or {}).get(name)
            wanted = Options.model_construct(**{f: getattr(given, f, None) for f in LIVE_FIELDS})
            now = running.of_pool(name).model_dump(mode="json", include=set(LIVE_FIELDS))
            merged[name] = merge([Layer(wanted), Layer(parse(Options, now))])
        return {name: merged[name] for name in running.all_pools}

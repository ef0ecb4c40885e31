"""Keep clusters true to the profiles that they name, as those are saved and deleted."""

import asyncio
import contextlib

from ..catalog import Catalog
from ..catalog.profiles import profile_name
from ..model.errors import OffloadError
from ..model.site import Profile
from ..model.spec import Options, Resolved
from ..model.validation import parse
from .ownership import Ownership
from .pool_renames import refuse_stranding, runs_following
from .record import Record
from .store import Store


class ProfileKeeper:
    """Saves and deletes the user's profiles. A cluster that runs changes at its next start."""

    def __init__(self, catalog: Catalog, ownership: Ownership, store: Store) -> None:
        self._catalog, self._ownership, self._store = catalog, ownership, store
        # By cluster: what it was resolved from, and the outcome.
        self._resolved: dict[str, tuple[object, Resolved | None]] = {}

    async def save(self, name: str, body: object) -> Profile:
        """Raises Conflict where a cluster's unfinished runs would lose their pool."""
        name, options = profile_name(name), parse(Options, body)
        followers = [each for each in await self._records() if await self._names(each, name)]
        for record in followers:
            await self._refuse_stranding(record, options)
        profile = await self._catalog.save_profile(name, body)
        for record in followers:
            # One that cannot be written now is still shown right, by `up_to_date`.
            with contextlib.suppress(OffloadError):
                await self._rewrite(record.spec.name)
        return profile

    async def delete(self, name: str) -> None:
        await self._catalog.delete_profile(name, [each.spec for each in await self._records()])

    async def forget(self, cluster: str) -> None:
        """Call it once a cluster is gone, or no longer names the profile that it did."""
        self._resolved.pop(cluster, None)
        with contextlib.suppress(OffloadError):  # a full disk must not keep a cluster from going
            await self._catalog.let_go_of_profile(cluster)

    async def up_to_date(self, record: Record) -> Record:
        """The record, with what its next start would use if it is stopped. No site is asked.

        Its profile may have changed while it ran, or through another server.
        """
        if record.active or not record.spec.profile:
            return record
        name, sources = record.spec.name, (record.spec, await self._catalog.revision())
        known = self._resolved.get(name)
        if not known or known[0] != sources:
            resolved = await self._catalog.resolve(record.spec, ask_slurm=False)
            known = self._resolved[name] = sources, resolved
        return record.model_copy(update={"resolved": known[1] or record.resolved})

    async def _records(self) -> list[Record]:
        return [each for each in await self._ownership.records() if isinstance(each, Record)]

    async def _names(self, record: Record, profile: str) -> bool:
        """Another case counts, unless there is a profile that is spelled so."""
        named = record.spec.profile or ""
        return named == profile or (
            named.casefold() == profile.casefold()
            and all(each.name != named for each in (await self._catalog.site()).profiles)
        )

    async def _refuse_stranding(self, record: Record, profile: Options) -> None:
        """Where the outcome is not known now, the cluster's next start refuses instead."""
        if record.spec.pools is not None or not record.resolved.pools:
            return
        change: dict[str, object] = {"pools": profile.pools}
        if profile.pools is None:  # the defaults may have some
            change = {"profile": None, "kind": record.resolved.kind}
        spec, folder = record.spec.model_copy(update=change), self._store.folder(record.spec.name)
        if after := await self._catalog.resolve(spec, ask_slurm=True):
            await asyncio.to_thread(refuse_stranding, folder, record.resolved, after)

    async def _rewrite(self, name: str) -> None:
        async with self._ownership.turn(name):
            record = await self._ownership.readable(name)
            # Also for one that runs, so that the site is known by the time that it stops.
            resolved = await self._catalog.resolve(record.spec, ask_slurm=True)
            if record.active or not resolved or self._ownership.loop(name):
                return
            async with self._ownership.locked(name):
                current = await self._ownership.readable(name)
                if current.spec == record.spec and not current.active:
                    async with runs_following(self._store.folder(name), current.resolved, resolved):
                        await self._ownership.rewrite(current.edited(current.spec, resolved))

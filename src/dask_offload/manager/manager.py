"""What can be done with a user's clusters: one method for each request."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from ..batch.jobs import JOB_ID
from ..catalog import Approved, Catalog
from ..model.errors import Conflict, Invalid, NotFound, Problem, Unavailable
from ..model.pools import fixed_part, names_pool_fields, with_whole_pools
from ..model.runs import StartOptions
from ..model.spec import LIVE_FIELDS, Resolved, Spec
from ..model.status import STOPPED, Cluster, Log
from ..model.validation import parse
from ..runtime.launch import DASHBOARD_SOCKET
from ..runtime.locks import Lock
from ..runtime.protocol.background import CancelCells
from ..runtime.protocol.server import SignalKernel
from ..runtime.protocol.wire import Message
from . import logs, saved_values, start_folder
from .context import ServerContext
from .link import call_scheduler
from .loop import ClusterLoop
from .ownership import Ownership, disk_errors
from .pool_renames import runs_following
from .profiles import ProfileKeeper
from .record import Outcome, Record
from .runs import RunBook
from .store import Unreadable
from .views.cluster import Viewer

_Answer = TypeVar("_Answer")


class ClusterManager:
    """Carries out the API's requests about clusters. Failures are `OffloadError`s."""

    def __init__(self, context: ServerContext, catalog: Catalog, base_url: str) -> None:
        self._context, self._store, self._catalog = context, context.store, catalog
        self._viewer = Viewer(context, base_url)
        self._ownership = Ownership(context)
        self.profiles = ProfileKeeper(catalog, self._ownership, self._store)
        self._listing = asyncio.Lock()
        self._books: dict[str, RunBook] = {}
        places = saved_values.places(context.settings, context.store.state_directory)
        self._saved = saved_values.SavedVariables(places)
        self._sweeper = asyncio.create_task(self._saved.keep_sweeping())

    async def close(self) -> None:
        """Stop the standbys, and every cluster that lacks `keep_running`."""
        self._sweeper.cancel()
        await self._ownership.close()
        await asyncio.to_thread(self._context.standbys.dismiss)

    def own_states(self) -> set[str]:
        """The states of the clusters that this server looks after."""
        return self._ownership.states()

    async def hand_over(self) -> None:
        """Leave this server's clusters running for another, so that `close` stops none."""
        await self._ownership.hand_over()

    async def warm(self, resolved: Resolved) -> None:
        """Start standby processes, so that a start of this spec need not wait for Dask's import."""
        with contextlib.suppress(Invalid):
            interpreter = await asyncio.to_thread(self._catalog.interpreter, resolved)
            await asyncio.to_thread(start_folder.warm, self._context, resolved, interpreter)

    async def list(self) -> list[Cluster]:
        async with self._listing:  # in turn, or polls of a hung disk would use up every thread
            return [await self._view(record) for record in await self._ownership.records()]

    async def get(self, name: str) -> Cluster:
        record = await self._ownership.find(name)
        if isinstance(record, Record) and record.active:
            await self._ownership.try_to_adopt(name)
            record = await self._ownership.find(name)
        return await self._view(record)

    async def create(self, body: object) -> Cluster:
        spec = parse(Spec, body)
        async with self._ownership.turn(spec.name):
            await self._refuse_taken(spec.name)
            approved = await self._catalog.approve(spec, ask_slurm=True)
            async with self._ownership.locked(spec.name) as lock:
                await self._refuse_taken(spec.name)
                return await self._begin(spec, approved, lock)

    async def start(self, name: str, body: object) -> Cluster:
        options = parse(StartOptions, body)
        async with self._ownership.turn(name):
            with contextlib.suppress(Conflict):  # running in another server's hands is running too
                await self._ownership.adopt(name)
            if (loop := self._ownership.loop(name)) and loop.record.state == "stopping":
                await self._ownership.until_stopped(name)
            record = await self._ownership.readable(name)
            if record.active:
                if options.wait_for_running:
                    await self.with_runs(name, lambda book, _: book.hold())
                return await self._view(record)
            approved = await self._catalog.approve(record.spec, ask_slurm=True)
            async with self._ownership.locked(name) as lock:
                record, folder = await self._ownership.readable(name), self._store.folder(name)
                async with runs_following(folder, record.resolved, approved.resolved):
                    return await self._begin(record.spec, approved, lock, options.log_level)

    async def update(self, name: str, changes: object) -> Cluster:
        async with self._ownership.turn(name):
            await self._ownership.adopt(name)
            record = await self._ownership.readable(name)
            if names_pool_fields(changes):
                pools = await self._catalog.pools_of(record.spec)
                changes = with_whole_pools(cast(dict[str, object], changes), pools, name)
            spec = record.spec.patched(changes)
            if record.active:
                await self._update_active(record, spec)
                return await self._view(record)
            approved = await self._catalog.approve(spec, ask_slurm=True)
            before = record.spec.profile
            change = (self._store.folder(name), record.resolved, approved.resolved)
            async with self._ownership.locked(name), runs_following(*change):
                record = (await self._ownership.readable(name)).edited(spec, approved.resolved)
                record.warnings = approved.warnings
                await self._ownership.rewrite(record)
            if spec.profile != before and not await self._catalog.uses_deleted_profile(spec):
                await self.profiles.forget(name)
            return await self._view(record)

    async def stop(self, name: str) -> Cluster:
        async with self._ownership.turn(name):
            return await self._view(await self._stop(name))

    async def delete(self, name: str) -> None:
        async with self._ownership.turn(name):
            record = await self._ownership.find(name)
            if isinstance(record, Record):
                await self._stop(name)
                await self._ownership.until_stopped(name)
            elif record.newer:
                raise Conflict(record.message)
            async with self._ownership.locked(name):
                await asyncio.to_thread(self._book(name).give_up_files)
                await asyncio.to_thread(self._store.remove, name)
                self._books.pop(name, None)
                self._ownership.note_written(name)
            await self.profiles.forget(name)

    async def release(self, name: str, job_id: str) -> Cluster:
        """End one job once what it holds is saved, as far as that can be."""
        async with self._ownership.turn(name):
            await self._ownership.adopt(name)
            record = await self._ownership.readable(name)
            job = next((job for job in record.start.jobs if job.id == job_id), None)
            if job is None:
                raise NotFound(f"{name} has no job {job_id[:80]!r}.")
            if job.live:
                await self._ownership.loop_of(record).release(job)
            return await self._view(record)

    async def release_idle(self, name: str) -> Cluster:
        """Save what the idle jobs hold, and give them back."""
        async with self._ownership.turn(name):
            await self._ownership.adopt(name)
            record = await self._ownership.readable(name)
            if record.state == "running":
                await self._ownership.loop_of(record).give_back(None)
            return await self._view(record)

    async def signal_kernel(self, name: str, kernel: str, *, restart: bool) -> Cluster:
        """Interrupt a remote kernel, or have it save and end. The next cell starts a new one."""
        cluster = await self.get(name)
        if all(each.id != kernel for each in cluster.kernels):
            raise NotFound(f"{name} has no remote kernel {kernel[:80]!r}.")
        ending = ("was ended by force", "it was restarted") if restart else ()
        await self.call(name, SignalKernel(kernel, *ending))
        return await self.get(name)

    async def cancel_cells(self, name: str, queue: str) -> Cluster:
        """Interrupt a notebook's background cells on one pool. Those that have ended stay so."""
        if all(each.queue != queue for each in (await self.get(name)).background):
            raise NotFound(f"{name} has no background cells in a queue {queue[:80]!r}.")
        await self.call(name, CancelCells(queue))
        return await self.get(name)

    async def log(self, name: str, job_id: str, offset: int | None) -> Log:
        start = (await self._ownership.readable(name)).start
        known = job_id in (logs.SCHEDULER, *(job.id for job in start.jobs))
        path = logs.path_of(start.logs, job_id)
        with disk_errors():
            earlier = bool(JOB_ID.fullmatch(job_id)) and await asyncio.to_thread(path.exists)
            if not (known or earlier):
                raise NotFound(f"{name} has no job {job_id[:80]!r}.")
            return await asyncio.to_thread(logs.read, path, offset)

    async def dashboard_socket(self, name: str) -> Path:
        record = await self._ownership.readable(name)
        if record.state != "running":
            raise Conflict(f"{name} is {record.state}, so it has no dashboard.")
        if record.start.host != self._context.name:
            raise Conflict(f"The dashboard of {name} opens only on {record.start.host}.")
        place = (self._context, record, DASHBOARD_SOCKET)
        try:
            return await asyncio.to_thread(start_folder.socket_path, *place)
        except OSError:
            raise Unavailable(
                f"The folder of {name}'s sockets is gone or no longer private, so its dashboard is "
                "not shown. If this lasts, stop the cluster and start it again."
            ) from None

    async def call(self, name: str, call: Message) -> object:
        """Have a running scheduler do something now, and return its answer."""
        record = await self._ownership.readable(name)
        if record.state != "running":
            raise Conflict(f"{name} is {record.state}. Start it first.")
        if record.start.host != self._context.name:
            raise Conflict(f"Ask a Jupyter server on {record.start.host}, where {name} runs.")
        return await call_scheduler(self._context, record, call)

    async def with_runs(self, name: str, act: Callable[[RunBook, Record], _Answer]) -> _Answer:
        """Do something with a cluster's runs, in a thread."""
        record = await self._ownership.readable(name)
        with disk_errors():
            return await asyncio.to_thread(act, self._book(name), record)

    def _book(self, name: str) -> RunBook:
        if name not in self._books:
            self._books[name] = RunBook(self._context, name)
        return self._books[name]

    async def _view(self, record: Record | Unreadable) -> Cluster:
        if isinstance(record, Unreadable):
            return self._viewer.unreadable(record)
        variables, size = await self._saved.of(record.spec.name)
        summary, was_active = self._book(record.spec.name).summary, record.active
        runs, troubles = await asyncio.to_thread(summary, record)
        if was_active and not record.active:  # its runs have been cut off meanwhile
            runs, troubles = await asyncio.to_thread(summary, record)
        loop = self._ownership.loop(record.spec.name)
        if loop and loop.writer.trouble:
            troubles.insert(0, loop.writer.trouble)
        record = await self.profiles.up_to_date(record)
        cluster = self._viewer.cluster(record, time.time(), runs, bool(loop), troubles)
        cluster.stored.variables = variables
        cluster.stored.bytes += size
        return cluster

    async def _refuse_taken(self, name: str) -> None:
        for other in await asyncio.to_thread(self._store.names):
            if other.lower() == name.lower():
                message = f"There is a cluster named {other} already. Choose another name."
                raise Conflict(message, [Problem("name", message)])

    async def _begin(
        self, spec: Spec, approved: Approved, lock: Lock, log_level: str | None = None
    ) -> Cluster:
        record = await asyncio.to_thread(
            start_folder.new_record, self._context, spec, approved, log_level
        )
        loop, most = ClusterLoop(self._context, record), self._context.settings.max_clusters
        try:
            async with self._ownership.turn("/count"):
                states = [r.state for r in await self._ownership.records() if isinstance(r, Record)]
                if states.count("starting") + states.count("running") >= most:
                    message = f"This site lets you run {most} at once. Stop a cluster first."
                    raise Invalid.at(None, message)
                await loop.writer.change()
        except BaseException:
            shutil.rmtree(record.start.sockets, ignore_errors=True)
            raise
        self._ownership.own(loop, lock)
        return await self._view(record)

    async def _update_active(self, record: Record, spec: Spec) -> None:
        changed = spec.differences(record.spec)
        if "pools" in changed:
            before, after = [await self._catalog.pools_of(each) for each in (record.spec, spec)]
            if fixed_part(before) == fixed_part(after):
                changed.remove("pools")
        if fixed := sorted(changed - LIVE_FIELDS):
            why = f"It cannot change while {spec.name} is {record.state}. Stop the cluster first."
            problems = [Problem(field, why) for field in fixed]
            raise Conflict(f"Stop {spec.name} before you change {', '.join(fixed)}.", problems)
        approved = await self._catalog.approve_live(spec, record.resolved)
        with disk_errors():
            await self._ownership.loop_of(record).change(spec, approved)

    async def _stop(self, name: str) -> Record:
        await self._ownership.adopt(name, to_stop=True)
        record = await self._ownership.readable(name)
        if loop := self._ownership.loop(name):
            loop.stop(Outcome(message=STOPPED))
        return record

"""All of a user's clusters: those that this server looks after, and the rest from disk."""

import asyncio
import contextlib
import shutil
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..catalog import Catalog
from ..model.errors import Conflict, Invalid, NotFound, Problem, Unavailable
from ..model.runs import StartOptions
from ..model.spec import LIVE_FIELDS, Spec
from ..model.status import Cluster, Log
from ..model.validation import suggestion
from ..runtime.launch import DASHBOARD_SOCKET
from . import launching, logs
from .host import Host
from .ledger import SETTLE_SECONDS
from .link import call_scheduler
from .loop import ClusterLoop
from .record import Outcome, Record
from .runs import RunBook
from .store import Lock, Unreadable
from .view import Viewer

_ADOPTION_INTERVAL = 15
_SHUTDOWN_SECONDS = 20
_LOCK_PATIENCE = 0.5  # another server takes a lock for a moment, to see whether it is free

_Answer = TypeVar("_Answer")


@dataclass
class _Owned:
    loop: ClusterLoop
    task: asyncio.Task[None]


@contextlib.contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The cluster's files cannot be used: {error}. Nothing changed."
        ) from None


class ClusterManager:
    def __init__(self, host: Host, catalog: Catalog, base_url: str) -> None:
        self._host, self._store, self._catalog = host, host.store, catalog
        self._viewer = Viewer(host, base_url)
        self._owned: dict[str, _Owned] = {}
        self._unsaved: dict[str, Record] = {}  # stopped, though a full disk still says otherwise
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._books: dict[str, RunBook] = {}
        self._adopter: asyncio.Task[None] | None = None

    def open(self) -> None:
        self._adopter = asyncio.create_task(self._adopt_orphans())

    async def close(self) -> None:
        """A clean shutdown stops every cluster, but for those with `keep_running`."""
        if self._adopter:
            self._adopter.cancel()
        for owned in self._owned.values():
            record = owned.loop.record
            if record.resolved.keep_running and record.state == "running":
                owned.task.cancel()
            else:
                owned.loop.stop(Outcome(message="Stopped when Jupyter shut down."))
        if self._owned:
            await asyncio.wait([o.task for o in self._owned.values()], timeout=_SHUTDOWN_SECONDS)

    async def list(self) -> list[Cluster]:
        def read(skip: set[str]) -> dict[str, Record | Unreadable | None]:
            return {
                name: self._store.load(name) for name in self._store.names() if name not in skip
            }

        owned = dict(self._owned)
        with _disk_errors():
            found = await asyncio.to_thread(read, set(owned))
        found |= self._unsaved | {
            name: each.loop.record for name, each in (owned | self._owned).items()
        }
        return await asyncio.gather(*(self._view(r) for _, r in sorted(found.items()) if r))

    async def get(self, name: str) -> Cluster:
        record = await self._find(name)
        if name not in self._owned and isinstance(record, Record) and record.active:
            await self._try_to_adopt(name)
            record = await self._find(name)
        return await self._view(record)

    async def create(self, spec: Spec) -> Cluster:
        async with self._turn(spec.name):
            await self._refuse_taken(spec.name)
            approved = await self._catalog.approve(spec, ask_slurm=True)
            async with self._locked(spec.name) as lock:
                await self._refuse_taken(spec.name)
                record = await asyncio.to_thread(launching.new_record, self._host, spec, approved)
                return await self._begin(record, lock)

    async def start(self, name: str, options: StartOptions) -> Cluster:
        async with self._turn(name):
            with contextlib.suppress(Conflict):  # running in another server's hands is running too
                await self._adopt(name)
            if name in self._owned and self._owned[name].loop.record.state == "stopping":
                await self._until_stopped(name)
            record = await self._readable(name)
            if record.active:
                if options.wait_for_running:
                    await self.with_runs(name, lambda book, _: book.hold())
                return await self._view(record)
            approved = await self._catalog.approve(record.spec, ask_slurm=True)
            async with self._locked(name) as lock:
                spec = (await self._readable(name)).spec
                record = await asyncio.to_thread(
                    launching.new_record, self._host, spec, approved, options.log_level
                )
                return await self._begin(record, lock)

    async def update(self, name: str, changes: object) -> Cluster:
        async with self._turn(name):
            await self._adopt(name)
            record = await self._readable(name)
            spec = record.spec.patched(changes)
            if record.active:
                await self._update_active(record, spec)
                return await self._view(record)
            approved = await self._catalog.approve(spec, ask_slurm=True)
            async with self._locked(name):
                fields = {
                    "spec": spec,
                    "resolved": approved.resolved,
                    "warnings": approved.warnings,
                }
                record = (await self._readable(name)).model_copy(update=fields)
                await asyncio.to_thread(self._store.save, name, record.model_dump_json(indent=1))
                self._unsaved.pop(name, None)
            return await self._view(record)

    async def stop(self, name: str) -> Cluster:
        async with self._turn(name):
            return await self._view(await self._stop(name))

    async def delete(self, name: str) -> None:
        async with self._turn(name):
            record = await self._find(name)
            if isinstance(record, Record):
                await self._stop(name)
                await self._until_stopped(name)
            elif record.newer:
                raise Conflict(record.message)
            async with self._locked(name):
                await asyncio.to_thread(self._store.remove, name)
                self._books.pop(name, None)
                self._unsaved.pop(name, None)

    async def release(self, name: str, job_id: str) -> Cluster:
        async with self._turn(name):
            await self._adopt(name)
            record = await self._readable(name)
            job = next((job for job in record.start.jobs if job.id == job_id), None)
            if job is None:
                raise NotFound(f"{name} has no job {job_id[:80]!r}.")
            if job.live:
                self._loop_of(record).release(job)
            return await self._view(record)

    async def log(self, name: str, job_id: str, offset: int | None) -> Log:
        start = (await self._readable(name)).start
        known = job_id in (logs.SCHEDULER, *(job.id for job in start.jobs))
        path = logs.path_of(start.logs, job_id)
        with _disk_errors():
            earlier = job_id.isdigit() and len(job_id) < 20 and await asyncio.to_thread(path.exists)
            if not (known or earlier):
                raise NotFound(f"{name} has no job {job_id[:80]!r}.")
            return await asyncio.to_thread(logs.read, path, offset)

    async def dashboard_socket(self, name: str) -> Path:
        record = await self._readable(name)
        if record.state != "running":
            raise Conflict(f"{name} is {record.state}, so it has no dashboard.")
        if record.start.host != self._host.name:
            raise Conflict(f"The dashboard of {name} opens only on {record.start.host}.")
        return Path(record.start.sockets, DASHBOARD_SOCKET)

    async def call(self, name: str, operation: str, **arguments: object) -> object:
        """Have a running scheduler do something now, and return its answer."""
        record = await self._readable(name)
        if record.state != "running":
            raise Conflict(f"{name} is {record.state}. Start it first.")
        if record.start.host != self._host.name:
            raise Conflict(f"Ask a Jupyter server on {record.start.host}, where {name} runs.")
        return await call_scheduler(record, operation, arguments)

    async def with_runs(self, name: str, act: Callable[[RunBook, Record], _Answer]) -> _Answer:
        """Do something with a cluster's runs, in a thread."""
        record = await self._readable(name)
        with _disk_errors():
            return await asyncio.to_thread(act, self._book(name), record)

    def _book(self, name: str) -> RunBook:
        if name not in self._books:
            self._books[name] = RunBook(self._host, name)
        return self._books[name]

    async def _view(self, record: Record | Unreadable) -> Cluster:
        if isinstance(record, Unreadable):
            return self._viewer.unreadable(record)
        runs, troubles = await asyncio.to_thread(self._book(record.spec.name).summary, record)
        owned = self._owned.get(record.spec.name)
        if owned and owned.loop.recorder.trouble:
            troubles.insert(0, owned.loop.recorder.trouble)
        return self._viewer.cluster(record, time.time(), runs, owned=bool(owned), troubles=troubles)

    def _turn(self, name: str) -> asyncio.Lock:
        """Changes to one cluster take turns. Some file systems do not tell case apart."""
        return self._turns.setdefault(name.lower(), asyncio.Lock())

    async def _find(self, name: str) -> Record | Unreadable:
        stored = None if name in self._owned else await asyncio.to_thread(self._store.load, name)
        if name in self._owned:
            return self._owned[name].loop.record
        stored = self._unsaved.get(name, stored)
        if stored is None:
            hint = suggestion(name, await asyncio.to_thread(self._store.names))
            raise NotFound(f"There is no cluster named {name[:80]!r}.{hint}")
        return stored

    async def _readable(self, name: str) -> Record:
        record = await self._find(name)
        if isinstance(record, Unreadable):
            raise Conflict(record.message)
        return record

    async def _refuse_taken(self, name: str) -> None:
        for other in await asyncio.to_thread(self._store.names):
            if other.lower() == name.lower():
                message = f"There is a cluster named {other} already. Choose another name."
                raise Conflict(message, [Problem("name", message)])

    @contextlib.asynccontextmanager
    async def _locked(self, name: str, patience: float = _LOCK_PATIENCE) -> AsyncIterator[Lock]:
        """The lock stays held afterwards only where a loop has taken it over."""
        with _disk_errors():
            lock = await asyncio.to_thread(self._store.lock, name, patience)
            if lock is None:
                record = await asyncio.to_thread(self._store.load, name)
                holder = record.start.holder if isinstance(record, Record) else "another Jupyter"
                raise Conflict(f"{name} is in the hands of {holder}. Change it there.")
            try:
                yield lock
            finally:
                if name not in self._owned:
                    lock.release()

    async def _begin(self, record: Record, lock: Lock) -> Cluster:
        loop, most = ClusterLoop(self._host, record), self._host.settings.max_clusters
        try:
            async with self._turn("/count"):
                running = [
                    each for each in await self.list() if each.state in ("starting", "running")
                ]
                if len(running) >= most:
                    message = f"This site lets you run {most} at once. Stop a cluster first."
                    raise Invalid.of(Problem(None, message))
                await loop.recorder.change()
        except BaseException:
            shutil.rmtree(record.start.sockets, ignore_errors=True)
            raise
        self._own(loop, lock)
        return await self._view(record)

    def _own(self, loop: ClusterLoop, lock: Lock) -> None:
        name = loop.record.spec.name

        async def run() -> None:
            try:
                await loop.run()
            finally:
                del self._owned[name]
                if loop.recorder.trouble and not loop.record.active:
                    self._unsaved[name] = loop.record
                lock.release()

        self._unsaved.pop(name, None)
        self._owned[name] = _Owned(loop, asyncio.create_task(run()))

    def _loop_of(self, record: Record) -> ClusterLoop:
        name = record.spec.name
        if name in self._owned:
            return self._owned[name].loop
        if not record.active:
            raise Conflict(f"{name} has just stopped. Try again.")
        raise Conflict(
            f"The scheduler of {name} runs on {record.start.host}, where no Jupyter looks after "
            "it. From here you can use it or stop it."
        )

    async def _update_active(self, record: Record, spec: Spec) -> None:
        if fixed := sorted(spec.differences(record.spec) - LIVE_FIELDS):
            why = f"It cannot change while {spec.name} is {record.state}. Stop the cluster first."
            problems = [Problem(field, why) for field in fixed]
            raise Conflict(f"Stop {spec.name} before you change {', '.join(fixed)}.", problems)
        approved = await self._catalog.approve_live(spec, record.resolved)
        with _disk_errors():
            await self._loop_of(record).change(spec, approved)

    async def _stop(self, name: str) -> Record:
        await self._adopt(name, to_stop=True)
        record = await self._readable(name)
        if name in self._owned:
            self._owned[name].loop.stop(Outcome(message="Stopped."))
        return record

    async def _until_stopped(self, name: str) -> None:
        """Raises Unavailable where Slurm fails to answer. The loop keeps trying regardless."""
        grace = time.monotonic() + 2 * SETTLE_SECONDS  # what is stale may be so no longer
        while owned := self._owned.get(name):
            await asyncio.wait([owned.task], timeout=0.2)
            if (stale := owned.loop.record.start.stale) and time.monotonic() > grace:
                raise Unavailable(
                    f"Slurm is out of reach, so {name} may still have jobs. They are cancelled "
                    f"as soon as it answers; try again then. ({stale})"
                )

    async def _adopt(
        self, name: str, to_stop: bool = False, patience: float = _LOCK_PATIENCE
    ) -> None:
        """Take over an active cluster whose server is gone. Raises Conflict where it is not."""
        if name in self._owned or not (await self._readable(name)).active:
            return
        async with self._locked(name, patience) as lock:
            record = await self._readable(name)
            ours = to_stop or record.start.host == self._host.name or record.state == "stopping"
            if not record.active or not (
                ours or await asyncio.to_thread(launching.died_elsewhere, self._host, record)
            ):
                return
            self._host.log.info("Adopting cluster %s from %s", name, record.start.holder)
            record.start.holder = self._host.holder
            record.start.retry.unsure_since = time.time() - SETTLE_SECONDS  # look before acting
            loop = ClusterLoop(self._host, record)
            if to_stop:
                loop.stop(Outcome(message="Stopped."))
            self._own(loop, lock)

    async def _try_to_adopt(self, name: str) -> None:
        if not self._turn(name).locked():
            async with self._turn(name):
                with contextlib.suppress(Conflict, NotFound, Unavailable):
                    await self._adopt(name, patience=0)

    async def _adopt_orphans(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                for name in await asyncio.to_thread(self._store.names):
                    await self._try_to_adopt(name)
            await asyncio.sleep(_ADOPTION_INTERVAL)

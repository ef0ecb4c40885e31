"""Track which clusters this server runs, and adopt those whose server is gone.

A server owns a cluster while it holds the cluster's lock and runs its loop.
"""

import asyncio
import contextlib
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass

from ..model.errors import Conflict, NotFound, Unavailable
from ..model.status import STOPPED
from ..model.validation import suggestion
from ..runtime.locks import Lock
from . import start_folder
from .context import ServerContext
from .loop import ClusterLoop
from .record import Outcome, Record
from .store import Unreadable
from .transitions import SETTLE_SECONDS, note_adoption

_ADOPTION_INTERVAL = 15
_SHUTDOWN_SECONDS = 20
_LOCK_PATIENCE = 0.5  # another server takes a lock for a moment, to see whether it is free
_STALL_SECONDS = 2  # a longer gap between checks means that the server stood still
_RENEWAL_PATIENCE = 5  # a Stop must work on a hung disk


class _Heartbeat:
    """Renews a lock for other hosts to see. While `keep` runs, it reports a loss to `on_lost`."""

    def __init__(self, lock: Lock, on_lost: Callable[[], None]) -> None:
        self._lock, self._on_lost = lock, on_lost
        self._renewal: asyncio.Task[None] | None = None
        self._is_over = False
        self._checked = time.time()

    async def keep(self) -> None:
        """Renew the lock until this is cancelled."""
        try:
            while True:
                await asyncio.sleep(1)
                await self.confirm()
        finally:
            self._is_over = True

    async def confirm(self) -> None:
        """Await this before acting: the server may have been stopped for minutes just now."""
        before, self._checked = self._checked, time.time()
        due = self._lock.is_due or self._lock.is_lost or self._checked - before > _STALL_SECONDS
        if due and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.create_task(self._renew())
        if self._renewal and not self._renewal.done():
            await asyncio.wait([self._renewal], timeout=_RENEWAL_PATIENCE)

    async def _renew(self) -> None:
        await asyncio.to_thread(self._lock.renew)
        if self._lock.is_lost and not self._is_over:
            self._on_lost()


@dataclass
class _Owned:
    loop: ClusterLoop
    task: asyncio.Task[None]
    lock: Lock


@contextlib.contextmanager
def disk_errors() -> Iterator[None]:
    """Turn an OSError in the block into Unavailable."""
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The cluster's files cannot be used: {error}. Nothing changed."
        ) from None


class Ownership:
    """The locks and loops of this server's clusters, and access to every cluster's record."""

    def __init__(self, context: ServerContext) -> None:
        self._context, self._store = context, context.store
        self._owned: dict[str, _Owned] = {}
        self._letting_go: dict[str, asyncio.Task[None]] = {}  # locks of loops that have ended
        self._unsaved: dict[str, Record] = {}  # stopped, though a full disk still says otherwise
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._adopter = asyncio.create_task(self._adopt_orphans())

    async def close(self) -> None:
        """Stop every cluster of this server, except running ones with `keep_running`."""
        self._adopter.cancel()
        message = "Stopped when Jupyter shut down."
        if self._context.is_private:
            message = "Stopped when its private server was told to end."
        for owned in self._owned.values():
            record = owned.loop.record
            if record.resolved.keep_running and record.state == "running":
                owned.task.cancel()
            else:
                owned.loop.stop(Outcome(message=message))
        if tasks := [*(o.task for o in self._owned.values()), *self._letting_go.values()]:
            await asyncio.wait(tasks, timeout=_SHUTDOWN_SECONDS)

    async def hand_over(self) -> None:
        """Let go of every cluster as it is, for another server to adopt, and adopt no more."""
        self._adopter.cancel()
        tasks = [owned.task for owned in self._owned.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def states(self) -> set[str]:
        """The states that this server's clusters are in."""
        return {owned.loop.record.state for owned in self._owned.values()}

    def loop(self, name: str) -> ClusterLoop | None:
        """The cluster's loop, or None if this server does not run it."""
        return self._owned[name].loop if name in self._owned else None

    async def rewrite(self, record: Record) -> None:
        """Save the record of a stopped cluster, whose lock the caller holds."""
        name = record.spec.name
        await asyncio.to_thread(self._store.save, name, record.model_dump_json(indent=1))
        self.note_written(name)

    def note_written(self, name: str) -> None:
        """Forget any unsaved copy of the record, since the one on disk is current again."""
        self._unsaved.pop(name, None)

    async def records(self) -> list[Record | Unreadable]:
        """Every cluster's record, by name. Those that this server runs are not read from disk."""

        def read(skip: set[str]) -> dict[str, Record | Unreadable | None]:
            return {name: self._store.load(name) for name in set(self._store.names()) - skip}

        owned = dict(self._owned)
        with disk_errors():
            found = await asyncio.to_thread(read, set(owned))
        found |= self._unsaved
        found |= {name: each.loop.record for name, each in (owned | self._owned).items()}
        return [record for _, record in sorted(found.items()) if record]

    def turn(self, name: str) -> asyncio.Lock:
        """The lock that lets one request at a time change a cluster.

        It ignores the name's case, as some file systems do.
        """
        return self._turns.setdefault(name.lower(), asyncio.Lock())

    async def find(self, name: str) -> Record | Unreadable:
        """The cluster's record, from memory or from disk. Raises NotFound."""
        stored = None if name in self._owned else await asyncio.to_thread(self._store.load, name)
        if name in self._owned:
            return self._owned[name].loop.record
        stored = self._unsaved.get(name, stored)
        if stored is None:
            hint = suggestion(name, await asyncio.to_thread(self._store.names))
            raise NotFound(f"There is no cluster named {name[:80]!r}.{hint}")
        return stored

    async def readable(self, name: str) -> Record:
        """Like `find`, but raises Conflict for a record that cannot be read."""
        record = await self.find(name)
        if isinstance(record, Unreadable):
            raise Conflict(record.message)
        return record

    @contextlib.asynccontextmanager
    async def locked(self, name: str, patience: float = _LOCK_PATIENCE) -> AsyncIterator[Lock]:
        """Hold the cluster's lock file for the block, or raise Conflict.

        It stays held afterwards only if `own` was called.
        """
        if letting_go := self._letting_go.pop(name, None):
            await asyncio.wait([letting_go])
        with disk_errors():
            lock = await asyncio.to_thread(self._store.lock, name, patience)
            if lock is None:
                record = await asyncio.to_thread(self._store.load, name)
                holder = record.start.holder if isinstance(record, Record) else "another Jupyter"
                raise Conflict(f"{name} is in the hands of {holder}. Change it there.")
            try:
                yield lock
            finally:
                if name not in self._owned or self._owned[name].lock is not lock:
                    await asyncio.to_thread(lock.release)

    def own(self, loop: ClusterLoop, lock: Lock) -> None:
        """Run a cluster's loop, and keep its lock until the loop ends or the lock is lost."""
        name = loop.record.spec.name

        def step_down() -> None:
            self._context.log.warning("Another server has taken over cluster %s", name)
            task.cancel()

        async def run() -> None:
            beating = asyncio.create_task(heartbeat.keep())
            try:
                await loop.run()
            finally:
                beating.cancel()
                del self._owned[name]
                if loop.writer.trouble and not loop.record.active and not lock.is_lost:
                    self._unsaved[name] = loop.record
                self._letting_go[name] = task
                await asyncio.to_thread(lock.release)

        heartbeat = _Heartbeat(lock, step_down)
        loop.writer.before_saving = heartbeat.confirm
        self.note_written(name)
        task = asyncio.create_task(run())
        self._owned[name] = _Owned(loop, task, lock)

    def loop_of(self, record: Record) -> ClusterLoop:
        """The cluster's loop. Raises Conflict if this server does not run it."""
        name = record.spec.name
        if name in self._owned:
            return self._owned[name].loop
        if not record.active:
            raise Conflict(f"{name} has just stopped. Try again.")
        raise Conflict(
            f"The scheduler of {name} runs on {record.start.host}, where no Jupyter looks after "
            "it. From here you can use it or stop it."
        )

    async def until_stopped(self, name: str) -> None:
        """Wait for the cluster's loop to end. Raises Unavailable where no answer comes.

        The loop keeps trying regardless.
        """
        grace = time.monotonic() + 2 * SETTLE_SECONDS  # what is stale may be so no longer
        while owned := self._owned.get(name):
            await asyncio.wait([owned.task], timeout=0.2)
            if (stale := owned.loop.record.start.stale) and time.monotonic() > grace:
                system = owned.loop.record.system.name
                raise Unavailable(
                    f"{system} is out of reach, so {name} may still have jobs. They are cancelled "
                    f"as soon as it answers; try again then. ({stale})"
                )

    async def adopt(
        self, name: str, to_stop: bool = False, patience: float = _LOCK_PATIENCE
    ) -> None:
        """Take over an active cluster whose server is gone.

        Raises Conflict if that server lives.
        """
        if name in self._owned or not (await self.readable(name)).active:
            return
        async with self.locked(name, patience) as lock:
            record = await self.readable(name)
            ours = to_stop or record.start.host == self._context.name or record.state == "stopping"
            if not record.active or not (
                ours or await asyncio.to_thread(start_folder.died_elsewhere, self._context, record)
            ):
                return
            self._context.log.info("Adopting cluster %s from %s", name, record.start.holder)
            record.start.holder = self._context.holder
            note_adoption(record.start, time.time())
            loop = ClusterLoop(self._context, record)
            if to_stop:
                loop.stop(Outcome(message=STOPPED))
            self.own(loop, lock)

    async def try_to_adopt(self, name: str) -> None:
        """Adopt the cluster if that is possible at once, and otherwise do nothing."""
        if not self.turn(name).locked():
            async with self.turn(name):
                with contextlib.suppress(Conflict, NotFound, Unavailable):
                    await self.adopt(name, patience=0)

    async def _adopt_orphans(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                for name in await asyncio.to_thread(self._store.names):
                    await self.try_to_adopt(name)
            await asyncio.sleep(_ADOPTION_INTERVAL)

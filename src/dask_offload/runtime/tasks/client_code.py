"""Give the cluster each notebook's folders, and keep its code up to date. Runs in the scheduler."""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from distributed.scheduler import TaskState

from .. import modules, versions
from ..compat.messaging import on_request, on_stream
from ..compat.scheduler import add_worker_plugin, watch_graphs
from ..jobs.base import JobScheduler
from ..jobs.job import job_id
from ..protocol.jobs import FolderUnseen, ModulesImported, Reloaded, ReloadModules, Source
from ..protocol.kernel import (
    CellBegan,
    FetchCode,
    GraphNote,
    Greeting,
    Hello,
    ModulesReloaded,
    ShareCode,
    ShareFolders,
)
from ..protocol.server import Reload
from ..protocol.wire import VERSION, decode, encode, mismatch, with_op
from . import pickling
from .origin import ANNOTATION, Folders, Origin, origin_of
from .output_relay import OutputRelay

_LOOK_SECONDS = 1
_WORKER_PATIENCE = 30


class ClientCode(SchedulerPlugin):
    """Marks tasks with their origin, and warns of edited modules and of mismatched versions."""

    name = "offload-notebooks"

    def __init__(self, scheduler: JobScheduler, relay: OutputRelay) -> None:
        pickling.keep_file_names()  # it pickles each task again
        pickling.use_each_workers_generators()
        self._scheduler, self._relay = scheduler, relay
        self._side = versions.this_side()
        self._folders = Folders(str(Path.cwd()), [], [])
        self._sharing = asyncio.Lock()
        self._imported = modules.Imported()
        self._imported_by: dict[str, dict[str, Source]] = {}
        self.stale: list[str] = []
        self._told: dict[str, object] = {}  # the last warning of stale code that each client got
        self._reloaded = False
        self._code: dict[str, bytes] = {}  # kernels' copies of this package, by name
        self.notes: dict[str, str] = {}  # for the card, by the worker or client that they are about
        watch_graphs(scheduler, self._take_graph, self._imported.look)
        on_stream(scheduler, CellBegan, self._take_cell)
        on_stream(scheduler, ModulesImported, self._note_imports)
        on_stream(scheduler, FolderUnseen, self._note_unseen)
        on_request(scheduler, ShareFolders, self._share)
        on_request(scheduler, Hello, self._greet)
        on_request(scheduler, ShareCode, self._keep_code)
        on_request(scheduler, FetchCode, lambda wanted: self._code[wanted.package])
        scheduler.calls[Reload] = self.reload
        scheduler.add_plugin(self)

    async def start(self, scheduler: Scheduler) -> None:
        self._watcher = asyncio.create_task(self._watch_files())

    def add_client(self, scheduler: Scheduler, client: str) -> None:
        self._compare(client, scheduler.clients[client].versions, "a connected kernel")

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self.notes.pop(client, None)
        self._told.pop(client, None)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        state = scheduler.workers[worker]
        self._compare(worker, state.versions, f"job {job_id(state)}")

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self.notes.pop(worker, None)
        self._imported_by.pop(worker, None)

    def _compare(self, key: str, reported: dict[str, Any], who: str) -> None:
        other = versions.side_from(reported)
        if other and (text := versions.mismatch(self._side, other, who)):
            self.notes[key] = text

    def _keep_code(self, shared: ShareCode) -> None:
        self._code[shared.package] = shared.packed

    def _greet(self, hello: Hello) -> Greeting:
        if problem := mismatch(kernel=hello.version, cluster=VERSION):
            raise ConnectionRefusedError(problem)  # any kernel shows an OSError's text
        launch = self._scheduler.launch
        pools = {name: pool.resources for name, pool in launch.all_pools.items() if launch.pools}
        own = {"reloaded": self._reloaded, "has_gpus": launch.resources.get("GPU", 0) >= 1}
        return decode(Greeting, {**self._side, **own, "pools": pools})

    async def _take_graph(
        self, client: str, note: GraphNote | None, parent: TaskState | None
    ) -> dict[str, Any]:
        """The annotation that marks each task with its origin. Only our own Client sends a note."""
        origin = origin_of(parent.annotations) if parent else None
        if note:
            await self._share(note.folders)
            origin = Origin(client, *note.origin)
            with contextlib.suppress(OSError):
                os.chdir(note.folders.working)  # a graph may read files as it is built
        origin = origin or Origin(client)
        await self._flag_stale_code(origin)
        return {ANNOTATION: tuple(origin)}

    async def _take_cell(self, client: str, began: CellBegan) -> None:
        await self._flag_stale_code(Origin(client, began.cell))

    async def _share(self, folders: ShareFolders) -> None:
        """Folders are only ever added: tasks of any notebook may still need them."""
        working, before, after = folders.working, folders.before, folders.after
        async with self._sharing:
            known = self._folders
            if {*before} <= {*known.before} and {*after} <= {*known.before, *known.after}:
                return
            before = list(dict.fromkeys([*before, *known.before]))
            self._folders = Folders(working, before, list(dict.fromkeys([*known.after, *after])))
            self._folders.apply()
            sent = asyncio.ensure_future(
                add_worker_plugin(self._scheduler, Folders.name, self._folders)
            )
            await asyncio.wait([sent], timeout=_WORKER_PATIENCE)

    def _note_imports(self, worker: str, news: ModulesImported | Reloaded) -> None:
        if worker in self._scheduler.workers:
            self._imported_by[worker] = news.sources

    def _note_unseen(self, worker: str, news: FolderUnseen) -> None:
        if state := self._scheduler.workers.get(worker):
            self.notes[worker] = (
                f"Job {job_id(state)} cannot see {news.folder}, so tasks find no file or module "
                "there. Move the notebook to a folder that the compute nodes share."
            )

    async def _find_stale(self) -> list[str]:
        # Looked at here: this host is the editor's, and NFS shows others an edit late.
        self._imported.look()
        kernels = (n.sources for job in self._scheduler.live_jobs() for n in job.nodes.values())
        everyone = (self._imported.sources, *self._imported_by.values(), *kernels)
        sources = {(name, tuple(source)) for each in everyone for name, source in each.items()}
        self.stale = await asyncio.to_thread(modules.edited, sources) if sources else []  # type: ignore[arg-type]
        return self.stale

    async def _watch_files(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await self._find_stale()

    async def _flag_stale_code(self, origin: Origin) -> None:
        """Once a cell. A plain client has no cells, so it is told once an edit."""
        occasion = origin.cell if origin.cell is not None else self.stale
        if self._told.get(origin.client) == occasion:
            return
        self._told[origin.client] = occasion
        if stale := self.stale if origin.cell is None else await self._find_stale():
            how = "the card's menu" if origin.cell is None else "client.cluster.reload()"
            text = f"The cluster still runs the old code of {', '.join(stale)}. Reload with {how}."
            self._relay.tell(origin, text)

    async def reload(self, _: Reload) -> None:
        """Import the edited modules again, here and on every worker. Raises where one fails."""
        stale = await self._find_stale()
        if not stale:
            return
        # Here first: a module that cannot be imported then leaves the workers as they were.
        failure = await asyncio.to_thread(self._imported.reload, stale)
        if failure is None:
            order = ReloadModules(stale)
            for job in self._scheduler.jobs.values():
                job.tell(order)
                for node in job.nodes.values():
                    node.sources = {n: s for n, s in node.sources.items() if n not in stale}
            answers = await self._scheduler.broadcast(msg=with_op(order), on_error="ignore")
            for worker, fields in answers.items():
                answer = order.read_answer(fields)
                self._note_imports(worker, answer)
                failure = failure or answer.failure
            self._reloaded = True
            self._scheduler.log_event(ModulesReloaded.op, encode(ModulesReloaded(stale)))
        await self._find_stale()
        if failure:
            raise RuntimeError(f"{failure}. Mend it, and reload again.")

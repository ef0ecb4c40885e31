"""On the scheduler: give the cluster each notebook's folders, and keep its code up to date."""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import Scheduler, SchedulerPlugin
from distributed.protocol.pickle import dumps

from .. import versions
from ..notebook import modules, pickling
from ..notebook.folders import Folders
from ..notebook.origin import ANNOTATION, RELOADED, Origin, origin_of
from .jobs import job_id

if TYPE_CHECKING:
    from .core import OffloadScheduler

_LOOK_SECONDS = 1
_WORKER_PATIENCE = 30


class ClientCode(SchedulerPlugin):
    name = "offload-notebooks"

    def __init__(self, scheduler: OffloadScheduler) -> None:
        pickling.keep_file_names()  # it pickles each task again
        self._scheduler = scheduler
        self._side = versions.this_side()
        self._folders = Folders(str(Path.cwd()), [], [])
        self._sharing = asyncio.Lock()
        self._imported = modules.Imported()
        self._imported_by: dict[str, dict[str, modules.Source]] = {}
        self.stale: list[str] = []
        self._told: dict[str, object] = {}  # the last warning of stale code that each client got
        self._reloaded = False
        self.notes: dict[str, str] = {}  # for the card, by the worker or client that they are about
        self._update_graph = scheduler.stream_handlers["update-graph"]
        scheduler.stream_handlers["update-graph"] = self._take_graph
        scheduler.stream_handlers["offload-cell"] = self._take_cell
        scheduler.stream_handlers["offload-imported"] = self._note_imports
        scheduler.stream_handlers["offload-unseen"] = self._note_unseen
        scheduler.handlers["offload_folders"] = self._share
        scheduler.handlers["offload_hello"] = lambda: {**self._side, "reloaded": self._reloaded}
        scheduler.calls["reload"] = self.reload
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

    async def _take_graph(
        self, client: str, offload: dict[str, Any] | None = None, **graph: Any
    ) -> None:
        """Mark each task with its origin. `offload` is what our own Client adds to the message."""
        parent = self._scheduler.tasks.get(graph.get("submitting_task"))  # type: ignore[arg-type]
        origin = origin_of(parent.annotations) if parent else None
        if offload:
            await self._share(**offload["folders"])
            origin = Origin(client, *offload["origin"])
            with contextlib.suppress(OSError):
                os.chdir(offload["folders"]["working"])  # a graph may read files as it is built
        origin = origin or Origin(client)
        await self._flag_stale_code(origin)
        graph["annotations"] = {**(graph.get("annotations") or {}), ANNOTATION: tuple(origin)}
        await self._update_graph(client=client, **graph)
        self._imported.look()

    async def _take_cell(self, client: str, cell: int) -> None:
        await self._flag_stale_code(Origin(client, cell))

    async def _share(self, working: str, before: list[str], after: list[str]) -> None:
        """Folders are only ever added: tasks of any notebook may still need them."""
        async with self._sharing:
            known = self._folders
            if {*before} <= {*known.before} and {*after} <= {*known.before, *known.after}:
                return
            before = list(dict.fromkeys([*before, *known.before]))
            self._folders = Folders(working, before, list(dict.fromkeys([*known.after, *after])))
            self._folders.apply()
            plugin = self._scheduler.worker_plugins[Folders.name] = dumps(self._folders)
            order = {"op": "plugin-add", "plugin": plugin, "name": Folders.name}
            sent = asyncio.ensure_future(self._scheduler.broadcast(msg=order, on_error="ignore"))
            await asyncio.wait([sent], timeout=_WORKER_PATIENCE)

    def _note_imports(self, worker: str, sources: dict[str, modules.Source]) -> None:
        if worker in self._scheduler.workers:
            self._imported_by[worker] = sources

    def _note_unseen(self, worker: str, folder: str) -> None:
        if state := self._scheduler.workers.get(worker):
            self.notes[worker] = (
                f"Job {job_id(state)} cannot see {folder}, so tasks find no file or module there. "
                "Move the notebook to a folder that the compute nodes share."
            )

    async def _find_stale(self) -> list[str]:
        # Looked at here: this host is the editor's, and NFS shows others an edit late.
        self._imported.look()
        everyone = (self._imported.sources, *self._imported_by.values())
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
            self._scheduler.relay.tell(origin, text)

    async def reload(self) -> None:
        stale = await self._find_stale()
        if not stale:
            return
        # Here first: a module that cannot be imported then leaves the workers as they were.
        failure = await asyncio.to_thread(self._imported.reload, stale)
        if failure is None:
            order = {"op": "offload_reload", "names": stale}
            answers = await self._scheduler.broadcast(msg=order, on_error="ignore")
            for worker, answer in answers.items():
                self._note_imports(worker, answer["sources"])
                failure = failure or answer["failure"]
            self._reloaded = True
            self._scheduler.log_event(RELOADED, {"modules": stale})
        await self._find_stale()
        if failure:
            raise RuntimeError(f"{failure}. Mend it, and reload again.")

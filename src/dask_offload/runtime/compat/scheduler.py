"""The internals of Dask's scheduler that ours uses. Runs in the scheduler."""

from __future__ import annotations

import contextlib
import inspect
import socket
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import KilledWorker, Scheduler, WorkerPlugin
from distributed.comm.core import Comm
from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState

from ..protocol.kernel import GraphNote
from ..protocol.wire import decode
from .client import GRAPH_NOTE
from .helpers import dumps
from .messaging import NO_ANSWER

#: The option of `remove_worker` that says "the tasks are not to blame". distributed renamed it.
EXPECTED = "safe" if "safe" in inspect.signature(Scheduler.remove_worker).parameters else "expected"
#: The states of a task that waits for no other.
READY = ("queued", "no-worker", "processing")


class HookedScheduler(Scheduler):
    """Dask's scheduler with no HTTP port, and with hooks to override in place of its internals."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.handlers["scatter"] = self._scatter_when_ready
        self.scatters = 0  # whose data is on its way to workers

    def serve_http(self, routes: list[Any]) -> None:
        """Hook: called in place of opening a port, which anyone on the network could use."""

    async def before_scatter(self, comm: Comm, workers: Any) -> tuple[bool, Any]:
        """Hook: returns whether to go on, and to which workers. None is any."""
        return True, workers

    def on_retry(self, keys: Any) -> None:
        """Hook: a client asks for failed tasks to run again."""

    def on_task_error(
        self, task: TaskState, worker: WorkerState, text: str, seconds: float
    ) -> Exception | None:
        """Hook: a task raised after that long. Returns an error to put in the place of its own."""
        return None

    def start_http_server(self, routes: list[Any], *args: Any, **kwargs: Any) -> None:
        self.serve_http(routes)

    async def _scatter_when_ready(self, comm: Comm, **arguments: Any) -> Any:
        goes_on, arguments["workers"] = await self.before_scatter(comm, arguments.get("workers"))
        self.scatters += 1
        try:
            return await self.scatter(**arguments) if goes_on else NO_ANSWER
        finally:
            self.scatters -= 1

    def stimulus_retry(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        self.on_retry(keys)
        return super().stimulus_retry(keys, *args, **kwargs)

    def handle_task_erred(self, key: Any, stimulus_id: str, **message: Any) -> None:
        task = self.tasks.get(key)
        if task and task.processing_on:
            spans = [s for s in message.get("startstops") or () if s["action"] == "compute"]
            seconds = sum(span["stop"] - span["start"] for span in spans[-1:])
            text = str(message.get("exception_text"))
            if error := self.on_task_error(task, task.processing_on, text, seconds):
                message.update(exception=dumps(error), exception_text=str(error), traceback=None)
        super().handle_task_erred(key, stimulus_id, **message)


def watch_graphs(
    scheduler: Scheduler,
    before: Callable[[str, GraphNote | None, TaskState | None], Awaitable[dict[str, Any]]],
    after: Callable[[], object],
) -> None:
    """Call these two around each graph that a client submits.

    `before` gets the client, its note, and the task that submits, if one does. It returns
    annotations for all of the graph's tasks.
    """
    update_graph = scheduler.stream_handlers["update-graph"]

    async def take(client: str, **graph: Any) -> None:
        note = decode(GraphNote, graph.pop(GRAPH_NOTE)) if GRAPH_NOTE in graph else None
        parent = scheduler.tasks.get(graph.get("submitting_task"))  # type: ignore[arg-type]
        added = await before(client, note, parent)
        graph["annotations"] = {**(graph.get("annotations") or {}), **added}
        await update_graph(client=client, **graph)
        after()

    scheduler.stream_handlers["update-graph"] = take


def worker_named(scheduler: Scheduler, name: str) -> WorkerState | None:
    return scheduler.workers[scheduler.aliases[name]] if name in scheduler.aliases else None


def longest_task(scheduler: Scheduler) -> float:
    """The mean seconds of the kind of task that takes longest."""
    return max([0, *(prefix.duration_average for prefix in scheduler.task_prefixes.values())])


def mark_closing(scheduler: Scheduler, worker: WorkerState, stimulus_id: str) -> None:
    """Give a worker no more tasks, without telling it."""
    scheduler.handle_worker_status_change(Status.closing, worker, stimulus_id)


def set_status(scheduler: Scheduler, worker: WorkerState, status: Status) -> None:
    """Change a worker's status, both here and on the worker."""
    stimulus = f"offload-{status.name}-{time.time()}"
    scheduler.handle_worker_status_change(status, worker, stimulus)
    order = {"op": "worker-status-change", "status": status.name, "stimulus_id": stimulus}
    scheduler.worker_send(worker.address, order)


def run_elsewhere(scheduler: Scheduler, key: Any, worker: WorkerState) -> None:
    """Take back a task that this worker will never start."""
    if key in scheduler.tasks:
        scheduler._reschedule(key, worker.address, stimulus_id=f"offload-drain-{time.time()}")


def killed(task: TaskState, worker: WorkerState, message: str) -> Exception:
    """Dask's `KilledWorker`, with our own message."""

    # Defined here so that it is pickled by value: the client cannot import this module.
    class TaskKilled(KilledWorker):
        def __str__(self) -> str:
            return message

    TaskKilled.__module__, TaskKilled.__qualname__ = "dask_offload", "TaskKilled"
    return TaskKilled(task.key, worker.clean(), 0)


def fail_killed(scheduler: Scheduler, task: TaskState, worker: WorkerState, why: str) -> None:
    fail_task(scheduler, task, dumps(killed(task, worker, why)), why)


def fail_task(scheduler: Scheduler, task: TaskState, error: bytes, text: str) -> None:
    """End a task that waits for no other, and all that depend on it, with that pickled error.

    In distributed 2024.5 this works only for a task that has been given to a worker.
    """
    stimulus = f"offload-fail-{time.time()}"
    if task.state in READY and (task.state, "erred") in scheduler._TRANSITIONS_TABLE:
        where = {"worker": task.processing_on.address} if task.processing_on else {}
        details = {"exception": error, "exception_text": text, "cause": task.key, **where}
        consequences = scheduler.transition(task.key, "erred", stimulus_id=stimulus, **details)
        scheduler.transitions(consequences, stimulus)


def awaited_by_tasks(scheduler: Scheduler) -> Iterator[TaskState]:
    return awaited_by(scheduler, [name for name in scheduler.clients if "-worker-" in name])


def awaited_by(scheduler: Scheduler, clients: Iterable[str]) -> Iterator[TaskState]:
    """The tasks that are ready to run, of those that these clients still want."""
    known = filter(None, map(scheduler.clients.get, clients))
    left = [task for client in known for task in client.wants_what]
    seen = set(left)
    while left:
        task = left.pop()
        if task.state in READY:
            yield task
        left += (unseen := (task.waiting_on or set()) - seen)
        seen |= unseen


def mark_frozen(scheduler: Scheduler, worker: WorkerState, *, frozen: bool) -> None:
    """Give no more tasks to a worker whose process is stopped, and keep its connection open."""
    was, now = (Status.running, Status.stopped) if frozen else (Status.stopped, Status.running)
    if worker.status != was:
        return
    scheduler.handle_worker_status_change(now, worker, f"offload-{now.name}-{time.time()}")
    # Linux ends a connection whose other side has taken nothing of what we sent for this long.
    seconds = 0 if frozen else parse_timedelta(dask.config.get("distributed.comm.timeouts.tcp"))
    with contextlib.suppress(AttributeError, KeyError, OSError):
        stream: Any = scheduler.stream_comms[worker.address]
        connection = stream.comm.stream.socket
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(seconds * 1000))


def is_sending(worker: WorkerState) -> bool:
    """Whether a result is on its way from that worker."""
    return bool(worker.metrics.get("transfer", {}).get("outgoing_count"))


async def end_worker(scheduler: Scheduler, worker: WorkerState) -> None:
    """Have its nanny end it, and so start another under the same name."""
    await scheduler.rpc(worker.nanny).kill(reason="offload-restart")


def add_worker_plugin(scheduler: Scheduler, name: str, plugin: WorkerPlugin) -> Awaitable[object]:
    """Workers that join from now on get it. Await the result to give it to the present ones."""
    pickled = scheduler.worker_plugins[name] = dumps(plugin)
    order = {"op": "plugin-add", "plugin": pickled, "name": name}
    return scheduler.broadcast(msg=order, on_error="ignore")


def print_on_client(scheduler: Scheduler, client: str, text: str, *, stderr: bool) -> None:
    """Any Client shows this event, which is what `distributed.print` sends to all of them."""
    shown = {"args": (text,), "end": "", "file": 2 if stderr else 1}
    scheduler.client_send(client, {"op": "event", "topic": "print", "event": (time.time(), shown)})

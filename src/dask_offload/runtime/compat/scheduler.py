"""The internals of Dask's scheduler that ours uses. Runs in the scheduler."""

from __future__ import annotations

import inspect
import time
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import KilledWorker, Scheduler, WorkerPlugin
from distributed.comm.core import Comm
from distributed.core import Status
from distributed.scheduler import TaskState, WorkerState

from ..protocol.kernel import GraphNote
from ..protocol.wire import Message, decode, with_op
from .client import GRAPH_NOTE
from .helpers import dumps
from .messaging import NO_ANSWER

#: The option of `remove_worker` that says "the tasks are not to blame". distributed renamed it.
EXPECTED = "safe" if "safe" in inspect.signature(Scheduler.remove_worker).parameters else "expected"


class HookedScheduler(Scheduler):
    """Dask's scheduler with no HTTP port, and with hooks to override in place of its internals."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.handlers["scatter"] = self._scatter_when_ready

    def serve_http(self, routes: list[Any]) -> None:
        """Hook: called in place of opening a port, which anyone on the network could use."""

    async def before_scatter(self, comm: Comm) -> bool:
        """Hook: returns whether to go on."""
        return True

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
        return await self.scatter(**arguments) if await self.before_scatter(comm) else NO_ANSWER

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


def fail_task(
    scheduler: Scheduler, task: TaskState, worker: WorkerState, why: str, stimulus_id: str
) -> None:
    """End a task that is on this worker, and all that depend on it, with a `killed` error."""
    consequences = scheduler.transition(
        task.key,
        "erred",
        exception=dumps(killed(task, worker, why)),
        exception_text=why,
        cause=task.key,
        worker=worker.address,
        stimulus_id=stimulus_id,
    )
    scheduler.transitions(consequences, stimulus_id)


def add_worker_plugin(scheduler: Scheduler, name: str, plugin: WorkerPlugin) -> Awaitable[object]:
    """Workers that join from now on get it. Await the result to give it to the present ones."""
    pickled = scheduler.worker_plugins[name] = dumps(plugin)
    order = {"op": "plugin-add", "plugin": pickled, "name": name}
    return scheduler.broadcast(msg=order, on_error="ignore")


def tell_client(scheduler: Scheduler, client: str, message: Message, peer: int) -> None:
    scheduler.client_send(client, with_op(message, peer))


def print_on_client(scheduler: Scheduler, client: str, text: str, *, stderr: bool) -> None:
    """Any Client shows this event, which is what `distributed.print` sends to all of them."""
    shown = {"args": (text,), "end": "", "file": 2 if stderr else 1}
    scheduler.client_send(client, {"op": "event", "topic": "print", "event": (time.time(), shown)})

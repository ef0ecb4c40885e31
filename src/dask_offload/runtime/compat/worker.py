"""The internals of Dask's worker and nanny that ours use. Runs in those, and with `debug=True`."""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Executor
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from distributed import Client, Nanny, Worker
from distributed.core import Status, error_message
from distributed.worker import WORKER_ANY_RUNNING
from distributed.worker_state_machine import (
    GatherDepFailureEvent,
    GatherDepNetworkFailureEvent,
    GatherDepSuccessEvent,
    SecedeEvent,
    UnpauseEvent,
)
from tornado.ioloop import PeriodicCallback

from ..protocol.jobs import Paused, Withheld, Withhold
from ..protocol.wire import Message, with_op
from .messaging import hurry

_ROOM_SECONDS = 0.02

_last_logged: ContextVar[BaseException | None] = ContextVar("offload_logged", default=None)


def _note_logged_error(record: logging.LogRecord) -> bool:
    """Why a fetch failed is told only to the log."""
    if record.exc_info:
        _last_logged.set(record.exc_info[1])
    return True


class HookedWorker(Worker):
    """Dask's worker with no HTTP port, and with a hook around each task."""

    _reader: tuple[str, Callable[[Any], Awaitable[dict[Any, object]]]] | None = None
    _threads = 0  # with those that leases have
    _withheld: Withhold | None = None

    def around_task(
        self, key: Any, annotations: Mapping[str, Any] | None
    ) -> contextlib.AbstractContextManager[object]:
        """Hook: entered on the event loop. Dask copies context variables to the task's thread."""
        return contextlib.nullcontext()

    def on_fetch_error(self, key: Any, holder: str, error: BaseException) -> None:
        """Hook: that result could not be had from the worker at `holder`."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        """None: a worker would serve its metrics to anyone on the network."""

    async def execute(self, key: Any, *, stimulus_id: str) -> Any:
        task = self.state.tasks.get(key)
        with self.around_task(key, task.annotations if task else None):
            return await super().execute(key, stimulus_id=stimulus_id)

    async def gather_dep(
        self, worker: str, to_gather: Any, total_nbytes: int, *, stimulus_id: str
    ) -> Any:
        if self._reader and worker == self._reader[0]:
            data = await self._reader[1](to_gather)
            return GatherDepSuccessEvent(
                worker=worker, total_nbytes=total_nbytes, data=data, stimulus_id=stimulus_id
            )
        logging.getLogger("distributed.worker").addFilter(_note_logged_error)
        _last_logged.set(None)
        event = await super().gather_dep(worker, to_gather, total_nbytes, stimulus_id=stimulus_id)
        if isinstance(event, GatherDepFailureEvent | GatherDepNetworkFailureEvent):
            self.rpc.remove(worker)  # Dask would reuse a connection that is in mid-exchange
        if isinstance(event, GatherDepFailureEvent) and len(to_gather) > 1:
            data = {}  # one by one, or a bad result would take the others with it
            for key in list(to_gather):
                part = await self.gather_dep(worker, {key}, 0, stimulus_id=stimulus_id)
                data.update(part.data if isinstance(part, GatherDepSuccessEvent) else {})
            return GatherDepSuccessEvent(
                worker=worker, total_nbytes=total_nbytes, data=data, stimulus_id=stimulus_id
            )
        error = None
        if isinstance(event, GatherDepNetworkFailureEvent):
            error = _last_logged.get() or OSError("The connection failed.")
        elif isinstance(event, GatherDepFailureEvent):
            error = _last_logged.get() or RuntimeError(event.exception_text)
        if error is not None and self.status in WORKER_ANY_RUNNING:
            for key in to_gather:
                self.on_fetch_error(key, worker, error)
        return event

    def fetch_with(self, address: str, read: Callable[[Any], Awaitable[dict[Any, object]]]) -> None:
        """Have `read` get the results that the scheduler says are at that address."""
        self._reader = address, read

    def withhold(self, order: Withhold) -> None:
        """Start no task on what leases have, and answer once none runs on it."""
        state = self.state
        state.nthreads = (self._threads or state.nthreads) - order.cores
        self._threads = state.nthreads + order.cores
        left = Counter(state.total_resources)
        for needs in (order.resources, *(t.resource_restrictions for t in state.all_running_tasks)):
            left.subtract(needs)
        state.available_resources = {name: round(amount, 9) for name, amount in left.items()}
        if state.running and (state.ready or state.constrained):
            self.handle_stimulus(UnpauseEvent(stimulus_id=f"offload-lease-{time.time()}"))
        self._withheld = order
        self._answer_withhold(order)

    def _answer_withhold(self, order: Withhold) -> None:
        state = self.state
        if order.number is None or order is not self._withheld:
            return
        if len(state.executing) > state.nthreads or any(
            state.available_resources[name] < 0 for name in order.resources
        ):
            self.loop.call_later(_ROOM_SECONDS, self._answer_withhold, order)
            return
        self.tell_scheduler(Withheld(order.number, is_idle=not state.all_running_tasks))
        hurry(self.batched_stream)

    def run_tasks_in(self, make_executor: Callable[[int], Executor]) -> None:
        """`make_executor` gets the number of threads."""
        self.executors["default"] = make_executor(self.state.nthreads)

    def call_every(self, milliseconds: float, function: Callable[[], None]) -> None:
        """For as long as the worker runs. Call this before it starts."""
        self.periodic_callbacks[function.__name__] = PeriodicCallback(function, milliseconds)

    def tell_scheduler(self, message: Message) -> None:
        """On the connection that results are announced on, and in order with those."""
        self.batched_send(with_op(message))

    def stop_starting_tasks(self) -> Paused:
        """Let the running tasks finish, and say which others will now never start here."""
        self.status = Status.closing_gracefully
        waiting = ("waiting", "ready", "constrained")
        unstarted = [key for key, task in self.state.tasks.items() if task.state in waiting]
        return Paused(len(self.state.all_running_tasks), unstarted, self.state.executed_count > 0)

    @property
    def has_spilled(self) -> bool:
        return bool(getattr(self.data, "slow", None))

    def make_folders(self) -> None:
        """Make the worker's own folder anew, with the one that it spills to."""
        Path(self.local_directory, "storage").mkdir(parents=True, exist_ok=True)

    def blocked_tasks(self) -> set[Any]:
        """The keys of the running tasks that are waiting for a future."""
        frames = sys._current_frames()
        blocked = set()
        for thread, key in dict(self.active_threads).items():
            stack = traceback.walk_stack(frames[thread]) if thread in frames else ()
            modules = [frame.f_globals.get("__name__") for frame, _ in stack]
            if modules[:1] == ["threading"] and Client.__module__ in modules:
                blocked.add(key)
        return blocked

    def is_blocked(self) -> bool:
        """Whether every running task is waiting for a future."""
        running = {task.key for task in self.state.all_running_tasks}
        return running <= self.blocked_tasks()

    def free_threads(self) -> int:
        """Do for each blocked task what `secede` would. Returns for how many that was needed."""
        keys = {task.key for task in self.state.executing} & self.blocked_tasks()
        pool: Any = self.executors["default"]
        needed = max(self._threads, self.state.nthreads) + len(self.state.long_running) + len(keys)
        pool._max_workers = max(pool._max_workers, needed)
        for key in keys:
            stimulus = f"offload-secede-{time.time()}"
            self.handle_stimulus(SecedeEvent(key=key, compute_duration=1, stimulus_id=stimulus))
        return len(keys)


def as_failure(error: Exception, began: float) -> dict[str, Any]:
    """What Dask's wrapper of a task returns where that task has raised this error."""
    try:
        raise error
    except Exception:
        outcome: dict[str, Any] = {**error_message(error), "op": "task-erred"}
    outcome |= dict.fromkeys(("actual_exception", "actual-exception"), error)  # it was renamed
    return {**outcome, "start": began, "stop": time.time(), "thread": threading.get_ident()}


def errors_in(outcome: object) -> list[BaseException]:
    """What a task raised, given what Dask's wrapper of it returned in the worker's executor."""
    if isinstance(outcome, dict) and outcome.get("op") == "task-erred":
        return [each for each in outcome.values() if isinstance(each, BaseException)]
    return []


class HookedNanny(Nanny):
    """Dask's nanny, with hooks at the start and the end of its worker's process."""

    def around_start(self) -> contextlib.AbstractContextManager[object]:
        """Hook: entered for each start of the worker."""
        return contextlib.nullcontext()

    async def after_exit(self, exitcode: int | None) -> None:
        """Hook: the worker's process has ended, and Dask has not yet acted on that."""

    @property
    def is_pristine(self) -> bool:
        """It has not started a worker yet, and has run no code of the user's."""
        return self.process is None and not (self.plugins or self.preloads)

    @property
    def last_killed_for_memory(self) -> int:
        """The pid of the last worker that this nanny ended for being over its limit."""
        return self.memory_manager._last_terminated_pid

    async def instantiate(self) -> Any:
        with self.around_start():
            return await super().instantiate()

    async def _on_worker_exit(self, exitcode: int | None) -> None:
        await self.after_exit(exitcode)
        await super()._on_worker_exit(exitcode)

"""The internals of Dask's worker and nanny that ours use. Runs in those, and with `debug=True`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any

from distributed import Nanny, Worker
from distributed.core import Status
from distributed.diagnostics import nvml
from tornado.ioloop import PeriodicCallback

from ..protocol.jobs import Paused
from ..protocol.wire import Message, with_op


class HookedWorker(Worker):
    """Dask's worker with no HTTP port, and with a hook around each task."""

    def around_task(
        self, key: Any, annotations: Mapping[str, Any] | None
    ) -> contextlib.AbstractContextManager[object]:
        """Hook: entered on the event loop. Dask copies context variables to the task's thread."""
        return contextlib.nullcontext()

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        """None: a worker would serve its metrics to anyone on the network."""

    async def execute(self, key: Any, *, stimulus_id: str) -> Any:
        task = self.state.tasks.get(key)
        with self.around_task(key, task.annotations if task else None):
            return await super().execute(key, stimulus_id=stimulus_id)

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
        return Paused(len(self.state.all_running_tasks), unstarted)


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
        """It has not started a worker yet, and has run no code of the user's.

        Nor has its monitor started NVIDIA's library, which a fork cannot safely use.
        """
        return self.process is None and not (self.plugins or self.preloads or nvml.is_initialized())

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

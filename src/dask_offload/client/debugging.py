"""`connect(name, debug=True)`: a client whose scheduler and worker are in the user's own kernel."""

# mypy: allow-untyped-calls

from __future__ import annotations

import collections
import concurrent.futures
import contextlib
import functools
import logging
import pdb
import sys
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import Any

import distributed

from ..runtime.compat.helpers import LoopRunner, ThreadPoolExecutor
from ..runtime.compat.scheduler import HookedScheduler
from ..runtime.compat.worker import HookedWorker, errors_in
from ..runtime.network import LOOPBACK
from ..runtime.tasks import pickling
from . import notebook

_ERRORS_KEPT = 20


class _RecordingThreadPoolExecutor(ThreadPoolExecutor):  # Dask looks at the name
    """Dask pickles a task's error, which drops the frames that `%debug` needs."""

    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="dask-offload-debug")
        self.errors: collections.deque[tuple[BaseException, TracebackType | None]]
        self.errors = collections.deque(maxlen=_ERRORS_KEPT)

    def submit(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        future = super().submit(fn, *args, **kwargs)
        future.add_done_callback(self._record)
        return future

    def _record(self, future: concurrent.futures.Future[Any]) -> None:
        outcome = None if future.cancelled() or future.exception() else future.result()
        for error in errors_in(outcome):
            self.errors.appendleft((error, error.__traceback__))


def _stop_at_breakpoints() -> None:
    """ipykernel hands `breakpoint()` to debugpy, which ignores it unless its panel is in use."""
    hook = sys.breakpointhook
    if "debugpy" not in getattr(hook, "__name__", ""):
        return

    def stop(*args: Any, **kwargs: Any) -> Any:
        debugpy = sys.modules.get("debugpy")
        if debugpy and debugpy.is_client_connected():
            return hook(*args, **kwargs)
        return pdb.Pdb().set_trace(sys._getframe(1))

    sys.breakpointhook = stop


class _Anywhere(distributed.SchedulerPlugin):
    """A task that asks for a GPU, or for one of the real workers, runs here all the same."""

    def update_graph(self, scheduler: Any, *, tasks: list[Any], **_: Any) -> None:
        for task in (scheduler.tasks[key] for key in tasks):
            task.resource_restrictions = task.worker_restrictions = task.host_restrictions = None


class _Worker(HookedWorker):
    @contextlib.contextmanager
    def around_task(self, key: Any, annotations: Mapping[str, Any] | None) -> Iterator[None]:
        # So that output and the debugger's prompt go to the cell that is running.
        cells = notebook.cells()
        for variable, value in cells.context(cells.current).items():
            variable.set(value)
        yield


@functools.cache
def _loop_runner() -> LoopRunner:
    """Never stopped: ending a loop that had a worker on it can hang, and `close` then raises."""
    runner = LoopRunner()
    runner.start()
    return runner


class DebugCluster(distributed.SpecCluster):
    """Stands in for a real cluster: it accepts the same calls, and asks for no job."""

    def __init__(self, name: str) -> None:
        self.executor = _RecordingThreadPoolExecutor()
        security = distributed.Security.temporary()
        private = {"host": LOOPBACK, "protocol": "tls", "security": security, "dashboard": False}
        worker = {"nthreads": 1, "memory_limit": 0, "executor": self.executor}
        super().__init__(
            name=name,
            loop=_loop_runner().loop,
            security=security,
            scheduler={
                "cls": HookedScheduler,
                "options": {**private, "port": 0, "plugins": [_Anywhere()]},
            },
            workers={0: {"cls": _Worker, "options": {**private, **worker}}},
            silence_logs=logging.CRITICAL,
        )

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    scale = adapt = reload = stop = _do_nothing  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"{self.name}, for debugging: tasks run in this process, one at a time."

    def _repr_html_(self, cluster_status: object = None) -> None:
        return None

    def _ipython_display_(self, **kwargs: Any) -> None:
        print(repr(self))


class DebugClient(distributed.Client):
    """Runs tasks in this process, and raises their errors with the frames that `%debug` needs."""

    cluster: Any

    def __init__(self, name: str, **options: Any) -> None:
        pickling.keep_file_names()
        notebook.cells()
        _stop_at_breakpoints()
        # Its last words can come after the cluster has closed and given the logs back.
        logging.getLogger("distributed.core").setLevel(logging.WARNING)
        cluster = DebugCluster(name)
        self._errors = cluster.executor.errors
        super().__init__(cluster, **options)

    def sync(self, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return super().sync(*args, **kwargs)
        except Exception as copy:
            same = (each for each in list(self._errors) if repr(each[0]) == repr(copy))
            original, frames = next(same, (None, None))
            if original is None:
                raise
        raise original.with_traceback(frames)

    def wait_for_workers(self, n_workers: int, timeout: float | None = None) -> None:
        """The one worker is there already, and stands in for any number."""

    def close(self, *args: Any, **kwargs: Any) -> Any:
        closing = super().close(*args, **kwargs)
        if self.cluster is not None:
            self.cluster.close()
        return closing

"""`client.cluster`, which acts as Dask's own clusters do. Runs in the user's kernel or script."""

from __future__ import annotations

import asyncio
import contextlib
import math
import sys
from collections.abc import Coroutine, Generator, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from ..model.errors import OffloadError
from ..runtime.launch import mutual_tls
from .connecting import latest_clients, new_client, running_connection
from .handle import Handle
from .tracebacks import all_without_our_frames

if TYPE_CHECKING:
    import distributed
    from distributed.core import Status

_STATUSES = {"starting": "starting", "running": "running", "stopping": "closing"}


class _Finished(Coroutine[Any, Any, None]):
    """The result of a call that is over. It may be awaited, given to `asyncio.run`, or dropped."""

    def send(self, value: object) -> NoReturn:
        raise StopIteration

    def throw(self, error: Any, *_: Any) -> NoReturn:
        raise error

    def close(self) -> None:
        pass

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()

    def _ipython_display_(self) -> None:
        """A cell that ends with such a call shows nothing."""


@all_without_our_frames
class Cluster(Handle):
    """A handle on one cluster. Each attribute asks the server anew. Failures are `OffloadError`."""

    asynchronous = False

    @property
    def status(self) -> Status:
        """Its `state`, as Dask names it."""
        from distributed.core import Status

        from ..runtime.compat.client import is_clients_upkeep

        # A client asks on its event loop, which must not wait. "closed" makes one that has lost its
        # scheduler give up at once: each start has a new address and key.
        if is_clients_upkeep(sys._getframe(2)):  # past the wrapper that hides our frames
            return Status.closed
        try:
            return Status[_STATUSES.get(self.state, "closed")]
        except OffloadError:
            with contextlib.suppress(OffloadError):
                running_connection(self)  # it may have outlived its server
                return Status.running
        return Status.closed

    @property
    def scheduler_address(self) -> str:
        """Waits for a cluster that is starting, and raises for one that is stopped."""
        return running_connection(self).address

    @property
    def security(self) -> distributed.Security:
        connection = running_connection(self)
        return mutual_tls(connection.certificate, connection.key)

    @property
    def scheduler_info(self) -> dict[str, Any]:
        """What the scheduler says of itself and of each worker."""
        from distributed.core import Status

        from ..runtime.compat.client import identity

        if self.status in (Status.closing, Status.closed):
            return {"workers": {}}
        connection = running_connection(self)
        return identity(connection.address, mutual_tls(connection.certificate, connection.key))

    @property
    def observed(self) -> set[str]:
        """The names of the workers that have arrived."""
        return {worker["name"] for worker in self.scheduler_info["workers"].values()}

    @property
    def requested(self) -> set[str]:
        """The names of the workers of every job that is queued or runs."""
        info = self.info()
        pools = info.resolved.all_pools if info.resolved else {}
        jobs = (job for job in info.jobs if job.state in ("pending", "starting", "running"))
        return {f"{job.id}-{index}" for job in jobs for index in range(pools[job.pool].all_workers)}

    plan = requested

    def get_client(self) -> distributed.Client:
        """The current client if it is of this cluster, and otherwise what `connect` gives."""
        import distributed

        with contextlib.suppress(ValueError):  # there is none
            current: distributed.Client = distributed.Client.current()
            if current.cluster == self and current.status == "running":
                return current
        latest_clients[self.name] = new_client(self)
        return latest_clients[self.name]

    def wait_for_workers(self, n_workers: int, timeout: float | None = None) -> Any:
        """Waiting counts as work, so an adaptive cluster asks for the jobs."""
        running_connection(self)
        with new_client(self, set_as_default=False) as client:
            client.wait_for_workers(n_workers, timeout)
        return _Finished()  # an asynchronous client passes its own call on to this one

    def get_logs(
        self, cluster: bool = True, scheduler: bool = True, workers: bool | Iterable[str] = True
    ) -> dict[str, str]:
        """The ends of its logs. Each worker's, under its address, is that of its whole job."""
        from ..runtime.compat.helpers import Log, Logs

        texts = {"Cluster": repr(self)} if cluster else {}
        if scheduler:
            texts["Scheduler"] = self.logs("scheduler")
        if workers:
            present = self.scheduler_info["workers"]
            for address in present if workers is True else present.keys() & set(workers):
                texts[address] = self.logs(str(present[address]["name"]).rpartition("-")[0])
        return Logs({name: Log(text) for name, text in texts.items()})

    def close(self, timeout: float | None = None) -> Coroutine[Any, Any, None]:
        """`stop`. It has finished when it returns, so there is no need to await the result."""
        self._stop_within(math.inf if timeout is None else timeout)
        return _Finished()

    def __enter__(self) -> Cluster:
        """Start it if it is stopped, and wait for its scheduler."""
        if self.state not in ("starting", "running") and not self._began_here:
            self.start()
            self._began_here = True
        try:
            running_connection(self)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """Stop it only if this handle started it: other notebooks may be using any other."""
        try:
            if self._began_here:
                self.stop()
        except OffloadError as error:
            if error.status != 404:  # it was deleted within the block
                raise

    async def __aenter__(self) -> Cluster:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)

    def __await__(self) -> Generator[Any, None, Cluster]:
        yield from asyncio.to_thread(running_connection, self).__await__()
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cluster) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

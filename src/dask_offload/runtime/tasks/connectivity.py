"""Notice workers that have dialled the scheduler, but cannot be dialled. Runs in the scheduler.

Their tasks run, but no result can be fetched, and Dask says so only in its log.
"""

from __future__ import annotations

import asyncio
import os

from distributed import Scheduler, SchedulerPlugin
from distributed.comm.addressing import get_address_host_port

from ..jobs.job import job_id
from ..network import LOOPBACK
from ..protocol.server import Stall

_DIAL_SECONDS = 10


class Connectivity(SchedulerPlugin):
    """Dials each new worker on another host until that works, with a warning meanwhile."""

    name = "offload-reach"

    def __init__(self, scheduler: Scheduler) -> None:
        self._dials: dict[str, asyncio.Task[None]] = {}  # by the worker's address
        self._failures: dict[str, str] = {}
        scheduler.add_plugin(self)

    @property
    def notes(self) -> list[str]:
        return list(self._failures.values())[:1]

    def stalls(self, scheduler: Scheduler) -> list[Stall]:
        """The warning again, once there is a result that a cell may be waiting for."""
        workers = (
            (scheduler.workers.get(address), text) for address, text in self._failures.items()
        )
        return [Stall(job_id(w), text, needs_user=True) for w, text in workers if w and w.has_what]

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if worker in scheduler.workers and scheduler.workers[worker].host != LOOPBACK:
            job = job_id(scheduler.workers[worker])
            self._dials[worker] = asyncio.create_task(self._dial(worker, job))

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: object) -> None:
        if dial := self._dials.pop(worker, None):
            dial.cancel()
        self._failures.pop(worker, None)

    async def _dial(self, address: str, job: str) -> None:
        """No handshake, which a worker that is busy in C code would fail too."""
        while True:
            try:
                knock = asyncio.open_connection(*get_address_host_port(address))
                _, writer = await asyncio.wait_for(knock, _DIAL_SECONDS)
            except (OSError, asyncio.TimeoutError) as error:
                number = getattr(error, "errno", None)
                self._failures[address] = (
                    f"The scheduler cannot reach job {job} at {address} "
                    f"({os.strerror(number) if number else 'no answer'}), so results cannot be "
                    "fetched. Set interface to a network that Jupyter's host shares with the nodes."
                )
                await asyncio.sleep(_DIAL_SECONDS)
            else:
                writer.close()
                self._failures.pop(address, None)
                return

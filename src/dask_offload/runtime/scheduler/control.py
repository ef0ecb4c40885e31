"""The scheduler's side of its link to the server: reports out, orders and calls in.

Runs in the scheduler. The messages are in `protocol/server.py`, and the server's side is
`manager/link.py`.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import time

from ..compat.scheduler import longest_task
from ..jobs.base import JobScheduler
from ..jobs.job import Job
from ..jobs.state import DRAINS, RETIRED, Event, State
from ..protocol.jobs import TimeLeft
from ..protocol.server import (
    CALLS,
    CallError,
    CallResult,
    JobReport,
    Orders,
    PoolReport,
    Report,
    json_line,
)
from ..protocol.wire import Message, decode, encode

logger = logging.getLogger("distributed.offload")

_TICK = 0.1
_SLOWEST_TICK = 5
_TIME_SHARE = 0.02  # of the scheduler's time, at most, goes into reports
_NEWS_TIME_SHARE = 0.2  # and this much while jobs come and go
_REMEMBER_JOBS = 600


class Control:
    """Reports to the one server that looks after the cluster, and follows its orders."""

    def __init__(self, scheduler: JobScheduler, address: str) -> None:
        self._scheduler = scheduler
        self._address = address
        self._server: asyncio.StreamWriter | None = None
        self._sent = b""
        self._release_after: float = 0

    @property
    def has_server(self) -> bool:
        return self._server is not None

    def hang_up(self) -> None:
        if self._server:
            self._server.close()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Take orders from a server that has connected, in place of any earlier one."""
        self.hang_up()
        self._server, self._sent = writer, b""
        self._scheduler.news.set()
        try:
            with contextlib.suppress(OSError, asyncio.CancelledError):
                async for line in reader:
                    self._obey(decode(Orders, json.loads(line)))
        finally:
            writer.close()
            if self._server is writer:
                self._server = self._scheduler.orders = None

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one call, from any server on this host."""
        with contextlib.closing(writer), contextlib.suppress(OSError):
            operation, arguments = json.loads(await reader.readline())
            try:
                call = decode(CALLS[operation], arguments)
                answer: Message = CallResult(await self._scheduler.calls[type(call)](call))
            except Exception as error:
                logger.exception("The call %r failed", operation)
                answer = CallError(str(error) or repr(error))
            writer.write(json_line(encode(answer)))
            await writer.drain()

    def _obey(self, orders: Orders) -> None:
        self._scheduler.stop_after, self._release_after = orders.stop_after, orders.release_after
        self._scheduler.orders, self._scheduler.pools.orders = orders, orders.pools
        for job in self._scheduler.jobs.values():
            if (deadline := orders.deadlines.get(job.id, job.deadline)) != job.deadline:
                job.deadline = deadline
                job.tell(TimeLeft(None if deadline is None else deadline - time.time()))
            if job.id in orders.gone:
                job.take(Event.LEFT)
            else:
                self._scheduler.drains.look(job, is_unwanted=job.id in orders.drain)

    async def report_until_idle(self) -> None:
        """Send reports. Returns when the cluster has had no task for `stop_after`."""
        last_tick = time.time()
        while True:
            now, cpu = time.time(), time.thread_time()
            self._scheduler.news.clear()
            try:
                if not self._tick(now, now - last_tick):
                    return
                cost = time.thread_time() - cpu
            except Exception:
                logger.exception("A report failed")  # which is no reason to lose the work
                cost = _SLOWEST_TICK
            last_tick = now
            await self._rest(cost)

    async def _rest(self, cost: float) -> None:
        least = min(cost / _NEWS_TIME_SHARE, _SLOWEST_TICK)
        most = min(max(_TICK, cost / _TIME_SHARE), _SLOWEST_TICK)
        await asyncio.sleep(least)
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._scheduler.news.wait(), most - least)

    def _tick(self, now: float, elapsed: float) -> bool:
        """Returns whether to go on."""
        demand = self._scheduler.demand
        working = demand.measure(self._scheduler, can_get_jobs=self.has_server)
        self._mind_jobs(now, elapsed)
        if any(job.kernels_work for job in self._scheduler.jobs.values()):  # it asks for no job
            working, demand.last_work = True, now
        stops_at, stop_after = None, self._scheduler.stop_after
        if stop_after is not None and not working:
            stops_at = demand.last_work + stop_after
        self._send(stops_at)
        return stops_at is None or now <= stops_at

    def _mind_jobs(self, now: float, elapsed: float) -> None:
        scheduler = self._scheduler
        for job in list(scheduler.jobs.values()):
            if job.kernels_work or scheduler.work_on(job):
                job.busy_seconds += elapsed
            if job.left and now > job.left + _REMEMBER_JOBS:
                del scheduler.jobs[job.id]
            if scheduler.orders:  # again, since cells come and go
                scheduler.drains.look(job, is_unwanted=job.id in scheduler.orders.drain)
            elif job.is_held or job.state in RETIRED:  # nobody else would put it back to work
                scheduler.drains.look(job, is_unwanted=False)
        scheduler.leases.look()

    def _send(self, stops_at: float | None) -> None:
        if self._server is None or self._server.transport.get_write_buffer_size():
            return
        scheduler, demand = self._scheduler, self._scheduler.demand
        pools = {name: self._needs(name) for name in demand.by_pool}
        report = Report(
            address=self._address,
            workers=len(scheduler.workers),
            tasks=demand.tasks,
            results=sum(len(worker.has_what) for worker in scheduler.workers.values()),
            demand=demand.jobs,
            recent_demand=sum(pool.recent_demand for pool in pools.values()),
            pools=pools if scheduler.pools.are_several else {},
            unmet=sorted(demand.unmet)[:5],
            longest_task=round(max(longest_task(scheduler), demand.lease_seconds)),
            stops_at=stops_at,
            jobs={job.id: self._describe(job) for job in scheduler.jobs.values()},
            kernels=[kernel for job in scheduler.jobs.values() for kernel in job.kernels],
        )
        for reporter in scheduler.reporters:
            report = reporter(report)
        line = json_line(encode(report))
        if line != self._sent:
            self._server.write(line)
            self._sent = line

    def _needs(self, pool: str) -> PoolReport:
        demand, orders = self._scheduler.demand, self._scheduler.pools.orders.get(pool)
        release_after = orders.release_after if orders else self._release_after
        return PoolReport(demand.by_pool[pool], demand.peak(pool, release_after))

    def _describe(self, job: Job) -> JobReport:
        workers = self._scheduler.workers_of(job)
        own = set(workers)
        results = {t for worker in workers for t in worker.has_what if own >= (t.who_has or own)}
        return JobReport(
            pool=job.launch.pool,
            node=",".join(node.name for _, node in sorted(job.nodes.items())),
            deadline=job.deadline,
            left=job.left,
            workers=len(workers) if job.is_whole else 0,  # it has not started until then
            tasks=self._scheduler.work_on(job),
            busy_seconds=round(job.busy_seconds, 1),
            results=len(results),
            scattered=sum(task.run_spec is None for task in results),
            bytes=sum(task.get_nbytes() for task in results),
            spent=job.state in RETIRED,
            draining=job.state in DRAINS,
            stuck=job.is_held,
            hold=job.hold.why if job.hold else None,
            saving=job.is_saving,
            drained=job.state is State.GIVEN_BACK,
            silent=job.silent and not job.left,
            leases=len(job.leases),
            idle_workers=self._scheduler.idle_workers_of(job),
        )

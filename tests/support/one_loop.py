"""A real scheduler with real workers and clients, all in one event loop, with no socket.

Only the launchers are stand-ins: they note what they are asked for, and start no process.
"""

import asyncio
import contextlib
import itertools
import json
import pickle
import threading
import time
import types
from dataclasses import replace

import cloudpickle
import dask
from distributed import Client, get_worker
from distributed.comm import connect, inproc

from dask_offload.runtime.compat.dashboard import routes_deferred
from dask_offload.runtime.compat.scheduler import add_worker_plugin
from dask_offload.runtime.jobs.link import Link
from dask_offload.runtime.jobs.shares import supply_of
from dask_offload.runtime.launch import Launch
from dask_offload.runtime.pools import MAIN
from dask_offload.runtime.protocol import cells, jobs, server
from dask_offload.runtime.protocol.store import Place
from dask_offload.runtime.protocol.wire import decode, encode, with_op
from dask_offload.runtime.runs import dispatch
from dask_offload.runtime.runs.journal import JOURNAL_FILE, Journal
from dask_offload.runtime.scheduler import control
from dask_offload.runtime.scheduler.core import OffloadScheduler
from dask_offload.runtime.task import DEADLINE_FILE_VARIABLE
from dask_offload.runtime.tasks.keeper import Keeper
from dask_offload.runtime.tasks.stored_results import StoredResults
from dask_offload.runtime.worker import core as worker_core

_HASTE = 10
_PATIENCE = 60
_CONFIG = {"distributed.worker.profile.enabled": False, "distributed.scheduler.http.routes": []}
_PLAIN = {"local": True, "cores": 1, "workers": 1, "gpus": 0, "resources": {}, "tls": False}
_UNSET = ("memory", "walltime", "interface", "scheduler_interface", "ports", "stop_after")

_sleep = asyncio.sleep
_tasks = {}


def share_a_process(monkeypatch, folder):
    """Shorten the scheduler's pauses, and keep its parts from changing the whole process."""
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: _sleep(seconds / _HASTE))
    for module in (control, dispatch):
        monkeypatch.setattr(module, "_TICK", 0.025)
    monkeypatch.setattr(inproc.global_manager, "_ip", "127.0.0.1")
    monkeypatch.setenv(DEADLINE_FILE_VARIABLE, str(folder / "deadline"))
    monkeypatch.setattr(cloudpickle, "register_pickle_by_value", lambda _: None)
    for name in ("keep_file_names", "prepare_multiprocessing"):
        monkeypatch.setattr(worker_core.pickling, name, lambda: None)
    monkeypatch.setattr(worker_core.gpu_results, "prepare", lambda: None)
    capture = types.SimpleNamespace(running={}, enter=lambda _: None)
    monkeypatch.setattr(worker_core.task_output, "Capture", lambda: capture)
    monkeypatch.setattr(worker_core.JobWorker, "_send_imports", lambda _: None)


async def until(condition):
    """Returns the condition's value, once that is true."""
    __tracebackhide__ = True
    give_up = time.monotonic() + _PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, "It never came true"
        await _sleep(0.005)
    return value


async def settle():
    """Give the scheduler some turns in which to do what it must not."""
    for _ in range(4):
        await _sleep(0.02)


def _work(name):
    _tasks[name].ran_on.append(get_worker().name)
    _tasks[name].may_end.wait()
    return name


class Task:
    """A Dask task that runs until `finish`. `ran_on` has a worker's name for each start."""

    def __init__(self, client, name, **options):
        self.ran_on, self.may_end = [], threading.Event()
        _tasks[name] = self
        self.future = client.submit(_work, name, key=name, **options)

    async def finish(self):
        self.may_end.set()
        await until(self.future.done)


class Notebook:
    """Asks for leases as a notebook does. `heard` has what it was told since it last asked."""

    def __init__(self, client, session):
        self.client, self.session, self.heard = client, session, []
        for kind in (cells.KernelReady, cells.CellRefused, cells.KernelEnded):
            client._stream_handlers[kind.op] = lambda kind=kind, **fields: self.heard.append(
                decode(kind, fields)
            )

    def queue(self):
        self.heard.clear()
        asked = cells.QueueCell(self.session, f"{self.session}-cell", MAIN, None, None)
        self.client._send_to_scheduler(with_op(asked))

    async def hear(self, kind):
        return await until(lambda: next((m for m in self.heard if isinstance(m, kind)), None))

    async def begin_cell(self):
        """Returns the id of the job that it runs on."""
        self.queue()
        return (await self.hear(cells.KernelReady)).job

    def end_cell(self):
        self.client._send_to_scheduler(with_op(cells.EndCell(self.session)))


class Launcher:
    """One job. Its kernels leave when they may, and its runs last until `end_run`."""

    def __init__(self, job_id, link):
        self.id, self.link, self.workers = job_id, link, []
        self.kernels = {}  # their reports, by session
        self.signals = []
        self.started = []  # a run's id for each start
        self.devices = {}  # by run
        self.store_fault = asyncio.get_running_loop().create_future()
        self.running = {}  # by run and rank
        self.handlers = {
            cells.OpenKernel: self._open_kernel,
            cells.SaveKernels: self._save_kernels,
            server.SignalKernel: self.signals.append,
            jobs.StartRun: self._run,
            jobs.StopRun: self._stop,
            jobs.OpenMeeting: lambda order: jobs.Meeting(order.key, "127.0.0.1", 1),
            jobs.ServeMeeting: lambda _: asyncio.shield(self.store_fault),
            jobs.CloseMeeting: lambda _: None,
        }

    def report(self, session, **fields):
        """Say something new of that kernel."""
        self.kernels[session] = replace(self.kernels[session], **fields)
        self.link.tell(cells.KernelsChanged(list(self.kernels.values()), {}))

    def end_run(self, run, exit_code=0, rank=None, **more):
        self.running.pop((run, rank)).set_result(jobs.RunEnded(exit_code, **more))

    def _stop(self, order):
        for run, rank in [key for key in self.running if key[0] == order.run]:
            self.end_run(run, 143, rank)

    def _open_kernel(self, order):
        self.kernels[order.session] = server.KernelReport(order.session, self.id)
        return cells.KernelReady("", f"{self.id}-{order.share}", "", 0, "", self.id)

    def _save_kernels(self, order):
        for session, kernel in list(self.kernels.items()):
            if order.why or (order.leave and not (kernel.hold or kernel.busy)):
                del self.kernels[session]
                cause = cells.ended_since(order.why) if order.why else cells.GIVEN_BACK
                self.link.tell(cells.KernelEnded(session, "", cause, True))
        return list(self.kernels.values())

    def _run(self, order):
        run = json.loads(order.run)["id"]
        self.started.append(run)
        self.devices[run] = order.devices
        ending = asyncio.get_running_loop().create_future()
        self.running[run, order.rank and order.rank.rank] = ending
        return ending


class Cluster(contextlib.AsyncExitStack):
    """It also plays the server: `order` gives orders, and `report` is the scheduler's latest."""

    def __init__(self, folder, **shape):
        super().__init__()
        self.folder, self.store = folder / "start", folder / "store"
        self.journal = Journal(folder / JOURNAL_FILE)
        self.report = server.Report("")
        self._numbers = itertools.count(1)
        fields = dict.fromkeys(_UNSET) | _PLAIN | {"places": [Place(str(self.store), 2**30)]}
        self._launch = Launch(**fields | shape, sockets="", logs="", cancel_command=None)

    async def start(self):
        self.enter_context(dask.config.set(_CONFIG | {"temporary-directory": str(self.folder)}))
        with routes_deferred():
            self.scheduler = scheduler = OffloadScheduler(self._launch, protocol="inproc")
        await self.enter_async_context(scheduler)
        scheduler.keeper = Keeper(scheduler, scheduler.address, "test")
        await add_worker_plugin(scheduler, StoredResults.name, StoredResults(scheduler.address))
        self.dispatcher = dispatch.Dispatcher(scheduler, self.folder)
        reporter = control.Control(scheduler, scheduler.address)
        self._orders = asyncio.StreamReader()
        to_server = types.SimpleNamespace(
            write=lambda line: setattr(self, "report", decode(server.Report, json.loads(line))),
            transport=types.SimpleNamespace(get_write_buffer_size=lambda: 0),
            close=lambda: None,
        )
        self._keep_doing(reporter.serve(self._orders, to_server))
        self._keep_doing(reporter.report_until_idle())
        self._keep_doing(scheduler.keeper.run())
        self._keep_doing(self.dispatcher.run())
        self.client = await self._connect()

    async def __aexit__(self, *error):
        while _tasks:
            _tasks.popitem()[1].may_end.set()
        await super().__aexit__(*error)

    def _keep_doing(self, chore):
        task = asyncio.create_task(chore)
        self.callback(lambda: task.cancel() or task.result())  # which raises what it has raised

    async def _connect(self):
        client = Client(self.scheduler.address, asynchronous=True, set_as_default=False)
        return await self.enter_async_context(client)

    async def add_job(self):
        """Returns the launcher of its first node."""
        return await self.add_node(str(next(self._numbers)), 0)

    async def add_nodes(self):
        """Add a job, and return the launchers of all its nodes."""
        first = await self.add_job()
        return [first, *[await self.add_node(first.id, n) for n in range(1, self._launch.nodes)]]

    async def add_node(self, job_id, number):
        scheduler, launch = self.scheduler, self._launch
        job = Launcher(job_id, Link(await connect(scheduler.address)))
        job.link.tell(jobs.Join(job.id, f"node{number}", None, number=number))
        self._keep_doing(job.link.serve(job.handlers))
        await until(lambda: job.id in scheduler.jobs and number in self.known(job).nodes)
        for share in launch.shares_on(number):
            worker = worker_core.JobWorker(
                scheduler.address,
                name=f"{job.id}-{share}",
                nthreads=supply_of(launch, share).cores,
                resources=launch.resources,
                memory_limit=0,
                dashboard=False,
            )
            job.workers.append(await self.enter_async_context(worker))
            await until(lambda share=share: self._is_serving(job, share))
        return job

    def _is_serving(self, job, share):
        return self.scheduler.worker_of(self.known(job), share) in self.scheduler.running

    def known(self, job):
        """What the scheduler knows of that launcher's job."""
        return self.scheduler.jobs[job.id]

    async def reaches(self, job, state):
        await until(lambda: self.known(job).state is state)

    async def reported(self, job, field):
        """That field of the job's report, once it is true."""
        return await until(lambda: getattr(self.report.jobs.get(job.id), field, None))

    def order(self, drain=(), stop_after=None, **fields):
        orders = server.Orders(stop_after, 0, [job.id for job in drain], [], {}, **fields)
        self._orders.feed_data(server.json_line(encode(orders)))

    async def give_back(self, job):
        self.order(drain=[job])
        await self.reported(job, "drained")
        await until(lambda: not self.scheduler.workers_of(self.known(job)))

    async def release(self, job=None):
        return await self.scheduler.calls[server.Release](server.Release(job and job.id))

    async def notebook(self, session="a"):
        return Notebook(await self._connect(), session)

    async def running_task(self, name="task", **options):
        task = Task(self.client, name, **options)
        await until(lambda: task.ran_on)
        return task

    async def result(self, function, *arguments):
        """A future that is done, and has not been fetched."""
        future = self.client.submit(function, *arguments)
        await until(future.done)
        return future

    async def fetch(self, future):
        """Through a pickle, which a connection within one process leaves out."""
        return pickle.loads(pickle.dumps(await future))

    def stage(self, **fields):
        """Returns the run's id."""
        run = {"name": "run", "cwd": "/", "logs": str(self.folder), "command": ["true"]}
        return self.journal.stage([run | fields])[0].id

    def run(self, run_id):
        with self.journal.reading() as runs:
            return runs[run_id]

    async def run_is(self, run_id, state):
        await until(lambda: self.run(run_id).state == state)
        return self.run(run_id)

    def stored_files(self):
        return [path for path in self.store.glob("*/*") if path.name != "owner.json"]

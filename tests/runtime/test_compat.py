"""Each of distributed's internals that `runtime/compat` uses is still there, and still in use.

No cluster starts, so most of these read signatures and source. They also run on the lowest declared
version, in an environment with only distributed and pytest.
"""

import asyncio
import inspect
import pickle
import random
import re
import sys
from types import SimpleNamespace

import dask
import dask.blockwise
import dask.sizeof
import distributed.client
import distributed.comm.tcp
import distributed.core
import distributed.worker
import pytest
from dask.highlevelgraph import HighLevelGraph
from distributed import Client, KilledWorker, Nanny, Scheduler, Worker
from distributed.active_memory_manager import ActiveMemoryManagerExtension
from distributed.batched import BatchedSend
from distributed.core import Server, Status
from distributed.scheduler import SchedulerState, TaskPrefix, WorkerState
from distributed.shuffle import ShuffleSchedulerPlugin
from distributed.stealing import WorkStealing
from distributed.worker_memory import NannyMemoryManager, WorkerMemoryManager
from distributed.worker_state_machine import TaskState, TaskStateState
from distributed.worker_state_machine import WorkerState as StateMachine

from dask_offload.runtime import versions
from dask_offload.runtime.compat import (
    cells,
    client,
    dashboard,
    helpers,
    insides,
    layers,
    messaging,
    scheduler,
    worker,
)

HOOKED = [scheduler.HookedScheduler, worker.HookedWorker, worker.HookedNanny, client.HookedClient]

# Methods that we override, the arguments that we name, and a method of Dask's that calls each.
OVERRIDDEN = {
    (Scheduler, "start_http_server"): ("routes", "__init__"),
    (Scheduler, "stimulus_retry"): ("keys", "__init__"),
    (Scheduler, "handle_task_erred"): ("key stimulus_id", "__init__"),
    (Worker, "start_http_server"): ("", "start_unsafe"),
    (Worker, "execute"): ("key stimulus_id", "handle_stimulus"),
    (Worker, "gather_dep"): ("worker to_gather total_nbytes stimulus_id", "handle_stimulus"),
    (Nanny, "instantiate"): ("", "start_unsafe"),
    (Nanny, "_on_worker_exit"): ("exitcode", "_on_worker_exit_sync"),
    (Client, "_start"): ("", "start"),
    (Client, "_send_to_scheduler"): ("msg", "_graph_to_futures"),
    (Client, "_graph_to_futures"): ("resources", "submit"),
    (Client, "_close"): ("fast", "_handle_report"),
}

# Methods that we call, with the arguments that we give.
CALLED = [
    (Scheduler._reschedule, "key worker stimulus_id"),
    (Scheduler.handle_worker_status_change, "status worker stimulus_id"),
    (Scheduler.worker_send, "worker msg"),
    (Scheduler.client_send, "client msg"),
    (Scheduler.transition, "key finish stimulus_id"),
    (Scheduler.transitions, "recommendations stimulus_id"),
    (SchedulerState._transition_processing_erred, "worker cause exception exception_text"),
    (Scheduler.remove_worker, f"address stimulus_id {scheduler.EXPECTED}"),
    (Scheduler.update_graph, "client submitting_task annotations"),
    (Scheduler.broadcast, "msg on_error"),
    (Scheduler.add_replica, "ts ws"),
    (Scheduler.remove_replica, "ts ws"),
    (distributed.core.ConnectionPool.remove, "addr"),
    (Nanny.kill, "reason"),
    (Scheduler.bulk_schedule_unrunnable_after_adding_worker, "ws"),
    (Scheduler.stimulus_queue_slots_maybe_opened, "stimulus_id"),
    (Client._send_to_scheduler_safe, "msg"),
    (SchedulerState._transition, "key finish stimulus_id"),
    (Scheduler.send_all, "client_msgs worker_msgs"),
    (Scheduler.client_desires_keys, "keys client"),
    (ActiveMemoryManagerExtension._find_dropper, "ts candidates pending_drop"),
    (ActiveMemoryManagerExtension._find_recipient, "ts candidates pending_repl"),
    (WorkStealing.move_task_request, "ts victim thief"),
    (ShuffleSchedulerPlugin._calculate_worker_for, "spec"),
    (Scheduler.get_ncores_running, "workers"),
    (Scheduler.rebalance, "workers"),
    (Scheduler.replicate, "workers"),
    (HighLevelGraph.from_collections, "name layer dependencies"),
    (dask.blockwise.fuse_roots, "graph keys"),
    (helpers.serialize_bytelist, "x compression"),
    (helpers.deserialize_bytes, "b"),
    (helpers.dask_serialize.dispatch, "cls"),
    (Worker.plugin_add, "plugin name"),
    (Worker.handle_worker_status_change, "status stimulus_id"),
    (Worker.batched_send, "msg"),
    (WorkerState.clean, ""),
    (helpers.sync, "loop func"),
    (helpers.ThreadPoolExecutor.submit, "fn"),
    (helpers.LoopRunner.start, ""),
]

# Attributes that we read or change, by the class that sets them.
ATTRIBUTES = [
    (Server, "handlers stream_handlers periodic_callbacks rpc"),
    (SchedulerState, "aliases task_prefixes idle idle_task_count transition_counter"),
    (Scheduler, "worker_plugins http_application http_server stream_comms _TRANSITIONS_TABLE"),
    (TaskPrefix, "duration_average"),
    (Worker, "executors scheduler state active_threads"),
    (StateMachine, "tasks nthreads all_running_tasks executing long_running executed_count"),
    (StateMachine, "total_resources available_resources ready constrained waiting running"),
    (TaskState, "annotations state"),
    (Nanny, "process plugins preloads memory_manager scheduler"),
    (NannyMemoryManager, "_last_terminated_pid"),
    (Client, "_stream_handlers"),
]

# The names of Dask's own messages and their fields, and code that must still use them.
WORDS = [
    (Scheduler.__init__, '"client-desires-keys": '),
    (distributed.worker.get_data_from_worker, 'op="get_data"'),
    (distributed.worker.get_data_from_worker, 'await comm.write("OK")'),
    (distributed.client.default_client, "_get_global_client()"),
    (Scheduler.__init__, '"scatter": self.scatter'),
    (Scheduler.__init__, '"update-graph": self.update_graph'),
    (Scheduler.__init__, '"ncores": '),
    (Scheduler.__init__, '"ncores_running": self.get_ncores_running'),
    (Scheduler.__init__, '"rebalance": self.rebalance'),
    (Scheduler.__init__, '"replicate": self.replicate'),
    (SchedulerState.decide_worker_non_rootish, "self.valid_workers(ts)"),
    (SchedulerState._transition_waiting_processing, "self.decide_worker_non_rootish(ts)"),
    (SchedulerState._transition_waiting_processing, "decide_worker_rootish_queuing_disabled(ts)"),
    (SchedulerState.decide_worker_rootish_queuing_disabled, "self.idle else self.running"),
    (SchedulerState.decide_worker_rootish_queuing_enabled, "self.idle_task_count"),
    (SchedulerState.check_idle_saturated, "self.idle_task_count.add(ws)"),
    (WorkStealing.balance, "self.move_task_request(ts, victim, thief)"),
    (ShuffleSchedulerPlugin._calculate_worker_for, "list(barrier.worker_restrictions)"),
    (dask.blockwise._can_fuse_annotations, '"optimization.annotations.fuse"'),
    (Server.__init__, '"identity": self.identity'),
    (Client._heartbeat, "self.cluster.status"),
    (Client._handle_report, "self.cluster.status"),
    (Scheduler.add_client, 'extra={"client": client}'),
    (Scheduler.handle_worker, 'extra={"worker": worker}'),
    (Scheduler.add_worker, "self.worker_plugins"),
    (Scheduler.register_worker_plugin, '"plugin-add"'),
    (Worker.__init__, '"worker-status-change"'),
    (Worker.__init__, '"get_data": self.get_data'),
    (Worker.get_data, '{"status": "OK", "data": '),
    (Worker.get_metrics, '"outgoing_count"'),
    (Worker.gather_dep, "logger.exception("),
    (Worker._get_client, 'name="worker"'),
    (WorkerMemoryManager.__init__, 'local_directory, "storage"'),
    (Nanny.__init__, '"kill": self.kill'),
    (helpers.ThreadPoolExecutor, "< self._max_workers"),
    (distributed.comm.tcp.set_tcp_timeout, "TCP_USER_TIMEOUT"),
    (Client._graph_to_futures, '"op": "update-graph"'),
    (Client._handle_report, "self._stream_handlers[op]"),
    (Client.__init__, '"event": self._handle_event'),
    (Client, '"print": _handle_print'),
    (distributed.worker_state_machine.TaskErredMsg, "exception_text: str"),
    (distributed.worker_state_machine.TaskErredMsg, "startstops: "),
    (distributed.worker_state_machine, '"action": "compute"'),
    (Server._handle_comm, "result != Status.dont_reply"),
    (Server.handle_stream, "iscoroutinefunction(handler)"),
]


def label(value):
    return value if isinstance(value, str) else getattr(value, "__qualname__", value.__name__)


def takes(function, names):
    return set(names.split()) <= inspect.signature(function).parameters.keys()


@pytest.mark.parametrize(("owner", "name"), OVERRIDDEN, ids=label)
def test_dask_still_calls_a_method_that_we_override(owner, name):
    arguments, caller = OVERRIDDEN[owner, name]
    assert takes(getattr(owner, name), arguments)
    callers = [vars(base)[caller] for base in owner.__mro__[:-1] if caller in vars(base)]
    assert any(re.search(rf"self\.{name}\b", inspect.getsource(each)) for each in callers)
    (ours,) = (each for each in HOOKED if issubclass(each, owner))
    is_async = inspect.iscoroutinefunction
    assert is_async(getattr(ours, name)) == is_async(inspect.unwrap(getattr(owner, name)))


@pytest.mark.parametrize("ours", HOOKED, ids=label)
def test_we_override_nothing_else(ours):
    (owner,) = ours.__bases__
    shared = {name for name in vars(ours) if not name.startswith("__") and hasattr(owner, name)}
    assert shared - {"_abc_impl"} == {name for each, name in OVERRIDDEN if each is owner}


@pytest.mark.parametrize(("function", "arguments"), CALLED, ids=label)
def test_a_method_that_we_call_still_takes_our_arguments(function, arguments):
    assert takes(function, arguments)


@pytest.mark.parametrize(("owner", "names"), ATTRIBUTES, ids=label)
def test_the_attributes_that_we_use_are_still_there(owner, names):
    source = inspect.getsource(owner)
    for name in names.split():
        assert hasattr(owner, name) or re.search(rf"self\.{name}\b", source), name


@pytest.mark.parametrize(("code", "words"), WORDS, ids=label)
def test_dasks_messages_keep_their_names(code, words):
    assert words in inspect.getsource(code)


def test_a_handler_gets_the_connection_by_its_first_name():
    server = SimpleNamespace(handlers={})
    messaging.on_request(server, SimpleNamespace(op="ask"), print)
    assert distributed.core._expects_comm(server.handlers["ask"])


def test_a_client_shows_what_we_print(capsys):
    sent = []
    stand_in = SimpleNamespace(client_send=lambda _, message: sent.append(message))
    scheduler.print_on_client(stand_in, "client", "out", stderr=False)
    scheduler.print_on_client(stand_in, "client", "err", stderr=True)
    for message in sent:
        assert takes(Client._handle_event, " ".join(message.keys() - {"op"}))
        Client._default_event_handlers[message["topic"]](message["event"])
    assert capsys.readouterr() == ("out", "err")


def test_a_killed_tasks_error_travels_with_our_words():
    state = SimpleNamespace(clean=lambda: "worker")
    error = pickle.loads(helpers.dumps(scheduler.killed(SimpleNamespace(key="k"), state, "Why.")))
    assert isinstance(error, KilledWorker)
    assert (str(error), error.task, error.last_worker) == ("Why.", "k", "worker")


def test_the_states_that_we_name_exist():
    assert {"waiting", "ready", "constrained"} <= set(TaskStateState.__args__)
    assert {"closing", "closing_gracefully", "running", "stopped"} <= Status.__members__.keys()


def test_a_tasks_error_is_found_in_what_its_wrapper_returns():
    error = ValueError()

    def fail():
        raise error

    if hasattr(distributed.worker, "apply_function_simple"):
        outcome = distributed.worker.apply_function_simple(fail, (), {}, 0)
    else:
        outcome = distributed.worker._run_task_simple(lambda _: fail(), {}, 0)
    assert worker.errors_in(outcome) == [error]


def test_our_own_failure_of_a_task_has_the_shape_of_dasks():
    def fail(*_):
        raise ValueError

    if hasattr(distributed.worker, "apply_function_simple"):
        theirs = distributed.worker.apply_function_simple(fail, (), {}, 0)
    else:
        theirs = distributed.worker._run_task_simple(fail, {}, 0)
    assert theirs.keys() <= worker.as_failure(ValueError(), 0).keys()


def test_the_events_that_we_make_take_our_fields():
    worker.SecedeEvent(key="k", compute_duration=1, stimulus_id="s")
    worker.GatherDepSuccessEvent(worker="w", total_nbytes=0, data={}, stimulus_id="s")
    failed = worker.GatherDepFailureEvent.from_exception(
        ValueError("why"), worker="w", total_nbytes=0, stimulus_id="s"
    )
    assert "why" in failed.exception_text
    worker.UnpauseEvent(stimulus_id="s")


def test_dask_tells_a_pool_of_threads_by_its_name():
    assert '"ThreadPoolExecutor" in str(type(' in inspect.getsource(Worker.execute)
    assert '"default"' in inspect.getsource(Worker.execute)


def test_the_dashboards_routes_can_be_put_off_and_added_later():
    assert "distributed.http.proxy" in dask.config.get(dashboard._ROUTES)
    assert dashboard._ROUTES in inspect.getsource(Scheduler.__init__)
    application = dashboard.LazyApplication([], SimpleNamespace())
    assert application.applications == []
    application.add_application(application.without_bokeh(ImportError()))
    assert len(application.applications) == 1
    assert dashboard.get_handlers(SimpleNamespace(), ["distributed.http.health"], prefix="/")


def test_the_plots_can_be_attached():
    pytest.importorskip("bokeh")
    from distributed.dashboard.scheduler import applications, connect

    for plot in dashboard._FITTED:
        draw = applications[f"/individual-{plot}"]
        assert [*inspect.signature(draw).parameters][:3] == ["scheduler", "extra", "doc"]
    assert [*inspect.signature(connect).parameters][:3] == [
        "application",
        "http_server",
        "scheduler",
    ]


def test_the_helpers_answer_as_we_expect():
    assert helpers.MEMORY_LIMIT > 0
    assert {"python", "distributed"} <= helpers.get_versions()["packages"].keys()
    inspect.signature(helpers.get_ip).bind()


def test_dask_leaves_the_users_random_state_alone():
    cells.leave_random_alone()
    before = random.getstate()
    dask.sizeof.sizeof(list(range(100)))
    assert random.getstate() == before
    for name in cells._DRAWING:
        drawn_from = [getattr(each, "__self__", each) for each in vars(sys.modules[name]).values()]
        assert any(type(each) is random.Random and each.getstate() != before for each in drawn_from)


def test_a_hurried_stream_does_not_wait_for_its_interval():
    async def send_two():
        written = asyncio.Queue()

        async def write(messages, **_):
            await written.put(messages)
            return 0

        stream = BatchedSend(interval="1h")
        stream.start(SimpleNamespace(closed=lambda: False, write=write))
        stream.send("first")
        await written.get()
        stream.send("second")
        messaging.hurry(stream)
        return await asyncio.wait_for(written.get(), 60)

    assert asyncio.run(send_two()) == ["second"]
    assert "self.scheduler_comm = bcomm" in inspect.getsource(Client)
    assert "self.batched_stream = BatchedSend(" in inspect.getsource(Worker)
    assert "self.client_comms[client] = bcomm" in inspect.getsource(Scheduler)
    assert "self.stream_comms[address] = BatchedSend(" in inspect.getsource(Scheduler)


def test_a_start_refuses_only_a_distributed_whose_insides_have_moved(monkeypatch):
    assert insides.first_missing() is None
    monkeypatch.delattr(Scheduler, "worker_send")
    refusal = versions.why_too_new()
    assert "lacks distributed.scheduler.Scheduler.worker_send" in refusal
    assert refusal.endswith(f"'distributed<{distributed.__version__}'")


def test_dask_is_as_it_was_once_the_last_client_with_pools_has_closed():
    def now():
        config = repr(dask.config.get("optimization"))
        return config, dask.blockwise.fuse_roots, vars(HighLevelGraph)["from_collections"]

    for user in list(layers._users):  # clients that earlier tests have left open
        layers.release(user)
    before = now()
    for user in "ab":
        layers.keep_annotations(user, watch=True)
    layers.release("a")
    assert all(old != new for old, new in zip(before, now(), strict=True))
    layers.release("b")
    assert now() == before

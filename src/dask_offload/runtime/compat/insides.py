"""Whether the installed distributed still has the names that this folder relies on.

The scheduler asks as it starts. Only modules that it would import anyway are named here.
"""

from __future__ import annotations

import importlib
import inspect
import re

#: By module and class, within distributed. What this folder imports needs no entry.
_NEEDED = {
    ("scheduler", "Scheduler"): (
        "_TRANSITIONS_TABLE _reschedule _transition add_replica aliases "
        "bulk_schedule_unrunnable_after_adding_worker check_idle_saturated client_comms "
        "client_send decide_worker_non_rootish decide_worker_rootish_queuing_disabled "
        "get_ncores_running handle_task_erred handle_worker_status_change handlers idle "
        "idle_task_count remove_replica send_all start_http_server "
        "stimulus_queue_slots_maybe_opened stimulus_retry stream_comms stream_handlers "
        "task_prefixes transition transition_counter transitions valid_workers worker_plugins "
        "worker_send"
    ),
    ("worker", "Worker"): (
        "active_threads batched_send batched_stream execute executors gather_dep handle_stimulus "
        "periodic_callbacks start_http_server"
    ),
    ("nanny", "Nanny"): "_on_worker_exit instantiate memory_manager",
    ("client", "Client"): (
        "_close _graph_to_futures _send_to_scheduler _send_to_scheduler_safe _start "
        "_stream_handlers"
    ),
    ("client", None): "_get_global_client",
    ("active_memory_manager", "ActiveMemoryManagerExtension"): "_find_dropper _find_recipient",
    ("batched", "BatchedSend"): "next_deadline waker",
    ("shuffle", "ShuffleSchedulerPlugin"): "_calculate_worker_for",
    ("stealing", "WorkStealing"): "move_task_request",
    ("worker_memory", "NannyMemoryManager"): "_last_terminated_pid",
    ("worker_state_machine", "WorkerState"): (
        "all_running_tasks available_resources constrained executed_count long_running ready "
        "total_resources waiting"
    ),
}


def _has(owner: object, name: str) -> bool:
    """An instance's attribute counts where some `__init__` of the class names it."""
    if hasattr(owner, name):
        return True
    makers = (inspect.unwrap(base.__init__) for base in getattr(owner, "__mro__", ()))
    return any(name in each.__code__.co_names for each in makers if inspect.isfunction(each))


def first_missing() -> str | None:
    """The full name of something that has moved, if anything has."""
    try:
        from . import stored, worker  # noqa: F401

        modules = {name: importlib.import_module(f"distributed.{name}") for name, _ in _NEEDED}
    except ImportError as error:
        if not (error.name or "").startswith("distributed."):
            raise  # a broken installation, whose own error says more
        return ".".join([str(error.name), *re.findall(r"import name '(\w+)'", str(error))])
    for (module, cls), names in _NEEDED.items():
        owner: object = modules[module]
        path = f"distributed.{module}"
        if cls:
            owner, path = getattr(owner, cls, None), f"{path}.{cls}"
        for name in names.split():
            if not _has(owner, name):
                return f"{path}.{name}"
    return None

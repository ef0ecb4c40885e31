"""A cluster's message and warnings are true of the work that it has."""

from types import SimpleNamespace

import pytest

from dask_offload.manager.messages import headline, warnings
from dask_offload.manager.record import JobRecord
from dask_offload.model.runs import RunCounts
from dask_offload.model.spec import Fixed
from dask_offload.runtime.protocol.server import JobReport, Report
from support.records import new_record


def with_job(kernels=(), **seen):
    job = JobRecord(id="7", submitted=0, phase="running", deadline=60, expiring=True)
    jobs = {"7": JobReport(workers=2, **seen)}
    record = new_record(Fixed(jobs=1), jobs=[job])
    record.start.report = Report("", 2, seen["tasks"], jobs=jobs, kernels=list(kernels))
    return record


@pytest.mark.parametrize(
    ("tasks", "idle", "runs", "said"),
    [
        (0, 2, {}, "2 workers ready."),
        (0, 2, {"staged": 1}, "2 workers ready; 1 run staged."),
        (1, 1, {}, "1 of 2 workers busy with 1 task."),
        (1, 1, {"running": 1, "staged": 3}, "1 of 2 workers busy with 1 run; 3 more staged."),
        (5, 0, {"running": 1}, "2 workers busy with 1 run and 4 tasks."),
        (1, 2, {}, "2 workers idle; 1 task outstanding."),
    ],
)
def test_only_workers_that_have_work_are_called_busy(tasks, idle, runs, said):
    record = with_job(tasks=tasks, idle_workers=idle)
    record.start.jobs[0].expiring = False
    assert headline(record, [], RunCounts(**runs), 0)[0] == said


@pytest.mark.parametrize(
    ("tasks", "leases", "cells", "cost"),
    [
        (1, 0, 0, "running tasks will start over."),
        (1, 1, 1, "1 cell will be interrupted."),
        (3, 3, 1, "1 cell will be interrupted; 2 runs will be cut off."),
    ],
)
def test_only_tasks_are_said_to_start_over_at_the_walltime(tasks, leases, cells, cost):
    kernels = [SimpleNamespace(job="7", busy=True)] * cells
    (warning,) = warnings(with_job(kernels, tasks=tasks, leases=leases), 0)
    assert warning.endswith(f"take over: {cost}")

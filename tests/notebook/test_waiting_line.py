from datetime import datetime, timedelta, timezone

import pytest

from dask_offload.client.waiting_line import describe
from dask_offload.model.status import Cluster, Job

NOW = datetime(2030, 1, 1, 12, tzinfo=timezone.utc)


def cluster(message, jobs=()):
    return Cluster.model_construct(resolved=None, name="t4", message=message, jobs=list(jobs))


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("1 waiting. Job 11: It waits for t4 GPUs.", "its job waits for t4 GPUs"),
        ("2 running, 1 waiting. Job 7_1: Other jobs are ahead.", "other jobs are ahead"),
        ("1 waiting. Job 11: Slurm has not looked at it yet.", "Slurm has not looked at it yet"),
        ("1 waiting. Job 11: QoS lion limits you.", "QoS lion limits you"),
        ("Workers are starting.", "workers are starting"),
        ("1 worker ready.", "1 worker ready"),
    ],
)
def test_a_wait_is_one_plain_sentence(message, reason):
    assert describe(cluster(message), 240, NOW) == f"Waiting 4 min for t4: {reason}."


@pytest.mark.parametrize(("hours", "form"), [(2, "%H:%M"), (30, "%H:%M on %a %d %b")])
def test_slurms_estimate_ends_that_sentence(hours, form):
    start = NOW + timedelta(hours=hours)
    job = Job(id="1", state="pending", explanation="", submitted=NOW, estimated_start=start)
    assert describe(cluster("Job 1: It waits.", [job]), 5, NOW) == (
        f"Waiting 5 s for t4: its job waits; Slurm expects a start at {start.astimezone():{form}}."
    )

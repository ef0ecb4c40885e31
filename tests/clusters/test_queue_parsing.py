"""What sbatch and squeue print, including what sites add to it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.batch.jobs import JOB_ID
from dask_offload.batch.slurm.queue import QueuedJob, parse_queue, parse_submission


@pytest.mark.parametrize(
    ("stdout", "expected"),
    [
        ("77\n", ("77", None)),
        ("77;other\n", ("77", "other")),
        ("Submitted batch job 77 on cluster other\r\n", ("77", "other")),
        ("3 nodes of Stampede3 are down\n2026\n77\n-- thanks --\n", ("77", None)),
        ("Welcome to cluster 3\n", None),
    ],
)
def test_the_job_id_is_the_last_line_that_is_one(stdout, expected):
    assert parse_submission(stdout) == expected


def test_queue_lines_of_old_and_new_slurm():
    stdout = (
        "CLUSTER: other\n"
        "1|a|RUNNING|1-00:00:05|1700000000|cat1|0|None\n"
        "2_3|a|PENDING|30:00|N/A||0:0|ReqNodeNotAvail, UnavailableNodes:a|b\n"
        "4|a|FAILED|INVALID|1700000000|cat1|768|NonZeroExitCode\n"
        "5|a|FAILED|UNLIMITED|1700000000|n/a|0:9|JobLaunchFailure\n"
    )
    assert parse_queue(stdout) == [
        QueuedJob("1", "a", "RUNNING", 86405, 1.7e9, "cat1", 0, 0, "None"),
        QueuedJob(
            "2_3", "a", "PENDING", 1800, None, None, 0, 0, "ReqNodeNotAvail, UnavailableNodes:a|b"
        ),
        QueuedJob("4", "a", "FAILED", None, 1.7e9, "cat1", 3, 0, "NonZeroExitCode"),
        QueuedJob("5", "a", "FAILED", None, 1.7e9, None, 0, 9, "JobLaunchFailure", True),
    ]


@given(st.lists(st.text(st.sampled_from("0123456789|:_-\n a²"), max_size=12), max_size=12))
def test_a_strange_job_never_hides_ours(fields):
    jobs = parse_queue("|".join(fields) + "\n7|ours|RUNNING|5:00|1|n|0|None\n")
    assert (jobs[-1].id, jobs[-1].name) == ("7", "ours")
    assert all(JOB_ID.fullmatch(job.id) for job in jobs)


@given(st.text(), st.integers(1, 10**9))
def test_no_banner_changes_the_job_id(banner, job):
    assert parse_submission(f"{banner}\n{job}\n") == (str(job), None)

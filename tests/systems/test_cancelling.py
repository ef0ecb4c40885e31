"""A job counts as cancelled only once it is. Scripts stand in for the commands."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from dask_offload.batch.errors import BatchRefused
from dask_offload.batch.host import Host
from dask_offload.batch.jobs import Group
from dask_offload.batch.kinds import batch_system_of
from dask_offload.model.settings import Settings

BAD_STATE = "qdel: Request invalid for state of job 7.pbs1"
FINISHED = "qdel: Job has finished 8.pbs1"


def job(job_id, age=3600):
    known = {"phase": "pending", "reason": None, "deadline": None, "dismissed": False}
    return SimpleNamespace(id=job_id, submitted=time.time() - age, **known)


def group(*jobs):
    return Group("dask-a", "here", jobs, False, False)


def qstat(state, substate, name="dask-a"):
    lines = f"  Job_Name = {name}\n  job_state = {state}\n  substate = {substate}"
    return f"echo 'Job Id: 7.pbs1\n{lines}'"


@pytest.fixture
def connect(tmp_path):
    def to(kind, **scripts):
        for name, text in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\ncd '{tmp_path}'\n{text}\n")
            (tmp_path / name).chmod(0o755)
        site = Settings(commands={name: str(tmp_path / name) for name in scripts})
        return batch_system_of(kind).connect(site, Host(site))

    (tmp_path / "cancelled").touch()
    return to


@pytest.mark.parametrize("said", [BAD_STATE, f"{FINISHED}\n{BAD_STATE}"])
def test_a_pbs_job_whose_node_is_being_provisioned_is_not_taken_for_gone(connect, said):
    refuses = f"echo '{said}' >&2; exit 168"
    pbs = connect("pbs", qselect="echo 7.pbs1; echo 8.pbs1", qstat=qstat("R", 71), qdel=refuses)
    jobs = [job("7"), job("8")]
    with pytest.raises(BatchRefused, match="invalid for state"):
        asyncio.run(pbs.cancel(group(*jobs), jobs))


def test_the_same_refusal_of_a_job_that_is_ending_is_no_failure(connect):
    shows = f"if [ -s cancelled ]; then {qstat('E', 50)}; else {qstat('R', 42)}; fi"
    refuses = f"echo $* > cancelled; echo '{BAD_STATE}' >&2; exit 168"
    pbs = connect("pbs", qselect="echo 7.pbs1", qstat=shows, qdel=refuses)
    asyncio.run(pbs.cancel(group(job("7")), [job("7")]))


@pytest.mark.parametrize(("name", "cancelled"), [("dask-a", ["7"]), ("other", [])])
def test_a_pbs_job_that_was_moved_to_another_server_is_cancelled(
    connect, tmp_path, name, cancelled
):
    pbs = connect("pbs", qselect="", qstat=qstat("M", 94, name), qdel="echo $* > cancelled")
    asyncio.run(pbs.cancel(group(job("7")), [job("7")]))
    assert (tmp_path / "cancelled").read_text().split() == cancelled


def test_a_job_too_new_for_bjobs_is_still_there_and_is_cancelled(connect, tmp_path):
    answer = json.dumps({"JOBS": 0, "RECORDS": []})
    lsf = connect("lsf", bjobs=f"echo '{answer}'", bkill="echo $* > cancelled")
    jobs = [job("7"), job("8", age=0)]

    async def look_and_cancel():
        _, sightings = await lsf.look(group(*jobs), 0)
        await lsf.cancel(group(*jobs), jobs)
        return {job_id: seen.phase for job_id, seen in sightings.items()}

    assert asyncio.run(look_and_cancel()) == {"8": "pending"}
    assert (tmp_path / "cancelled").read_text() == "8\n"

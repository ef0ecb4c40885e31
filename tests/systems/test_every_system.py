"""What a job can meet, on each system. The fixture sees that none leaks or hits another's."""

import json
import subprocess

import pytest
from kinds import IDLE, QUEUES, job_of, on

from support.jupyter import SMALL, live, states
from support.waiting import wait_for

pytestmark = pytest.mark.slow


def ours(server):
    return [job.id for job in server.site.jobs() if job.name != "dask-a-00000000"]


@on("local", *QUEUES)
def test_a_job_starts_is_adopted_after_a_crash_and_is_replaced_once_cancelled(
    server, kind, tmp_path
):
    server.create("a", kind, jobs=1)
    (first,) = server.until_workers("a", 1)["jobs"]
    assert ours(server) == [first["id"]]
    server.until_saved("a")
    server.crash()
    server.start()
    cluster = server.until("a", lambda c: c["workers"] == 1 and not c["stale"], "the adoption")
    assert [job["id"] for job in live(cluster)] == ours(server) == [first["id"]]

    run = {"command": ["sh", "-c", "touch begun; exec sleep 600"], "cwd": str(tmp_path)}
    route = f"clusters/a/runs/{server.call('POST', 'clusters/a/runs', run)['id']}"
    wait_for((tmp_path / "begun").exists, "the run")
    server.site.cancel(first["id"])
    wait_for(lambda: server.call("GET", route)["state"] == "failed", "the run's end")
    assert server.call("GET", route)["cut_off"]

    def is_replaced(cluster):
        return cluster["workers"] == 1 and first["id"] not in [job["id"] for job in live(cluster)]

    cluster = server.until("a", is_replaced, "another job")
    # A Local job is no child of the server that has adopted it.
    said = "cause unknown" if kind == "local" else "cancelled from outside"
    assert said in job_of(cluster, first["id"])["explanation"]
    assert len(ours(server)) == 1


@on(*QUEUES)
def test_a_job_that_waits_says_why(server, kind):
    server.create("a", kind, jobs=2, gpu_type="T4", gpus=server.site.gpus, cores=4, **IDLE)

    def reasons(cluster):
        return [job["explanation"] or "" for job in cluster["jobs"] if job["state"] == "pending"]

    sign = "t4 GPUs to become free" if kind == "slurm" else f"{server.site.name} says: "
    cluster = server.until(
        "a", lambda c: [sign in each for each in reasons(c)] == [True], "a reason"
    )
    assert reasons(cluster)[0].startswith("It waits for ")


@on(*QUEUES)
def test_a_refusal_is_quoted(server, kind):
    spec = {"name": "a", "kind": kind, **SMALL, "scaling": {"mode": "fixed", "jobs": 1}}
    answer = server.request("POST", "clusters", {**spec, "directives": [server.site.bad_directive]})
    said = answer.text
    if answer.ok:  # the system has no dry run
        said = server.until("a", lambda c: "refused" in c["message"], "the refusal")["message"]
    assert f"{server.site.name} refused the job: " in said
    assert "nope" in said
    assert not ours(server)


@on("local", *QUEUES)
def test_a_job_that_fails_shows_its_code_and_its_log(server, kind):
    in_a_job = '[ "${DASK_OFFLOAD_STARTED-}" ]'
    server.create("a", kind, jobs=1, prologue=[f"! {in_a_job} || {{ echo no disk; exit 3; }}"])
    cluster = server.until("a", lambda c: "failed" in [j["state"] for j in c["jobs"]], "a failure")
    job = next(job for job in cluster["jobs"] if job["state"] == "failed")
    assert "exit code 3" in job["explanation"]
    assert "no disk" in job["log_tail"]


@on(*QUEUES)
def test_a_failed_listing_means_stale_and_not_gone(server, kind):
    (server.flags / "down").touch()
    server.create("a", kind, jobs=1, **IDLE)
    (job,) = live(server.until("a", lambda cluster: cluster["stale"], "a failed listing"))
    (server.flags / "down").unlink()
    cluster = server.until("a", lambda c: not c["stale"] and states(c) != ["pending"], "a listing")
    assert [each["id"] for each in cluster["jobs"]] == ours(server) == [job["id"]]


@on(*QUEUES)
def test_a_job_whose_submission_got_no_answer_is_found_and_not_doubled(server, kind):
    (server.flags / "lose").touch()
    server.create("a", kind, jobs=1, **IDLE)
    server.until("a", live, "the job to be found")
    assert not (server.flags / "lose").exists()
    wait_for(lambda: not server.record("a")["start"]["retry"]["unsure_since"], "its doubt to end")
    assert [job["id"] for job in server.get("a")["jobs"]] == ours(server)
    assert len(ours(server)) == 1


@on(*QUEUES)
def test_a_scheduler_that_is_left_alone_can_end_its_jobs(server, kind):
    server.create("a", kind, jobs=2, directives=[{"slurm": "-H", "lsf": "-H"}.get(kind, "-h")])
    cluster = server.until("a", lambda c: "hold" in c["message"] and len(live(c)) == 2, "two holds")
    assert states(cluster) == ["pending"] * 2
    launch = json.loads((server.folder("a") / "current" / "launch.json").read_text())
    held = set(ours(server))
    subprocess.run(launch["cancel_command"], env=server.env, check=True)
    wait_for(lambda: not held & {*ours(server)}, "the jobs to go")

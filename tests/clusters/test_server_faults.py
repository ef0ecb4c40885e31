"""Jupyter crashes, runs twice, or finds its records damaged."""

import json
import os
import resource
import shutil

import distributed
import psutil

import dask_offload
from support.jupyter import SMALL, live, states
from support.waiting import wait_for

LION = {"gpu_type": "a100", "qos": "lion"}


def test_work_survives_a_crash_and_the_next_server_adopts_every_job(start_jupyter, slurm):
    jupyter = start_jupyter()
    jupyter.create("a", "slurm", jobs=4, **LION)
    jupyter.create("here", "local")
    jupyter.until_workers("here", 1)
    before = jupyter.until("a", lambda c: states(c) == ["pending"] * 3 + ["running"], "its jobs")

    second = start_jupyter()
    listed = second.get("a")
    assert f"pid {jupyter.process.pid}" in listed["holder"]
    assert len(live(listed)) == 4
    for method, route in [("PATCH", ""), ("POST", "/stop"), ("DELETE", "")]:
        refused = second.request(method, f"clusters/a{route}", {})
        assert (refused.status_code, listed["holder"] in refused.json()["message"]) == (409, True)
    assert second.request("POST", "clusters/a/start").status_code == 202  # it runs already

    with dask_offload.connect("a") as client:
        gate = distributed.Event()
        future = client.submit(gate.wait)
        jupyter.crash()
        gate.set()
        assert future.result() is True

        adopted = second.until("a", lambda c: not c["holder"] and c["results"], "the adoption")
        assert [job["id"] for job in live(adopted)] == [job["id"] for job in live(before)]
        client.cluster.scale(jobs=2)
        wait_for(lambda: len(slurm.jobs()) == 2, "two jobs to go")
        assert future.result() is True
    assert second.until("here", lambda c: not c["holder"], "the adoption")["workers"] == 1
    second.delete_clusters()
    assert (slurm.jobs(), second.cluster_processes()) == ([], [])


def test_with_jupyter_gone_for_good_the_queue_empties_by_itself(start_jupyter, slurm):
    jupyter = start_jupyter()
    jupyter.create("idle", "slurm", jobs=2, stop_after="never", directives=["--begin=now+1hour"])
    jupyter.create("dead", "slurm", jobs=3, **LION)
    jupyter.until_workers("dead", 1)
    jupyter.until("idle", lambda c: c["state"] == "running" and len(live(c)) == 2, "its jobs")
    jupyter.until_saved("dead")
    scheduler = jupyter.scheduler("dead")
    with dask_offload.connect("idle") as client:
        # A task with no worker is work only while a server can ask for one. So the timer starts
        # with the crash, and cannot strike while the server would still do the cancelling.
        _waiting = client.submit(abs, -1)
        jupyter.until("idle", lambda c: c["tasks"], "the task to wait")
        jupyter.call("PATCH", "clusters/idle", {"stop_after": "1s"})
        jupyter.crash()
    scheduler.kill()
    wait_for(lambda: not slurm.jobs(), "the queue to empty")
    wait_for(lambda: not jupyter.cluster_processes(), "every process to end")

    jupyter.start()
    assert "stop_after" in jupyter.until_state("idle", "stopped")["message"]
    assert "scheduler died" in jupyter.until_state("dead", "failed")["message"]


def test_jobs_of_a_scheduler_on_another_host_are_found_by_their_tag(start_jupyter, slurm):
    jupyter = start_jupyter()
    for name in ("dead", "alive"):
        jupyter.create(name, "slurm", jobs=2, directives=["--begin=now+1hour"])
        jupyter.until(name, lambda c: c["state"] == "running" and len(live(c)) == 2, "its jobs")
        jupyter.until_saved(name)
    stranger = slurm.run("sbatch", "--parsable", "--hold", "-Jdask-dead", "--wrap=true").strip()
    scheduler = jupyter.scheduler("dead")
    jupyter.crash()
    scheduler.kill()
    wait_for(lambda: not jupyter.cluster_processes("dead"), "the scheduler to die")
    os.utime(jupyter.folder("dead") / "current" / "heartbeat", (0, 0))
    for name in ("dead", "alive"):
        record = jupyter.record(name)
        record["start"].update(host="login2", jobs=[])  # as if it died before noting them
        (jupyter.folder(name) / "record.json").write_text(json.dumps(record))

    jupyter.start()
    assert "login2" in jupyter.until_state("dead", "failed")["message"]
    assert len(slurm.jobs()) == 3
    refused = jupyter.request("PATCH", "clusters/alive", {"stop_after": "2h"})
    assert (refused.status_code, "login2" in refused.json()["message"]) == (409, True)
    dask_offload.connect("alive").close()

    jupyter.call("POST", "clusters/alive/stop")
    jupyter.until_state("alive", "stopped")
    assert [job.id for job in slurm.jobs()] == [stranger]
    wait_for(lambda: not jupyter.cluster_processes(), "the far scheduler to notice")


def test_a_bad_record_is_kept_and_named_while_the_others_load(jupyter):
    jupyter.create("good", "local", jobs=0)
    jupyter.call("POST", "clusters/good/stop")
    jupyter.until_state("good", "stopped")
    text = (jupyter.folder("good") / "record.json").read_text()
    damaged = {
        "half": (text[: len(text) // 2], "cannot be read"),
        "edited": (text.replace('"good"', '"edited"').replace('"1g"', '"1"'), "spec.memory"),
        "copied": (text, "the record of good"),
        "newer": (json.dumps({"format": 2, "anything": 1}), "A newer dask-offload"),
    }
    for name, (content, _) in damaged.items():
        jupyter.folder(name).mkdir()
        (jupyter.folder(name) / "record.json").write_text(content)
    try:
        listed = {cluster["name"]: cluster for cluster in jupyter.call("GET", "clusters")}
        assert listed["good"]["state"] == "stopped"
        for name, (content, cause) in damaged.items():
            path = jupyter.folder(name) / "record.json"
            assert listed[name]["state"] == "failed"
            assert str(path) in listed[name]["message"]
            assert cause in listed[name]["message"]
            assert jupyter.request("POST", f"clusters/{name}/start").status_code == 409
            assert jupyter.request("POST", "clusters", {"name": name}).status_code == 409
            assert path.read_text() == content
        assert jupyter.request("DELETE", "clusters/half").status_code == 204
        assert jupyter.request("DELETE", "clusters/newer").status_code == 409
    finally:
        shutil.rmtree(jupyter.folder("newer"))


def test_a_full_disk_refuses_changes_loses_nothing_and_still_lets_it_stop(start_jupyter, slurm):
    jupyter = start_jupyter()
    jupyter.create("a", "slurm", jobs=1, directives=["--begin=now+1hour"])
    jupyter.until("a", lambda c: c["state"] == "running" and live(c), "its job")
    # Writes past 100 bytes now fail part of the way through, as they do on a full disk.
    psutil.Process(jupyter.process.pid).rlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))

    for method, route, body in [
        ("PATCH", "clusters/a", {"stop_after": "2h"}),
        ("POST", "clusters", {"name": "b", "kind": "local", **SMALL}),
    ]:
        refused = jupyter.request(method, route, body)
        assert (refused.status_code, "too large" in refused.json()["message"]) == (503, True)
    assert [cluster["spec"] for cluster in jupyter.call("GET", "clusters")] == [
        jupyter.record("a")["spec"]
    ]

    jupyter.call("POST", "clusters/a/stop")
    wait_for(lambda: not slurm.jobs() and not jupyter.cluster_processes(), "everything to end")
    jupyter.until_state("a", "stopped")
    assert jupyter.record("a")["spec"]["name"] == "a"

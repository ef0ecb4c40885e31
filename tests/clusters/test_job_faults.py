"""Jobs that fail, are lost or cannot be asked about."""

import os
import subprocess
import sys

import distributed
import psutil
import pytest

import dask_offload
from support.jupyter import live, states
from support.slurm_spy import SlurmSpy
from support.waiting import wait_for

QUEUED = {"directives": ["--begin=now+1hour"]}


def only_in_jobs(line):
    return [f'if [ -n "$SLURM_JOB_ID" ]; then {line}; fi']


def test_jobs_that_cannot_start_are_tried_three_times_and_explained(jupyter, slurm):
    def fail_in_jobs(name, line, **fields):
        jupyter.create(name, "slurm", jobs=1, prologue=only_in_jobs(line), **fields)

    fail_in_jobs("prologue", "echo no module cuda; exit 1")
    fail_in_jobs("python", "PY=/no/python", env={"PY": sys.executable}, python="$PY")
    jupyter.create("interface", "slurm", jobs=1, interface="ib7", scheduler_interface="lo")
    expected = {
        "prologue": (1, "no module cuda"),
        "python": (127, "/no/python"),
        "interface": (1, "no network interface 'ib7' with an IPv4 address. It has: "),
    }
    for name, (code, said) in expected.items():
        cluster = jupyter.until_state(name, "failed")
        assert [(job["state"], job["exit_code"]) for job in cluster["jobs"]] == [
            ("failed", code)
        ] * 3
        assert all(said in job["log_tail"] for job in cluster["jobs"])
        assert f"exit code {code}" in cluster["message"]
        assert said in cluster["message"]
        assert (
            said in jupyter.call("GET", f"clusters/{name}/logs/{cluster['jobs'][0]['id']}")["text"]
        )
    assert slurm.jobs() == []


def test_a_wrong_python_fails_the_cluster_at_once(jupyter, slurm):
    jupyter.create("a", "slurm", jobs=1, python="/no/python", **QUEUED)
    cluster = jupyter.until_state("a", "failed")
    assert "exit code 127" in cluster["message"]
    assert "/no/python" in cluster["log_tail"]
    assert slurm.jobs() == []


def test_a_lost_job_is_replaced_and_the_reason_is_shown(jupyter, slurm):
    faults = {
        "cancelled from outside": lambda job: slurm.run("scancel", job["id"]),
        "node failed": lambda job: slurm.run(
            "scontrol", "update", f"NodeName={job['node']}", "State=DOWN", "Reason=test"
        ),
        "preempted": lambda job: slurm.preempt(job["id"]),
    }
    jupyter.create("a", "slurm", jobs=1, partition="BigCats")
    with dask_offload.connect("a") as client:
        gate = distributed.Event()
        survivor = client.submit(gate.wait)
        for explanation, fault in faults.items():
            (job,) = live(jupyter.until("a", lambda c: states(c) == ["running"], "a running job"))
            fault(job)
            cluster = jupyter.until(
                "a", lambda c, job=job: job["id"] not in [j["id"] for j in live(c)], "its end"
            )
            lost = next(each for each in cluster["jobs"] if each["id"] == job["id"])
            assert (lost["state"], explanation in lost["explanation"]) == ("failed", True)
        gate.set()
        assert survivor.result(timeout=90) is True
        blamed = client.run_on_scheduler(
            lambda dask_scheduler: [t.suspicious for t in dask_scheduler.tasks.values()]
        )
        assert blamed == [0]


@pytest.mark.parametrize("end", ["stop", "kill the launcher"])
def test_no_child_of_a_task_outlives_its_job(jupyter, end):
    detached = end == "stop"
    jupyter.create("a", "local")
    with dask_offload.connect("a") as client:
        child = psutil.Process(
            client.submit(
                lambda: subprocess.Popen(["sleep", "600"], start_new_session=detached).pid
            ).result()
        )
    (job,) = live(jupyter.get("a"))
    if detached:
        jupyter.call("POST", "clusters/a/stop")
    else:
        psutil.Process(int(job["id"])).kill()
        failed = jupyter.until("a", lambda c: c["jobs"][-1]["state"] == "failed", "the verdict")
        assert "SIGKILL" in failed["jobs"][-1]["explanation"]
    wait_for(lambda: child not in jupyter.cluster_processes("a"), "the child to end")


def test_a_frozen_controller_shows_as_stale_and_ends_in_the_wanted_jobs(start_jupyter, slurm):
    # Slurm's commands give up by themselves after 10 s. A slurm_timeout below that would also
    # strike a controller that is only slow. The server is our own, since it backs off for long.
    jupyter = start_jupyter()
    jupyter.create("up", "slurm", jobs=1, **QUEUED)
    jupyter.create("down", "slurm", jobs=2, **QUEUED)
    jupyter.until("up", lambda c: c["state"] == "running" and len(live(c)) == 1, "its job")
    jupyter.until("down", lambda c: c["state"] == "running" and len(live(c)) == 2, "its jobs")
    with slurm.frozen():
        jupyter.scale("up", 3)
        refused = jupyter.request("DELETE", "clusters/down")
        assert (refused.status_code, "out of reach" in refused.json()["message"]) == (503, True)
        assert jupyter.get("down")["state"] == "stopping"
        stale = jupyter.until("up", lambda c: c["stale"], "the card to be stale")
        assert "Slurm is not answering" in stale["message"]
        assert states(stale) == ["pending"]
    jupyter.until_state("down", "stopped")

    def is_in_line(cluster):
        """The submission that got no answer may land late, and is then one job too many."""
        ids = sorted(job["id"] for job in live(cluster))
        queued = sorted(job.id for job in slurm.jobs())
        return len(ids) == 3 and ids == queued and not cluster["stale"]

    jupyter.until("up", is_in_line, "three jobs, and no other in the queue")


def test_a_chatty_sbatch_wrapper_never_gets_another_job_cancelled(start_jupyter, slurm, tmp_path):
    other = slurm.run("sbatch", "--parsable", "--hold", "-o/dev/null", "--wrap=true").strip()
    wrapper = f"""case "$*" in *--test-only*) ;; *)
        echo "{other} nodes are down today"; echo "$($REAL "$@");sandbox"; exit;; esac"""
    spy = SlurmSpy(tmp_path, sbatch=wrapper)
    jupyter = start_jupyter(settings={"commands": spy.commands})
    jupyter.create("a", "slurm", jobs=1, **QUEUED)
    jupyter.until_state("a", "running")  # a scheduler that ends unheard runs a scancel of its own
    (job,) = live(jupyter.until("a", lambda c: c["jobs"] and c["jobs"][0]["reason"], "its reason"))
    assert {each.id for each in slurm.jobs()} == {other, job["id"]}
    jupyter.call("DELETE", "clusters/a")
    assert [each.id for each in slurm.jobs()] == [other]
    assert all("--clusters=sandbox" in call for call in spy.calls("scancel"))


def test_site_settings_and_a_clean_environment_reach_the_job(start_jupyter, slurm, tmp_path):
    inherited = {
        "SLURM_JOB_ID": "999999",
        "SLURM_MEM_PER_CPU": "100",
        "SLURM_CPU_BIND": "mask_cpu:0xf00",
        "SBATCH_TIMELIMIT": "5",
        "SQUEUE_PARTITION": "private",
        "CUDA_VISIBLE_DEVICES": "7",
        "JUPYTERHUB_API_TOKEN": "secret",
        "SITE_SECRET": "secret",
    }
    settings = {
        "launch_prefix": ["srun", "env", "PREFIXED=yes"],
        "shell": "/usr/bin/env -S FROM_SHELL=yes bash",
        "log_directory": str(tmp_path / "my 100%j logs"),
        "scheduler_ports": [29100, 29199],
        "drop_variables": ["SITE_*"],
        "tls": False,
    }
    jupyter = start_jupyter(env=inherited, settings=settings)
    jupyter.create("a", "slurm", jobs=1)
    with dask_offload.connect("a") as client:
        variables = client.submit(lambda: dict(os.environ)).result(timeout=90)
        assert "secret" not in client.run_on_scheduler(lambda: dict(os.environ)).values()
        assert client.scheduler.address.startswith("tcp://127.0.0.1:291")
    (job,) = slurm.jobs()
    assert not inherited.items() & variables.items()
    assert (variables["PREFIXED"], variables["FROM_SHELL"]) == ("yes", "yes")
    assert slurm.show_job(job.id)["TimeLimit"] == "00:30:00"
    assert "Start worker at" in (tmp_path / "my 100%j logs" / "a" / f"{job.id}.log").read_text()
    jupyter.call("DELETE", "clusters/a")
    wait_for(lambda: not jupyter.cluster_processes("a"), "its processes to end")

"""Jobs follow demand, and giving one back loses nothing."""

import concurrent.futures
import random

import distributed

import dask_offload
from support.jupyter import SMALL, live, states
from support.slurm_spy import SlurmSpy
from support.waiting import wait_for


def adaptive(maximum):
    return {"mode": "adaptive", "minimum": 0, "maximum": maximum}


def ids(cluster):
    return sorted(job["id"] for job in live(cluster))


def idle(cluster):
    return cluster["tasks"] == 0


def test_the_same_jobs_serve_every_cell_and_go_after_release_after(start_jupyter, slurm, tmp_path):
    spy = SlurmSpy(tmp_path)
    jupyter = start_jupyter(settings={"commands": spy.commands})
    jupyter.create("a", "slurm", scaling=adaptive(2))
    with dask_offload.connect("a") as client:
        for _ in range(5):
            gate = distributed.Event()
            cell = client.map(lambda _, gate=gate: gate.wait(), range(4), pure=False)
            jupyter.until("a", lambda c: (c["workers"], c["tasks"]) == (2, 4), "the cell to run")
            gate.set()
            assert client.gather(cell) == [True] * 4
            del cell
            jupyter.until("a", lambda c: idle(c) and not c["results"], "the pause between cells")
        assert (spy.submissions(), spy.count("scancel")) == (2, 0)

        before = ids(jupyter.get("a"))
        client.cluster.scale(jobs=2)
        client.cluster.adapt(maximum_jobs=2)
        assert client.submit(abs, -1).result() == 1
        assert ids(jupyter.get("a")) == before
        assert spy.submissions() == 2

        jupyter.call("PATCH", "clusters/a", {"release_after": "1s"})
        cluster = jupyter.until("a", lambda c: not live(c), "the idle jobs to be given back")
    assert slurm.jobs() == []
    assert (cluster["state"], [job["state"] for job in cluster["jobs"]]) == (
        "running",
        ["ended"] * 2,
    )
    usage = cluster["usage"]
    assert 0 < usage["idle_core_hours"] < usage["core_hours"]
    assert usage["gpu_hours"] == 0


def test_a_queued_job_keeps_its_place_while_work_waits(jupyter, slurm):
    blocker = slurm.run(
        "sbatch", "--parsable", "-pBigCats", "--gres=gpu:a100:2", "-o/dev/null", "--wrap=sleep 600"
    )
    wait_for(lambda: slurm.jobs()[0].state == "RUNNING", "the GPUs to be taken")
    options = {"gpu_type": "a100", "gpus": 2, "cores": 2, "release_after": "0s"}
    jupyter.create("a", "slurm", scaling=adaptive(1), **options)
    with dask_offload.connect("a") as client:
        futures = client.map(abs, range(-8, 0))
        waiting = jupyter.until(
            "a", lambda c: [job["reason"] for job in c["jobs"]] == ["Resources"], "a reason"
        )
        assert "waits for a100 GPUs" in waiting["message"]
        assert waiting["attention"] == "wait"
        slurm.run("scancel", blocker.strip())
        assert sum(client.gather(futures)) == 36
        assert [job["id"] for job in jupyter.get("a")["jobs"]] == ids(waiting)


def test_a_job_behind_a_qos_limit_says_so_and_is_the_first_to_go(jupyter, slurm):
    jupyter.create("a", "slurm", jobs=2, gpu_type="a100", qos="lion")
    cluster = jupyter.until(
        "a",
        lambda c: states(c) == ["pending", "running"] and "QoS lion" in c["message"],
        "one job to run and one to wait",
    )
    assert cluster["message"].startswith("1 running, 1 waiting.")
    (running,) = (job["id"] for job in cluster["jobs"] if job["state"] == "running")

    jupyter.scale("a", 1)
    cluster = jupyter.until("a", lambda c: len(live(c)) == 1, "a job to go")
    assert ids(cluster) == [job.id for job in slurm.jobs()] == [running]
    assert "failed" not in [job["state"] for job in cluster["jobs"]]


def test_scaling_down_keeps_scattered_data(jupyter, slurm):
    jupyter.create("a", "slurm", jobs=2)
    with dask_offload.connect("a") as client:
        client.wait_for_workers(2)
        items = client.scatter([bytes([n]) * 2**20 for n in range(10)])
        assert all(client.has_what().values())
        jupyter.until_workers("a", 2)  # or the server would take one of the jobs for empty
        client.cluster.scale(jobs=1)
        jupyter.until("a", lambda c: len(live(c)) == 1, "a job to go")
        assert [item[0] for item in client.gather(items)] == list(range(10))

        client.cluster.scale(jobs=0)
        cluster = jupyter.until("a", lambda c: not live(c), "the last job to go")
        assert (cluster["results"], cluster["stored"]["results"]) == (10, 10)
        assert client.gather(items)[9][0] == 9

        client.cluster.adapt(maximum_jobs=1)
        more = client.scatter("more")
        assert client.submit(len, items[0]).result() == 2**20
        again = jupyter.until("a", lambda c: idle(c) and c["workers"], "the task's end")
        jupyter.call("POST", f"clusters/a/jobs/{ids(again)[0]}/release")
        cluster = jupyter.until("a", lambda c: not live(c), "the job to be released")
        assert more.result() == "more"
    assert slurm.jobs() == []
    assert {job["state"] for job in cluster["jobs"]} == {"ended"}


def test_resources_count_towards_demand_unless_no_worker_can_have_them(jupyter, slurm):
    never_starts = ["--begin=now+1hour"]
    jupyter.create(
        "a", "slurm", cores=8, gpu_type="t4", scaling=adaptive(4), directives=never_starts
    )
    with dask_offload.connect("a") as client:
        impossible = client.submit(abs, -1, resources={"GPU": 2})
        cluster = jupyter.until("a", lambda c: "GPU=2" in c["message"], "the need to be reported")
        assert (cluster["attention"], cluster["jobs"]) == ("user", [])
        impossible.cancel()
        for options, cause in [
            ({"workers": ["4812-0"]}, "the name or host 4812-0"),
            ({"resources": {"GPU": "1"}}, "GPU='1' (not a number)"),
        ]:
            impossible = client.submit(abs, -1, pure=False, **options)
            cluster = jupyter.until("a", lambda c, cause=cause: cause in c["message"], cause)
            assert cluster["jobs"] == []
            impossible.cancel()

        futures = client.map(abs, range(3), resources={"GPU": 1})
        jupyter.until("a", lambda c: len(live(c)) == 3, "a job for each GPU")
        assert len(slurm.jobs()) == len(futures)


def test_a_submit_limit_keeps_what_fits_and_says_why(start_jupyter, slurm, tmp_path):
    spy = SlurmSpy(tmp_path)
    jupyter = start_jupyter(settings={"commands": spy.commands})
    queued = {"qos": "cheetah", "directives": ["--begin=now+1hour"]}
    jupyter.create("a", "slurm", jobs=12, **queued)
    cluster = jupyter.until("a", lambda c: "4 more jobs cannot" in c["message"], "an explanation")
    assert "QoS cheetah lets you have 8" in cluster["message"]
    assert len(slurm.jobs()) == 8

    # Another cluster cannot know that the first has taken the room, so Slurm has to refuse it.
    jupyter.scale("a", 7)
    wait_for(lambda: len(slurm.jobs()) == 7, "a job to go")
    jupyter.create("b", "slurm", jobs=3, **queued)
    jupyter.until("b", lambda c: "2 more jobs cannot" in c["message"], "an explanation")
    submissions = spy.submissions()
    jupyter.call("DELETE", "clusters/a")
    jupyter.call("DELETE", "clusters/b")
    assert spy.submissions() == submissions
    assert slurm.jobs() == []


def test_stop_after_is_announced_and_then_strikes(jupyter, slurm):
    def let_pass(seconds, dask_scheduler):
        """A timer that was short enough to wait for could run out between two polls."""
        dask_scheduler.demand.last_work -= seconds

    jupyter.create("a", "slurm", jobs=1, stop_after="1h")
    with dask_offload.connect("a") as client:
        result = client.submit(abs, -1)
        assert result.result() == 1
        calm = jupyter.until("a", lambda c: c["results"] and c["stops_in_seconds"], "the timer")
        assert calm["warnings"] == []
        client.run_on_scheduler(let_pass, 55 * 60)
        warned = jupyter.until("a", lambda c: c["warnings"], "the announcement")
        assert "1 result will be lost" in warned["warnings"][0]
        assert warned["stops_in_seconds"] <= 5 * 60
        jupyter.call("PATCH", "clusters/a", {"stop_after": "10s"})
        assert "10 s without a task" in jupyter.until_state("a", "stopped")["message"]
    assert slurm.jobs() == []


def test_twenty_requests_at_once_leave_exactly_the_jobs_of_the_final_spec(jupyter, slurm):
    def fixed(jobs):
        return {"scaling": {"mode": "fixed", "jobs": jobs}}

    spec = {"name": "a", "kind": "slurm", **SMALL, "directives": ["--begin=now+1hour"]}
    calls = [("POST", "clusters", {**spec, **fixed(jobs)}) for jobs in range(1, 6)]
    calls += [("PATCH", "clusters/a", fixed(jobs)) for jobs in range(1, 9)]
    calls += [("POST", f"clusters/a/{action}", None) for action in ["stop"] * 3 + ["start"] * 4]
    random.Random(1).shuffle(calls)
    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        codes = [r.status_code for r in pool.map(lambda call: jupyter.request(*call), calls)]
    assert codes.count(201) == 1
    assert set(codes) <= {200, 201, 202, 404, 409}

    def settled(cluster):
        wanted = {"running": cluster["spec"]["scaling"]["jobs"], "stopped": 0}.get(cluster["state"])
        return len(live(cluster)) == wanted and ids(cluster) == sorted(j.id for j in slurm.jobs())

    jupyter.until("a", settled, "the queue to match the spec")
    jupyter.call("POST", "clusters/a/start")
    jupyter.until("a", lambda c: c["state"] == "running" and settled(c), "the same once started")


def test_many_jobs_are_one_array_unless_the_site_refuses_it(start_jupyter, slurm, tmp_path):
    bar = tmp_path / "no-arrays"
    refuse = f'case "$*" in *--array*) test -e {bar} && echo No arrays here >&2 && exit 1;; esac'
    spy = SlurmSpy(tmp_path, sbatch=refuse)
    jupyter = start_jupyter(settings={"commands": spy.commands})

    def queued():
        return sorted(slurm.run("squeue", "-rho%i").split())

    jupyter.create("a", "slurm", jobs=200, gpu_type="a100", qos="lion")
    cluster = jupyter.until("a", lambda c: c["workers"] and "QoS lion" in c["message"], "a job")
    assert cluster["message"].startswith("1 running, 199 waiting.")
    assert ids(cluster) == queued()
    assert "Start worker" in dask_offload.Cluster("a").logs(cluster["jobs"][0]["id"])
    jupyter.scale("a", 150)
    jupyter.until("a", lambda c: len(live(c)) == 150 and ids(c) == queued(), "50 jobs to go")
    dask_offload.Cluster("a").stop()
    assert (queued(), spy.submissions(), spy.count("scancel")) == ([], 1, 2)

    bar.touch()
    jupyter.create("b", "slurm", jobs=11, directives=["--begin=now+1hour"])
    cluster = jupyter.until("b", lambda c: len(live(c)) == 11, "single jobs")
    assert ids(cluster) == queued()
    assert all(job.isdigit() for job in ids(cluster))

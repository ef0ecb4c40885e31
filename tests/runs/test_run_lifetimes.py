"""Runs outlast Jupyter and their scheduler, bring their own jobs, and are never run twice."""

import psutil
from run_support import GATED, Runs, most_at_once

from dask_offload.runtime.runs.journal import Journal
from support.jupyter import live, states
from support.waiting import wait_for

ON_DEMAND = {"mode": "adaptive", "minimum": 0, "maximum": 2}


def test_ten_runs_on_ten_workers_all_overlap_and_a_stop_cuts_off_the_next(jupyter, tmp_path):
    jupyter.create("a", "local", cores=10, workers_per_job=10, memory="10g")
    runs = Runs(jupyter, "a", tmp_path)
    (tmp_path / "go.sh").write_text(f'trap "" TERM; echo kept > "$0.out"; {GATED[2]}')
    ten, eleventh = runs.stage(times=10), runs.stage("bash", "go.sh", snapshot=True)
    runs.until_started(*ten)
    jupyter.until_workers("a", 10)
    assert runs.get(eleventh)["message"] == "It waits for a worker with a core free."
    runs.let_go(*ten)
    assert most_at_once(runs.until("completed", *ten)) == 10

    runs.until_started(eleventh)
    jupyter.call("POST", "clusters/a/stop")
    jupyter.until_state("a", "stopped")
    assert (runs.get(eleventh)["state"], runs.get(eleventh)["cut_off"]) == ("failed", True)
    assert (tmp_path / "go.sh.out").read_text() == "kept\n"
    wait_for(lambda: not jupyter.cluster_processes("a"), "every process to end")


def test_runs_survive_kill_9_of_jupyter_and_of_the_scheduler(start_jupyter, tmp_path):
    jupyter = start_jupyter()
    jupyter.create("a", "local", cores=2, resources={"X": 1})
    runs = Runs(jupyter, "a", tmp_path)
    first, second = runs.stage(times=2)
    once, again, waiting = runs.stage(), runs.stage(retries=1), runs.stage()
    outgrown = runs.stage(resources={"X": 1})
    runs.until_started(first, second)

    jupyter.until_saved("a")
    jupyter.crash()
    runs.let_go(first, second)
    runs.until_started(once, again)
    jupyter.scheduler("a").kill()
    wait_for(lambda: not jupyter.cluster_processes("a"), "every process to end")

    runs.jupyter = jupyter = start_jupyter()
    jupyter.until_state("a", "failed")
    counts = jupyter.get("a")["runs"]  # one answer's runs are counted a moment before its state
    assert counts == {"staged": 3, "running": 0, "completed": 2, "failed": 1, "stopped": 0}
    assert runs.get(once)["message"] == "It was cut off: its cluster failed."

    runs.let_go()
    jupyter.call("PATCH", "clusters/a", {"resources": None, "workers_per_job": 1})
    jupyter.call("POST", "clusters/a/start", {"log_level": "debug"})
    runs.until("completed", again, waiting)
    assert sorted(runs.starts()) == [first, second, once, again, again, waiting]
    assert runs.until("failed", outgrown)[0]["message"].startswith("It needs X=1")
    for log in ("scheduler", jupyter.get("a")["jobs"][0]["id"]):
        assert "DEBUG" in jupyter.call("GET", f"clusters/a/logs/{log}")["text"]


def test_runs_bring_jobs_finish_on_a_drained_one_and_hold_off_stop_after(jupyter, slurm, tmp_path):
    jupyter.create("a", "slurm", scaling=ON_DEMAND)
    runs = Runs(jupyter, "a", tmp_path)
    first, second, third = runs.stage(times=3)
    runs.until_started(first, second)
    assert {runs.get(first)["job"], runs.get(second)["job"]} == {job.id for job in slurm.jobs()}
    jupyter.until_workers("a", 2)  # or the server would take one of the jobs for empty

    jupyter.call("PATCH", "clusters/a", {"stop_after": "1s", "scaling": ON_DEMAND | {"maximum": 1}})
    cluster = jupyter.until("a", lambda c: states(c) == ["draining", "running"], "a drain")
    (drained,) = (job["id"] for job in live(cluster) if job["state"] == "draining")
    (on_drained,) = (i for i in (first, second) if runs.get(i)["job"] == drained)
    runs.let_go(on_drained)
    runs.until("completed", on_drained)
    cluster = jupyter.until("a", lambda c: len(live(c)) == 1, "the drained job to go")
    assert (cluster["runs"]["staged"], cluster["stops_in_seconds"]) == (1, None)

    runs.let_go()
    assert jupyter.until_state("a", "stopped")["runs"]["completed"] == 3
    assert (sorted(runs.starts()), slurm.jobs()) == ([first, second, third], [])


def test_the_walltime_cuts_off_a_run_and_the_next_waits_for_a_job_with_time(jupyter, tmp_path):
    # Only the first job gets as far as its workers, so no successor is the reason for the drain.
    prologue = [f'test -z "$DASK_OFFLOAD_JOB" || mkdir {tmp_path}/first || exec sleep 600']
    jupyter.create("a", "local", walltime="40s", prologue=prologue, scaling=ON_DEMAND)
    precedent = {"name": "", "command": GATED, "cwd": str(tmp_path), "logs": ""}
    took_long = {"state": "completed", "started": 0, "ended": 600}
    runs = Runs(jupyter, "a", tmp_path)
    first, second = runs.stage(times=2)
    runs.until_started(first)
    Journal(jupyter.folder("a") / "runs.jsonl").stage([precedent | took_long])
    (run,) = runs.until("failed", first)
    assert run["message"] == f"It was cut off: job {run['job']} reached its walltime."
    assert (run["cut_off"], runs.starts(), runs.get(second)["state"]) == (True, [first], "staged")
    assert (
        f"Job {run['job']} is retiring" in jupyter.call("GET", "clusters/a/logs/scheduler")["text"]
    )


def test_what_a_run_wrote_beside_its_script_outlives_a_job_that_slurm_kills(
    jupyter, slurm, tmp_path
):
    (tmp_path / "results.json").write_text("old")
    script = 'echo new > "$0.tmp"; mv "$0.tmp" "$(dirname "$0")/results.json"; '
    (tmp_path / "go.sh").write_text(script + GATED[2])
    jupyter.create("a", "slurm", scaling=ON_DEMAND)
    runs = Runs(jupyter, "a", tmp_path)
    runs.until_started(run_id := runs.stage("bash", "go.sh", snapshot=True))
    slurm.run("scancel", "--signal=KILL", runs.get(run_id)["job"])
    runs.until("failed", run_id)
    assert (tmp_path / "results.json").read_text() == "new\n"


def test_a_run_whose_launcher_dies_is_cut_off_with_its_tree_and_not_repeated(jupyter, tmp_path):
    jupyter.create("a", "local", cores=2, scaling=ON_DEMAND | {"maximum": 1})
    runs = Runs(jupyter, "a", tmp_path)
    script = "echo $$ > pid; echo $RUN_ID >> starts; exec sleep 600"
    once, repeated = runs.stage("sh", "-c", script), runs.stage(retries=1)
    runs.until_started(once, repeated)
    command = psutil.Process(int((tmp_path / "pid").read_text()))
    command.parent().parent().kill()
    (run,) = runs.until("failed", once)
    assert (run["cut_off"], run["message"]) == (True, f"It was cut off: job {run['job']} ended.")
    wait_for(lambda: runs.starts().count(repeated) == 2, "the second attempt")
    assert not command.is_running()
    runs.let_go()
    runs.until("completed", repeated)
    assert runs.starts().count(once) == 1

"""A sweep that keeps its code, and trainings that outlast their jobs, on real Slurm."""

import csv
import io
import json
import subprocess
import sys

import pytest
from run_support import Runs

import dask_offload
from support.jupyter import Jupyter
from support.side_by_side import side_by_side
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("experiments")

TRIAL = """
import sys, model
for step in range(3):
    print(f"step: {step} loss: {model.loss(float(sys.argv[1])) + 2 - step}")
"""
# It needs three jobs, however slow the machine: each but the last gets it one stage further.
TRAINING = """
import os, pathlib, signal, sys, time
how = sys.argv[1]
saved = pathlib.Path(f"{how}.checkpoint")
stage = int(saved.read_text()) if saved.exists() else 0

def save(*_):
    saved.write_text(str(stage + 1))

if how == "handler":
    signal.signal(signal.SIGUSR1, lambda *_: (save(), sys.exit(1)))
else:
    save()
if how == "obliging":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print("epoch", stage, "attempt", os.environ["RUN_ATTEMPT"], "job", os.environ["SLURM_JOB_ID"])
time.sleep(600 if stage < int(sys.argv[2]) else 0)
"""


def offload(jupyter, folder, *words):
    command = [sys.executable, "-m", "dask", "offload", *words]
    done = subprocess.run(command, cwd=folder, env=jupyter.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def train(jupyter, folder, how, last_stage, meanwhile=None, **spec):
    jupyter.create(how, "slurm", **spec)
    runs = Runs(jupyter, how, folder)
    run = runs.stage("python", "-c", TRAINING, how, str(last_stage), resume=True)
    if meanwhile:
        wait_for(lambda: runs.log(run), "the first attempt")
        meanwhile(runs.get(run)["job"])
    wait_for(lambda: runs.get(run)["state"] not in ("staged", "running"), "its end", timeout=400)
    jupyter.call("POST", f"clusters/{how}/stop")
    return runs.get(run), [
        line.split()[1::2] for line in runs.log(run).splitlines() if "job" in line
    ]


def with_a_handler(jupyter, folder):
    return train(jupyter, folder, "handler", 2, walltime="1m")


def without_a_handler(jupyter, folder):
    return train(jupyter, folder, "plain", 2, walltime="1m")


def sweep(jupyter, folder):
    jupyter.create("sweep", "slurm", jobs=0)
    (folder / "train.py").write_text(TRIAL)
    (folder / "model.py").write_text("def loss(lr): return abs(lr - 2)")
    flags = ["--stage", "--snapshot", "--set", "lr=[10,2,nan,0.5]"]
    staged = offload(jupyter, folder, "run", "sweep", *flags, "--", "python", "train.py", "{lr}")
    (folder / "model.py").write_text("def loss(lr): return -lr")
    jupyter.until_state("sweep", "running")
    offload(jupyter, folder, "keep", "sweep")
    is_kept = jupyter.get("sweep")["resolved"]["keep_running"]
    jupyter.call("PATCH", "clusters/sweep", {"scaling": {"mode": "fixed", "jobs": 1}})
    Runs(jupyter, "sweep", folder).until("completed", *"1234")
    jupyter.call("POST", "clusters/sweep/stop")
    jupyter.until_state("sweep", "stopped")
    table = offload(jupyter, folder, "runs", "sweep", "--compare", "--sort", "loss", "--csv")
    return {
        "warned": staged.stderr,
        "is_kept": is_kept,
        "cli": list(csv.DictReader(io.StringIO(table.stdout))),
        "python": dask_offload.Cluster("sweep").compare(sort="loss"),
        "panel": jupyter.call("GET", "clusters/sweep/compare?sort=loss")["rows"],
        "curve": jupyter.call("GET", "clusters/sweep/runs/2/metrics")["series"]["loss"],
        "listed": json.loads(offload(jupyter, folder, "runs", "sweep", "--json").stdout),
    }


@pytest.fixture(scope="module")
def outcome(slurm, tmp_path_factory):
    def preempted(jupyter, folder):
        return train(jupyter, folder, "obliging", 1, slurm.preempt, partition="HouseCats")

    scenarios = {
        each.__name__: each for each in (with_a_handler, without_a_handler, sweep, preempted)
    }
    with Jupyter(tmp_path_factory.mktemp("home")) as jupyter:
        for result in side_by_side(
            scenarios.values(), jupyter, slurm, tmp_path_factory.mktemp("work")
        ):
            yield lambda name, result=result: result(scenarios[name])


def test_a_sweep_runs_its_staged_code_and_every_view_ranks_it_alike(outcome):
    seen = outcome("sweep")
    for view in ("cli", "python", "panel"):
        ranked = [(row["id"], str(row["lr"]), str(row["loss"])) for row in seen[view]]
        best = [("2", "2", "0.0"), ("4", "0.5", "1.5"), ("1", "10", "8.0"), ("3", "nan", "nan")]
        assert ranked == best, view
    assert seen["curve"] == {"by": "step", "x": [0, 1, 2], "y": [2, 1, 0]}
    assert len({run["snapshot"] for run in seen["listed"]}) == 1
    assert seen["listed"][0]["metrics"] == {"step": 2, "loss": 8}
    assert (seen["warned"].count("lacks keep_running"), seen["is_kept"]) == (1, True)


@pytest.mark.parametrize(
    ("scenario", "jobs"), [("preempted", 2), ("with_a_handler", 3), ("without_a_handler", 3)]
)
def test_a_training_goes_on_from_its_checkpoint_in_each_next_job(outcome, scenario, jobs):
    run, lines = outcome(scenario)
    assert (run["state"], run["attempts"], run["retries"]) == ("completed", jobs, 0)
    assert [line[:2] for line in lines] == [[str(n), str(n + 1)] for n in range(jobs)]
    assert len({line[2] for line in lines}) == jobs

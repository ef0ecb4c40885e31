"""Whole clusters on homes that have no flock, lock one host only, or are read-only in jobs."""

import json
import os
import signal
import time

import nbformat
import pytest
from click.testing import CliRunner

from dask_offload.cli import offload
from support.file_systems import age_claims, on_host
from support.slurm_spy import SlurmSpy
from support.waiting import wait_for


def doctor(*words):
    report = json.loads(CliRunner().invoke(offload, ["doctor", "--json", *words]).stdout)
    return report["failed"], {each["step"]: each for each in report["steps"]}


def until_run_ends(jupyter, name, request):
    route = f"clusters/{name}/runs"
    route += "/" + jupyter.call("POST", route, request)["id"]
    wait_for(lambda: jupyter.call("GET", route)["ended"], "the run to end")
    return jupyter.call("GET", route)


def test_without_flock_clusters_runs_and_profiles_work(start_jupyter, tmp_path):
    jupyter = start_jupyter(env=on_host(tmp_path, "login1", "NERSC's homes"))
    jupyter.call("PUT", "profiles/gpu", {"gpus": 1})
    jupyter.create("a", "local", profile="gpu")
    assert until_run_ends(jupyter, "a", {"command": ["true"]})["state"] == "completed"
    jupyter.call("DELETE", "clusters/a")
    assert jupyter.call("GET", "clusters") == []


def test_on_gpfs_one_server_owns_a_cluster_and_a_replaced_one_stands_back(
    start_jupyter, slurm, tmp_path
):
    first, second = (start_jupyter(env=on_host(tmp_path, f"login{n}", "GPFS")) for n in (1, 2))
    first.create("a", "slurm", jobs=1, directives=["--hold"])
    first.until_saved("a")
    wait_for(slurm.jobs, "its job")
    refusal = second.request("POST", "clusters/a/stop")
    assert (refusal.status_code, "on login1" in refusal.text) == (409, True)

    first.process.send_signal(signal.SIGSTOP)
    paused = time.monotonic()
    try:
        age_claims(first.folder("a"), 121)
        second.call("POST", "clusters/a/stop")
        second.until_state("a", "stopped")
        second.call("POST", "clusters/a/start")
        second.until_state("a", "running")
        jobs = wait_for(slurm.jobs, "its new job")
        wait_for(lambda: time.monotonic() > paused + 3, "a pause that the first server can tell")
    finally:
        first.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "has taken over cluster a" in first.log(), "the first server to notice")
    first.shut_down()
    assert slurm.jobs() == jobs
    assert (second.record("a")["start"]["host"], second.get("a")["state"]) == ("login2", "running")
    assert (second.folder("a") / "current" / "scheduler.json").exists()


@pytest.fixture
def read_only_home(tmp_path):
    """Settings under which jobs find Jupyter's data folder and the notebooks mounted read-only.

    Slurm opens a log before any of the job runs, so one under the home is sent where none can be.
    """
    home = [tmp_path / "data", tmp_path / "notebooks"]
    moved = f"""for word; do shift; case "$word" in
        --output={home[0]}*) set -- "$@" --output=/proc/log;; *) set -- "$@" "$word";; esac; done"""
    mounts = "".join(f"mount --bind -o ro {folder} {folder} && " for folder in home)
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    (tmp_path / "in-job").write_text(f'{mounts}exec "$@"\n')
    return {
        "commands": SlurmSpy(tmp_path, sbatch=moved).commands,
        "launch_prefix": ["unshare", "--mount", *as_root, "sh", str(tmp_path / "in-job")],
    }


def test_a_home_that_is_read_only_in_jobs_names_the_one_setting_that_mends_it(
    start_jupyter, read_only_home, tmp_path, monkeypatch
):
    jupyter = start_jupyter(settings=read_only_home)
    jupyter.create("a", "slurm", jobs=1)
    jupyter.until("a", lambda cluster: "state_directory" in cluster["message"], "the card to tell")
    jupyter.call("DELETE", "clusters/a")
    failed, steps = doctor()
    assert failed == "worker connects"
    assert "c.DaskOffload.state_directory" in steps[failed]["mend"]
    jupyter.shut_down()

    scratch = tmp_path / "scratch"
    settings = {**read_only_home, "state_directory": "$SCRATCH/dask-offload"}
    jupyter = start_jupyter(settings=settings, env={"SCRATCH": str(scratch)})
    monkeypatch.chdir(jupyter.root)
    failed, steps = doctor()
    assert (failed, steps["shared folders"]["result"]) == (None, "ok")
    assert f"not write (Read-only file system), {jupyter.root}" in steps["shared folders"]["detail"]

    cells = [nbformat.v4.new_code_cell("print(6 * 7)")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), jupyter.root / "fit.ipynb")
    jupyter.create("a", "slurm")
    run = until_run_ends(jupyter, "a", {"file": "fit.ipynb"})
    assert run["state"] == "completed"
    assert run["output"].startswith(str(scratch)) and run["log_path"].startswith(str(scratch))
    assert nbformat.read(run["output"], as_version=4).cells[0].outputs[0].text == "42\n"

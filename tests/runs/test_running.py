"""Runs on one Local cluster, which all of these tests share."""

import json
import os
import sys
from pathlib import Path

import nbformat
import psutil
import pytest
from dask.utils import key_split
from run_support import Runs, most_at_once

import dask_offload
from support.jupyter import Jupyter
from support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("running")]

STAGED_FIELDS = ("command", "file", "cwd", "env", "resources", "gpus", "retries", "name")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("home")) as jupyter:
        jupyter.create("a", "local", cores=4, resources={"MEM": 100e9, "GPU0": 1, "GPU1": 1})
        jupyter.until_workers("a", 1)
        yield jupyter


@pytest.fixture
def runs(server, tmp_path):
    runs = Runs(server, "a", tmp_path)
    yield runs
    runs.let_go()
    server.until("a", lambda c: c["runs"]["staged"] == c["runs"]["running"] == 0, "no run")


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", server.env["JUPYTER_DATA_DIR"])
    monkeypatch.delenv("DASK_OFFLOAD_SOCKET", raising=False)
    with dask_offload.connect("a") as client:
        yield client


def test_a_run_gets_its_folder_variables_and_words_and_keeps_its_outcome(runs, tmp_path):
    program = (
        "import json, os, shutil, sys\n"
        "facts = [os.getcwd(), os.environ['RUN_ID'], os.environ['LR'], shutil.which('python')]\n"
        "print(json.dumps([*facts, *sys.argv[1:]]))\n"
        "sys.exit('oh no')"
    )
    words = ["$(touch hacked)", "a b", "", "ü"]
    run_id = runs.stage("python", "-c", program, *words, env={"LR": "$HOME"})
    (run,) = runs.until("failed", run_id)
    output, error = runs.log(run_id).splitlines()
    python = str(Path(sys.executable).with_name("python"))
    assert (json.loads(output), error) == (
        [str(tmp_path), run_id, "$HOME", python, *words],
        "oh no",
    )
    assert (run["exit_code"], run["cut_off"], run["attempts"]) == (1, False, 1)
    assert run["message"] == "It failed with exit code 1."
    assert run["staged"] < run["started"] < run["ended"]
    assert run["job"] == runs.jupyter.get("a")["jobs"][0]["id"]

    again = runs.jupyter.call("POST", runs.route, {field: run[field] for field in STAGED_FIELDS})
    assert [again[field] for field in STAGED_FIELDS] == [run[field] for field in STAGED_FIELDS]

    runs.jupyter.call("DELETE", f"{runs.route}/{run_id}")
    assert runs.jupyter.request("GET", f"{runs.route}/{run_id}").status_code == 404
    assert not Path(run["log_path"]).exists()


def test_a_failure_says_why_and_is_repeated_only_as_often_as_asked(runs):
    missing = runs.stage("no-such-program")
    killed = runs.stage("sh", "-c", "kill -9 $$")
    flaky = runs.stage("sh", "-c", "echo try; test -e tried || ! touch tried", retries=5)
    hopeless = runs.stage("false", retries=2)
    failed = runs.until("failed", missing, killed, hopeless)
    outcomes = [(run["exit_code"], run["attempts"], run["cut_off"]) for run in failed]
    assert outcomes == [(127, 1, False), (137, 1, False), (1, 3, False)]
    assert "No such file or directory: no-such-program" in runs.log(missing)
    assert "SIGKILL" in failed[1]["message"]
    runs.until("completed", flaky)
    assert runs.log(flaky) == "try\n\n--- Attempt 2 ---\ntry\n"


def test_a_long_log_can_be_followed_without_a_gap(runs):
    run_id = runs.stage("seq", "300000")
    runs.until("completed", run_id)
    text, offset = "", 0
    while (part := runs.jupyter.call("GET", f"{runs.route}/{run_id}/log?offset={offset}"))["text"]:
        text, offset = text + part["text"], part["end"]
    assert text.split() == [str(n) for n in range(1, 300001)]
    assert runs.log(run_id).endswith("300000\n")


def test_five_halves_of_the_memory_go_two_at_a_time_and_oldest_first(runs):
    ids = runs.stage(times=5, resources={"MEM": 50e9})
    for position, run_id in enumerate(ids):
        runs.until_started(*ids[: position + 2])
        assert sorted(runs.starts(), key=int) == ids[: position + 2]
        if position == 0:
            assert "MEM=5e+10" in runs.get(ids[2])["message"]
            busy = runs.jupyter.until("a", lambda c: c["tasks"] == 2, "a report of both")
            assert busy["message"] == "1 worker busy with 2 runs; 3 more staged."
        runs.let_go(run_id)
    assert most_at_once(runs.until("completed", *ids)) == 2


def test_runs_for_one_device_take_turns_and_do_not_hold_up_the_other_device(runs):
    first = runs.stage(times=3, resources={"GPU0": 1}, gpus=[0])
    other = runs.stage(resources={"GPU1": 1}, gpus=[1])
    assert (runs.devices(first[0]), runs.devices(other)) == ("0", "1")
    runs.let_go()
    assert most_at_once(runs.until("completed", *first)) == 1
    assert [runs.devices(run_id) for run_id in first] == ["0"] * 3


def test_wait_for_running_holds_staged_runs_until_the_running_have_ended(runs):
    running = runs.stage()
    runs.until_started(running)
    runs.jupyter.call("POST", "clusters/a/start", {"wait_for_running": True})
    held, dropped = runs.stage("true", times=2)
    assert runs.get(held)["message"] == "It waits for the runs that were running to end."
    assert runs.stop(dropped)["message"] == "It was stopped before it started."
    runs.stop(running)  # which takes the scheduler several rounds, in which it could start one
    assert runs.until("completed", held)[0]["started"] > runs.get(running)["ended"]
    assert runs.get(dropped)["attempts"] == 0


def test_stop_ends_the_whole_tree_even_what_detached_or_ignores_the_signal(runs, tmp_path):
    script = """
        (setsid sleep 600 & echo $! >> pids)
        (trap '' TERM; exec sleep 600) & echo $! >> pids
        trap 'echo saved; exit 0' TERM
        echo $$ >> pids; echo $RUN_ID >> starts; wait
    """
    run_id = runs.stage("bash", "-c", script, retries=3)
    runs.until_started(run_id)
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert [psutil.pid_exists(pid) for pid in pids] == [True] * 3
    runs.stop(run_id)
    (run,) = runs.until("stopped", run_id)
    assert [psutil.pid_exists(pid) for pid in pids] == [False] * 3
    assert (run["cut_off"], run["attempts"], runs.log(run_id)) == (False, 1, "saved\n")
    assert runs.stop(run_id) == run


def test_a_script_and_a_notebook_run_in_their_own_folder(runs, server):
    folder = server.root / "my work"
    folder.mkdir()
    (folder / "a.py").write_text("import os, sys; print(os.getcwd(), sys.executable)")
    (folder / "a.sh").write_text("pwd")
    sources = ["import os; print(os.getcwd())", "1 / 0", "print('unreached')"]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    metadata = {"kernelspec": {"name": "laptop-only", "display_name": "x", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), folder / "a.ipynb")
    original = (folder / "a.ipynb").read_bytes()

    files = [{"file": f"my work/a.{suffix}"} for suffix in ("py", "sh", "ipynb")]
    python, shell, notebook = (run["id"] for run in server.call("POST", runs.route, files))
    assert [run["name"] for run in runs.until("completed", python, shell)] == ["a.py", "a.sh"]
    assert (runs.log(python), runs.log(shell)) == (f"{folder} {sys.executable}\n", f"{folder}\n")
    (run,) = runs.until("failed", notebook)
    assert "ZeroDivisionError" in runs.log(notebook)
    printed, failed, unreached = nbformat.read(run["output"], 4).cells
    assert printed.outputs[0].text == f"{folder}\n"
    assert (failed.outputs[0].ename, unreached.outputs) == ("ZeroDivisionError", [])
    assert (folder / "a.ipynb").read_bytes() == original


def test_a_run_shows_on_the_dashboard_and_shares_resources_with_tasks(runs, client):
    def names():
        return {key_split(bar["key"]) for bar in client.get_task_stream()}

    names()
    run_id = runs.stage(name="train lr=0.1", resources={"GPU0": 1})
    runs.until_started(run_id, runs.stage(name="trial-3"))
    wait_for(lambda: {"train lr=0.1", "trial\N{NON-BREAKING HYPHEN}3"} <= names(), "their bars")
    task = client.submit(Path.exists, runs.folder / "go", resources={"GPU0": 1})
    runs.jupyter.until("a", lambda c: "2 runs and 1 task" in c["message"], "the task to wait")
    runs.let_go()
    assert task.result()


def test_a_param_of_any_size_reaches_its_run(runs):
    run_id = runs.stage("true", params={"seed": 2**64, "offset": -(10**40)})
    assert runs.until("completed", run_id)[0]["params"] == {"seed": 2**64, "offset": -(10**40)}


def test_a_run_whose_supervisor_is_killed_ends_before_its_retry_begins(runs, tmp_path):
    script = """
        for pid in $(cat pids 2>/dev/null); do ps -o stat= -p $pid | grep -v Z; done
        (setsid sleep 600 & echo $! >> pids)
        (env -i sleep 600 & echo $! >> pids)
        echo $$ >> pids; echo $PPID > supervisor; echo $RUN_ID >> starts; exec sleep 600
    """
    run_id = runs.stage("bash", "-c", script, retries=1)
    for attempt in (1, 2):
        wait_for(lambda: len(runs.starts()) == attempt, f"attempt {attempt}")  # noqa: B023
        psutil.Process(int((tmp_path / "supervisor").read_text())).kill()
    (run,) = runs.until("failed", run_id)
    assert runs.log(run_id) == "\n--- Attempt 2 ---\n"
    assert run["message"].startswith("It was cut off: the process that watched over it was killed.")


SAVES_AS_IT_ENDS = """
cd "$(dirname "$0")"; ls > "$OLDPWD/found-$RUN_ATTEMPT"
trap 'sleep 1; echo $RUN_ATTEMPT > new; mv new last.pt; exit 1' TERM
echo $PPID > "$OLDPWD/supervisor"; echo $RUN_ID >> "$OLDPWD/starts"; sleep 600 & wait
"""


def test_what_a_run_saves_as_it_is_cut_off_or_stopped_is_home_before_it_counts_as_ended(
    runs, tmp_path
):
    (tmp_path / "go.sh").write_text(SAVES_AS_IT_ENDS)
    run_id = runs.stage("bash", "go.sh", snapshot=True, retries=1)
    runs.until_started(run_id)
    psutil.Process(int((tmp_path / "supervisor").read_text())).terminate()
    wait_for(lambda: len(runs.starts()) == 2, "the second attempt")
    assert "last.pt" in (tmp_path / "found-2").read_text()
    runs.stop(run_id)
    runs.until("stopped", run_id)
    assert (tmp_path / "last.pt").read_text() == "2\n"


def test_a_run_outlives_its_worker_and_the_next_worker_leaves_it_its_share(runs, client):
    runs.until_started(run_id := runs.stage(resources={"GPU0": 1}))
    (worker,) = client.run(os.getpid).values()
    psutil.Process(worker).kill()
    task = client.submit(Path.exists, runs.folder / "go", resources={"GPU0": 1})
    assert client.submit(os.getpid, pure=False).result() != worker
    runs.let_go()
    assert (runs.until("completed", run_id)[0]["attempts"], task.result()) == (1, True)

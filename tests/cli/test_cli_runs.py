"""`run`, `runs` and `start --run-once`, on real clusters."""

import json
import signal
import sys

from dask_offload.cli import watch
from support.waiting import wait_for

# Ends only once as many runs as its argument says have begun, so they must overlap.
MEET = 'touch "met-$RUN_ID"; until [ $(ls met-* | wc -l) -ge $0 ]; do sleep 0.2; done'
UNTIL_GO = "echo waiting; until [ -e go ]; do sleep 0.1; done"


def listed(offload, line):
    return json.loads(offload(f"runs {line} --json").stdout)


def states(offload, line):
    return [run["state"] for run in listed(offload, line)]


def test_run_once_finishes_ten_runs_at_once_stops_and_answers_only_for_its_own(
    jupyter, offload, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    offload("create ten --kind local --cores 10 --workers-per-job 10 --memory 10g --no-wait")
    offload("stop ten")
    script = MEET + "; [ {n} != 7 ]"
    staged = offload(f"run ten --stage --set 'n={list(range(1, 11))}' -- sh -c", script, "10")
    assert staged.stdout == "Staged runs 1-10 on ten.\n"
    assert jupyter.get("ten")["state"] == "stopped"
    assert "Add --yes" in offload("delete ten", code=1).stderr

    result = offload("start ten --run-once", code=1)
    assert "Run 7 (sh n=7): It failed with exit code 1.\n" in result.stdout
    assert "10 runs: 9 completed, 1 failed." in result.stderr
    assert jupyter.get("ten")["state"] == "stopped"
    assert jupyter.cluster_processes("ten") == []

    jupyter.call("PATCH", "clusters/ten", {"cores": 1, "workers_per_job": 1})
    assert "no staged or running run" in offload("start ten --run-once").stderr
    # The first stages another, which is waited for too. Run 7's failure no longer counts.
    server = f"--env=JUPYTER_DATA_DIR={jupyter.env['JUPYTER_DATA_DIR']}"
    offload(f"run ten --stage {server} -- python -m dask offload run ten --stage -- true")
    runs = json.loads(offload("start ten --run-once --json").stdout)
    assert [(run["id"], run["state"]) for run in runs] == [("11", "completed"), ("12", "completed")]


def test_a_run_that_stages_another_as_it_ends_does_not_end_the_waiting(jupyter, monkeypatch):
    def ends_just_then(name, run_id, get_run=watch.get_run):
        jupyter.call("POST", "clusters/a/runs", {"command": ["true"]})
        jupyter.call("POST", f"clusters/a/runs/{run_id}/stop")
        return get_run(name, run_id)

    jupyter.create("a", "local", jobs=0)
    jupyter.call("POST", "clusters/a/runs", {"command": ["true"]})
    waiting = watch.Watch("a", watch.each_run("a"), after=1)
    monkeypatch.setattr(watch, "get_run", ends_just_then)
    assert ([run.id for run in waiting.look()], list(waiting.unfinished)) == (["1"], ["2"])


def test_run_once_gives_up_on_runs_that_can_never_start_and_keeps_them(jupyter, offload):
    offload("create none --kind local --scaling 0 --no-wait")
    offload("run none --stage -- true")
    result = offload("start none --run-once", code=1)
    assert "scaled to no jobs" in result.stderr
    assert jupyter.get("none")["state"] == "stopped"
    assert states(offload, "none") == ["staged"]


def test_runs_are_followed_left_held_stopped_and_deleted(
    jupyter, offload, spawn, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    offload("create c --kind local --cores 2 --resources MEM=10 --no-wait")

    # All of a long output arrives, byte for byte, and the run's code is the command's.
    program = "import sys; sys.stdout.buffer.write(b'x' * 300_000 + b'\\xff'); sys.exit(42)"
    result = offload("run c -- python -c", program, code=42)
    assert result.stdout_bytes == offload("runs c 1 --log").stdout_bytes == b"x" * 300_000 + b"\xff"

    text = "a b; touch ran $(touch ran) *"
    offload("run c --env V={v} --set", f"v=[{text},2]", "--", "printenv", "V")
    offload("run c --set", f"v={text}", "--", "printf", "<%s>", "--v={v}")
    assert offload("runs c 2 --log").stdout == f"{text}\n"
    assert offload("runs c 4 --log").stdout == f"<--v={text}>"
    assert not (tmp_path / "ran").exists()
    assert "Error: --resources: " in offload("run c --resources MEM=11 -- true", code=2).stderr

    following = spawn("run c -- sh -c", UNTIL_GO)
    assert following.stdout.readline() == "waiting\n"
    following.send_signal(signal.SIGINT)
    assert following.wait(60) == 130
    assert "dask offload runs c 5 --stop" in following.stderr.read()
    assert states(offload, "c 5") == ["running"]

    offload("start c --wait-for-running")
    offload("run c --no-wait -- sleep 600")
    assert "runs that were running" in offload("runs c 6").stdout
    (tmp_path / "go").touch()
    assert offload("runs c 5 --follow").stdout == "waiting\n"
    wait_for(lambda: states(offload, "c 6") == ["running"], "the held run to start")
    awaited, held = listed(offload, "c 5-6")
    assert awaited["ended"] <= held["started"]

    assert offload("runs c 1-6 --stop").stdout == "Stopped run 6.\n"
    assert offload("runs c --state completed --delete").stdout == "Deleted runs 2-5.\n"
    table = [line.split()[:2] for line in offload("runs c").stdout.splitlines()]
    assert table == [["ID", "STATE"], ["1", "failed"], ["6", "stopped"]]
    assert "no run '2'" in offload("runs c 2", code=1).stderr


def test_a_grid_too_big_for_one_request_is_staged_in_order(jupyter, offload):
    jupyter.create("big", "local", jobs=0)
    offload("stop big")
    values = list(range(1100))
    offload(f"run big --stage --set 'n={values}' --", sys.executable, "{n}", "x" * 1000)
    assert [int(run["command"][1]) for run in listed(offload, "big")] == values
    assert "the newest 50 of 1100" in offload("runs big").stderr
    offload("run big --stage -- true")
    assert offload("runs big --sweep 1 --stop").stdout == "Stopped runs 1-1100.\n"
    assert offload("runs big --sweep 1 --compare --csv").stdout.count("stopped") == 1100
    assert offload("runs big --sweep 1 --delete").stdout == "Deleted runs 1-1100.\n"
    assert "no sweep '1'" in offload("runs big --sweep 1", code=1).stderr
    assert states(offload, "big") == ["staged"]
    offload("delete big --yes")

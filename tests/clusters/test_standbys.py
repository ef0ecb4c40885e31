"""`check?warm=1` imports Dask ahead of a start, which must end up as any other start does."""

import contextlib
import os
import signal
import sys

import psutil
import pytest
from distributed import get_worker

import dask_offload
from dask_offload.batch import process
from dask_offload.manager import standbys
from dask_offload.manager.script import standby_script
from dask_offload.model.interpreter import Interpreter
from dask_offload.model.spec import Fixed
from support.jupyter import live
from support.records import new_record
from support.waiting import wait_for


def standbys_of(jupyter):
    """From the moment that their shells start."""
    found = []
    for child in psutil.Process(jupyter.process.pid).children():
        with contextlib.suppress(psutil.Error):
            if "standby.py" in " ".join(child.cmdline()):
                found.append(child)
    return found


def waiting(jupyter):
    """Those that have greeted the server, as they do before they import Dask. By role."""
    found = {}
    for child in standbys_of(jupyter):
        with contextlib.suppress(psutil.Error, IndexError):
            if any("_multiarray_umath" in each.path for each in child.memory_maps()):
                found[child.cmdline()[2]] = child
    return found


def warm(jupyter):
    jupyter.call("POST", "check?warm=1", {"kind": "local"})
    return wait_for(lambda: len(found := waiting(jupyter)) == 2 and found, "both standbys")


def describe_worker():
    names = ("DASK_OFFLOAD_CLUSTER", "OMP_NUM_THREADS", "PYTHONHASHSEED", "PATH")
    variables = {name: os.environ[name] for name in names}
    path = [entry for entry in sys.path if "dask-scratch" not in entry and "/start-" not in entry]
    return variables, path, get_worker().state.nthreads, hash("text")


def test_a_start_takes_the_standbys_over_and_is_like_any_other(jupyter):
    ready = warm(jupyter)
    assert warm(jupyter) == ready
    jupyter.create("a", "local", walltime="10m")
    with dask_offload.connect("a") as client:
        warmed = client.submit(describe_worker).result()
        assert 400 < client.submit(dask_offload.time_left).result() <= 600
        client.restart()
        assert client.submit(describe_worker).result() == warmed
    assert jupyter.scheduler("a") == ready["scheduler"]
    assert live(jupyter.get("a"))[0]["id"] == str(ready["job"].pid)
    assert set(ready.values()) <= set(jupyter.cluster_processes("a"))
    assert all(each.cmdline()[1].endswith("standby.py") for each in ready.values())
    for name, line in (("scheduler", "Scheduler at"), (ready["job"].pid, "Start worker at")):
        assert line in jupyter.call("GET", f"clusters/a/logs/{name}")["text"]

    jupyter.call("POST", "clusters/a/stop")
    jupyter.until_state("a", "stopped")
    assert not any(each.is_running() for each in ready.values())
    with dask_offload.connect("a") as client:
        assert client.submit(describe_worker).result() == warmed


@pytest.mark.parametrize(
    "typed", [{"prologue": ["touch x"]}, {"python": "touch x"}, {"env": {"BASH_ENV": "x"}}]
)
def test_nothing_that_is_typed_runs_before_the_start(jupyter, typed):
    assert jupyter.call("POST", "check?warm=1", {"kind": "local", **typed})["script"]
    assert standbys_of(jupyter) == []


def test_a_kernel_behind_a_wrapper_gets_no_standby():
    resolved = new_record(Fixed(jobs=1)).resolved
    for command in (["/home/me/in-container.sh"], ["conda", "run", "python"]):
        assert standby_script("scheduler", resolved, Interpreter(command=command)) is None
    assert standby_script("scheduler", resolved, Interpreter(command=["/env/bin/python3.12"]))


def test_a_standby_that_is_dead_or_out_of_date_is_not_used(start_jupyter, tmp_path):
    (profile := tmp_path / "profile").write_text("echo module not found")
    jupyter = start_jupyter(env={"BASH_ENV": str(profile)})
    ready = warm(jupyter)
    ready["job"].kill()
    wait_for(lambda: ready["job"].status() == psutil.STATUS_ZOMBIE, "it to die")
    (tmp_path / "dask").mkdir(exist_ok=True)
    (tmp_path / "dask" / "new.yaml").write_text("answer: 42")
    jupyter.create("a", "local")
    with dask_offload.connect("a") as client:
        assert client.run_on_scheduler(lambda: sys.modules["dask"].config.get("answer")) == 42
        assert client.submit(abs, -1).result() == 1
    # Once from the standby's shell, and once from the start that replaced it.
    assert jupyter.call("GET", "clusters/a/logs/scheduler")["text"].count("module not found") == 2

    ready = warm(jupyter)
    jupyter.crash()
    wait_for(lambda: not any(map(lives, ready.values())), "the standbys to end with Jupyter")


def lives(standby):
    with contextlib.suppress(psutil.NoSuchProcess):
        return standby.status() != psutil.STATUS_ZOMBIE


def test_a_standby_that_no_start_takes_is_ended(monkeypatch, tmp_path):
    monkeypatch.setattr(process, "_children", children := {})
    recipe = standbys.Recipe("/bin/sh", "exec sleep 600", os.environ, tmp_path)
    pool = standbys.Standbys()
    pool.prepare({"scheduler": recipe})
    (child,) = children.values()
    monkeypatch.setattr(standbys, "_KEEP_SECONDS", 0.1)
    pool.prepare({"scheduler": recipe})
    assert wait_for(child.poll, "the standby to be ended") == -signal.SIGKILL

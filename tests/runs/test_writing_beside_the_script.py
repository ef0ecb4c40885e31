"""What a run on a snapshot writes beside `__file__` is in the user's folder when the run ends."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dask_offload.model.errors import Conflict
from dask_offload.runtime.runs import moving
from dask_offload.runtime.runs.workspace import Workspace
from support.waiting import wait_for

START = """
import os, pathlib, shutil, sys, time
here = pathlib.Path(__file__).parent
def put(name, text="new"):
    (here / name).parent.mkdir(parents=True, exist_ok=True)
    (here / name).write_text(text)
def replace(name, text="new"):
    put("tmp", text)
    os.replace(here / "tmp", here / name)
def append(name):
    with open(here / name, "a") as file:
        file.write("+")
def wait():
    open("waits-" + os.environ["RUN_ID"], "w").close()
    while not os.path.exists("go-" + os.environ["RUN_ID"]):
        time.sleep(0.01)
"""
# A snapshot copies the first three, and links to the others.
FILES = ("results.json", "conf/a.yaml", "lib.py", "model.pt", "model.old", "out/log.txt")
WRITES = {
    "replace": "replace('results.json'); replace('model.pt'); replace('out/log.txt')",
    "edit": "put('results.json'); put('conf/a.yaml'); put('lib.py'); put('model.pt')",
    "append": "append('results.json'); append('model.pt'); append('rows.csv')",
    "delete": "[os.remove(here / name) for name in ('results.json', 'model.pt', 'out/log.txt')]",
    "rename": "os.rename(here / 'results.json', here / 'a'); os.rename(here / 'out', here / 'b')",
    "rotate": "os.rename(here / 'model.pt', here / 'model.old'); put('model.pt')",
    "swap": "for a, b in zip('pt old x'.split(), 'x pt old'.split()):\n"
    "    os.rename(here / f'model.{a}', here / f'model.{b}')",
    "archive": "(here / 'old').mkdir(); shutil.move(here / 'model.pt', here / 'old')",
    "folders": "put('a/b/c'); put('conf/b'); put('out/b'); put('.hidden'); (here / 'e').mkdir()",
    "start over": "os.system(f'rm -r {here}/out {here}/conf'); put('out/b'); put('conf/b')",
    "above": "put('../up/a'); put('../../further')",
    "links": "put('a'); os.symlink(here / 'a', here / 'b'); os.symlink('model.pt', here / 'c')",
    "fail": "replace('results.json'); sys.exit(3)",
    "killed": "replace('results.json'); put('a/b'); os.kill(os.getpid(), 9)",
}


def project(bench, code, top="top"):
    for name in FILES:
        bench.write(f"{top}/u/p/{name}", f"old {name}")
    return bench.write(f"{top}/u/p/go.py", START + code).parent


def stage(bench, **fields):
    return bench.stage("python", "top/u/p/go.py", snapshot=True, **fields)


def contents(top):
    """The text of each file, and True for each folder."""
    found = (path for path in top.rglob("*") if ".before-runs" not in path.parts)
    return {str(path.relative_to(top)): path.is_dir() or path.read_text() for path in found}


def texts(top):
    return {path.read_text() for path in top.rglob("*") if path.is_file()}


@pytest.fixture(params=["one file system", "two"])
def disks(request, bench, monkeypatch):
    def on_one_disk(call):
        def checked(source, target, **options):
            if Path(source).is_relative_to(bench.root) != Path(target).is_relative_to(bench.root):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            return call(source, target, **options)

        return checked

    for name in ("link", "rename", "replace") if request.param == "two" else ():
        monkeypatch.setattr(os, name, on_one_disk(getattr(os, name)))


@pytest.mark.slow
@pytest.mark.parametrize("code", WRITES.values(), ids=WRITES)
def test_the_folder_ends_up_as_without_a_snapshot(bench, disks, code):
    plain = subprocess.run([sys.executable, project(bench, code, "plain") / "go.py"])
    project(bench, code)
    run, log = bench.carry_out(stage(bench))
    assert run.exit_code in (plain.returncode, 128 - plain.returncode), log
    assert contents(bench.root / "top") == contents(bench.root / "plain")
    bench.book.delete([run.id])
    assert contents(bench.root / "top") == contents(bench.root / "plain")
    assert list(bench.folder.glob("[sw]*/*")) == []


def test_what_a_run_replaced_or_removed_is_kept_and_its_log_says_where(bench):
    code = "shutil.move(here / 'model.pt', 'moved'); put('model.pt'); os.remove(here / 'lib.py')"
    home = project(bench, code)
    _, log = bench.carry_out(stage(bench))
    assert texts(home / ".before-runs") == {"old model.pt", "old lib.py"}
    assert f"{home}/.before-runs/model.pt.before-run-1" in log


def test_a_trial_or_attempt_goes_on_from_the_results_of_the_last_but_not_its_code(bench):
    code = "append('results.json'); append('rows.csv'); print((here / 'lib.py').read_text())"
    home = project(bench, f"{code}; put('lib.py'); sys.exit(1)")
    first, second = stage(bench, retries=1), stage(bench)
    for run in (first, first, second):
        assert "old lib.py" in bench.carry_out(run)[1].rpartition("--- Attempt")[2]
    assert (home / "results.json").read_text() == "old results.json+++"
    assert (home / "rows.csv").read_text() == "+++"


def test_trials_side_by_side_lose_nothing_of_each_other_or_of_the_user(bench, disks):
    code = "n = os.environ['RUN_ID']; put(f'new/{n}', n); put('data', 'same'); append('model.pt')"
    home = project(bench, f"{code}; replace('results.json', f'best {{n}}'); wait()")
    runs = [stage(bench) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        ends = [pool.submit(bench.carry_out, run) for run in runs]
        try:
            wait_for(lambda: len(list(bench.root.glob("waits-*"))) == 3, "all to have written")
            (home / "results.json").write_text("the user's edit")
            bench.write("go-1")
            ends[0].result()
            assert contents(home / "new") == {"1": "1"}
        finally:
            for run in runs:
                bench.write(f"go-{run.id}")
    assert {path.read_text() for path in home.glob("results.json*")} == {f"best {n}" for n in "123"}
    assert contents(home / "new") == {n: n for n in "123"}
    assert [path.name for path in home.glob("data*")] == ["data"]
    assert {"old model.pt+++", "the user's edit"} <= texts(home)


def test_a_folder_that_was_removed_since_staging_can_be_made_again(bench):
    home = project(bench, "os.makedirs(here / 'out', exist_ok=True); put('out/a')")
    runs = [stage(bench)]
    for _ in range(2):
        shutil.rmtree(home / "out")
        runs.append(stage(bench))
        run, log = bench.carry_out(runs.pop(0))
        assert (run.state, contents(home / "out")) == ("completed", {"a": "new"}), log


def test_files_that_cannot_be_moved_stay_and_keep_the_cluster_from_being_deleted(
    bench, monkeypatch
):
    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    home = project(bench, "put('new.pt', 'weights')")
    before = contents(home)
    with monkeypatch.context() as patch:
        patch.setattr(moving, "_duplicate", full)
        run, log = bench.carry_out(stage(bench))
        bench.book.delete([run.id])
        with pytest.raises(Conflict, match=r"workspaces/1 may hold results.*quota"):
            bench.book.give_up_files()
    assert f"Disk quota exceeded), and is in {bench.folder}/workspaces/1" in log
    for name in ("go.py", "model.pt"):  # which is not the run's doing
        next(bench.folder.glob(f"workspaces/**/{name}")).unlink()
    bench.book.give_up_files()
    assert contents(home) == before | {"new.pt": "weights"}


def test_the_next_attempt_finds_what_one_wrote_whose_job_was_killed(bench):
    project(bench, "print((here / 'last.pt').read_text())")
    run = stage(bench, resume=True)
    (Workspace.make(bench.begin(run)).code / "last.pt").write_text("weights")
    bench.end(run, None, "job 7 ended")
    assert bench.carry_out(run)[1].endswith("\nweights\n")


@pytest.mark.parametrize("whole_cluster", [False, True])
def test_an_executed_notebook_in_the_clusters_folder_outlives_it(bench, whole_cluster):
    bench.write("fit.ipynb")
    run = bench.attempt(bench.stage(file="fit.ipynb"), "")
    Path(run.log_path).with_name(Path(run.output).name).write_text("executed")
    bench.book.give_up_files() if whole_cluster else bench.book.delete([run.id])
    assert Path(run.output).read_text() == "executed"

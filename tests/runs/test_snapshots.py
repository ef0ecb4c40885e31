"""A snapshot keeps a run's code as it was staged, and nothing else."""

import json
import os

import pytest

from dask_offload.cli import staging
from dask_offload.manager import snapshots
from dask_offload.model.errors import Conflict, Invalid
from dask_offload.runtime.runs.workspace import Workspace

TRAIN = """
import os, sys, pathlib
from nets.small import WIDTH
here = pathlib.Path(__file__).parent
print(WIDTH, (here / "conf/a.yaml").read_text(), (here / "data.csv").read_text(), sys.argv[1:])
print(os.getcwd())
"""


@pytest.fixture
def project(bench):
    files = {"train.py": TRAIN, "nets/__init__.py": "", "nets/small.py": "WIDTH = 1"}
    for name, text in (files | {"conf/a.yaml": "old", "data.csv": "1,2"}).items():
        bench.write(f"p/{name}", text)
    return bench.root / "p"


def kept(bench):
    return sorted(path.name for path in bench.folder.glob("snapshots/*") if path.is_dir())


def copies(bench, run):
    return json.loads((bench.folder / f"snapshots/{run.snapshot}.json").read_text())["files"]


@pytest.mark.parametrize(
    ("request_", "folder", "arguments"),
    [
        ({"command": ["python", "-u", "p/train.py", "x"]}, "", ["x"]),
        ({"command": ["python", "-X", "utf8", "-m", "train", "-m"], "cwd": "p"}, "p", ["-m"]),
        ({"command": ["python", "-m", "cProfile", "-o", os.devnull, "p/train.py"]}, "", []),
        ({"file": "p/train.py"}, "p", []),
    ],
)
def test_edits_reach_the_data_and_not_the_code(bench, project, request_, folder, arguments):
    (run,) = bench.book.stage(bench.record, request_ | {"snapshot": True})
    for name, text in {"train.py": "1/0", "nets/small.py": "1/0", "conf/a.yaml": "new"}.items():
        (project / name).write_text(text)
    (project / "data.csv").write_text("3,4")
    run, log = bench.carry_out(run)
    assert log.splitlines() == [f"1 old 3,4 {arguments}", str(bench.root / folder)]
    assert run.command == request_.get("command")


def test_a_package_on_pythonpath_and_files_made_since_are_found(bench):
    bench.write("p/src/lib.py", "A = 1")
    here = "__import__('pathlib').Path(__file__).parent"
    late = f"({here} / 'late.txt').read_text(), ({here}.parent / 'up.txt').read_text()"
    bench.write("p/go.py", f"import lib; print(lib.A, {late})")
    run = bench.stage("python", "go.py", cwd="p", env={"PYTHONPATH": "src"}, snapshot=True)
    for name, text in {"p/src/lib.py": "1/0", "p/late.txt": "late", "up.txt": "up"}.items():
        bench.write(name, text)
    assert bench.carry_out(run)[1] == "1 late up\n"


def test_data_environments_and_hidden_folders_are_linked_and_not_copied(bench, project):
    bench.write("p/big.json", "0" * (snapshots.MOST_CONFIG_BYTES + 1))
    for name in ["env/pyvenv.cfg", "env/lib/a.py", ".git/a.py", "__pycache__/a.pyc"]:
        bench.write(f"p/{name}")
    for n in range(501):
        bench.write(f"p/labels/{n}.json")
    (project / "nets/loop").symlink_to(project / "nets")
    (project / "broken.py").symlink_to("nowhere")
    os.mkfifo(project / "pipe.json")
    run = bench.stage(file="p/train.py", snapshot=True)
    assert copies(bench, run) == ["conf/a.yaml", "nets/__init__.py", "nets/small.py", "train.py"]
    code = Workspace.make(bench.begin(run)).code
    links = {path.name for path in code.iterdir() if path.is_symlink()}
    assert links == {"big.json", "env", ".git", "labels", "data.csv", "broken.py", "pipe.json"}


def test_equal_code_shares_a_copy_which_goes_with_its_last_run(bench, project):
    def stage():
        return bench.stage("python", "p/train.py", snapshot=True)

    first = stage()
    (project / "model.pt").touch()
    second = stage()
    (project / "nets/small.py").write_text("WIDTH = 2")
    edited = stage()
    (project / "train.py").unlink()
    again = bench.book.again(bench.record, first.id)
    assert first.snapshot == second.snapshot == again.snapshot != edited.snapshot
    for run in (first, second, edited):
        bench.book.delete([run.id])
    assert kept(bench) == [again.snapshot]
    assert bench.carry_out(again)[1].startswith("1 old")
    bench.book.delete([again.id])
    assert list(bench.folder.glob("snapshots/*")) == []
    assert (project / "data.csv").read_text() == "1,2"


def test_a_sweep_that_takes_several_requests_still_shares_one_copy(bench, project, monkeypatch):
    def stage_then_edit(name, batch, sweep):
        runs = bench.book.stage(bench.record, batch, sweep)
        (project / "nets/small.py").write_text(f"WIDTH = {runs[-1].id}0")
        return [run.model_dump() for run in runs]

    monkeypatch.setattr(staging.server, "stage", stage_then_edit)
    monkeypatch.setattr(staging, "_BATCH_BYTES", 1)
    sweep = [{"command": ["python", "p/train.py", n], "snapshot": True} for n in "123"]
    assert [run.snapshot for run in staging.stage("a", sweep)] == kept(bench) * 3


@pytest.mark.parametrize("then", ["delete the run", "delete the cluster", "run it"])
def test_what_runs_of_an_earlier_release_wrote_into_a_snapshot_is_kept(bench, project, then):
    bench.write("p/go.py", "print(open(__file__[:-5] + 'new/last.pt').read())")
    run = bench.stage(file="p/go.py", snapshot=True)
    code = bench.folder / "snapshots" / run.snapshot / "p"
    (code / "new").mkdir()
    (code / "conf/a.yaml").unlink()
    for name in ("new/last.pt", "conf/a.yaml", "mine", "../above"):
        (code / name).write_text("result")
    for name in ("data.csv", "gone"):
        (code / name).symlink_to(project / name)
    bench.write("p/mine", "mine")
    before = {path: path.read_text() for path in bench.root.rglob("*") if path.is_file()}
    if then == "run it":
        assert bench.carry_out(run)[1] == "result\n"
    bench.book.give_up_files() if then == "delete the cluster" else bench.book.delete([run.id])
    saved = ["p/new/last.pt", "p/conf/a.yaml.from-snapshot", "p/mine.from-snapshot", "above"]
    after = {path: path.read_text() for path in bench.root.rglob("*") if not path.is_dir()}
    assert (after, kept(bench)) == (before | {bench.root / name: "result" for name in saved}, [])


@pytest.mark.parametrize(
    ("command", "snapshot", "words"),
    [
        (["python", "-c", "1"], True, "no script to copy"),
        (["python", "-m", "pytest"], True, "no script to copy"),
        (["python", "gone.py"], True, "no script to copy"),
        (["python", "p/train.py"], "0" * 16, "has no snapshot"),
        (["python", "p/train.py"], "../..", "must be true, false"),
    ],
)
def test_a_refused_run_leaves_no_snapshot_of_its_list(bench, project, command, snapshot, words):
    good = {"file": "p/train.py", "snapshot": True}
    with pytest.raises(Invalid, match=words):
        bench.book.stage(bench.record, [good, {"command": command, "snapshot": snapshot}])
    assert kept(bench) == []


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_FILES", "MOST_ENTRIES"])
def test_a_folder_over_a_limit_is_refused(bench, project, monkeypatch, limit):
    monkeypatch.setattr(snapshots, limit, 3)
    with pytest.raises(Invalid, match="the limit for a snapshot"):
        bench.stage(file="p/train.py", snapshot=True)


def test_staging_says_where_a_run_reaches_past_its_snapshot(bench, project):
    bench.write("p/go.sh")
    run = bench.stage("bash", "go.sh", "--config=conf/a.yaml", "data.csv", cwd="p", snapshot=True)
    shell, config = run.warnings[-2:]
    assert shell.startswith("What go.sh starts comes from the snapshot only if")
    assert config.startswith("conf/a.yaml is an argument, so it is read from your folder")


@pytest.mark.parametrize("damage", ["", '{"format": 2}', None])
def test_a_snapshot_whose_manifest_cannot_be_read_is_left_alone(bench, project, damage):
    run = bench.stage(file="p/train.py", snapshot=True)
    folder = bench.folder / "snapshots" / run.snapshot
    (folder / "p/model.pt").write_text("weights")
    manifest = folder.with_suffix(".json")
    manifest.unlink() if damage is None else manifest.write_text(damage)
    again = bench.stage(file="p/train.py", snapshot=True)
    assert bench.carry_out(again)[0].state == "completed"
    bench.book.delete([run.id]), bench.book.delete([again.id])
    assert (folder / "p/model.pt").read_text() == "weights"
    with pytest.raises(Conflict, match=f"{folder}.* delete a again"):
        bench.book.give_up_files()
    assert (folder / "p/model.pt").read_text() == "weights"

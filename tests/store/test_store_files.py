"""The store's files and folders, and the rule for giving a job back."""

import errno
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import numpy
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.catalog.resolve import fixed_release_after
from dask_offload.manager import saved_values, transitions
from dask_offload.manager.record import JobRecord
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Adaptive, Options
from dask_offload.runtime.protocol.server import JobReport, KernelReport, Report
from dask_offload.runtime.protocol.store import Place
from dask_offload.runtime.store import files, folders, results
from support.records import new_record

GIB = 2**30


def own(store, limit=GIB, kind=folders.RESULTS):
    owner = folders.OwnFolders(f"{kind}-{uuid.uuid4().hex}", kind, "gpu")
    return owner.make([Place(str(store), limit)])


def saved(folder, pieces):
    return files.publish(files.write_draft(Path(folder, "value"), pieces, 10**6))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return own(tmp_path_factory.mktemp("store"))[0].folder


@given(st.lists(st.binary(min_size=1), max_size=4), st.integers(0), st.integers(1, 255))
def test_a_file_reads_as_written_or_not_at_all(folder, pieces, place, bits):
    path = saved(folder, pieces)
    assert list(files.read(path)) == pieces
    whole = path.read_bytes()
    at = place % len(whole)
    flipped = whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :]
    for damaged in (whole[:at], flipped):
        path.write_bytes(damaged)
        with pytest.raises(OSError, match="is torn"):
            list(files.read(path))


def test_a_result_comes_back_writable_and_in_its_own_order(folder):
    value = {"a": numpy.arange(2**21).reshape(2, -1).T, "empty": numpy.zeros((0, 3)), "n": None}
    path = saved(folder, results.pieces_of(value)[1])
    back = results.read(str(path))
    assert (back["a"] == value["a"]).all()
    assert (back["a"].flags.writeable, back["empty"].shape) == (True, (0, 3))


def test_only_a_private_store_is_written_or_read(tmp_path):
    (place,) = own(store := tmp_path / "new" / "store")
    path = saved(place.folder, [b"x"])
    assert [each.stat().st_mode & 0o777 for each in (store, path.parent, path)] == [0o700] * 2 + [
        0o600
    ]
    store.chmod(0o770)
    with pytest.raises(PermissionError, match=f"chmod 700 {store}"):
        list(files.read(path))
    with pytest.raises(folders.NoRoom, match="others can use"):
        folders.FreeSpace(own(store))


def test_the_limit_is_for_all_owners_together(tmp_path):
    (first,), second = own(tmp_path, 3000), own(tmp_path, 3000)
    saved(first.folder, [bytes(2000)])
    (tmp_path / "notes.txt").write_bytes(bytes(5000))
    room = folders.FreeSpace(second)
    room.take(500)
    with pytest.raises(folders.NoRoom, match=r"left of 2.9 KiB.*raise store_limit"):
        room.take(500)


def test_a_job_uses_the_first_folder_in_which_it_sees_the_owners_file(tmp_path):
    (shared,) = own(tmp_path / "home")
    (tmp_path / "on-each-node" / "results").mkdir(parents=True)
    unseen = Place(str(tmp_path / "on-each-node" / "results"), GIB)
    assert folders.FreeSpace([unseen, shared]).folder == Path(shared.folder)
    with pytest.raises(folders.NoRoom, match=r"cannot see .*on-each-node. Set store_directory"):
        folders.FreeSpace([unseen])


def test_a_write_that_fails_leaves_nothing_and_names_the_cause(tmp_path):
    def pieces():
        yield b"x"
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    (place,) = own(tmp_path)
    with pytest.raises(OSError) as caught:
        saved(place.folder, pieces())
    assert "your quota is used up" in folders.why_unwritable(caught.value, tmp_path)
    assert list(folders.sizes_in(place.folder)) == []


def test_a_sweep_removes_only_what_dead_owners_have_left(tmp_path):
    def owned_by(**fields):
        folder = Path(own(tmp_path)[0].folder)
        file = folder / folders.OWNER_FILE
        file.write_text(json.dumps({**json.loads(file.read_text()), **fields}))
        return folder

    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    kept = [owned_by(), owned_by(host="elsewhere"), tmp_path / "results-2024"]
    kept[2].mkdir()
    silent = owned_by(host="elsewhere")
    for old in (silent / folders.OWNER_FILE, kept[2]):
        os.utime(old, (1, 1))
    owned_by(pid=ended.pid)
    owned_by(started=-100)  # another process has its number now
    folders.sweep(tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted(kept)


def test_a_sweep_spares_an_owner_that_is_not_known_to_be_dead(tmp_path, monkeypatch):
    def denied(pid):
        raise psutil.AccessDenied(pid)

    hidden, torn, newer = (Path(own(tmp_path)[0].folder) / folders.OWNER_FILE for _ in range(3))
    torn.write_text("{")
    newer.write_text(json.dumps({**json.loads(newer.read_text()), "format": 2, "host": "far"}))
    for old in (torn.parent, newer):
        os.utime(old, (1, 1))
    monkeypatch.setattr(psutil, "Process", denied)
    folders.sweep(tmp_path)
    assert [file.exists() for file in (hidden, torn, newer)] == [True] * 3


def test_the_store_is_on_scratch_or_else_smaller_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SCRATCH", "/scratch/ada")
    assert saved_values.places(Settings(), tmp_path / "state") == [
        Place(f"/scratch/ada/dask-offload-store-{os.getuid()}", 50 * GIB),
        Place(str(tmp_path / "state" / "store"), 2 * GIB),
    ]
    chosen = Settings(store_directory="$SCRATCH/mine", store_limit="1 TiB")
    assert saved_values.places(chosen, tmp_path) == [Place("/scratch/ada/mine", 1024 * GIB)]


@pytest.mark.parametrize(("queue", "start", "kept"), [(3, 2, 30), (120, 8, 256), (3600, 0, 900)])
def test_an_idle_job_is_kept_for_twice_what_it_took_to_get_going(queue, start, kept):
    kernel = KernelReport("session", "1", start_seconds=start)
    report = Report("address", jobs={"1": JobReport(workers=1)}, kernels=[kernel])
    for is_auto, seconds in ((True, kept), (False, 300)):
        jobs = [JobRecord(id="1", submitted=0)]
        record = new_record(Adaptive(maximum=1), jobs=jobs, is_auto_release=is_auto)
        transitions.note_report(record, report, now=queue)
        assert record.resolved.release_after == seconds


@pytest.mark.parametrize(
    ("given", "kind", "gpus", "seconds"),
    [
        *((None, "slurm", 1, None), (None, "slurm", 0, 300), (None, "local", 1, 300)),
        *(("2m", "slurm", 1, 120), (" Auto", "local", 0, None)),
    ],
)
def test_the_rule_is_automatic_for_gpus_on_slurm_unless_one_is_named(given, kind, gpus, seconds):
    assert fixed_release_after(Options(release_after=given), kind, gpus) == seconds

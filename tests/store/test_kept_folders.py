"""How long a notebook's folder outlasts its kernel, and whose room it gives way to."""

import dataclasses
import json
import os
import time
import uuid
from pathlib import Path

import pytest

from dask_offload.client.cells import predecessors
from dask_offload.runtime.protocol.store import Place
from dask_offload.runtime.store import folders, kept, owners
from dask_offload.runtime.store.owners import Notebook

HOUR, DAY = 3600, 24 * 3600
DEAD, FAR = {"started": -100}, {"host": "elsewhere"}


def folder_in(store, *names, age=0, notebook="night.ipynb", **owner):
    """Each file has 1,000 bytes. `owner` says how that differs from this process."""
    (folder := store / f"variables-{uuid.uuid4().hex}").mkdir(0o700)
    this = owners.this_process(owners.VARIABLES, "gpu/load", Notebook(notebook))
    owners.write(folder, dataclasses.replace(this, **owner))
    for name in names:
        (folder / name).write_bytes(bytes(1000))
    for file in folder.iterdir():
        os.utime(file, (time.time() - age,) * 2)
    return folder


@pytest.mark.parametrize(
    ("names", "age", "owner", "stays"),
    [
        (["save"], 9 * DAY, {}, True),
        (["save"], 3 * DAY - HOUR, DEAD, True),
        (["save"], 3 * DAY + HOUR, DEAD, False),
        ([kept.REMOTES], 2 * DAY, DEAD, True),
        ([kept.NOTEBOOKS], 2 * DAY, FAR, True),
        ([kept.NOTEBOOKS], 4 * DAY, FAR, False),
        ([kept.GONE], 60, DEAD, True),  # its cell still runs
        ([kept.GONE, kept.OUTPUT], HOUR, DEAD, False),
        (["save"], 0, {**DEAD, "format": 1}, False),
        (["save"], 9 * DAY, {**DEAD, "format": 3}, True),
    ],
)
def test_a_sweep_keeps_variables_for_three_days(tmp_path, names, age, owner, stays):
    folder = folder_in(tmp_path, *names, age=age, **owner)
    folders.sweep(tmp_path)
    assert folder.exists() == stays


def test_the_days_count_from_the_end_of_the_cell(tmp_path):
    folder = folder_in(tmp_path, "save", age=9 * DAY, **DEAD)
    (folder / kept.REMOTES).touch()
    assert [each for each, _ in folders.sweep(tmp_path)] == [folder]


def test_other_hosts_learn_from_a_sweep_that_an_owner_has_died(tmp_path, monkeypatch):
    dead, alive = folder_in(tmp_path, "save", **DEAD), folder_in(tmp_path, "save")
    folders.sweep(tmp_path)
    monkeypatch.setattr(owners, "this_host", lambda: "a node")
    assert [owners.has_died(each, owners.read(each)) for each in (dead, alive)] == [True, False]


def test_a_folder_that_was_left_is_no_longer_so_once_it_is_taken(tmp_path):
    owner = owners.read(folder := folder_in(tmp_path))
    owners.leave(folder, owner)
    assert owners.has_died(folder, owner)
    owners.write(folder, owner)
    assert not owners.has_died(folder, owner)


def test_room_comes_from_the_oldest_that_is_kept_and_never_from_an_only_copy(tmp_path):
    picture = f"{kept.PICTURE}1"
    old = folder_in(tmp_path, "save", kept.REMOTES, age=DAY, notebook="old.ipynb", **DEAD)
    new = folder_in(tmp_path, "save", kept.REMOTES, age=HOUR, **DEAD)
    training = folder_in(tmp_path, picture, kept.GONE, **DEAD)
    attaching = folder_in(tmp_path, picture, kept.REMOTES)
    ours = folder_in(tmp_path, "save", picture)
    room = folders.FreeSpace([Place(str(ours), 6000)])
    with pytest.raises(folders.NoRoom):
        room.take(3001)
    assert old.exists()
    room.take(500)
    assert (room.cleared, old.exists(), new.exists()) == (["old.ipynb"], False, True)
    room.take(2500)
    left = {(each, name) for each in tmp_path.iterdir() for name, _ in folders.sizes_in(each)}
    assert left == {(training, picture), (attaching, picture), (ours, "save")}


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "is torn"), ("[]", "is torn"), ('{"format": 2}', "later release")]
)
def test_an_inventory_that_cannot_be_used_says_why(tmp_path, text, cause):
    path = tmp_path / kept.NOTEBOOKS
    assert kept.read(path) is None
    path.write_text(text)
    with pytest.raises(OSError, match=cause):
        kept.read(path)


def test_a_notebook_is_known_by_its_path_its_kernel_or_after_a_rename(tmp_path, monkeypatch):
    (path := tmp_path / "night.ipynb").touch()
    (other := tmp_path / "other.ipynb").touch()
    this = Notebook(str(path), "kernel", inode := path.stat().st_ino)
    monkeypatch.setattr(predecessors, "this_notebook", lambda: this)
    same = [Notebook(str(path)), Notebook(None, "kernel"), Notebook("/renamed", None, inode)]
    different = [Notebook(), Notebook(str(other), "another", inode), Notebook("/gone", None, 1)]
    assert [*filter(predecessors.is_this_notebook, same + different)] == same


def test_only_a_private_folder_of_a_kernel_that_has_gone_is_offered(tmp_path, monkeypatch):
    (store := tmp_path / "store").mkdir(0o700)
    monkeypatch.setattr(predecessors, "default_state_directory", lambda: tmp_path)
    monkeypatch.setattr(predecessors, "this_notebook", lambda: Notebook("night.ipynb"))
    made = {
        "left": folder_in(store, kept.NOTEBOOKS, **DEAD),
        "silent": folder_in(store, kept.NOTEBOOKS, age=HOUR, **FAR),
        "far": folder_in(store, kept.NOTEBOOKS, **FAR),
        "empty": folder_in(store, **DEAD),
        "unlisted": folder_in(store, "0a-1", age=2 * HOUR, **DEAD),
        "other": folder_in(store, kept.NOTEBOOKS, notebook="other.ipynb", **DEAD),
        "open": folder_in(store, kept.NOTEBOOKS, **DEAD),
        "swept": Path(store, "variables-0"),
    }
    made["open"].chmod(0o777)
    for session, folder in made.items():
        predecessors.note_session(session, [Place(str(folder), 1)])
    (tmp_path / "kept" / "torn.json").write_text("{")
    (tmp_path / "kept" / "later.json").write_text(json.dumps({"format": 2}))
    found = [each.session for each in predecessors.of_this_notebook()]
    assert found == ["left", "silent", "unlisted"]
    assert not (tmp_path / "kept" / "swept.json").exists()

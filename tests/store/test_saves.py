"""A save writes only what has changed, and leaves the last one whole until it is."""

import errno
import os
import random
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.runtime.cells.sync.memory import digest
from dask_offload.runtime.store import folders, saves

A, B, C, D = (random.Random(seed).randbytes(10_000) for seed in range(4))


def new_folder(store):
    store.chmod(0o700)
    (folder := store / "own").mkdir(0o700)
    return folder


@pytest.fixture
def folder(tmp_path):
    return new_folder(tmp_path)


@pytest.fixture(scope="module")
def one_folder(tmp_path_factory):
    return new_folder(tmp_path_factory.mktemp("store"))


def save(path, pieces, *earlier):
    """Returns how many of the pieces it has written."""
    draft = saves.Draft(path, 10**6)
    draft.write(pieces, digest, earlier)
    draft.publish()
    return draft.written // len(A)


def taken(folder):
    return sum(size for _, size in folders.sizes_in(folder)) // len(A)


def test_only_new_pieces_are_written_and_each_save_stands_alone(folder):
    first, second, third = (folder / name for name in ("first", "second", "third"))
    assert save(first, [A, B, C]) == 3
    assert save(second, [A, D, C, A], first) == 1
    assert (list(saves.read(first)), taken(folder)) == ([A, B, C], 4)
    saves.remove(first)
    assert save(third, [C, A, D], first, second) == 0
    saves.remove(second)
    assert list(saves.read(third)) == [C, A, D]
    saves.remove(third)
    assert list(folder.iterdir()) == []


def test_a_file_that_is_mostly_outdated_is_not_kept(folder):
    save(first := folder / "first", [A, B, C])
    second = folder / "second"
    assert save(second, [A, D], first) == 2
    saves.remove(first)
    assert (list(saves.read(second)), taken(folder)) == ([A, D], 2)


def test_a_torn_save_leaves_the_last_one_whole_and_nothing_else(folder):
    def pieces():
        yield from (A, D)
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    save(first := folder / "first", [A, B])
    with pytest.raises(OSError, match="quota"):
        save(folder / "second", pieces(), first)
    assert (list(folder.iterdir()), list(saves.read(first))) == ([first], [A, B])


def test_a_disk_without_hard_links_takes_it_all(folder, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    save(first := folder / "first", [A, B])
    second = folder / "second"
    assert save(second, [A, B], first) == 2
    assert list(saves.read(second)) == [A, B]


def test_only_publishing_waits_for_the_file_to_close(folder, monkeypatch):
    closed_by, real = [], Path.open

    def slow_open(path, *arguments):
        file = real(path, *arguments)
        close = file.close
        file.close = lambda: (closed_by.append(threading.current_thread()), close())
        return file

    monkeypatch.setattr(Path, "open", slow_open)
    draft = saves.Draft(folder / "first", 0)
    draft.write([A], digest)
    assert closed_by == []
    draft.publish()
    assert closed_by


@given(st.lists(st.binary(min_size=1), min_size=1, max_size=4), st.data())
def test_a_save_reads_as_written_or_not_at_all(one_folder, pieces, data):
    for file in one_folder.iterdir():
        file.unlink()
    save(first := one_folder / "first", [A])
    save(path := one_folder / "second", [A, *pieces], first)
    assert list(saves.read(path)) == [A, *pieces]
    whole = path.read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1))
    flipped = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    for file, damaged in ((path, whole[:at]), (path, flipped), (first, bytes(len(A) * 2))):
        path.write_bytes(whole)
        file.write_bytes(damaged)
        with pytest.raises(OSError, match="is torn"):
            list(saves.read(path))

"""What the saves of remote variables write, and what they leave in the store."""

import pytest
from two_sides import Notebook

from dask_offload.runtime.cells.sync import memory
from dask_offload.runtime.protocol.store import Place
from dask_offload.runtime.store import folders, saves

MIB = 2**20
MAKE = "import numpy as np; big = np.arange(2.0**22).reshape(8, -1)"  # eight chunks


@pytest.fixture
def written(monkeypatch):
    sizes, publish = [], saves.Draft.publish
    monkeypatch.setattr(saves.Draft, "publish", lambda d: (publish(d), sizes.append(d.written)))
    return sizes


def with_store(folder, limit=2**30):
    notebook = Notebook(MIB, [Place(str(folder), limit)])
    notebook.offload(MAKE)
    notebook.save()
    return notebook


def in_store(folder):
    found = [each for own in folder.iterdir() for each in folders.sizes_in(own)]
    return len({saves.save_of(name) for name, _ in found}), sum(size for _, size in found) // MIB


def test_one_changed_row_is_all_that_is_written_also_on_the_next_job(tmp_path, written):
    notebook = with_store(tmp_path)
    for row in (1, 5):
        notebook.offload(f"big[{row}] = -1")
        notebook.offload(f"big[{row}] = -{row}")
        assert in_store(tmp_path)[0] == 1  # the last save, which stays until the next is whole
        notebook.change_jobs()
    assert ([size // MIB for size in written], in_store(tmp_path)) == ([32, 4, 4], (1, 40))
    assert notebook.here("print(big[:, 0].clip(max=0).sum(), big[7, -1])") == "-6.0 4194303.0"
    assert in_store(tmp_path) == (0, 0)


@pytest.mark.parametrize("change", ["big[0] = 7", "big += 7"])
def test_an_outdated_save_makes_way_where_the_store_has_room_for_one(tmp_path, change):
    notebook = with_store(tmp_path, 33 * MIB)
    notebook.offload(change)
    notebook.change_jobs()
    assert in_store(tmp_path) == (1, 32)
    assert notebook.here("print(big[0, 0])") == "7.0"


@pytest.mark.parametrize(
    ("change", "is_read", "saves_again"),
    [("steps += 1", False, True), ("big[7, -1] += 1", True, True), ("big.sum()", True, False)],
)
def test_saved_weights_are_read_only_where_nothing_small_shows_a_change(
    tmp_path, written, monkeypatch, change, is_read, saves_again
):
    notebook, sizes, real = Notebook(MIB, [Place(str(tmp_path), 2**30)]), [0], memory.digest
    notebook.offload(f"{MAKE}; steps = np.zeros(1); both = [big, steps]")
    notebook.save()
    monkeypatch.setattr(memory, "digest", lambda data: sizes.append(len(data)) or real(data))
    notebook.offload(change)
    assert (max(sizes) > MIB) == is_read
    notebook.save()
    assert len(written) == 1 + saves_again


def test_a_save_that_another_variable_needs_is_not_outdated(tmp_path):
    notebook = with_store(tmp_path)
    notebook.offload("view = big[1]")
    notebook.save()
    notebook.here("big = None")
    notebook.offload(MAKE)
    notebook.change_jobs()
    assert notebook.here("print(view[0], big[1, 0])") == "524288.0 524288.0"

"""What the next kernel gets, where one has died under an offloaded cell."""

import os
import random

import pytest
from left_alone import KeptNotebook
from notebooks import notebook
from two_sides import Notebook

from dask_offload import OffloadError
from dask_offload.runtime.store import kept
from support import accelerator

COUNT = int(os.environ.get("NOTEBOOKS", "60")) // 3
SEEDS = [pytest.param(n, marks=() if n < 6 else pytest.mark.slow) for n in range(COUNT)]


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    return tmp_path / "store"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_notebook_goes_on_in_the_next_kernel_as_in_a_plain_run(seed, store):
    cells, offloaded, between = notebook(4 * 10**6 + seed)
    last, limit = random.Random(seed).randrange(3, len(cells) - 2), (2**28, 2000, 0)[seed % 3]
    plain = Notebook(devices_at_home=accelerator.COUNT).play(cells, ())
    first, second = KeptNotebook(store, limit), KeptNotebook(store, limit)
    first.play(cells[:last], offloaded, between)
    first.keep(*(name for name in first.namespace if not name.startswith("__")))
    first.die_under(cells[last])
    assert "Not brought" not in second.attach(first.folder)
    later = {place - last - 1 for place in offloaded}
    assert second.play(cells[last + 1 :], later) == plain[last + 1 :], "\n--\n".join(cells[1:])


def after(store, before, last, keep=(), has_lull=True):
    first, second = KeptNotebook(store, 2000), KeptNotebook(store)
    first.has_lull = has_lull
    first.here(before)
    first.keep(*keep)
    first.die_under(last)
    return first, second


def test_only_what_the_cell_has_bound_or_changed_is_kept(store):
    first, second = after(
        store,
        "log, read, other, gone = [], [1], [2], 3",
        "log.append(read[0]); del gone; new = log",
    )
    assert second.attach(first.folder) == "Attached from cluster: log and new."
    assert second.here("print(log, new is log)") == "[1] True"


@pytest.mark.parametrize("size", [1, 9000])
def test_the_cells_changes_reach_a_variable_that_only_the_notebook_had(store, size):
    last = f"log.append(bytearray({size}))"
    first, second = after(store, "log = []; holder = [log]", last, ["holder"])
    second.attach(first.folder)
    assert second.here("print(len(log[0]), holder[0] is log)") == f"{size} True"


def test_a_variable_that_was_last_written_before_the_cell_is_named(store):
    first, second = after(store, "log = []; holder = [log]", "log.append(1)", ["holder"], False)
    assert "holder may lack the changes from cell [7] on" in second.attach(first.folder)


def test_a_stored_variable_shares_what_a_cell_on_the_next_job_has_only_just_changed(store):
    first, second = KeptNotebook(store, 2000), KeptNotebook(store)
    first.has_lull, first.is_in_background = False, True
    first.here("log = []")
    first.offload("big = [bytearray(9000), log]")
    first.keep()
    first.change_jobs()
    first.die_under("log.append(1)")
    second.attach(first.folder)
    assert second.here("print(big[1] is log, log)") == "True [1]"


def test_what_cannot_be_pickled_is_named_and_the_rest_comes(store):
    first, second = after(store, "", "numbers = (n for n in [1]); best = 7")
    assert "Not brought: numbers, since it cannot be pickled" in second.attach(first.folder)
    assert second.here("print(best)") == "7"


def test_a_torn_file_brings_nothing_and_deletes_nothing(store):
    first, second = after(store, "log = []", "log.append(1); big = bytearray(9000)")
    (picture,) = first.folder.glob(f"{kept.PICTURE}*")
    whole, files = picture.read_bytes(), sorted(first.folder.iterdir())
    picture.write_bytes(whole[:-9])
    with pytest.raises(
        OffloadError, match=r"is torn\. Nothing was attached, and all is still kept"
    ):
        second.attach(first.folder)
    assert (second.local_end.away, sorted(first.folder.iterdir())) == ({}, files)
    picture.write_bytes(whole)
    second.attach(first.folder)
    assert second.here("print(log, len(big))") == "[1] 9000"


def test_a_variable_that_is_left_with_a_replaced_ones_objects_is_named(store):
    model = """
import pathlib, torch
class Net(torch.nn.Linear): pass
folder, model, spare = pathlib.Path("runs"), Net(2, 2), Net(2, 2)
model.folder, model.losses, rate = folder, [], 0.1
optimizer, inputs = torch.optim.SGD(model.parameters(), rate), torch.ones(2)
scheduler, losses = torch.optim.lr_scheduler.StepLR(optimizer, 1), model.losses
weights = model.weight.detach()
def step():
    model(inputs).sum().backward(); optimizer.step(); model.losses.append(1)
"""
    first, second = after(store, model, "step()")
    second.here(model)
    assert "to those: losses, scheduler and weights." in second.attach(first.folder)


@pytest.mark.parametrize("kernels", [0, 2])
def test_a_trained_variable_stays_kept_as_a_later_kernel_brings_it_home(store, kernels):
    """Its save then goes, and the kernel may die before it has had a lull."""
    last = KeptNotebook(store, 2000)
    last.here("log = []")
    last.offload("model = [bytearray(9000), log]")
    last.keep("model", "log")
    last.save()
    for _ in range(kernels):
        earlier, last = last, KeptNotebook(store)
        last.attach(earlier.folder)
    last.here("model")
    last.begin_local_cell(most=100)
    (after_crash := KeptNotebook(store)).attach(last.folder)
    assert after_crash.here("print(len(model[0]), model[1] is log)") == "9000 True"

"""Generated notebooks give the same output, values and identities, whichever cells are offloaded.

The plain run has the job's devices, and the notebook that offloads has none.
`NOTEBOOKS=2000 pytest tests/cells/test_differential.py` tries more of them.
"""

import os
import random

import pytest
from in_background import BackgroundNotebook
from notebooks import notebook
from two_sides import Notebook

from dask_offload.runtime.cells.sync import plain_data
from support import accelerator

COUNT = int(os.environ.get("NOTEBOOKS", "60"))
QUICK = 18
SEEDS = [pytest.param(n, marks=() if n < QUICK else pytest.mark.slow) for n in range(COUNT)]
# With the last two, most new and changed variables stay in the remote kernel until they are used.
LIMITS = (256 * 2**20, 2000, 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_offloading_changes_nothing(seed):
    compare(seed, LIMITS[seed % len(LIMITS)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[: COUNT // 3])
def test_nor_does_leaving_nearly_everything_remote(seed):
    compare(10**6 + seed, 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[: COUNT // 3])
def test_nor_does_packing_plain_data_into_any_container(seed, monkeypatch):
    monkeypatch.setattr(plain_data, "LONG", 1)
    compare(2 * 10**6 + seed, LIMITS[seed % len(LIMITS)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS[: COUNT // 2])
def test_nor_does_sending_cells_to_the_background(seed):
    compare(3 * 10**6 + seed, LIMITS[seed % len(LIMITS)], share_behind=0.7)


@pytest.mark.filterwarnings("ignore")
def test_a_new_object_is_not_taken_for_a_freed_one_that_lay_elsewhere():
    """In this notebook, a new object's attributes get the address of a series' empty dict."""
    compare(585, LIMITS[0])


@pytest.mark.filterwarnings("ignore")
def test_a_buffer_cannot_grow_under_a_view_that_the_cell_does_not_reach():
    compare(10**6 + 225, 0)


def compare(seed, limit, share_behind=0):
    cells, offloaded, between = notebook(seed)
    draw, mixed = random.Random(seed), (BackgroundNotebook if share_behind else Notebook)(limit)
    behind = [{place for place in sorted(offloaded) if draw.random() < share_behind}]
    plain = Notebook(devices_at_home=accelerator.COUNT).play(cells, ())
    shown = "\n".join(
        f"# {'there' if i in offloaded else 'here'}\n{c}" for i, c in enumerate(cells)
    )
    printed = mixed.play(cells, offloaded, between, *(behind if share_behind else ()))
    assert printed == plain, shown[len(cells[0]) :]
    assert mixed.notes == [], shown[len(cells[0]) :]

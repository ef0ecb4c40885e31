"""How long a cell waits for saves, and how long before the walltime it is interrupted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.runtime.cells.remote.ending import margin
from dask_offload.runtime.cells.remote.save_budget import SaveBudget


def run_all(cells, save):
    """Each cell changes one variable. Returns whether the next one waited for its save."""
    budget, waits = SaveBudget(), []
    for seconds in cells:
        budget.note_cell(seconds)
        waits.append(budget.allows(["model"], 0))
        if waits[-1]:
            budget.note_save(["model"], save)
            budget.note_wait(save)
    return waits


@pytest.mark.parametrize(
    ("cells", "save", "waits"),
    [
        ([0] * 4, 0.6, "yyyn"),
        ([60] * 4, 6, "yyyy"),
        ([60] * 4, 10, "ynny"),
        ([0, 0, 3600], 100, "yny"),
    ],
)
def test_cells_wait_while_the_budget_lasts(cells, save, waits):
    assert "".join("ny"[each] for each in run_all(cells, save)) == waits


@given(st.lists(st.floats(0, 100), max_size=30), st.floats(0.01, 50))
def test_only_a_first_save_can_pass_two_seconds_and_a_tenth(cells, save):
    assert sum(run_all(cells, save)) * save <= max(2 + sum(cells) / 10, save) + 1e-9


def test_a_pause_makes_up_for_waits_and_no_more():
    budget = SaveBudget()
    budget.note_wait(3)
    assert not budget.allows(["new"], 0)
    budget.note_pause(3600)
    assert (budget.allows(["new"], 1.9), budget.allows(["new"], 2.1)) == (True, False)


@pytest.mark.parametrize(
    ("walltime", "size", "seconds"),
    [(12, 0, 6), (60, 0, 10), (600, 10**9, 70), (86400, 40 * 10**9, 520), (600, 10**12, 300)],
)
def test_the_margin_grows_with_the_job_and_with_what_there_is_to_save(walltime, size, seconds):
    assert margin(walltime, size) == seconds

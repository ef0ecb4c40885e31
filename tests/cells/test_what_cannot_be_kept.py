"""The notes for what cannot be made the same on both sides."""

import logging
import pickle
import types

import pytest
from two_sides import Notebook

from dask_offload.client import remote
from dask_offload.client.cells import advice
from dask_offload.client.cells.reads import wanted_by
from dask_offload.runtime.cells.state import handlers
from dask_offload.runtime.cells.sync.form import Side
from dask_offload.runtime.cells.sync.walk import Walk


@pytest.mark.parametrize(
    ("seed", "cell", "notes"),
    [
        ({}, "number(labels)", 1),
        ({"PYTHONHASHSEED": "random"}, "[*{each for each in labels}]", 1),
        ({}, "{each: 0 for each in labels}", 0),
        ({"PYTHONHASHSEED": "7"}, "number(labels)", 0),
    ],
)
def test_a_kernel_with_hashes_of_its_own_is_told_once(seed, cell, notes, monkeypatch):
    said, notebook = [], Notebook()
    monkeypatch.setattr(advice, "first_environment", lambda: seed)
    monkeypatch.setattr(advice, "say", said.append)
    monkeypatch.setattr(remote, "checks", [])
    notebook.here("labels = ['a']\ndef number(labels): return list(set(labels))")
    history = types.SimpleNamespace(input_hist_raw=[])
    adviser = advice.Advice(types.SimpleNamespace(user_ns={}, history_manager=history))
    for _ in range(2):
        adviser.before_offloading(cell, wanted_by(cell), notebook.local_end, "gpu")
    assert ["PYTHONHASHSEED" in each for each in said] == [True] * notes


def test_a_log_handler_that_cannot_go_with_what_it_writes_to_is_named(monkeypatch):
    handler = logging.StreamHandler(rows := [])
    handler.numbers = (n for n in [1])
    monkeypatch.setattr(logging.getLogger("a-study"), "handlers", [handler])
    (walk := Walk(Side({}))).add(rows, "rows")
    assert handlers.going(walk) == ()
    with pytest.raises(pickle.PicklingError, match="a StreamHandler cannot travel"):
        handlers.check(None)

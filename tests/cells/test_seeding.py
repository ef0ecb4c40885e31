"""Which random states a local cell sets, so that a background cell's are not carried on."""

import sys
import types

import pytest

from dask_offload.client import notebook
from dask_offload.client.cells.carrying import Carrying, is_random
from dask_offload.client.cells.seeding import seeded_by
from dask_offload.runtime.cells.state.table import Environment, table
from dask_offload.runtime.cells.sync.whereabouts import Whereabouts

SETUP = """
import random, numpy as np, torch
from numpy import random as npr
from numpy.random import set_state
from random import setstate
from torch import manual_seed
seed, Faker = 3, type("Faker", (), {"__module__": "faker.proxy"})
def reset():
    torch.manual_seed(seed)
def split():
    return torch.Generator().manual_seed(seed)
def by_itself(seed):
    import numpy.random as inner, torch as t
    inner.seed(seed); t.manual_seed(seed)
def main():
    prepare()
config = type("Config", (), {"seed": 1})()
"""
EVERY = {*filter(is_random, table(Environment({}, [], []), sys.path))}
PYTHON, NUMPY = {"random's state"}, {"NumPy's random state"}
TORCH = {"PyTorch's random state", "CUDA's random state"}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("print(seed, np.random.rand(), random.random(), torch.rand(1))", set()),
        ("rng = np.random.default_rng(seed)", set()),
        ("rng = np.random.default_rng(config.seed)", set()),
        ("own = torch.Generator(); own.manual_seed(0)", set()),
        ("parts = split()", set()),
        ("from transformers import Trainer, set_seed", set()),
        ("def later():\n    reset()\nclass Trial:\n    def run(self): set_seed(0)", set()),
        ("def prepare():\n    reset()\nmain()", TORCH),
        ("split(); torch.manual_seed(config.seed)", TORCH),
        ("split(); by_itself(0)", NUMPY | TORCH),
        ("split(); import torch as t; t.default_generator.manual_seed(0)", TORCH),
        ("get_ipython().run_line_magic('time', 'reset()')", TORCH),
        ("np.random.seed(config.seed)", NUMPY),
        ("random.seed(seed)", PYTHON),
        ("random.setstate(state)", PYTHON),
        ("np.random.seed(seed)", NUMPY),
        ("npr.seed(0); random.random()", NUMPY),
        ("random.seed(0); np.random.rand()", PYTHON),
        ("set_state(state); manual_seed(0)", NUMPY | TORCH),
        ("setstate(state)", PYTHON),
        ("from numpy.random import rand, seed; seed(0)", NUMPY),
        ("torch.manual_seed(seed)", TORCH),
        ("reset()", TORCH),
        ("random.seed(0); np.random.seed(0); torch.manual_seed(0)", PYTHON | NUMPY | TORCH),
        ("Faker.seed(0)", EVERY - PYTHON - NUMPY - TORCH),
        ("transformers.set_seed(0)", EVERY),
        ("seed_everything(0)", EVERY),
    ],
)
def test_a_cell_sets_only_the_states_that_it_seeds(cell, expected):
    exec(SETUP, namespace := {"__name__": "__main__"})
    assert seeded_by(cell, Whereabouts(namespace, lambda *_: False), EVERY, str) == expected


def test_a_seed_goes_to_the_next_cell_that_runs_and_to_no_later_one(monkeypatch):
    monkeypatch.setattr(notebook, "shell", lambda: types.SimpleNamespace(transform_cell=str))
    carrying, (name,) = Carrying(), PYTHON
    carrying.note_left(carrying.snapshot(), {name: b"first"})
    carrying.note_local_cell("import random; random.seed(0)", Whereabouts({}, lambda *_: False))
    carrying.snapshot()  # for a cell that is cancelled in the queue
    second, third = carrying.snapshot(), carrying.snapshot()
    assert carrying.to_send(second)[name] == second.values[name]
    carrying.note_left(second, {name: b"second"})
    carrying.take_over({})  # from a folder that has no random states
    assert carrying.to_send(third)[name] == b"second"

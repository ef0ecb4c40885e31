"""Which random states a local cell sets, so that a background cell's are not carried on."""

import sys

import pytest

from dask_offload.client.cells.carrying import is_random, seeded_by
from dask_offload.client.cells.reads import wanted_by
from dask_offload.runtime.cells.state.table import Environment, table
from dask_offload.runtime.cells.sync.whereabouts import Whereabouts

SETUP = """
import random, numpy as np, torch
from numpy import random as npr
seed, Faker = 3, type("Faker", (), {"__module__": "faker.proxy"})
def reset():
    torch.manual_seed(seed)
"""
EVERY = {*filter(is_random, table(Environment({}, [], []), sys.path))}
PYTHON, NUMPY = {"random's state"}, {"NumPy's random state"}
TORCH = {"PyTorch's random state", "CUDA's random state"}


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("print(seed, np.random.rand(), random.random(), torch.rand(1))", set()),
        ("rng = np.random.default_rng(seed)", set()),
        ("random.seed(seed)", PYTHON),
        ("random.setstate(state)", PYTHON),
        ("np.random.seed(seed)", NUMPY),
        ("npr.seed(0)", NUMPY),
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
    uses = Whereabouts(namespace, lambda *_: False).all_uses(wanted_by(cell).uses, shallow=True)
    assert seeded_by(uses, namespace, EVERY) == expected <= EVERY

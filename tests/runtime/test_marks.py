"""Which variables are seen to differ among a cell's ranks."""

import numpy as np
import pandas as pd
import pytest
import torch

from dask_offload.runtime.cells.remote.ranks import marks


def loader(rank):
    data = torch.utils.data
    rows = data.TensorDataset(torch.zeros(1000, 3))
    return data.DataLoader(data.Subset(rows, range(rank, 1000, 2)))


def tensor(rank):
    return torch.arange(3000.0, requires_grad=True).view(100, 10, 3)[rank::2]


@pytest.mark.parametrize(
    "make",
    [
        lambda rank: rank,
        lambda rank: f"cuda:{rank}",
        lambda rank: {"files": [f"{n}.npy" for n in range(rank, 100, 2)], "other": object()},
        lambda rank: np.array(rank),
        lambda rank: pd.DataFrame({"a": range(100)})[rank::2],
        loader,
        tensor,
    ],
)
def test_a_ranks_own_part_differs_and_an_equal_one_does_not(make):
    first = marks.of({"own": make(0), "same": make(0), "only": 1})
    assert [*marks.uneven(first, [marks.of({"own": make(1), "same": make(0)})])] == ["own"]

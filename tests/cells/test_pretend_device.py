"""The tests' device is strict where CUDA is, so that tests on it can fail."""

import pytest
import torch

from support import accelerator
from support.accelerator import KIND


@pytest.fixture(autouse=True)
def _with_devices():
    with accelerator.seeing():
        yield


def train(device):
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(), torch.nn.Linear(8, 1)
    net, x = torch.nn.Sequential(*layers), torch.randn(16, 4).to(device)
    weight = net[0].weight
    assert net.to(device)[0].weight is weight
    for _ in range(3):
        net(x).square().mean().backward()
        weight.data -= weight.grad / 10
    return weight, net[1].running_var


def test_it_computes_what_the_cpu_does():
    weight, variance = train(f"{KIND}:1")
    assert (str(weight.device), str(weight.grad.device)) == (f"{KIND}:1", f"{KIND}:1")
    assert [weight.tolist(), variance.tolist()] == [each.tolist() for each in train("cpu")]


def test_its_tensors_do_not_mix_with_others():
    tensor = torch.ones(2, device=KIND)
    for other in (torch.ones(2), tensor.to(f"{KIND}:1")):
        with pytest.raises(RuntimeError, match="same device"):
            tensor + other
    with pytest.raises(TypeError, match="numpy"):
        tensor.numpy()
    with accelerator.seeing(0), pytest.raises(RuntimeError, match="no pretend"):
        torch.ones(2, device=KIND)


def test_it_has_a_limit_and_counts_only_transfers():
    before = accelerator.bytes_copied()
    (torch.ones(100).to(KIND) * 2)[:10].cpu()
    after = accelerator.bytes_copied()
    assert (after[0] - before[0], after[1] - before[1]) == (400, 40)
    with accelerator.room_for(1000), pytest.raises(torch.OutOfMemoryError):
        torch.empty(251, device=KIND)


def test_it_has_a_random_state_of_its_own():
    torch.manual_seed(1)
    state, drawn = torch.get_rng_state(), torch.rand(3, device=KIND).tolist()
    assert torch.equal(torch.get_rng_state(), state)
    assert drawn not in (torch.rand(3).tolist(), torch.rand(3, device=KIND).tolist())
    torch.manual_seed(1)
    assert torch.rand(3, device=KIND).tolist() == drawn

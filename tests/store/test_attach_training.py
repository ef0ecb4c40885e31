"""A night's training with PyTorch on real Slurm, which loses nothing when its notebook dies."""

import subprocess
import sys

import pytest
from books import PAUSE, Book

from support.cells import ON_DEMAND
from support.waiting import wait_for

DEFINE = """
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = torch.nn.Linear(8, 16), torch.nn.Linear(16, 1)
    def forward(self, x):
        return self.out(torch.nn.functional.dropout(self.hidden(x).relu(), 0.2))
def epoch():
    for batch in torch.randperm(64).split(16):
        loss = (model(inputs[batch]) - targets[batch]).square().mean()
        optimizer.zero_grad(); loss.backward(); optimizer.step()
        losses.append(loss.item())
torch.manual_seed(0)
inputs, targets = torch.randn(64, 8), torch.randn(64, 1)
"""
MAKE = "model, losses = Net(), []; optimizer = torch.optim.Adam(model.parameters(), 0.01)"
TRAIN = "epoch()\n{}\nepoch(); print('trained')"
SHOW = "print([each.tolist() for each in model.parameters()], losses)"


@pytest.fixture(scope="module")
def plain():
    """What a plain run shows after the first training cell, and after the second."""
    code = "\n".join([DEFINE, MAKE, *[TRAIN.format(""), SHOW] * 2])
    return subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[1::2]


@pytest.mark.xdist_group("training")
@pytest.mark.timeout(600)
@pytest.mark.parametrize("victim", ["kernel", "jupyter"])
def test_the_weights_equal_a_plain_runs(victim, start_jupyter, slurm, plain):
    jupyter = start_jupyter()
    jupyter.create("gpu", "slurm", gpu_type="t4", scaling=ON_DEMAND, release_after="10m")
    with Book(jupyter, "night.ipynb") as book:
        kill = book.kill if victim == "kernel" else book.kill_with_jupyter

        def come_back():
            if victim == "jupyter":
                book.jupyter = start_jupyter()
            kernel = book.open()
            assert "%offload attach" in book.greeting
            return kernel

        kernel = book.open()
        kernel.run(DEFINE + MAKE)
        kill(book.send_off(kernel, TRAIN.format(PAUSE)))

        kernel = come_back()
        kernel.run(DEFINE)  # it seeds, and yet the training goes on from its own random state
        attached = kernel.cell("%offload attach --replace")
        wait_for(lambda: "begun" in attached.stdout, "the output so far")
        assert "epoch()" in kernel.run("%offload status")
        waiting = kernel.start(SHOW)
        wait_for(lambda: "Waiting for background" in waiting.stderr, "it to wait")
        book.gate.touch()
        assert waiting.finish().stdout.strip() == plain[0]
        assert attached.stdout == "begun\ntrained\n"

        kill(book.send_off(kernel, TRAIN.format(PAUSE)))
        book.gate.touch()
        wait_for(lambda: not slurm.jobs(), "the GPU to go back, long before release_after")
        assert come_back().run(f"%offload attach\n{SHOW}") == f"begun\ntrained\n{plain[1]}"
        assert not slurm.jobs()

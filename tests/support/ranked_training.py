"""Training as it is written for torchrun. Each library has its first cell and its second."""

import os
import subprocess
import sys

SETUP = """
import os, tempfile, torch, torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
torch.manual_seed(0)
x, y = torch.randn(16, 3), torch.randn(16, 1)
on_gpu = {on_gpu}
"""
WEIGHTS = "print('weights', [each.flatten().tolist() for each in model.parameters()])"

_DDP_STEPS = """
if not dist.is_initialized():
    dist.init_process_group("nccl" if on_gpu else "gloo")
device = f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu"
if not isinstance(model, torch.nn.parallel.DistributedDataParallel):
    model = torch.nn.parallel.DistributedDataParallel(model.to(device))
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
data = TensorDataset(x, y)
loader = DataLoader(data, 4, sampler=DistributedSampler(data))
for inputs, targets in loader:
    optimizer.zero_grad()
    ((model(inputs.to(device)) - targets.to(device)) ** 2).mean().backward()
    optimizer.step()
"""
_TRAINER_MODEL = """
class Net(torch.nn.Linear):
    def forward(self, x, labels=None):
        out = super().forward(x)
        return {"out": out} | ({} if labels is None else {"loss": ((out - labels) ** 2).mean()})
model = Net(3, 1)
"""
_TRAINER_STEPS = """
import transformers
arguments = transformers.TrainingArguments(
    tempfile.mkdtemp(), per_device_train_batch_size=4, num_train_epochs=1, learning_rate=0.1,
    use_cpu=not on_gpu, report_to=[], save_strategy="no", disable_tqdm=True,
)
rows = [{"x": a, "labels": b} for a, b in zip(x, y)]
trainer = transformers.Trainer(model, arguments, train_dataset=rows)
trainer.train()
assert trainer.args.world_size == 2
"""
_LIGHTNING_MODEL = """
import lightning
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)
    def forward(self, x):
        return self.layer(x)
    def training_step(self, batch, _):
        return ((self(batch[0]) - batch[1]) ** 2).mean()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)
model = Net()
"""
_LIGHTNING_STEPS = """
near, world = int(os.environ["LOCAL_WORLD_SIZE"]), int(os.environ["WORLD_SIZE"])
trainer = lightning.Trainer(
    accelerator="gpu" if on_gpu else "cpu", devices=near, num_nodes=world // near, strategy="ddp",
    max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False,
)
trainer.fit(model, DataLoader(TensorDataset(x, y), 4))
assert trainer.world_size == 2
"""
#: By library: the cell that makes the model at home, and the one that trains it.
LIBRARIES = {
    "DDP": ("model = torch.nn.Linear(3, 1)\n", _DDP_STEPS),
    "Trainer": (_TRAINER_MODEL, _TRAINER_STEPS),
    "Lightning": (_LIGHTNING_MODEL, _LIGHTNING_STEPS),
}


def torchrun(script):
    """What it prints in two ranks."""
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", script]
    # Its store listens on every address, so it gets a network that has only loopback.
    alone = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
    env = os.environ | dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")
    env["OMP_NUM_THREADS"] = "1"  # its default, which it would announce
    return subprocess.check_output([*alone, *command], cwd=script.parent, env=env, text=True)


def under_torchrun(library, folder, *, on_gpu=False):
    """The line that rank 0 prints after each of two rounds."""
    model, steps = LIBRARIES[library]
    show = f"if os.environ['RANK'] == '0': {WEIGHTS}\n"
    script = folder / "train.py"
    script.write_text(SETUP.format(on_gpu=on_gpu) + model + (steps + show) * 2)
    return [line for line in torchrun(script).splitlines() if line.startswith("weights")]


def in_cells(kernel, library, places, give_back, *, on_gpu=False):
    """The same at home after a cell at each of two places, the second in the background."""
    model, steps = LIBRARIES[library]
    kernel.run("%config Offload.home_limit = 0\n" + SETUP.format(on_gpu=on_gpu) + model)
    kernel.run(f"%%offload {places[0]} --ranks 2\n{steps}")
    give_back()
    first = kernel.run(f"model(x)\n{WEIGHTS}")
    kernel.run(f"%%offload {places[1]} --ranks all --background\n{steps}")
    return [first, kernel.run(WEIGHTS)]

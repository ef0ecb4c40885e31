"""A loop of one's own under Accelerate, with a SummaryWriter and a log file."""

# %%
import logging
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter

set_seed(0)
x, y = torch.randn(24, 4), torch.randn(24, 1)
net = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
adam = torch.optim.AdamW(net.parameters(), 0.05)
batches = DataLoader(TensorDataset(x, y), batch_size=4, shuffle=True)
writer, losses = SummaryWriter("logs"), []
log = logging.getLogger("study")
log.setLevel(logging.INFO)

# %% offload
log.addHandler(logging.FileHandler("train.log", "w"))
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2, mixed_precision="bf16")
model, optimizer, loader, scheduler = accelerator.prepare(
    net, adam, batches, torch.optim.lr_scheduler.StepLR(adam, 2, 0.5)
)


def train():
    model.train()
    for inputs, targets in loader:
        with accelerator.accumulate(model):
            loss = nn.functional.mse_loss(model(inputs), targets)
            accelerator.backward(loss)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        losses.append(round(loss.item(), 4))
        writer.add_scalar("loss", loss.item(), len(losses))
    log.info("trained for %d steps", len(losses))


train()

# %%
model.eval()
print(">", losses, round(nn.functional.mse_loss(net(x), y).item(), 4), scheduler.get_last_lr())
writer.add_scalar("test", 1, len(losses))
log.info("evaluated")

# %% release
# %% offload
train()

# %%
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

writer.close()
events = EventAccumulator("logs").Reload()
print(">", losses, adam.param_groups[0]["lr"], accelerator.unwrap_model(model) is net)
print(">", sorted(each.step for each in events.Scalars("loss") + events.Scalars("test")))
print(">", Path("train.log").read_text().splitlines())

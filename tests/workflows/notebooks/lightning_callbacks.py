"""Lightning, with callbacks and a logger."""

# %%
from pathlib import Path

import lightning
import torch
import torchmetrics
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self, rate):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
        self.error = torchmetrics.MeanAbsoluteError()

    def training_step(self, batch):
        loss = nn.functional.mse_loss(self.net(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def validation_step(self, batch):
        self.error(self.net(batch[0]), batch[1])
        self.log("error", self.error)

    def configure_optimizers(self):
        adam = torch.optim.Adam(self.parameters(), self.hparams.rate)
        return [adam], [torch.optim.lr_scheduler.StepLR(adam, 1, 0.5)]


lightning.seed_everything(0)
data = TensorDataset(torch.randn(16, 4), torch.randn(16, 1))
training, validation = DataLoader(data, 4, shuffle=True), DataLoader(data, 8)
model, best = Regressor(0.05), ModelCheckpoint(monitor="error", save_last=True)
trainer = lightning.Trainer(
    accelerator="cpu",
    max_epochs=2,
    log_every_n_steps=1,
    logger=TensorBoardLogger("logs"),
    callbacks=[best, EarlyStopping("error", patience=9), LearningRateMonitor()],
)

# %% offload
trainer.fit(model, training, validation)

# %%
print(">", model.trainer is trainer, model.global_step, Path(best.best_model_path).name)
(scores,) = trainer.validate(model, validation, verbose=False)
print(f"\n> {scores['error']:.5f} {best.best_model_score:.5f}")

# %% release
# %% offload
trainer.fit_loop.max_epochs = 4
trainer.fit(model, training, validation)

# %%
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

again = Regressor.load_from_checkpoint(best.best_model_path)
print(">", model.current_epoch, again.hparams.rate, round(again.net[0].weight.sum().item(), 4))
events = EventAccumulator(trainer.logger.log_dir).Reload()
print(">", sorted((each.step, round(each.value, 4)) for each in events.Scalars("loss")))

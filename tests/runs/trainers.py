"""Train with each library, as `python trainers.py <folder> NAME...`.

`NAME.log` gets what a training prints, and `NAME.json` what the library holds in memory: for each
metric, its value at each epoch or round. They share a process, since their imports are slow.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch

X = np.random.default_rng(0).normal(size=(96, 4)).astype("float32")
Y = (X[:, 0] + X[:, 1] ** 2 > 0.7).astype("int64")
TRAIN, VALID, TEST = ((X[part], Y[part]) for part in (slice(48), slice(48, 72), slice(72, 96)))


def with_transformers():
    import transformers

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": torch.nn.functional.cross_entropy(super().forward(x), labels)}

    def rows(part):
        return [{"x": x, "labels": y} for x, y in zip(*part, strict=True)]

    each_epoch = {"eval_strategy": "epoch", "logging_strategy": "epoch", "save_strategy": "no"}
    arguments = transformers.TrainingArguments(
        "out", learning_rate=0.1, use_cpu=True, report_to=[], **each_epoch
    )
    trainer = transformers.Trainer(
        Model(4, 2), arguments, train_dataset=rows(TRAIN), eval_dataset=rows(VALID)
    )
    trainer.train()
    trainer.log_metrics("test", trainer.evaluate(rows(TEST), metric_key_prefix="test"))
    history = trainer.state.log_history
    names = ("loss", "grad_norm", "learning_rate", "eval_loss", "train_loss", "test_loss")
    return {name: {log["epoch"]: log[name] for log in history if name in log} for name in names}


def with_lightning():
    import lightning

    held = {"train_loss": {}, "val_loss": {}}

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 2)

        def score(self, name, batch):
            loss = torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])
            self.log(name, loss, prog_bar=True, on_step=False, on_epoch=True)
            return loss

        def training_step(self, batch):
            return self.score("train_loss", batch)

        def validation_step(self, batch):
            self.score("val_loss", batch)

        def test_step(self, batch):
            self.score("test_loss", batch)

        def on_train_epoch_end(self):
            for name, values in held.items():
                values[self.current_epoch] = self.trainer.callback_metrics[name].item()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.3)

    def batches(part):
        return torch.utils.data.DataLoader(list(zip(*part, strict=True)), 12)

    bar, model = lightning.pytorch.callbacks.TQDMProgressBar(), Model()
    trainer = lightning.Trainer(max_epochs=3, accelerator="cpu", callbacks=[bar])
    trainer.fit(model, batches(TRAIN), batches(VALID))
    (tested,) = trainer.test(model, batches(TEST))
    return held | {"test_loss": {2: tested["test_loss"]}}


def with_keras(verbose=1, tested=(TEST,), tests_first=False):
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, activation="softmax")])
    model.compile(keras.optimizers.SGD(0.3), "sparse_categorical_crossentropy", metrics=["acc"])
    if tests_first:
        model.evaluate(*TEST, 12, verbose)
    saving = keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True, verbose=1)
    fitted = model.fit(*TRAIN, 12, 3, verbose, [saving], validation_data=VALID)
    held = {name: dict(enumerate(values, 1)) for name, values in fitted.history.items()}
    for call, data in enumerate(tested, 1 + tests_first):
        prefix = f"call_{call}_eval" if len(tested) > 1 else "eval"
        scores = model.evaluate(*data, 12, verbose, return_dict=True)
        held |= {f"{prefix}_{name}": {3: value} for name, value in scores.items()}
    return held


def with_keras_calls():
    return with_keras(tested=(VALID, TEST, (X[:9], Y[:9]), (X[9:18], Y[9:18])), tests_first=True)


def with_keras_lines():
    return with_keras(verbose=2, tested=[(X[48:], Y[48:])])  # as many batches as in training


def with_skorch():
    import skorch

    def is_odd(net):
        return len(net.history) % 2 == 1

    saving = skorch.callbacks.Checkpoint(monitor=is_odd)  # its column is empty in other rows
    net = skorch.NeuralNetClassifier(
        torch.nn.Linear(4, 2), criterion=torch.nn.CrossEntropyLoss, lr=0.3, callbacks=[saving]
    )
    history = net.fit(X, Y, epochs=4).history
    names = ("train_loss", "valid_acc", "valid_loss", "dur")
    return {name: {row["epoch"]: row[name] for row in history} for name in names}


def with_xgboost():
    import xgboost

    train, valid = xgboost.DMatrix(*TRAIN), xgboost.DMatrix(*VALID)
    settings = {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"], "nthread": 1}
    results, watched = {}, [(train, "train"), (valid, "valid")]
    xgboost.train(settings, train, 25, evals=watched, evals_result=results, verbose_eval=10)
    return {
        f"{part}-{name}": {at: values[at] for at in (0, 10, 20, 24)}
        for part, metrics in results.items()
        for name, values in metrics.items()
    }


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    os.environ |= {"KERAS_BACKEND": "torch", "KERAS_HOME": sys.argv[1], "HF_HUB_OFFLINE": "1"}
    torch.set_num_threads(1)
    for name in sys.argv[2:]:
        torch.manual_seed(0)
        with Path(f"{name}.log").open("w") as log:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(log.fileno(), stream.fileno())
            Path(f"{name}.json").write_text(json.dumps(globals()[f"with_{name}"]()))

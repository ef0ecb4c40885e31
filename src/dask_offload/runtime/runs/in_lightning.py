"""Lets a Lightning fit go on in the next attempt of a run that resumes. Runs in the run itself.

`lightning_path` offers it to Lightning as an entry point, under a name for each of that library's
two packages. It imports nothing of ours. Lightning's own way needs Slurm to have started its
ranks, and shares its checkpoint and its log among all the runs of a folder.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import os
import signal
from typing import Any

pl: Any = importlib.import_module(
    "pytorch_lightning" if __name__.endswith("pytorch_lightning") else "lightning.pytorch"
)
_RUN = os.environ.get("DASK_OFFLOAD_RESUMES")
_fit, _fits = pl.Trainer.fit, itertools.count(1)


class SaveAndLeave(pl.Callback):  # type: ignore[misc]
    """Once any rank is told that the job's end is near, all save between two steps, and exit."""

    path: str | None = None
    is_told = False

    def on_train_start(self, *_: object) -> None:
        if self.path and signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL:
            with contextlib.suppress(ValueError):  # this is not the main thread
                signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "is_told", True))

    def on_train_batch_end(self, trainer: Any, _: Any, __: Any, ___: Any, batch: int) -> None:
        if trainer.is_last_batch or (batch + 1) % trainer.accumulate_grad_batches == 0:
            self._leave_if_told(trainer)

    def on_validation_batch_end(self, trainer: Any, *_: object, **__: object) -> None:
        # Ranks may have different numbers of these batches, and so could not agree.
        if trainer.world_size == 1 and not trainer.sanity_checking:
            self._leave_if_told(trainer)

    def _leave_if_told(self, trainer: Any) -> None:
        if self.path and trainer.strategy.reduce_boolean_decision(self.is_told, all=False):
            trainer.save_checkpoint(self.path)
            trainer.print(f"\nThe job's end is near. The next attempt goes on from {self.path}")
            raise SystemExit(1)


@functools.wraps(_fit)
def _fit_on(trainer: Any, *arguments: Any, **options: Any) -> Any:
    """Each fit of a program has a checkpoint of its own. One from "last" resumes by itself."""
    call = inspect.signature(_fit).bind(trainer, *arguments, **options)
    path = f"{trainer.default_root_dir}/resume-{_RUN}-fit-{next(_fits)}.ckpt"
    ours = [each for each in trainer.callbacks if isinstance(each, SaveAndLeave)]
    for callback in ours if call.arguments.get("ckpt_path") != "last" else ():
        callback.path = path
        files, name = importlib.import_module("fsspec").core.url_to_fs(path)
        if files.exists(name):
            call.arguments["ckpt_path"] = path
    try:
        return _fit(*call.args, **call.kwargs)
    finally:
        for callback in ours:
            callback.path = None


def callbacks() -> list[Any]:
    """Lightning calls it as each Trainer is made."""
    if pl.Trainer.fit is _fit:
        pl.Trainer.fit = _fit_on
    return [SaveAndLeave()]

"""One rank of a cell: a remote kernel that keeps nothing, and ends with that cell. Runs there."""

from __future__ import annotations

import atexit
import functools
import os
import socket
import sys
import threading
from typing import Any

from ...protocol.cells import KernelStart
from ..channel import Channel
from ..dialogue import Leave, Run
from ..sync import device_choices
from ..sync.form import type_name
from ..sync.kinds import devices
from . import ending, main
from .inbox import flush_files
from .ranks import marks

# By package and class. Each has one rank's part, or its number, which another would take for all.
_OF_ONE_RANK = {
    *("torch.DTensor", "torch.ShardedTensor", "torch.FlatParameter", "torch.DeviceMesh"),
    *("torch.FullyShardedDataParallel", "torch.ZeroRedundancyOptimizer"),
    *("torch.DistributedSampler", "transformers.ShardSampler", "deepspeed.DeepSpeedEngine"),
    *("accelerate.BatchSamplerShard", "accelerate.IterableDatasetShard"),
    *("accelerate.DataLoaderDispatcher", "accelerate.PartialState", "accelerate.AcceleratorState"),
}
_MARKS_OF_A_SHARD = ("_fsdp_flattened", "ds_id")  # on a parameter


def _is_of_one_rank(value: Any) -> bool:
    names = {f"{str(c.__module__).partition('.')[0]}.{c.__name__}" for c in type(value).__mro__}
    is_marked = "torch.Tensor" in names and any(map(vars(value).__contains__, _MARKS_OF_A_SHARD))
    return is_marked or not _OF_ONE_RANK.isdisjoint(names)


class Rank(main.Kernel):
    """Its notebook is the remote kernel."""

    def __init__(self, channel: Channel, link: socket.socket, start: KernelStart) -> None:
        super().__init__(channel, link, start)
        self._is_first, side = os.environ["RANK"] == "0", self._remote_end.side
        for name in ("ps1", "ps2", "ps3"):  # by which libraries refuse to train in a notebook
            vars(sys).pop(name, None)
        devices.own_index = int(os.environ["LOCAL_RANK"])
        self._inbox.on_alone = lambda: self._inbox.leave("was ended")
        self._inbox.on_interrupt = ending.interrupt
        self._leaving.keep_alone = lambda: None
        self._leaving.ending.interrupts = False  # the remote kernel does, for all of them
        self._remote_end.choose_again = self._choose_again
        side.why_broken = lambda value: (
            f"this {type_name(value)} is only one rank's shard. Make it anew, or gather it there"
            if _is_of_one_rank(value) and not side.knows(value)
            else None
        )

    def _choose_again(self, arrived: dict[int, Any]) -> dict[int, str]:
        named = {id(value) for value in self._remote_end.side.namespace.values()}
        return device_choices.choose_for_ranks(arrived, named)

    async def _take(self, message: object) -> None:
        if isinstance(message, Leave):  # as a script ends
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            self._leaving.leave("has ended")
        await super()._take(message)

    async def _run_or_replay(self, run: Run) -> tuple[object, BaseException | None, list[Any]]:
        """It has not ended before its GPU has."""
        value, error, threads = await super()._run_or_replay(run)
        flush_files()
        try:
            devices.finish_work()
        except RuntimeError as broken:
            error = error or broken
        return value, error, threads

    def _take_marks(self) -> dict[str, str]:
        return marks.of(self._remote_end.side.namespace)

    def _answer(self) -> None:
        if self._is_first or self._is_replay:
            super()._answer()


#: What `kernel_boot.py` hands over to.
serve = functools.partial(main.serve, kind=Rank)

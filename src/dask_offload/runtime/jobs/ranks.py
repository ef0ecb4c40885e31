"""How many ranks and GPUs a job has room for. Pure, and used in any process.

A job has a rank for each GPU or, where it has none, for each core.
"""

from __future__ import annotations

from typing import Protocol

#: Stands for as many as there are.
ALL = "all"


class JobSize(Protocol):
    """A resolved spec, one of its pools, or a `Launch`. Cores and GPUs are those of one node."""

    @property
    def nodes(self) -> int: ...
    @property
    def cores(self) -> int: ...
    @property
    def gpus(self) -> int: ...


def ranks_on_a_node(job: JobSize) -> int:
    return job.gpus or job.cores


def count_ranks(job: JobSize, asked: int | str) -> int:
    return job.nodes * ranks_on_a_node(job) if asked == ALL else int(asked)


def count_gpus(job: JobSize, asked: int | str) -> int:
    """Those that one process is to see."""
    return job.gpus if asked == ALL else int(asked)


def _many(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def why_too_many_ranks(
    job: JobSize, asked: int | str, whose: str = "this cluster", *, local: bool = False
) -> str | None:
    """Sentences that name the field to change, or None where a job has room for them."""
    if (wanted := count_ranks(job, asked)) <= (most := count_ranks(job, ALL)):
        return None
    noun, field = ("GPU", "gpus") if job.gpus else ("core", "cores")
    spread = f" on its {job.nodes} nodes" if job.nodes > 1 else ""
    return (
        f"{wanted} ranks need a {noun} each, and a job of {whose} has {most}{spread}. "
        f"Ask for fewer ranks, or raise {field if local else f'{field} or nodes'} in the spec."
    )


def why_too_many_gpus(job: JobSize, asked: int | str, whose: str = "this cluster") -> str | None:
    """The same for the GPUs of one process, which are all on one node."""
    if 0 < (wanted := count_gpus(job, asked)) <= job.gpus:
        return None
    if not job.gpus:
        return f"A job of {whose} has no GPU. Set gpus in the spec."
    unit, way = ("node", ", use ranks") if job.nodes > 1 else ("job", "")
    return (
        f"It asks for {wanted} GPUs, and a {unit} of {whose} has {_many(job.gpus, 'GPU')}. "
        f"Ask for fewer{way}, or raise gpus in the spec."
    )

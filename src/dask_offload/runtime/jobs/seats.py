"""Which of a job's GPUs or cores some ranks get. Pure. Runs in the scheduler."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..launch import Launch
from ..protocol.jobs import Rank
from .ranks import ranks_on_a_node
from .shares import cores_of, device_ids, supply_of

#: Lower is better. Those of several seats add up, item by item.
Cost = tuple[int, ...]


@dataclass(frozen=True)
class Seat:
    """The place of one rank."""

    shares: tuple[int, ...]  # several where they have one GPU between them
    cores: int  # that it takes of each, together with the earlier seats there
    device: int | None


def _seats_on(launch: Launch, node: int) -> Iterator[Seat]:
    shares = launch.shares_on(node)
    if 0 < launch.gpus < len(shares):  # no resource stands for a GPU, so its workers' cores do
        for gpu in range(launch.gpus):
            users = tuple(shares[gpu :: launch.gpus])
            yield Seat(users, supply_of(launch, users[0]).cores, gpu)
        return
    for share in shares:
        devices: Sequence[int | None] = device_ids(launch, share)
        for count, device in enumerate(devices or [None] * cores_of(launch, share), 1):
            yield Seat((share,), min(count, supply_of(launch, share).cores), device)


def _spread(launch: Launch, ranks: int) -> list[int]:
    """Over as few nodes as can hold them, and evenly, as Lightning wants it."""
    nodes = math.ceil(ranks / ranks_on_a_node(launch))
    return [len(range(node, ranks, nodes)) for node in range(nodes)]


def total(costs: Iterable[Cost]) -> Cost:
    return tuple(map(sum, zip(*costs, strict=True)))


def choose(
    launch: Launch, ranks: int, cost: Callable[[Seat], Cost], first: int | None = None
) -> list[Seat]:
    """The cheapest seats, by rank. Rank 0 sits in the share `first`, if that is given."""
    sizes, offers = _spread(launch, ranks), []
    for node in range(launch.nodes):
        priced = [(first not in seat.shares, cost(seat), seat) for seat in _seats_on(launch, node)]
        cheapest = sorted(priced, key=lambda each: each[:2])[: sizes[0]]
        offers.append((cheapest[0][0], total(each[1] for each in cheapest), node, cheapest))
    chosen = sorted(sorted(offers)[: len(sizes)], key=lambda offer: (offer[0], offer[2]))
    seats = []
    for size, (*_, cheapest) in zip(sizes, chosen, strict=True):
        in_order = sorted(cheapest[:size], key=lambda e: (e[0], e[2].shares, e[2].cores))
        seats += [seat for *_, seat in in_order]
    return seats


def cores_taken(launch: Launch, seats: Iterable[Seat]) -> dict[int, int]:
    """By share, and rank 0's first."""
    taken: dict[int, int] = {}
    for seat in seats:
        for share in seat.shares:
            taken[share] = min(max(taken.get(share, 0), seat.cores), supply_of(launch, share).cores)
    return taken


def ranks_of(launch: Launch, seats: Sequence[Seat]) -> list[Rank]:
    groups: dict[int, list[Seat]] = {}
    for seat in seats:
        groups.setdefault(launch.node_of(seat.shares[0]), []).append(seat)
    ranks: list[Rank] = []
    for group, own in enumerate(groups.values()):
        devices = [seat.device for seat in own if seat.device is not None]
        for local, seat in enumerate(own):
            sizes = len(seats), len(own), len(groups)
            ranks.append(Rank(len(ranks), local, group, *sizes, seat.shares[0], devices))
    return ranks


def part_of_a_job(launch: Launch, ranks: int) -> float:
    """How much of one they take, with what is left over that no more such ranks could use."""
    sizes = _spread(launch, ranks)
    if len(sizes) > 1:
        return 1 / max(1, launch.nodes // len(sizes))
    together = max(1, launch.gpus // launch.node_workers)  # a share's GPUs are taken whole
    side_by_side = ranks_on_a_node(launch) // together // math.ceil(ranks / together)
    return 1 / (launch.nodes * max(1, side_by_side))

"""A site as a list of queues, and what speaks against a job there. Pure.

A queue's own limits refuse a job. Its nodes only warn, since not all of them may be known.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.site import Account, Gpu, NodeSize, Partition, SitePart, SlurmSite
from ...model.spec import Resolved
from ...model.systems import SYSTEMS
from ...model.units import count, describe_bytes, format_duration, listing
from ...model.validation import spelled
from ..site import Allowance, Limit, Placed, Request, SiteFacts, unavailable
from .options import Grammar

_AMOUNTS: dict[str, Callable[[int], str]] = {
    "walltime": format_duration,
    "nodes": lambda number: count(number, "node"),
    "gpus": lambda number: count(number, "GPU"),
    "cores": lambda number: count(number, "core"),
    "memory": describe_bytes,
}


@dataclass(frozen=True)
class Node:
    """One node. A figure of 0 for its cores or memory is not known."""

    cores: int = 0
    memory: int = 0
    gpus: int = 0
    free_gpus: int = 0
    gpu_type: str = ""


@dataclass(frozen=True)
class Queue:
    """One queue, with its limits for this user."""

    name: str
    default: bool = False
    closed: str | None = None  # why it takes no job of this user, such as "is disabled"
    most: Mapping[str, int | None] = field(default_factory=dict)  # for a whole job, by spec field
    nodes: Sequence[Node] = ()
    most_running: int | None = None
    most_queued: int | None = None

    def holders(self, gpu_type: str | None) -> list[Node]:
        return [node for node in self.nodes if node.gpus and gpu_type in (None, node.gpu_type)]


@dataclass(frozen=True)
class Offer:
    """What a system has told of its site."""

    queues: Sequence[Queue] = ()
    accounts: Sequence[str] = ()
    unknown: dict[SitePart, str] = field(default_factory=dict)
    #: The system's own reasons to refuse a job.
    objections: Callable[[Resolved], Iterable[Problem]] = field(default=lambda _: (), compare=False)


def _partition(queue: Queue, accounts: Sequence[str]) -> Partition:
    types = dict.fromkeys(node.gpu_type for node in queue.holders(None))
    sizes = Counter((n.cores, n.memory, n.gpus, n.gpu_type) for n in queue.nodes)
    return Partition(
        name=queue.name,
        default=queue.default,
        usable=not queue.closed,
        reason=queue.closed and f"It {queue.closed}.",
        max_walltime_seconds=queue.most.get("walltime"),
        accounts=list(accounts),
        gpus=[
            Gpu(
                type=name or None,
                total=sum(node.gpus for node in queue.holders(name)),
                free=sum(node.free_gpus for node in queue.holders(name)),
                per_node=max(node.gpus for node in queue.holders(name)),
            )
            for name in types
        ],
        nodes=[
            NodeSize(count=n, cores=cores, memory_bytes=memory, gpus={kind: gpus} if gpus else {})
            for (cores, memory, gpus, kind), n in sizes.items()
            if cores and memory
        ],
    )


def _over_limits(job: Resolved, queue: Queue) -> Iterator[Problem]:
    if queue.closed:
        yield Problem("partition", f"Queue {queue.name} {queue.closed}. Choose another.")
        return
    for name, words in _AMOUNTS.items():
        asked = (getattr(job, name) or 0) * (1 if name in ("walltime", "nodes") else job.nodes)
        if (most := queue.most.get(name)) is not None and asked > most:
            cause = f"Queue {queue.name} allows {words(most)} and you asked for {words(asked)}."
            yield Problem(name, f"{cause} Ask for less, or choose another queue.")


def _over_nodes(job: Resolved, queues: Sequence[Queue]) -> Iterator[Problem]:
    where = f"queue {queues[0].name}" if len(queues) == 1 else "this site"
    nodes = [node for queue in queues for node in queue.nodes]
    if nodes and job.gpu_type:
        types = listing(sorted({node.gpu_type for node in nodes if node.gpus} - {""}))
        if not (nodes := [node for node in nodes if node.gpu_type == job.gpu_type]):
            cause = (
                f"No node of {where} is known to have {job.gpu_type} GPUs, so it may never start."
            )
            yield Problem("gpu_type", f"{cause} {f'Choose {types}' if types else 'Leave it out'}.")
    for name in ("gpus", "cores", "memory"):
        asked, most = getattr(job, name) or 0, max((getattr(n, name) for n in nodes), default=None)
        if most is not None and asked > most and (most or name == "gpus"):
            sizes = f"at most {_AMOUNTS[name](most)} and you asked for {_AMOUNTS[name](asked)}"
            yield Problem(name, f"The nodes of {where} have {sizes}, so it may never start.")
            return
        nodes = [node for node in nodes if getattr(node, name) >= asked or not most]


@dataclass(frozen=True)
class QueueFacts(SiteFacts):
    """Answers the catalog from an `Offer`."""

    grammar: Grammar
    submit_host: str | None = None
    offer: Offer = field(default_factory=Offer)

    def view(self) -> SlurmSite:
        if self.absent or self.out_of_reach:
            return unavailable(self.absent, self.out_of_reach)
        return SlurmSite(
            available=True,
            submit_host=self.submit_host,
            partitions=[_partition(queue, self.offer.accounts) for queue in self.offer.queues],
            accounts=[Account(name=name) for name in self.offer.accounts],
            unknown=self.offer.unknown,
        )

    def _queue(self, name: str | None) -> Queue | None:
        """Of that name, or else the default one."""
        return next((q for q in self.offer.queues if (q.name == name if name else q.default)), None)

    def place(self, request: Request) -> Placed:
        given, queues = request.options, self.offer.queues
        known: dict[str, Iterable[str]] = {
            "partition": (queue.name for queue in queues),
            "account": self.offer.accounts,
            "gpu_type": (node.gpu_type for queue in queues for node in queue.nodes),
        }
        values: dict[str, object] = {"gpus": given.gpus or (1 if given.gpu_type else given.gpus)}
        for name, names in known.items():
            if typed := getattr(given, name):
                values[name] = spelled(typed, names, name) or typed
        options = given.model_copy(update=values)
        queue, usable = self._queue(options.partition), [q for q in queues if not q.closed]
        # A site's default queue gives way to a GPU that it is known not to have.
        lacks_gpu = options.gpus and queue and queue.nodes and not queue.holders(options.gpu_type)
        holder = next((each for each in usable if each.holders(options.gpu_type)), None)
        if lacks_gpu and holder and not request.partition_is_chosen:
            queue, options = holder, options.model_copy(update={"partition": holder.name})
        job = request.resolve(options, None, queue.most.get("walltime") if queue else None)
        problems = [*_lacking(job), *self.grammar.problems(job), *self.offer.objections(job)]
        if queue:
            problems += _over_limits(job, queue)
        elif usable and job.partition and not {*job.partition} & {*"*@, "}:  # or a list, or a host
            choices = listing(each.name for each in usable)
            problems += [
                Problem("partition", f"There is no queue {job.partition!r}. Choose {choices}.")
            ]
        warnings = [] if problems else list(_over_nodes(job, [queue] if queue else usable))
        return Placed(job, self.allowance(job, request.settings), problems, warnings)

    def allowance(self, job: Resolved, settings: Settings) -> Allowance | None:
        if not (queue := self._queue(job.partition)):
            return None
        owner = f"queue {queue.name}"
        queued, running = (
            Limit(most, owner) if most else None for most in (queue.most_queued, queue.most_running)
        )
        return Allowance(None, queued, running or queued, frozenset([owner]), owner)


def _lacking(job: Resolved) -> Iterator[Problem]:
    system = SYSTEMS[job.kind]
    for name in system.lacks:
        if getattr(job, name) and name != "nodes":  # the catalog refuses several
            yield Problem(name, f"{system.name} has no {name}. Leave it out, or use directives.")

"""Which staged run goes to which share of a job. Pure, and used by the scheduler and the server."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ..jobs.ranks import JobSize, why_too_many_ranks
from ..pools import lacking, named_pools
from .journal import StoredRun

_ROUNDING = 1e-9
_PRECEDENTS = 10
_SCRIPTS = (".py", ".sh", ".ipynb")
_SUBCOMMAND = re.compile(r"[A-Za-z][A-Za-z_-]*")


def why_impossible(
    resources: Mapping[str, float],
    gpus: Sequence[int],
    supply: Mapping[str, float],
    job: JobSize,
    local: bool,
    ranks: int | str | None = None,
) -> tuple[str, str] | None:
    """Why no share could ever take a run: the field at fault and the cause. None where one could.

    A Local job that asks for no GPU has the machine's.
    """
    where = next((f"pool {pool}" for pool in named_pools(supply)), "this cluster")
    if ranks and (why := why_too_many_ranks(job, ranks, where, local=local)):
        return "ranks", why
    for name, need in resources.items():
        if need > supply.get(name, 0):
            amounts = (f"{key}={n:g}" for key, n in supply.items() if not named_pools([key]))
            has = " ".join(amounts) or "no resources"
            cause = f"It needs {name}={need:g}, and each worker of {where} has {has}."
            return "resources", f"{cause} Ask for less, or give the cluster more."
    if gpus and (job.gpus or not local) and max(gpus) >= job.gpus:
        has = {0: "no GPU", 1: "only device 0"}.get(job.gpus, f"devices 0 to {job.gpus - 1}")
        unit = "job" if job.nodes == 1 else "node"
        cause = f"It asks for device {max(gpus)}, and each {unit} of {where} has {has}."
        return "gpus", f"{cause} Ids count within the {unit}'s own GPUs."
    return None


def lost_pool(run: StoredRun) -> str:
    """Why a run cannot start, once its pool has been taken out of the spec."""
    return f"It is for the pool {run.pool}, which this cluster no longer has."


def _program(command: Sequence[str]) -> list[str]:
    """The words that say what a command runs, behind any interpreter, launcher or shell."""
    words = " ".join(command).split()
    modules: list[str] = []
    for before, word in itertools.pairwise(["", *words]):
        if word.endswith(_SCRIPTS):
            return [*modules, word]
        if not modules and (before == "-m" or re.fullmatch(r"-m[\w.]+", word)):
            modules.append(word.removeprefix("-m"))
    if modules:
        return [words[0], *modules]
    if list(command[1:2]) == ["-c"]:
        return list(command[:3])
    return [*words[:1], *itertools.takewhile(_SUBCOMMAND.fullmatch, words[1:])]


def expected_seconds(run: StoredRun, others: Iterable[StoredRun]) -> float:
    """How long the same program took lately. `others` are newest first. 0 with no precedent."""

    def program(run: StoredRun) -> object:
        return run.cwd, run.path, _program(run.command or ())

    own = program(run)
    alike = (other for other in others if other.state == "completed" and program(other) == own)
    spans = ((o.ended or 0) - (o.started or 0) for o in itertools.islice(alike, _PRECEDENTS))
    return max(spans, default=0)


@dataclass
class Capacity:
    """The threads, resources and GPUs that one share of a job has left."""

    job: str
    share: int
    threads: int
    supply: Mapping[str, float]
    devices: Sequence[int]  # its share of the job's
    deadline: float
    used: Counter[str] = field(default_factory=Counter)
    device_load: Counter[int] = field(default_factory=Counter)
    is_ending: bool = False  # a run that resumes would be told to save before it had done much

    def take(
        self, resources: Mapping[str, float], devices: Sequence[int] = (), cores: int = 1
    ) -> None:
        """Count one more task or lease here."""
        self.threads -= cores
        self.used.update(resources)
        self.load(resources, devices)

    def load(self, resources: Mapping[str, float], devices: Sequence[int]) -> None:
        """Spread a run's `GPU` resource evenly over those devices."""
        for device in devices:
            self.device_load.update({device: resources.get("GPU", 0) / len(devices)})

    def lacks(self, run: StoredRun) -> dict[str, float]:
        return lacking(self.supply, self.used, run.resources)

    def suits(self, run: StoredRun) -> bool:
        """False for a run that takes `GPU` and names a device of another share, or comes late."""
        if run.resume and self.is_ending:
            return False
        named = run.gpus and "GPU" in run.resources and self.devices
        return not named or run.gpus[0] in self.devices

    def has_devices(self, run: StoredRun) -> bool:
        """Whether the devices that the run would get have enough of `GPU` left."""
        if not ("GPU" in run.resources and self.devices):
            return True
        devices = self.devices_for(run)
        each = run.resources["GPU"] / len(devices)
        most = max(each, self.supply["GPU"] / len(self.devices)) + _ROUNDING
        return all(self.device_load[device] + each <= most for device in devices)

    def devices_for(self, run: StoredRun) -> list[int]:
        """The devices that the run names, or else the least loaded, so that runs spread out."""
        if run.gpus or not ("GPU" in run.resources and self.devices):
            return run.gpus
        share = run.resources["GPU"] / self.supply["GPU"] * len(self.devices)
        by_load = sorted(self.devices, key=lambda device: self.device_load[device])
        return sorted(by_load[: max(1, round(share))])


def place(
    staged: Iterable[StoredRun], capacities: Sequence[Capacity]
) -> Iterator[tuple[StoredRun, Capacity, list[int]]]:
    """Give runs a share and devices, oldest first.

    A run that must wait is overtaken only by those that do not delay it.
    """
    blocked = set()
    for run in staged:
        needs = (*run.resources.items(), *run.gpus, ("resume", run.resume))
        if needs in blocked:
            continue
        if not (free := [each for each in capacities if each.threads > 0]):
            return
        suitable = [each for each in free if each.suits(run)]
        if fitting := [each for each in suitable if not each.lacks(run) and each.has_devices(run)]:
            # A job that is about to end would cut it off. Among the rest, spread the load.
            capacity = max(fitting, key=lambda each: (each.deadline // 60, each.threads))
            devices = capacity.devices_for(run)
            capacity.take(run.resources, devices)
            yield run, capacity, devices
        else:
            blocked.add(needs)
            if suitable:  # it keeps one share's part of what it lacks from younger runs
                capacity = suitable[0]
                if not capacity.has_devices(run):
                    capacity.load(run.resources, capacity.devices_for(run))
                capacity.used.update(capacity.lacks(run))

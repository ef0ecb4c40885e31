"""Find the partition for a Slurm job, and what speaks against it there. Pure.

Runs in the Jupyter server.
"""

from dataclasses import dataclass, field

from ..batch.slurm.facts import Facts, PartitionFacts
from ..batch.slurm.job_limits import Placement
from ..batch.slurm.rules import Finding, findings
from ..batch.slurm.spelling import respell
from ..model.errors import Problem
from ..model.settings import Settings
from ..model.spec import Options, Resolved, Spec
from ..model.units import listing
from .layers import Merged
from .resolve import resolve_slurm


@dataclass(frozen=True)
class Placed:
    """A spec resolved for the chosen partition, with its problems and warnings there."""

    resolved: Resolved
    placement: Placement | None = None  # None where the partition is not known
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class _Trial:
    placement: Placement
    findings: list[Finding]

    @property
    def objections(self) -> tuple[int, int]:
        return sum(finding.certain for finding in self.findings), len(self.findings)


@dataclass(frozen=True)
class _Request:
    spec: Spec
    options: Options
    merged: Merged
    facts: Facts
    settings: Settings

    def unplaced(self, *problems: Problem) -> Placed:
        return Placed(resolve_slurm(self.spec, self.options, self.merged.shares), None, [*problems])

    def trial(self, partition: PartitionFacts, named: str | None) -> _Trial:
        """Resolve and check the job in one partition. `named` is what --partition would say."""
        options, shares = self.options.model_copy(update={"partition": named}), self.merged.shares
        draft = Placement(
            resolve_slurm(self.spec, options, shares), partition, self.facts, self.settings
        )
        longest = draft.walltime_limit
        job = resolve_slurm(
            self.spec,
            options,
            shares,
            cores_per_gpu=draft.job_default("DefCpuPerGPU"),
            longest=longest.value if longest else None,
        )
        placement = Placement(job, partition, self.facts, self.settings)
        return _Trial(placement, findings(placement))

    def gpus_in(self, partition: PartitionFacts) -> int | None:
        """How many of the wanted GPUs are free there. None if it has none at all."""
        wanted = self.options.gpu_type
        shapes = [n for n in self.facts.nodes.get(partition.name, []) if n.gpus_of(wanted)]
        free = (
            n for nodes in shapes for name, n in nodes.free_gpus.items() if wanted in (None, name)
        )
        return sum(free) if shapes else None

    def trials(self) -> list[_Trial]:
        """A trial of each partition that the job may go to, in order of preference."""
        facts, named = self.facts, self.options.partition
        given = [facts.partitions[name] for name in named.split(",")] if named else []
        origin = self.merged.origins.get("partition")
        # A site's default partition gives way to a GPU that it does not have.
        free_to_pick = not origin or not (
            origin.chosen or any(self.gpus_in(partition) is not None for partition in given)
        )
        if self.options.gpus and free_to_pick:
            holders = [p for p in facts.open_partitions if self.gpus_in(p) is not None]
            holders.sort(key=lambda p: (not p.default, not self.gpus_in(p)))
            if holders:
                return [self.trial(partition, partition.name) for partition in holders]
        usual = [facts.default_partition] if facts.default_partition else []
        return [self.trial(partition, named) for partition in given or usual]

    def alternatives(self, to: PartitionFacts) -> list[str]:
        """The other partitions in which nothing speaks against the job."""
        others = (p for p in self.facts.open_partitions if p is not to)
        return [p.name for p in others if not self.trial(p, p.name).findings]


def _worded(finding: Finding, alternatives: list[str], usable: list[str]) -> Problem:
    ways = [finding.way_out] if finding.way_out else []
    if finding.certain and (alternatives or (not ways and finding.field == "partition" and usable)):
        ways.append(
            f"{'use' if ways else 'Use'} partition {listing(alternatives or usable, most=5)}"
        )
    return Problem(finding.field, f"{finding.cause} {', or '.join(ways) or 'Leave it out'}.")


def place(spec: Spec, merged: Merged, facts: Facts, settings: Settings) -> Placed:
    """Resolve the spec for the partition with the fewest objections. Raises Invalid."""
    options = merged.options
    if options.gpu_type and not options.gpus:
        options = options.model_copy(update={"gpus": 1})
    options, problems = respell(options, facts)
    request = _Request(spec, options, merged, facts, settings)
    if problems or not facts.partitions:
        return request.unplaced(*problems)
    usable = [partition.name for partition in facts.open_partitions]
    trials = request.trials()
    if not trials:
        if facts.config.rewrites_jobs or "config" in facts.unknown or not usable:
            return request.unplaced()
        message = f"This site has no default partition. Choose {listing(usable)}."
        return request.unplaced(Problem("partition", message))
    best = min(trials, key=lambda trial: trial.objections)
    placement = best.placement
    alternatives = request.alternatives(placement.partition) if best.objections[0] else []
    worded = [(each.certain, _worded(each, alternatives, usable)) for each in best.findings]
    return Placed(
        placement.job,
        placement,
        [problem for certain, problem in worded if certain],
        [problem for certain, problem in worded if not certain],
    )

"""Find the partition for a Slurm job, and what speaks against it there. Pure."""

from dataclasses import dataclass

from ...model.errors import Problem
from ...model.spec import Options
from ...model.units import listing
from ..site import Placed, Request
from .facts import Facts, PartitionFacts
from .rules import Finding, Placement, allowance, findings
from .spelling import respell


@dataclass(frozen=True)
class _Search:
    request: Request
    options: Options  # in the site's spelling
    facts: Facts

    def unplaced(self, *problems: Problem) -> Placed:
        return Placed(self.request.resolve(self.options, None, None), None, [*problems])

    def trial(self, partition: PartitionFacts, named: str | None) -> Placement:
        """Resolve the job in one partition. `named` is what --partition would say."""
        resolve, settings = self.request.resolve, self.request.settings
        options = self.options.model_copy(update={"partition": named})
        draft = Placement(resolve(options, None, None), partition, self.facts, settings)
        limit = draft.walltime_limit
        job = resolve(options, draft.job_default("DefCpuPerGPU"), limit.value if limit else None)
        return Placement(job, partition, self.facts, settings)

    def gpus_in(self, partition: PartitionFacts) -> int | None:
        """How many of the wanted GPUs are free there. None if it has none at all."""
        wanted = self.options.gpu_type
        shapes = [n for n in self.facts.nodes.get(partition.name, []) if n.gpus_of(wanted)]
        free = (entry for nodes in shapes for entry in nodes.free_gpus.items())
        return sum(n for name, n in free if wanted in (None, name)) if shapes else None

    def trials(self) -> list[Placement]:
        """A trial of each partition that the job may go to, in order of preference."""
        facts, named = self.facts, self.options.partition
        given = [facts.partitions[name] for name in named.split(",")] if named else []
        # A site's default partition gives way to a GPU that it does not have.
        has_gpus = any(self.gpus_in(partition) is not None for partition in given)
        if self.options.gpus and not (self.request.partition_is_chosen or has_gpus):
            holders = [p for p in facts.open_partitions if self.gpus_in(p) is not None]
            holders.sort(key=lambda p: (not p.default, not self.gpus_in(p)))
            if holders:
                return [self.trial(partition, partition.name) for partition in holders]
        usual = [facts.default_partition] if facts.default_partition else []
        return [self.trial(partition, named) for partition in given or usual]

    def alternatives(self, to: PartitionFacts) -> list[str]:
        """The other partitions in which nothing speaks against the job."""
        others = (p for p in self.facts.open_partitions if p is not to)
        return [p.name for p in others if not findings(self.trial(p, p.name))]


def _objections(placement: Placement) -> tuple[int, int]:
    found = findings(placement)
    return sum(finding.certain for finding in found), len(found)


def _worded(finding: Finding, alternatives: list[str], usable: list[str]) -> Problem:
    ways = [finding.way_out] if finding.way_out else []
    if finding.certain and (alternatives or (not ways and finding.field == "partition" and usable)):
        others = listing(alternatives or usable, most=5)
        ways.append(f"{'use' if ways else 'Use'} partition {others}")
    return Problem(finding.field, f"{finding.cause} {', or '.join(ways) or 'Leave it out'}.")


def place(request: Request, facts: Facts) -> Placed:
    """Resolve the spec for the partition with the fewest objections. Raises Invalid."""
    options = request.options
    if options.gpu_type and not options.gpus:
        options = options.model_copy(update={"gpus": 1})
    options, problems = respell(options, facts)
    search = _Search(request, options, facts)
    if problems or not facts.partitions:
        return search.unplaced(*problems)
    usable = [partition.name for partition in facts.open_partitions]
    trials = search.trials()
    if not trials:
        if facts.config.rewrites_jobs or "config" in facts.unknown or not usable:
            return search.unplaced()
        message = f"This site has no default partition. Choose {listing(usable)}."
        return search.unplaced(Problem("partition", message))
    placement = min(trials, key=_objections)
    alternatives = search.alternatives(placement.partition) if _objections(placement)[0] else []
    worded = [(each.certain, _worded(each, alternatives, usable)) for each in findings(placement)]
    return Placed(
        placement.job,
        allowance(placement),
        [problem for certain, problem in worded if certain],
        [problem for certain, problem in worded if not certain],
    )

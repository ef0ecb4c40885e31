"""One job in one partition: the account, QoS and limits that Slurm would apply to it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ...model.settings import Settings
from ...model.spec import Resolved
from ...model.units import MIB
from ..site import Limit
from .directives import MEMORY_OPTIONS, WHOLE_NODE, job_directives
from .facts import Facts, Limits, PartitionFacts
from .values import Tres

#: The tables that bound what one user holds over all jobs, and so bound one job too.
TOTALS = ("per_user", "per_account", "shared")


@dataclass(frozen=True)
class Placement:
    """A job in one partition, from which follow its account, its QoS and its limits."""

    job: Resolved
    partition: PartitionFacts
    facts: Facts
    settings: Settings

    @property
    def account(self) -> str | None:
        return self.job.account or self.facts.default_account

    @property
    def qos(self) -> str | None:
        association = self.facts.association(self.account, self.partition.name)
        return self.job.qos or (association.default_qos if association else None)

    @cached_property
    def sent(self) -> set[str]:
        """The names of the options that reach sbatch.

        One that a site omits cannot break a limit.
        """
        return {directive.name for directive in job_directives(self.job, self.settings)}

    @property
    def memory(self) -> int | None:
        """The bytes that Slurm is asked for. It may be None even though Dask has a limit."""
        whole_node = str(WHOLE_NODE) in self.job.directives
        return self.job.memory if self.sent & {*MEMORY_OPTIONS} and not whole_node else None

    @property
    def default_memory(self) -> int | None:
        """What Slurm gives a job that asks for none."""
        per_gpu = self.job_default("DefMemPerGPU")
        if per_gpu and self.job.gpus:
            return per_gpu * MIB * self.job.gpus
        default = self.partition.default_memory or self.facts.config.default_memory
        return default.for_cores(self.job.cores)

    def job_default(self, name: str) -> int | None:
        """One of Slurm's JobDefaults, such as DefCpuPerGPU: the partition's, or else the site's."""
        return self.partition.job_defaults.get(name) or self.facts.config.job_defaults.get(name)

    @cached_property
    def amounts(self) -> Tres:
        """What the job asks for, by Slurm's names for resources."""
        job = self.job
        amounts = {"cpu": job.cores, "gres/gpu": job.gpus}
        if job.gpu_type:
            amounts[f"gres/gpu:{job.gpu_type.lower()}"] = job.gpus
        if self.memory:
            amounts["mem"] = self.memory
        return amounts

    @cached_property
    def _limits(self) -> list[Limits]:
        return self.facts.limits(self.partition, self.qos, self.account)

    def limit(self, read: Callable[[Limits], int | None]) -> Limit | None:
        """The first limit that is set, of those that `read` picks from each set of limits."""
        found = ((read(limits), limits.owner) for limits in self._limits)
        return next((Limit(value, owner) for value, owner in found if value is not None), None)

    @property
    def owners(self) -> list[str]:
        """Whose limits count this job."""
        return [limits.owner for limits in self._limits]

    def amount_limit(self, table: str, resource: str) -> Limit | None:
        """The limit on one resource in one table of `Limits`, such as `per_user`."""
        return self.limit(lambda limits: getattr(limits, table).get(resource))

    @property
    def walltime_limit(self) -> Limit | None:
        found = [self.limit(lambda limits: limits.walltime)]
        qos = self.facts.qos.get(self.qos or "")
        if self.partition.max_walltime and not (qos and "partitiontimelimit" in qos.flags):
            found.insert(0, Limit(self.partition.max_walltime, f"partition {self.partition.name}"))
        return min(filter(None, found), key=lambda limit: limit.value, default=None)

    @property
    def submit_limit(self) -> Limit | None:
        """How many jobs the user may have in the queue at once."""
        return self.limit(lambda limits: limits.submitted_jobs)

    @property
    def concurrent_limit(self) -> Limit | None:
        """How many such jobs may run at once."""
        found = [self.limit(lambda limits: limits.jobs), self.submit_limit]
        for resource, amount in {**self.amounts, "node": 1}.items():
            for table in TOTALS:
                # Several jobs can share a node, so only one that holds it whole counts against it.
                counts = amount and (resource != "node" or "exclusive" in self.sent)
                if counts and (limit := self.amount_limit(table, resource)):
                    found.append(Limit(limit.value // amount, limit.owner))
        return min(filter(None, found), key=lambda limit: limit.value, default=None)

"""Drive a catalog without a server, and describe sites that the test Slurm cannot be."""

from jupyter_client.kernelspec import KernelSpecManager

from dask_offload.batch.host import Host
from dask_offload.batch.kinds import Connections
from dask_offload.batch.slurm.choose_partition import place
from dask_offload.batch.slurm.commands import Slurm
from dask_offload.batch.slurm.directives import sbatch_options
from dask_offload.batch.slurm.discovery import assemble
from dask_offload.catalog import Catalog
from dask_offload.catalog.layers import Layer, merge
from dask_offload.catalog.review import _request
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Resolved, Spec

ENFORCING = "SLURM_VERSION = 22.05.8\nAccountingStorageEnforce = associations,limits,qos\n"


class Asker:
    def __init__(self, loop, folder, settings):
        self.run = loop.run_until_complete
        self.settings = Settings(**settings)
        self.state = folder / "state"
        kernels = KernelSpecManager(kernel_dirs=[str(folder / "kernels")])
        self.slurm = Slurm(self.settings, Host(self.settings))
        self.connections = Connections(self.settings, "here")
        self.catalog = Catalog(
            self.settings, [], self.connections, kernels, self.state, self._script
        )

    def _script(self, resolved, interpreter, pool):
        options = sbatch_options(resolved.of_pool(pool), self.settings)
        header = (f"#SBATCH {option}" for option in options)
        return "\n".join(["#!/bin/sh", *header, "true", ""])

    def site(self, refresh=False):
        return self.run(self.catalog.site(refresh))

    def check(self, ask_slurm=False, **spec):
        return self.run(self.catalog.check({"kind": "slurm", **spec}, ask_slurm=ask_slurm))

    def approve(self, ask_slurm=False, **spec):
        spec = Spec(**{"name": "test", "kind": "slurm", **spec})
        return self.run(self.catalog.approve(spec, ask_slurm=ask_slurm))


def by_field(problems):
    return {problem.field: problem.message for problem in problems}


def job(**fields):
    usual = {"name": "test", "kind": "slurm", "cores": 1, "workers_per_job": 1}
    return Resolved(**{**usual, "scaling": {"mode": "fixed", "jobs": 1}, **fields})


def node(name, partition="main", state="idle", cores=32, gres="(null)", used="", features=""):
    """A row of sinfo, with 128 GiB."""
    return f"{partition}|{name}|{state}|{cores}|131072|{gres}|{used}|{features}"


def qos(name, flags="", wall="", jobs="", submit="", job="", user="", shared="", least=""):
    return f"{name}|{flags}|{wall}|{jobs}|{submit}|{job}||{user}||{shared}|{least}"


def association(account="lab", partition="", qos="normal", wall="", submit="", job=""):
    return f"here|{account}|{partition}|{qos}||{wall}||{submit}|{job}||"


def facts_of(main="", others=(), nodes=None, qos_rows=None, associations=None, config=ENFORCING):
    """A site from its commands' output. `main` is more keys for its default partition."""
    partitions = [f"PartitionName=main {main} Default=YES", *others]
    answers = {
        "config": config,
        "partitions": "\n".join(partitions),
        "nodes": "\n".join([node("n1")] if nodes is None else nodes),
        "accounts": "\n".join(associations or [association()]),
        "default account": "lab",
        "qos": "\n".join(qos_rows or [qos("normal")]),
    }
    return assemble(answers)


def placed(facts, **fields):
    spec = Spec(name="test", kind="slurm", **fields)
    return place(_request(spec, "slurm", merge([Layer(spec)]), Settings()), facts)

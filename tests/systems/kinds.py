"""What the tests of the batch systems share."""

import pytest

from dask_offload.batch.kinds import batch_system_of
from dask_offload.batch.shared.site import Offer, QueueFacts
from dask_offload.catalog.layers import Dialect, Layer, merge
from dask_offload.catalog.review import _request
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Spec

OTHERS = ("sge", "pbs", "lsf")
QUEUES = ("slurm", *OTHERS)
#: A job that runs, and costs no CPU.
IDLE = {"prologue": ['[ -z "${DASK_OFFLOAD_STARTED-}" ] || sleep 600']}


def on(*kinds):
    """Repeats a test for each kind. One process runs all those of one kind."""
    marked = (pytest.param(kind, marks=pytest.mark.xdist_group(f"on-{kind}")) for kind in kinds)
    return pytest.mark.parametrize("kind", list(marked))


def job_of(cluster, job_id):
    return next(job for job in cluster["jobs"] if job["id"] == job_id)


def resolved(kind, settings=None, queues=(), /, **fields):
    """A spec as it is placed at a site that has told of these queues."""
    spec, settings = Spec(**{"name": "a", "kind": kind, **fields}), Settings(**settings or {})
    facts = QueueFacts(None, None, batch_system_of(kind).grammar, offer=Offer(queues))
    merged = merge([Layer(spec)], Dialect(kind, settings))
    return facts.place(_request(spec, kind, merged, settings))


def header(kind, settings=None, /, **fields):
    """Its lines, without their prefix."""
    job = resolved(kind, settings, **fields).resolved
    lines = batch_system_of(kind).header(job, Settings(**settings or {}))
    return [line.partition(" ")[2] for line in lines]

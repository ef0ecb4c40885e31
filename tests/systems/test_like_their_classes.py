"""Config and pasted calls give the job that dask-jobqueue's own classes would submit."""

import dask
import dask_jobqueue
import pytest
from kinds import header

from dask_offload.batch.kinds import batch_system_of
from dask_offload.catalog.interop import jobqueue_config, labextension
from dask_offload.catalog.interop.slurmcluster import import_code
from dask_offload.catalog.layers import Dialect
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Options
from dask_offload.model.systems import SYSTEMS
from dask_offload.model.units import parse_memory

STOCK = dask.config.merge(*dask.config.defaults)["jobqueue"]
NCAR = "select=1:ncpus=4:mem=10GB:ngpus=1:gpu_type=v100:mpiprocs=1"
#: With the arguments that are named as making a difference.
CALLS = [
    ("pbs", {"cores": 36, "memory": "109GB", "queue": "main", "account": "U1"}, []),
    ("pbs", {"cores": 2, "memory": "3GB", "walltime": "30:00", "project": "P"}, []),
    ("pbs", {"cores": 1, "memory": "4GiB", "resource_spec": NCAR, "walltime": 7200}, []),
    ("pbs", {"cores": 2, "memory": "4GB", "resource_spec": "select=1"}, ["cores", "memory"]),
    (
        "pbs",
        {"cores": 1, "memory": "2GB", "queue": "a", "job_extra_directives": ["-q b", "-m n"]},
        [],
    ),
    ("lsf", {"cores": 8, "memory": "24GB", "project": "P 1", "walltime": "02:00"}, ["memory"]),
    ("lsf", {"cores": 8, "memory": "8GB", "ncpus": 2, "mem": 4e9, "walltime": 45}, ["mem"]),
    (
        "lsf",
        {
            "cores": 1,
            "memory": "4GB",
            "use_stdin": True,
            "job_extra_directives": ['-R "rusage[mem=4000]"', '-gpu "num=1:mode=shared"'],
        },
        [],
    ),
    ("sge", {"cores": 4, "memory": "8GB", "queue": "all.q", "project": "P"}, ["cores", "memory"]),
    (
        "sge",
        {
            "cores": 4,
            "memory": "8GB",
            "walltime": "1500",
            "resource_spec": "mem_free=2G,gpu=1,arch=lx-amd64",
            "job_extra_directives": ["-pe threaded 4"],
        },
        [],
    ),
]


def meaning(kind, lines):
    """What a header asks for. LSF is taken to count in MB, as dask-jobqueue is told."""
    reading = batch_system_of(kind).read_directives(lines, Settings(), last_wins=True)
    found = {name: value for name, value in reading.fields.items() if (name, value) != ("nodes", 1)}
    if "memory" in found:
        found["memory"] = parse_memory(found["memory"])
    found |= {share.field: share.amount for share in reading.shares}
    found |= {"rusage" if "rusage" in e else e.removesuffix("MB"): e[:2] for e in reading.rest}
    return found


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("kind", "arguments", "named"), CALLS)
def test_the_job_is_theirs_but_for_what_is_named(kind, arguments, named):
    name = SYSTEMS[kind].cluster_class
    units = {"lsf_units": "mb"} if kind == "lsf" else {}
    with dask.config.set(jobqueue=STOCK):
        job = getattr(dask_jobqueue, name).job_cls(name="w", **arguments, **units)
    theirs = meaning(kind, job.job_header.splitlines())

    imported = import_code(f"cluster = {name}(**{arguments!r})")
    assert [warning.field for warning in imported.warnings] == named
    spec = imported.spec.model_dump()
    ours = meaning(kind, header(spec.pop("kind"), **spec))
    more = {"cores": {"cores", "-pe smp"}, "memory": {"memory", "rusage"}, "mem": {"rusage"}}
    allowed = {each for field in named for each in more[field]}
    assert {k: v for k, v in ours.items() if k in theirs or k not in allowed} == theirs

    section = {key.replace("_", "-"): value for key, value in arguments.items()}
    reading = jobqueue_config.read_config({kind: section}, Dialect(kind, Settings()))
    assert [each.field.rpartition(".")[2] for each in reading.problems] == named
    assert header(kind, **reading.defaults.options.model_dump()) == header(kind, **spec)


def test_an_argument_that_cannot_be_honoured_is_named_and_costs_only_itself():
    code = "PBSCluster(cores=2, memory='2GB', walltime='soon', job_cpu=8, job_extra=['-J 1-9'])"
    imported = import_code(code)
    assert {warning.field for warning in imported.warnings} == {"walltime", "job_cpu", "job_extra"}
    assert (imported.spec.kind, imported.spec.cores) == ("pbs", 2)


def test_a_named_section_is_a_profile_of_a_system_that_knows_its_keys():
    config = {"big": {"cores": 4}, "chunk": {"resource-spec": NCAR}, "wide": {"job-cpu": 9}}

    def profiles(kind):
        found = jobqueue_config.read_config(config, Dialect(kind, Settings())).profiles
        return {name: layer.options.kind for name, layer in found.items()}

    assert profiles("pbs") == {"big": "pbs", "chunk": "pbs"}
    assert profiles("slurm") == {"big": "slurm", "wide": "slurm"}


def test_the_labextensions_factory_may_be_any_of_them():
    factory = {"module": "dask_jobqueue", "class": "PBSCluster", "kwargs": {"walltime": "10:00"}}
    config = {"factory": factory, "initial": [{"name": "a"}]}
    cluster = labextension.read_config(config, lambda _: Options(), Settings()).clusters["a"]
    assert (cluster.kind, cluster.walltime) == ("pbs", "10 min")

"""What is asked of Slurm for a job of several nodes, and how it is checked and shown."""

import pytest
from site_support import facts_of, job, node, placed, qos

from dask_offload.batch.slurm.directives import read_directives, sbatch_options
from dask_offload.batch.slurm.system import SYSTEM
from dask_offload.catalog.interop.slurmcluster import import_code
from dask_offload.catalog.layers import Layer, merge_pools
from dask_offload.catalog.machine import read_machine
from dask_offload.catalog.review import judge, totals
from dask_offload.cli.views import job_size
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Spec


@pytest.mark.parametrize(
    ("option", "gpus"),
    [
        ("gres", ["--gres=gpu:t4:2"]),
        ("gpus-per-node", ["--gpus-per-node=t4:2"]),
        ("gpus", ["--gpus=t4:6", "--gpus-per-node=t4:2"]),
    ],
)
def test_each_node_gets_one_task_with_the_cores_memory_and_gpus(option, gpus):
    wide = job(nodes=3, cores=4, memory="1g", gpus=2, gpu_type="t4")
    options = sbatch_options(wide, Settings(gpu_option=option))
    size = ["--nodes=3", "--ntasks=3", "--ntasks-per-node=1", "--cpus-per-task=4", "--mem=1024M"]
    assert options == [*size, *gpus]
    reading = read_directives(reversed(options))
    assert (reading.fields["nodes"], reading.fields["gpus"], reading.refusals) == (3, 2, [])


@pytest.mark.parametrize(
    ("prefix", "program", "inner"),
    [
        ([], "srun", []),
        (["apptainer", "exec", "a.sif"], "srun", ["apptainer", "exec", "a.sif"]),
        (["/opt/srun", "--exact"], "/opt/srun", ["--exact"]),
    ],
)
def test_one_srun_starts_the_launchers_whatever_the_sites_prefix(prefix, program, inner):
    words = SYSTEM.launch_words(job(nodes=2), prefix)
    assert words[:3] == [program, "--nodes=2", "--ntasks=2"]
    assert words[words.index("--wait=30") + 1 : words.index("env")] == inner
    assert SYSTEM.launch_words(job(), prefix) == prefix


def test_totals_count_every_node():
    wide = job(nodes=2, cores=4, memory="2g", gpus=2, workers_per_job=2)
    whole = totals(wide.model_copy(update={"scaling": wide.scaling.model_copy(update={"jobs": 3})}))
    assert (whole.workers, whole.cores, whole.gpus) == (12, 24, 12)
    assert (whole.memory_bytes, whole.memory_per_worker_bytes) == (12 * 2**30, 2**30)
    assert job_size(wide) == "2 nodes, each with 2 x GPU, 4 cores, 2 GiB"


def test_a_partition_for_large_jobs_takes_one_and_a_limit_counts_all_its_nodes():
    nodes, limits = [node("a"), node("b")], [qos("normal", user="cpu=16")]
    found = placed(facts_of("MinNodes=2", nodes=nodes, qos_rows=limits), nodes=2, cores=4)
    assert (found.problems, found.allowance.concurrent_limit.value) == ([], 2)


def test_it_waits_for_repair_while_too_few_nodes_are_in_service():
    facts = facts_of(nodes=[node("a"), node("b", state="down")])
    assert not placed(facts).warnings
    assert "until enough are back" in placed(facts, nodes=2).warnings[0].message


@pytest.mark.parametrize(
    ("fields", "field"),
    [({"nodes": 2}, "nodes"), ({"pools": {"p": {"nodes": 2}}}, "pools.p.nodes")],
)
def test_a_local_cluster_refuses_them_by_name(fields, field):
    spec = Spec(name="a", kind="local", **fields)
    pools = merge_pools([Layer(spec)], [])
    (problem,) = judge(spec, "local", pools, None, Settings(), read_machine()).problems
    assert (problem.field, "has one node" in problem.message) == (field, True)


def test_a_pasted_cluster_keeps_its_nodes():
    imported = import_code("SLURMCluster(cores=2, memory='2GB', job_extra_directives=['-N 2'])")
    assert (imported.spec.nodes, imported.warnings) == (2, [])

"""Policies of real sites that the test Slurm does not have, from their commands' output."""

import dataclasses

import pytest
from site_support import ENFORCING, association, by_field, facts_of, node, placed, qos

from dask_offload.batch.slurm.discovery import site_view
from dask_offload.model.units import GIB

TWO = [node("a"), node("b")]
T4 = [node("g1", gres="gpu:t4:4", features="turing,ib")]
PLUGIN = ENFORCING + "JobSubmitPlugins = lua\n"
RECENT = ENFORCING.replace("22.05", "24.11")


def normal(**limits):
    return {"qos_rows": [qos("normal", **limits)]}


@pytest.mark.parametrize(
    ("site", "spec", "field", "words"),
    [
        (normal(wall="01:00:00"), {"walltime": "2h"}, "walltime", "QoS normal allows 1 h"),
        (normal(job="cpu=8"), {"cores": 9}, "cores", "allows 8 cores"),
        (normal(user="mem=64G"), {"memory": "65G"}, "memory", "allows 64 GiB"),
        (normal(least="gres/gpu=1"), {}, "gpus", "for jobs with 1 GPU or more"),
        (normal(shared="cpu=4"), {"cores": 5}, "cores", "allows 4 cores"),
        (
            {**normal(job="gres/gpu:t4=1"), "nodes": T4},
            {"gpu_type": "t4", "gpus": 2},
            "gpus",
            "allows 1 t4 GPU",
        ),
        ({"associations": [association(wall="10")]}, {"walltime": "11"}, "walltime", "Account lab"),
        ({"associations": [association(submit="0")]}, {}, "account", "may run no jobs"),
        ({"main": "MaxCPUsPerNode=16"}, {"cores": 17}, "cores", "allows 16 cores"),
        ({"main": "MaxMemPerNode=1024"}, {"memory": "2G"}, "memory", "allows 1 GiB"),
        ({"main": "MinNodes=2"}, {}, "nodes", "2 nodes or more"),
        ({"main": "MaxNodes=1", "nodes": TWO}, {"nodes": 2}, "nodes", "allows 1 node a job"),
        ({"nodes": [*TWO, node("c", cores=4)]}, {"nodes": 3, "cores": 8}, "nodes", "2 such nodes"),
        ({**normal(job="node=1"), "nodes": TWO}, {"nodes": 2}, "nodes", "allows 1 node and"),
        (
            {**normal(user="cpu=6"), "nodes": TWO},
            {"nodes": 2, "cores": 4},
            "cores",
            "allows 6 cores and you asked for 8 cores on 2 nodes together",
        ),
        ({"main": "State=DRAIN"}, {}, "partition", "takes no new jobs"),
        ({"main": "ReqResv=YES"}, {}, "reservation", "only in a reservation"),
        ({"main": "DenyQos=normal"}, {}, "partition", "none of your QoS"),
        ({"main": "Default=NO"}, {}, "partition", "no default partition. Choose main."),
        (
            {"main": "DenyAccounts=lab", "associations": [association(), association("grant")]},
            {},
            "account",
            "does not accept account lab. Choose grant.",
        ),
        (
            {"main": "AllowQos=long", "associations": [association(qos="normal,long")]},
            {},
            "qos",
            "does not accept QoS normal. Choose long.",
        ),
        (
            {"associations": [association(), association("grant", qos="long")]},
            {"qos": "long"},
            "qos",
            "Account lab may not use QoS long",
        ),
        ({"associations": [association(partition="other")]}, {}, "partition", "your accounts"),
        ({"nodes": T4}, {"gpus": 5}, "gpus", "at most 4 GPUs"),
        ({"nodes": T4}, {"constraint": "turing&volta"}, "constraint", "Choose ib or turing"),
        ({}, {"gpus": 1}, "gpus", "has no GPUs"),
        ({"nodes": [*T4, node("c", cores=64)]}, {"gpus": 1, "cores": 40}, "cores", "at most 32"),
        ({"nodes": [node("g", gres="gpu:4")]}, {"gpu_type": "a40"}, "gpu_type", "no type"),
        ({"others": ["PartitionName=Main"]}, {"partition": "MAIN"}, "partition", "main or Main"),
    ],
)
def test_what_can_never_run_is_refused_on_its_field(site, spec, field, words):
    problems = by_field(placed(facts_of(**site), **spec).problems)
    assert list(problems) == [field]
    assert words in problems[field]


@pytest.mark.parametrize(
    ("site", "spec", "field"),
    [
        ({"main": "MaxMemPerCPU=1024"}, {"memory": "4G"}, "memory"),
        ({"main": "TotalNodes=2"}, {"cores": 64}, "cores"),
        ({"nodes": [node("n", state="down*")]}, {}, "partition"),
        ({"main": "MaxTime=10", "config": PLUGIN}, {"walltime": "1h"}, "walltime"),
        (
            {**normal(wall="10"), "config": PLUGIN},
            {"partition": "main", "walltime": 11},
            "walltime",
        ),
        ({"main": "MaxTime=10"}, {"walltime": "1h", "directives": ["--time-min=5"]}, "walltime"),
    ],
)
def test_what_is_not_certain_is_only_a_warning(site, spec, field):
    result = placed(facts_of(**site), **spec)
    assert (result.problems, list(by_field(result.warnings))) == ([], [field])


@pytest.mark.parametrize(
    ("site", "spec"),
    [
        ({**normal(wall="10"), "config": "SLURM_VERSION = 22.05.8"}, {"walltime": "1h"}),
        ({**normal(flags="PartitionTimeLimit"), "main": "MaxTime=10"}, {"walltime": "1h"}),
        ({**normal(wall="60"), "associations": [association(wall="10")]}, {"walltime": "1h"}),
        (normal(flags="Relative", job="cpu=5"), {"cores": 10}),
        ({"main": "State=INACTIVE", "config": PLUGIN}, {}),
        ({"nodes": []}, {"gpu_type": "h100", "cores": 500}),
        ({"nodes": T4}, {"constraint": "volta|turing"}),
        ({"nodes": T4}, {"constraint": "[rack1|rack2]"}),
        ({"others": ["PartitionName=shut State=DOWN"]}, {"partition": "shut,main"}),
    ],
)
def test_what_slurm_would_run_is_let_through(site, spec):
    result = placed(facts_of(**site), **spec)
    assert (result.problems, result.warnings) == ([], [])


@pytest.mark.parametrize(("flags", "refused"), [("", True), ("OverPartQOS", False)])
def test_the_partitions_qos_counts_first_unless_the_jobs_overrides_it(flags, refused):
    rows = [qos("part", wall="60"), qos("normal", flags=flags, wall="180")]
    facts = facts_of(main="QoS=part MaxTime=UNLIMITED", qos_rows=rows)
    assert bool(placed(facts, walltime="2h").problems) is refused
    assert site_view(facts).partitions[0].max_walltime_seconds == 3600


@pytest.mark.parametrize(
    ("parents", "refused"),
    [({}, False), ({"lab": "physics", "physics": "root"}, False), ({"lab": "root"}, True)],
)
def test_newer_releases_let_a_sub_account_into_its_parents_partition(parents, refused):
    facts = dataclasses.replace(facts_of("AllowAccounts=physics", config=RECENT), parents=parents)
    assert bool(placed(facts).problems) is refused


@pytest.mark.parametrize(("hidden", "refused"), [(True, False), (False, True)])
def test_an_unlisted_partition_takes_jobs_only_if_it_is_merely_hidden(hidden, refused):
    facts = facts_of(others=["PartitionName=lab"])
    unlisted = dataclasses.replace(facts.partitions["lab"], listed=False, hidden=hidden)
    facts.partitions["lab"] = unlisted
    assert [partition.name for partition in site_view(facts).partitions] == ["main"]
    assert bool(placed(facts, partition="lab").problems) is refused


def test_a_model_known_only_as_a_feature_becomes_a_constraint():
    nodes = [node("c"), node("g", "gpu", gres="gpu:4", features="a100,ib")]
    facts = facts_of(others=["PartitionName=gpu"], nodes=nodes)
    job = placed(facts, gpu_type="A100", constraint="IB").resolved
    assert (job.gpus, job.gpu_type, job.constraint, job.partition) == (1, None, "ib&a100", "gpu")


def test_a_gpu_goes_to_a_partition_where_it_fits_and_then_to_one_where_it_is_free():
    others = ["PartitionName=busy", "PartitionName=short MaxTime=60"]
    nodes = [node("c"), node("a", "busy", gres="gpu:t4:1", used="gpu:t4:1")]
    facts = facts_of(others=others, nodes=[*nodes, node("b", "short", gres="gpu:t4:1")])
    assert placed(facts, gpu_type="t4").resolved.partition == "short"
    assert placed(facts, gpu_type="t4", walltime="2h").resolved.partition == "busy"


def test_the_partitions_own_defaults_and_time_limit_shape_the_job():
    facts = facts_of("MaxTime=15 JobDefaults=DefCpuPerGPU=8,DefMemPerGPU=16384", nodes=T4)
    result = placed(facts, gpus=2)
    assert (result.resolved.cores, result.resolved.walltime) == (16, 900)
    assert (result.resolved.memory, result.allowance.default_memory) == (None, 32 * GIB)

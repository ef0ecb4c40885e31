import shlex

import pytest
from distributed.deploy.utils import nprocesses_nthreads
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from site_support import by_field, job

from dask_offload.batch.slurm.directives import (
    Directive,
    parse_directives,
    read_directives,
    sbatch_options,
)
from dask_offload.catalog.resolve import dask_split
from dask_offload.model.errors import Invalid
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Spec
from dask_offload.model.units import GIB, MIB


def test_cores_are_split_as_dask_splits_them():
    assert all(dask_split(n) == nprocesses_nthreads(n)[0] for n in range(1, 400))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {"cores": 1, "memory": None, "walltime": 1800, "release_after": 300}),
        ({"cores": 16}, {"workers_per_job": 4, "stop_after": 3600}),
        ({"cores": 16, "gpu_type": "t4"}, {"gpus": 1, "workers_per_job": 1}),
        ({"gpus": 4}, {"cores": 4, "workers_per_job": 4}),
        ({"gpus": 4, "resources": {"MEM": 1e9}}, {"workers_per_job": 1}),
        ({"workers_per_job": 6}, {"cores": 6}),
        ({"walltime": "1:30", "stop_after": "never"}, {"walltime": 120, "stop_after": None}),
        ({"interface": "lo"}, {"scheduler_interface": "lo"}),
        ({"directives": ["-G t4:2", "--cpus-per-gpu=3"]}, {"gpus": 2, "cores": 6}),
        ({"cores": 4, "directives": ["--mem-per-cpu=2G"]}, {"memory": 8 * GIB}),
        ({"memory": "1G", "directives": ["--mem=0G"]}, {"directives": ["--mem=0"], "memory": GIB}),
        ({"directives": ["--part=a -A b", "-t 1-0"]}, {"partition": "a", "walltime": 86400}),
        ({"walltime": "1h", "directives": ["--time=60"]}, {"walltime": 3600, "directives": []}),
        ({"kind": "local", "walltime": "90s", "qos": "x"}, {"walltime": 90, "qos": None}),
        ({"kind": "local"}, {"walltime": None}),
    ],
)
def test_defaults(without_slurm, spec, expected):
    resolved = without_slurm().check(**spec).resolved
    assert {field: getattr(resolved, field) for field in expected} == expected


def test_slurm_scales_on_demand_and_local_has_one_job(without_slurm):
    on_slurm, local = (without_slurm().check(kind=k).resolved.scaling for k in ("slurm", "local"))
    assert on_slurm.model_dump() == {"mode": "adaptive", "minimum": 0, "maximum": 1}
    assert local.model_dump() == {"mode": "fixed", "jobs": 1}


def test_without_slurm_the_reason_is_shown_and_local_works(without_slurm):
    asker = without_slurm()
    site = asker.site()
    assert not site.slurm.available
    assert "was not found" in site.slurm.reason
    assert "has no Slurm" in by_field(asker.check().problems)["kind"]
    assert asker.approve(kind="local").resolved.cores == site.local.cores


@pytest.mark.parametrize(
    ("spec", "field", "words"),
    [
        ({"memory": "192"}, "memory", "needs a unit"),
        ({"partition": "cpu\nrm -rf ~"}, "partition", "line break"),
        ({"kind": None}, "kind", "required"),
        ({"gpus": 0, "gpu_type": "t4"}, "gpus", "gpu_type is set"),
        ({"kernel": "python3", "python": "python"}, "python", "Keep one"),
        ({"scaling": {"mode": "fixed", "jobs": 11}}, "scaling.jobs", "allows 10 jobs"),
        ({"interface": "ib77"}, "interface", "It has lo"),
        ({"interface": "lo", "scheduler_interface": "ib77"}, "scheduler_interface", "It has lo"),
        (
            {"kind": "local", "interface": "ib77", "scheduler_interface": "lo"},
            "interface",
            "It has lo",
        ),
        ({"qos": "a", "directives": ["--qos=b"]}, "directives", "set qos to b, but it is a"),
        ({"gpus": 2, "directives": ["--gres=gpu:1"]}, "directives", "set gpus to 1"),
        ({"directives": ["-p a", "-p b"]}, "directives", "conflicts"),
        ({"directives": ["--mem=1G", "--mem-per-cpu=1G"]}, "directives", "memory twice"),
        ({"memory": "9G", "directives": ["--mem-per-cpu=1G"]}, "directives", "makes 1 GiB"),
        ({"directives": ["--mem-per-gpu=1G"]}, "directives", "needs a GPU"),
        ({"cores": 9, "directives": ["--mem-per-cpu=1P"]}, "directives", "too much"),
        ({"directives": ["--part"]}, "directives", "--partition needs a value"),
        ({"directives": ["--time=soon"]}, "directives", "not a walltime"),
    ],
)
def test_refusals_name_their_cause(without_slurm, spec, field, words):
    assert words in by_field(without_slurm(max_jobs=10).check(**spec).problems)[field]


def test_compute_nodes_may_have_an_interface_that_this_host_lacks(without_slurm):
    check = without_slurm().check(interface="ib77", scheduler_interface="lo")
    assert list(by_field(check.problems)) == ["kind"]


def test_memory_spread_thin_is_a_warning(without_slurm):
    check = without_slurm().check(memory="12 GB", workers_per_job=10)
    assert "1.2 GiB each" in by_field(check.warnings)["memory"]
    assert check.totals.memory_per_worker_bytes == 12 * GIB // 10


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((line, "finds its jobs") for line in ("--job-name=x", "-Jx", "--job x", "-HJ x")),
        *((line, "one task on each") for line in ("--ntasks 8", "-N2 --ntasks-per-node=2")),
        *((line, "one number of nodes") for line in ("--nodes=1-4", "-N0")),
        ("--gpus=3 -N2", "not the same for each of 2 nodes"),
        *((line, "cannot be set") for line in ("-o x", "--error=x", "-a 1-9", "-W", "--wrap=id")),
        *((line, "cannot be set") for line in ("--requeue", "-D /", "--parsable", "-Q", "--test")),
        ("-M other", "SLURM_CLUSTERS"),
        ("--cpus=4", "Write it in full"),
        ("exclusive", "not an sbatch option"),
        ("--hold=1 : --ntasks=1", "not an sbatch option"),
        ("--comment='open", "open quote"),
    ],
)
def test_a_directive_that_would_break_the_cluster_is_refused(line, words):
    (refusal,) = read_directives([line]).refusals
    assert words in refusal


def test_other_resources_share_the_one_gres_option_that_sbatch_keeps(without_slurm):
    script = without_slurm().check(directives=["--gres=scratch:9,gpu:t4:2", "--exclusive"]).script
    assert [word for word in script.split() if "gres" in word] == ["--gres=gpu:t4:2,scratch:9"]
    assert "#SBATCH --exclusive\n" in script


def test_memory_per_share_is_rounded_up_and_falls_back_to_cores_without_a_gpu():
    options = sbatch_options(job(cores=3, memory=1000 * MIB), Settings(memory_option="mem-per-gpu"))
    assert "--mem-per-cpu=334M" in options


def test_an_omitted_option_takes_no_other_with_it():
    resolved = job(directives=["--ntasks-per-core=1"])
    options = sbatch_options(resolved, Settings(omit_options=["--ntasks", "-N"]))
    assert options == ["--cpus-per-task=1", "--ntasks-per-core=1"]


@given(st.text(st.sampled_from("\"'\\#$`;()<>&| =-a\té")))
def test_any_value_stays_one_value(value):
    directive = Directive("comment", value)
    assert parse_directives(str(directive)) == [directive]
    assert shlex.split(str(directive)) == [f"--comment={value}"]


WORDS = st.sampled_from(
    [
        *("--gres", "--mem", "--mem-per-cpu", "--mem-per-gpu", "--cpus-per-gpu", "-G", "-c", "-t"),
        *("=", "=", " ", "gpu", ":", ",", "0", "2", "1.5", "9" * 18, "G", "P", "K", "-", "'", "é"),
    ]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(WORDS, min_size=1, max_size=5).map("".join), max_size=3))
def test_any_directives_give_a_problem_or_a_job_that_resolves_to_itself(without_slurm, lines):
    asker = without_slurm()
    check = asker.check(directives=lines)
    if check.resolved is None:
        assert check.problems
    else:
        assert asker.check(**check.resolved.model_dump(mode="json")).resolved == check.resolved


def test_a_live_change_touches_only_live_fields_and_survives_a_lost_profile(without_slurm):
    asker = without_slurm(max_jobs=4)
    running = job(cores=7, profile="gone", stop_after="2h")

    def change(**fields):
        spec = Spec(name="test", profile="gone", cores=2, **fields)
        return asker.run(asker.catalog.approve_live(spec, running)).resolved

    changed = change(scaling={"mode": "fixed", "jobs": 3})
    assert (changed.cores, changed.scaling.jobs, changed.stop_after) == (7, 3, 7200)
    with pytest.raises(Invalid, match="allows 4 jobs"):
        change(scaling={"mode": "fixed", "jobs": 5})

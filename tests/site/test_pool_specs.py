"""A pool's spec: what it shares, what it inherits, and what is refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_support import ENFORCING, association, by_field, facts_of, node, qos

from dask_offload.batch.slurm.system import SlurmFacts
from dask_offload.catalog.layers import Layer, merge_pools
from dask_offload.catalog.machine import read_machine
from dask_offload.catalog.review import judge
from dask_offload.cli.options import parse_pools
from dask_offload.model.errors import Invalid
from dask_offload.model.pools import with_whole_pools
from dask_offload.model.settings import Settings
from dask_offload.model.spec import Adaptive, Fixed, Options, Spec
from dask_offload.model.validation import parse

GPU_SITE = {
    "gpu_type": "a100",
    "walltime": "2h",
    "qos": "lion",
    "scaling": {"mode": "fixed", "jobs": 3},
    "resources": {"GPU": 1, "LICENCE": 2},
    "directives": ["--mem-per-gpu=8g"],
}


def reviewed(facts, **fields):
    spec = parse(Spec, {"name": "mix", "kind": "slurm", **fields})
    site = facts and SlurmFacts(None, None, facts)
    return judge(spec, spec.kind, merge_pools([Layer(spec)], []), site, Settings(), read_machine())


def test_a_pool_takes_the_sites_defaults_but_for_their_gpu_and_scaling(without_slurm):
    pools = {"cpu": {"cores": 16}, "more": {"gpus": 2}}
    main = (
        without_slurm(slurm_defaults=GPU_SITE).check(cores=4, walltime="1h", pools=pools).resolved
    )
    cpu, more = main.pools.values()
    assert (main.gpus, main.scaling, main.walltime) == (1, Fixed(jobs=3), 3600)
    assert (cpu.gpus, cpu.gpu_type, cpu.worker_resources) == (0, None, {"LICENCE": 2})
    assert (cpu.walltime, cpu.qos, cpu.scaling) == (7200, "lion", Adaptive(maximum=1))
    assert (more.gpus, more.gpu_type, more.cores) == (2, "a100", 2)
    assert (cpu.release_after, more.release_after) == (300, 30)


def test_pools_share_the_account_and_each_has_its_script_and_totals(without_slurm):
    pools = {"cpu": {"cores": 16, "memory": "64g", "scaling": {"mode": "adaptive", "maximum": 10}}}
    check = without_slurm().check(gpu_type="a100", cores=4, memory="8g", account="lab", pools=pools)
    assert [("--account=lab" in p.script, "gres" in p.script) for p in check.pools.values()] == [
        (True, True),
        (True, False),
    ]
    assert [pool.totals.cores for pool in check.pools.values()] == [4, 160]
    assert (check.totals.jobs, check.totals.gpus, check.totals.memory_bytes) == (11, 1, 648 * 2**30)
    again = without_slurm().check(**check.resolved.model_dump(mode="json"))
    assert again.resolved == check.resolved
    assert without_slurm().check().pools == {}


@pytest.mark.parametrize(
    ("pools", "field", "words"),
    [
        ({"Main": {}}, "pools", "are the pool 'main'"),
        ({"a": {}, "A": {}}, "pools", "only in their case"),
        ({f"p{n}": {} for n in range(9)}, "pools", "the limit is 8"),
        ({"a.b": {}}, "pools.a.b", "up to 32 letters"),
        ({"$(id)": {}}, "pools.$(id)", "up to 32 letters"),
        (["cpu"], "pools", "JSON object"),
        ({"cpu": 4}, "pools.cpu", "JSON object"),
        ({"cpu": {"env": {}}}, "pools.cpu.env", "same for all pools"),
        ({"cpu": {"pools": {}}}, "pools.cpu.pools", "same for all pools"),
        ({"cpu": {"core": 1}}, "pools.cpu.core", "Did you mean 'cores'?"),
        ({"cpu": {"memory": "8"}}, "pools.cpu.memory", "unit"),
        ({"cpu": {"scaling": {"mode": "fixed"}}}, "pools.cpu.scaling.jobs", "required"),
        ({"cpu": {"directives": ["--account=x"]}}, "pools.cpu.directives", "same for all pools"),
        ({"cpu": {"directives": ["--cpus-per-gpu=2"]}}, "pools.cpu.directives", "needs a GPU"),
        ({"cpu": {"gpus": 0, "gpu_type": "t4"}}, "pools.cpu.gpus", "gpu_type is set"),
        ({"cpu": {"scaling": {"mode": "fixed", "jobs": 5}}}, "pools.cpu.scaling.jobs", "6, in all"),
    ],
)
def test_a_bad_pool_is_refused_at_its_field(without_slurm, pools, field, words):
    assert words in by_field(without_slurm(max_jobs=5).check(pools=pools).problems)[field]


def test_a_profile_gives_its_pools_whole_and_a_spec_can_drop_them(without_slurm):
    asker = without_slurm(profiles={"Mix": {"gpus": 1, "pools": {"cpu": {"cores": 8}}}})
    assert asker.check(profile="Mix").resolved.pools["cpu"].cores == 8
    assert asker.check(profile="Mix", pools={}).resolved.pools == {}
    with pytest.raises(Invalid, match=r"pools\.cpu\.gpus"):
        contradictory = {"pools": {"cpu": {"gpus": 0, "gpu_type": "t4"}}}
        asker.run(asker.catalog.save_profile("Mine", contradictory))


def test_a_running_pool_can_be_scaled_whatever_became_of_its_profile(without_slurm):
    running = without_slurm().check(name="a", pools={"cpu": {"cores": 8}}).resolved
    asker, pools = without_slurm(), {"cpu": {"scaling": {"mode": "fixed", "jobs": 0}}}
    spec = Spec(name="a", profile="Gone", pools=pools)
    cpu = asker.run(asker.catalog.approve_live(spec, running)).resolved.pools["cpu"]
    assert (cpu.cores, cpu.scaling) == (8, Fixed(jobs=0))


def test_each_pool_is_checked_against_the_site_on_its_own():
    nodes = [node("n1"), node("g1", "gpu", gres="gpu:a100:2")]
    facts = facts_of("MaxTime=60", ["PartitionName=gpu"], nodes)
    review = reviewed(facts, gpu_type="a100", walltime="2h", pools={"cpu": {"walltime": "2h"}})
    assert [pool.partition for pool in review.resolved.all_pools.values()] == ["gpu", None]
    assert list(by_field(review.problems)) == ["pools.cpu.walltime"]
    assert list(by_field(reviewed(facts, account="x", pools={"cpu": {}}).problems)) == ["account"]


@pytest.mark.parametrize(
    ("of_qos", "of_account", "counted"),
    [("4", "", ["same"]), ("", "4", ["same", "other"]), ("", "", ["same"])],
)
def test_a_submit_limit_counts_the_pools_that_slurm_counts(of_qos, of_account, counted):
    facts = facts_of(
        qos_rows=[qos("normal"), qos("short", submit=of_qos)],
        associations=[association(qos="normal,short", submit=of_account)],
        config=ENFORCING,
    )
    pools = {"same": {"qos": "short"}, "other": {"qos": "normal"}}
    assert reviewed(facts, qos="short", pools=pools).approved().terms["main"].queues_with == counted


def test_a_patch_can_name_one_field_of_a_pool():
    pools = Options(pools={"cpu": {"cores": 8, "memory": "1g"}, "big": {}}).pools
    changes = {"pools.cpu.memory": None, "pools.main.cores": 2, "qos": "x"}
    assert Spec(name="a").patched(with_whole_pools(changes, pools, "a")) == Spec(
        name="a", cores=2, qos="x", pools={"cpu": {"cores": 8}, "big": {}}
    )
    with pytest.raises(Invalid, match=r"a has no pool 'gpu'\. Choose main, cpu or big\."):
        with_whole_pools({"pools.gpu.cores": 1}, pools, "a")


@pytest.mark.parametrize(
    "text",
    [
        "cpu cores=16 gpu_type=t4 scaling=0:10 resources=MEM=2 directives=--exclusive",
        " cpu:  Cores=16, --gpu-type=t4 scaling=0:10\r\nresources='MEM=2' directives=--exclusive\n",
        '{"cpu": {"cores": 16, "gpu_type": "t4", "scaling": {"mode": "adaptive", "maximum": 10},'
        ' "resources": {"MEM": 2}, "directives": ["--exclusive"]}}',
    ],
)
def test_a_pool_on_the_command_line(text):
    cpu = {"cores": 16, "gpu_type": "t4", "resources": {"MEM": 2}, "directives": ["--exclusive"]}
    wanted = Options(pools={"cpu": {**cpu, "scaling": Adaptive(maximum=10)}})
    assert parse(Options, {"pools": parse_pools([text])}) == wanted


@given(st.lists(st.text("cpu =:,'{}\"01") | st.sampled_from(["cpu", "a scaling=", "a x=1 x=2"])))
def test_any_other_text_gives_pools_or_a_reason(texts):
    try:
        parse(Options, {"pools": parse_pools(texts)})
    except (ValueError, Invalid) as error:
        assert str(error)

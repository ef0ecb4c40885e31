import asyncio
import shutil
from datetime import datetime, timezone

import pytest
from site_support import by_field

from dask_offload.model.errors import Invalid, Unavailable
from dask_offload.model.spec import Spec
from dask_offload.model.units import GIB
from support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("slurm")


def fixed(jobs):
    return {"mode": "fixed", "jobs": jobs}


def limits(approved):
    return approved.terms["main"].submit_limit, approved.terms["main"].concurrent_limit


def test_the_site_lists_partitions_gpus_qos_and_accounts(catalog):
    site = catalog().site().slurm
    assert (site.available, site.unknown) == (True, {})
    assert [(p.name, p.default, p.max_walltime_seconds, p.reason) for p in site.partitions] == [
        ("cpu", True, 3 * 86400, None),
        ("BigCats", False, 86400, None),
        ("HouseCats", False, 1800, None),
        ("private", False, None, "It accepts none of your accounts."),
        ("retired", False, None, "It is down."),
    ]
    big = site.partitions[1]
    assert [(gpu.type, gpu.total, gpu.mig) for gpu in big.gpus] == [
        ("a100", 2, False),
        ("3g.20gb", 2, True),
        ("1g.5gb", 4, True),
    ]
    assert {size.cores for size in big.nodes} == {52}
    assert [(q.name, q.default, q.max_submitted_jobs, q.max_gpus) for q in site.qos] == [
        ("cheetah", False, 8, None),
        ("lion", False, None, 1),
        ("normal", True, None, None),
    ]
    assert [account.name for account in site.accounts if account.default] == ["lab"]


def test_the_site_is_cached_until_it_is_refreshed(catalog, slurm):
    def free(site):
        return site.slurm.partitions[2].gpus[0].free

    asker = catalog()
    assert free(asker.site()) == 4
    slurm.run("scontrol", "update", "NodeName=cat2", "State=DRAIN", "Reason=test")
    try:
        assert free(asker.site()) == 4
        assert free(asker.site(refresh=True)) == 0
        check = asker.check(ask_slurm=True, gpu_type="t4")
        assert check.problems == []
        assert "out of service" in by_field(check.warnings)["partition"]
    finally:
        slurm.clear()


def test_what_would_wait_forever_is_refused_on_its_field_with_the_choices(catalog):
    asker = catalog()
    for spec, field, words in [
        (
            {"partition": "HouseCats", "walltime": "2h"},
            "walltime",
            "allows 30 min and you asked for 2 h. Shorten it, or use partition cpu or BigCats.",
        ),
        ({"gpu_type": "h100"}, "gpu_type", "Choose a100, 3g.20gb, 1g.5gb or t4."),
        ({"gpu_type": "a100", "partition": "cpu"}, "gpu_type", "Use partition BigCats."),
        ({"qos": "staff"}, "qos", "Choose cheetah, lion or normal."),
        ({"account": "other"}, "account", "Choose lab"),
        ({"partition": "private"}, "partition", "Use partition cpu, BigCats or HouseCats."),
        ({"partition": "retired"}, "partition", "is down. Use partition cpu, BigCats or"),
        ({"partition": "lions"}, "partition", "Choose cpu, BigCats or HouseCats."),
        ({"qos": "lion", "gpus": 2}, "gpus", "QoS lion allows 1 GPU"),
        ({"cores": 100}, "cores", "at most 48 cores"),
        ({"cores": 50}, "cores", "or use partition BigCats or HouseCats."),
        ({"memory": "1T"}, "memory", "at most 500 GiB"),
    ]:
        problems = by_field(asker.check(**spec).problems)
        assert list(problems) == [field], spec
        assert words in problems[field]
        with pytest.raises(Invalid):
            asker.approve(**spec)


def test_slurm_itself_is_asked_only_on_a_users_action(catalog, slurm):
    asker = catalog()
    assert asker.check(reservation="gone").problems == []
    assert list(by_field(asker.check(ask_slurm=True, reservation="gone").problems)) == [
        "reservation"
    ]
    problems = by_field(asker.check(ask_slurm=True, directives=["--no-such"]).problems)
    assert "unrecognized option" in problems["directives"]
    before = datetime.now(timezone.utc).replace(microsecond=0)
    assert asker.check(ask_slurm=True, gpu_type="t4").estimated_start >= before
    assert slurm.jobs() == []


def test_a_full_queue_is_a_warning_and_no_refusal(catalog, slurm):
    slurm.run("sbatch", "--hold", "--qos=cheetah", "--array=1-8", "--wrap=true")
    try:
        warnings = by_field(catalog().approve(ask_slurm=True, qos="cheetah").warnings)
    finally:
        slurm.clear()
    assert "as many jobs queued as Slurm allows" in warnings["scaling"]


def test_input_as_people_type_it_gives_the_same_job(catalog):
    asker = catalog()
    clean = {"cores": 16, "memory": "128G", "gpu_type": "a100", "partition": "BigCats"}
    expected = asker.approve(**clean, qos="lion").resolved
    for typed in [
        *({"memory": text} for text in ("128g", "128 GB", " 128GiB ", "131072m")),
        {"cores": "16"},
        {"partition": "BIGCATS", "gpu_type": "A100", "qos": " Lion "},
        {"partition": None},
    ]:
        assert asker.approve(**{**clean, "qos": "lion", **typed}).resolved == expected
    lines = ["--gres=gpu:A100:1", "#SBATCH -p bigcats -c16", "--mem 128G", "--qos=lion -N 1"]
    assert asker.approve(directives=lines).resolved == expected


def test_a_default_partition_gives_way_to_a_gpu_that_it_lacks(catalog):
    asker = catalog(slurm_defaults={"partition": "cpu"})
    assert asker.approve().resolved.partition == "cpu"
    assert asker.approve(gpu_type="t4").resolved.partition == "HouseCats"


def test_totals_are_at_full_scale_and_use_slurms_default_memory(catalog):
    totals = catalog().check(cores=8, gpus=2, gpu_type="t4", scaling=fixed(3)).totals
    assert (totals.jobs, totals.workers, totals.cores, totals.gpus) == (3, 6, 24, 6)
    assert (totals.memory_bytes, totals.memory_per_worker_bytes) == (24 * GIB, 4 * GIB)


def test_the_users_limits_bound_how_many_jobs_queue_and_run(catalog):
    asker = catalog()
    lion = asker.approve(qos="lion", gpus=1, scaling=fixed(2))
    assert limits(lion) == (None, 1)
    assert "QoS lion lets you run 1 such job at once" in by_field(lion.warnings)["scaling"]
    cheetah = asker.approve(qos="cheetah", scaling=fixed(12))
    assert limits(cheetah) == (8, 4)
    assert asker.approve(qos="lion").terms["main"].concurrent_limit is None


def test_every_field_reaches_the_job(catalog, held_job):
    comment = """it's "$(id)"; <b> \\ # `x`"""
    escaped = comment.replace("\\", "\\\\").replace('"', '\\"')
    check = catalog().check(
        cores=3,
        memory="1.5G",
        gpu_type="3g.20gb",
        gpus=2,
        walltime="90s",
        qos="cheetah",
        account="lab",
        constraint="ampere|turing",
        directives=[f'--comment="{escaped}"', "--nice=7"],
    )
    job = held_job(check.script)
    wanted = {
        "NumCPUs": "3",
        "MinMemoryNode": "1.50G",
        "TresPerNode": "gres:gpu:3g.20gb:2",
        "TimeLimit": "00:02:00",
        "Partition": "BigCats",
        "QOS": "cheetah",
        "Account": "lab",
        "Features": "ampere|turing",
        "Nice": "7",
        "Comment": comment,
        "NumTasks": "1",
    }
    assert {key: job[key].replace("gres/", "gres:") for key in wanted} == wanted


@pytest.mark.parametrize(
    ("settings", "sent", "key", "value"),
    [
        ({}, ["--mem=8192M"], "MinMemoryNode", "8G"),
        ({"memory_option": "mem-per-cpu"}, ["--mem-per-cpu=2048M"], "MinMemoryCPU", "2G"),
        ({"memory_option": "mem-per-gpu"}, ["--mem-per-gpu=4096M"], "MemPerTres", "gpu:4096"),
        ({"memory_option": "none"}, [], "MinMemoryCPU", "1G"),
        ({"omit_options": ["--mem"], "gpu_option": "gpus"}, [], "TresPerJob", "gpu:t4:2"),
    ],
)
def test_the_site_chooses_the_options_and_dask_keeps_its_limit(
    catalog, held_job, settings, sent, key, value
):
    check = catalog(**settings).check(cores=4, memory="8G", gpu_type="t4", gpus=2)
    assert [word for word in check.script.split() if word.startswith("--mem")] == sent
    assert held_job(check.script)[key].endswith(value)
    assert check.resolved.memory == 8 * GIB


def test_without_accounting_names_are_free_text(catalog, command, tmp_path):
    plain = tmp_path / "plain.conf"
    plain.write_text("ClusterName=plain\nSlurmctldHost=localhost(127.0.0.1)\n")
    sacctmgr = command("sacctmgr", f'SLURM_CONF={plain} exec {shutil.which("sacctmgr")} "$@"')
    asker = catalog(commands={"sacctmgr": sacctmgr})
    site = asker.site().slurm
    reason = "The site runs Slurm without accounting."
    assert (site.available, site.unknown) == (True, {"accounts": reason, "qos": reason})
    assert asker.approve(qos="Any", account="mine").resolved.qos == "Any"
    assert asker.check(partition="HouseCats", walltime="2h").problems


def test_where_nodes_are_private_gpus_are_free_text_and_slurm_judges(catalog, command):
    # The user who runs the test Slurm is its administrator, from whom PrivateData hides nothing.
    sinfo = command("sinfo", "echo 'slurm_load_node: Access/permission denied' >&2; exit 1")
    asker = catalog(commands={"sinfo": sinfo})
    assert asker.site().slurm.unknown == {"nodes": "The site keeps this private."}
    assert asker.check(gpu_type="h100", partition="BigCats").problems == []
    assert asker.check(ask_slurm=True, gpu_type="h100", partition="BigCats").problems
    assert asker.approve(ask_slurm=True, gpu_type="a100", partition="bigcats").resolved.gpus == 1


def test_a_frozen_controller_is_out_of_reach_until_it_answers_again(catalog, slurm):
    known, new = catalog(), catalog(slurm_timeout=0.5)
    running = known.approve(qos="cheetah").resolved
    with slurm.frozen():
        assert "does not answer" in new.site().slurm.reason
        with pytest.raises(Unavailable, match="does not answer"):
            new.approve()
        assert new.approve(kind="local").resolved.kind == "local"
        spec = Spec(name="test", kind="slurm", qos="cheetah", scaling=fixed(9))
        scaled = known.run(known.catalog.approve_live(spec, running))
        assert (scaled.resolved.scaling.jobs, scaled.terms["main"].submit_limit) == (9, 8)
    object.__setattr__(new.settings, "slurm_timeout", 30)  # so that a slow machine cannot fail it
    assert new.approve(ask_slurm=True).resolved.cores == 1


def test_a_burst_of_checks_makes_few_calls(catalog, command, tmp_path):
    calls = tmp_path / "calls"
    counted = {
        name: command(name, f'echo {name} >>{calls}; exec {shutil.which(name)} "$@"')
        for name in ("sbatch", "sinfo")
    }
    asker = catalog(commands=counted)

    async def burst():
        checks = (asker.catalog.check({"kind": "slurm"}, ask_slurm=True) for _ in range(20))
        return await asyncio.gather(*checks)

    assert all(check.estimated_start for check in asker.run(burst()))
    assert calls.read_text().split() == ["sinfo", "sbatch"]


def test_workers_that_would_outlive_jupyters_own_job_get_a_warning(catalog, slurm, monkeypatch):
    own = slurm.run("sbatch", "--parsable", "--time=60", "--wrap=sleep 600").strip()
    try:
        wait_for(lambda: slurm.show_job(own)["JobState"] == "RUNNING", "Jupyter's job to run")
        monkeypatch.setenv("SLURM_JOB_ID", own)
        asker = catalog()
        assert asker.check(walltime="10m").warnings == []
        warnings = by_field(asker.check(walltime="2h", keep_running=True).warnings)
    finally:
        slurm.clear()
    assert "Jupyter's own Slurm job ends in" in warnings["walltime"]
    assert f"inside Slurm job {own}" in warnings["keep_running"]

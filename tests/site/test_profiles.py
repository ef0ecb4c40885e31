"""What becomes of clusters when the profile that they name is saved or deleted."""

import json

import pytest
from site_support import by_field

from dask_offload.model.errors import Invalid
from dask_offload.model.spec import Spec
from support.slurm_spy import SlurmSpy


@pytest.fixture
def asker(without_slurm):
    """`Mine` is deleted, and the cluster `old` named it."""
    asker = without_slurm(profiles={"Other": {"cores": 7}})
    asker.run(asker.catalog.save_profile("Mine", {"kind": "local", "cores": 3}))
    clusters = [Spec(name="old", profile="mine"), Spec(name="other", profile="Other")]
    asker.run(asker.catalog.delete_profile("Mine", [*clusters, Spec(name="x", profile="Lost")]))
    return asker


def cores_of(asker, name):
    return asker.approve(name=name, kind=None, profile="mine").resolved.cores


def test_a_deleted_profile_serves_only_the_clusters_that_named_it(asker):
    assert cores_of(asker, "old") == 3
    site = asker.site()
    assert [profile.name for profile in site.profiles] == ["Other"]
    assert [(kept.name, kept.clusters) for kept in site.kept_profiles] == [("Mine", ["old"])]
    assert "no profile" in by_field(asker.check(name="new", profile="Mine").problems)["profile"]


def test_a_profile_that_is_saved_again_takes_its_clusters_back(asker):
    asker.run(asker.catalog.save_profile("Mine", {"kind": "local", "cores": 2}))
    assert (cores_of(asker, "old"), asker.site().kept_profiles) == (2, [])


def test_an_exact_spelling_goes_before_what_is_kept_under_another(asker):
    asker.run(asker.catalog.save_profile("MINE", {"kind": "local", "cores": 2}))
    for profile, cores in {"Mine": 3, "mine": 3, "MINE": 2}.items():
        assert asker.approve(name="old", kind=None, profile=profile).resolved.cores == cores
        is_kept = asker.run(asker.catalog.uses_deleted_profile(Spec(name="old", profile=profile)))
        assert is_kept == (cores == 3)


def test_nothing_is_kept_for_a_cluster_that_has_let_go(asker):
    asker.run(asker.catalog.let_go_of_profile("old"))
    assert json.loads((asker.state / "profiles.json").read_text())["kept"] == []
    with pytest.raises(Invalid, match="no profile"):
        cores_of(asker, "old")


@pytest.mark.parametrize(
    ("argument", "memory"),
    [
        ('memory="128g"', "120 GiB"),
        ('memory="16GiB"', "16 GiB"),
        ('memory="500MB"', "477 MiB"),
        ('memory="1g", job_mem="1500M"', "1500 MiB"),
    ],
)
def test_pasted_memory_is_what_dask_jobqueue_asks_for(without_slurm, argument, memory):
    asker = without_slurm()
    imported = asker.run(asker.catalog.read_code({"code": f"SLURMCluster(cores=1, {argument})"}))
    assert imported.spec.memory == memory


def test_a_stopped_cluster_shows_what_start_will_use(start_jupyter, tmp_path):
    spy = SlurmSpy(tmp_path)
    jupyter = start_jupyter(settings={"commands": spy.commands})
    idle = {"kind": "slurm", "interface": "lo", "scaling": {"mode": "fixed", "jobs": 0}}

    def gpus():
        return [cluster["resolved"]["gpu_type"] for cluster in jupyter.call("GET", "clusters")]

    def stop(name):
        jupyter.call("POST", f"clusters/{name}/stop")
        jupyter.until_state(name, "stopped")

    jupyter.call("PUT", "profiles/Mine", {**idle, "gpu_type": "t4"})
    for name in ("rests", "runs"):
        jupyter.call("POST", "clusters", {"name": name, "profile": "Mine"})
    stop("rests")
    jupyter.call("PUT", "profiles/Mine", {**idle, "gpu_type": "a100"})
    assert gpus() == ["a100", "t4"]

    stop("runs")
    asked = spy.count()
    assert gpus() == gpus() == ["a100", "a100"]
    assert spy.count() == asked

    jupyter.call("DELETE", "profiles/Mine")
    assert gpus() == ["a100", "a100"]
    shown = jupyter.get("runs")["resolved"]
    assert jupyter.call("POST", "clusters/runs/start")["resolved"] == shown
    jupyter.call("DELETE", "clusters/runs")
    jupyter.call("PATCH", "clusters/rests", {**idle, "profile": None})
    assert jupyter.call("GET", "site")["kept_profiles"] == []

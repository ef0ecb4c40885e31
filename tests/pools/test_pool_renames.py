"""Runs follow their pool to its new name, or the change is refused."""

import pytest

pytestmark = pytest.mark.slow

CPU = {"memory": "1g"}
RUN = {"command": ["printenv", "DASK_OFFLOAD_POOL"], "pool": "cpu"}
STRANDED = "mix would lose the pool cpu, which has 1 unfinished run (2)."


def stopped_with_runs(jupyter, **spec):
    """A cluster with a run that is stopped, and one that is staged."""
    jupyter.call("POST", "clusters", {"name": "mix", **spec})
    jupyter.call("POST", "clusters/mix/stop")
    jupyter.until("mix", lambda c: c["state"] == "stopped", "it to stop")
    jupyter.call("POST", "clusters/mix/runs", [RUN, RUN])
    jupyter.call("POST", "clusters/mix/runs/1/stop")


def pools_of_runs(jupyter):
    return [run["pool"] for run in jupyter.call("GET", "clusters/mix/runs")["runs"]]


def test_runs_follow_a_renamed_pool_and_keep_it_from_being_removed(jupyter):
    stopped_with_runs(jupyter, kind="slurm", pools={"cpu": CPU})
    for pools in ({}, {"other": {"memory": "2g"}}):
        refusal = jupyter.request("PATCH", "clusters/mix", {"pools": pools})
        assert (refusal.status_code, STRANDED in refusal.text) == (409, True)
    assert list(jupyter.get("mix")["spec"]["pools"]) == ["cpu"]

    jupyter.call("PATCH", "clusters/mix", {"pools": {"loading": CPU}})
    assert pools_of_runs(jupyter) == ["loading"] * 2
    jupyter.call("POST", "clusters/mix/runs/1/again")
    jupyter.call("POST", "clusters/mix/start")
    jupyter.until("mix", lambda c: c["runs"]["completed"] == 2, "the runs to complete")
    assert jupyter.call("GET", "clusters/mix/runs/2/log")["text"] == "loading\n"


def test_runs_follow_a_pool_that_is_renamed_in_a_profile(jupyter):
    jupyter.call("PUT", "profiles/Renamed", {"kind": "slurm", "pools": {"cpu": CPU}})
    stopped_with_runs(jupyter, profile="Renamed")
    jupyter.call("PUT", "profiles/Renamed", {"kind": "slurm", "pools": {"loading": CPU}})
    assert pools_of_runs(jupyter) == ["loading"] * 2
    jupyter.call("DELETE", "profiles/Renamed")


def test_a_profile_keeps_a_pool_that_has_runs_and_a_finished_one_says_how_to_run_again(jupyter):
    def save(**fields):
        return jupyter.request("PUT", "profiles/Changed", {"kind": "slurm", **fields})

    changed = {"other": {"memory": "2g"}}
    save(pools={"cpu": CPU})
    stopped_with_runs(jupyter, profile="Changed")
    for refusal in (save(), save(pools={}), save(pools=changed)):
        assert (refusal.status_code, STRANDED in refusal.text) == (409, True)
    assert list(jupyter.get("mix")["resolved"]["pools"]) == ["cpu"]

    jupyter.call("POST", "clusters/mix/runs/2/stop")
    assert save(pools=changed).ok
    assert jupyter.request("POST", "clusters/mix/runs/1/again").json()["message"] == (
        "Run 1 used the pool cpu, which mix no longer has. Give a pool that name to run it again, "
        "or stage it anew in main or other."
    )
    assert save(pools={"cpu": changed["other"]}).ok
    assert jupyter.call("POST", "clusters/mix/runs/1/again")["pool"] == "cpu"
    jupyter.call("DELETE", "profiles/Changed")


def test_a_start_is_refused_where_the_sites_profile_has_lost_a_pool_with_runs(start_jupyter):
    def site(**pools):
        return start_jupyter(settings={"profiles": {"Lab": {"kind": "slurm", "pools": pools}}})

    before = site(cpu=CPU)
    stopped_with_runs(before, profile="Lab")
    before.shut_down()
    after = site()
    assert STRANDED in after.request("POST", "clusters/mix/start").text
    assert after.call("GET", "clusters/mix/runs/2")["state"] == "staged"

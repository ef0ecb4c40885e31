import pytest

ROUTES = [
    ("GET", "site"),
    ("POST", "check"),
    ("PUT", "profiles/x"),
    ("DELETE", "profiles/x"),
    ("POST", "jobqueue/export"),
    ("POST", "jobqueue/import"),
]
GPU = {"kind": "slurm", "cores": "4", "memory": "16 GB", "gpu_type": "T4"}


def test_every_site_route_refuses_a_caller_who_is_not_logged_in(jupyter):
    codes = [jupyter.request(*route, {}, headers={}).status_code for route in ROUTES]
    assert codes == [403] * len(ROUTES)


def test_site_and_check_answer_and_submit_nothing(jupyter, slurm):
    site = jupyter.call("GET", "site?refresh=1")
    assert site["slurm"]["partitions"][2]["gpus"][0]["type"] == "t4"
    assert "python3" in [kernel["name"] for kernel in site["kernels"]]
    check = jupyter.call("POST", "check", GPU)
    assert (check["problems"], check["totals"]["gpus"]) == ([], 1)
    assert "#SBATCH --gres=gpu:t4:1\n" in check["script"]
    assert check["estimated_start"]
    assert jupyter.call("POST", "check?ask_slurm=0", GPU)["estimated_start"] is None
    assert slurm.jobs() == []


@pytest.mark.parametrize("body", [[], "x", {"kind": "slurm", "qos": "\ud800"}, {"\ud800": 1}])
def test_check_answers_any_json_with_problems(jupyter, body):
    assert jupyter.call("POST", "check", body)["problems"]


def test_a_cluster_that_can_never_run_is_not_created(jupyter, slurm):
    response = jupyter.request("POST", "clusters", {**GPU, "name": "long", "walltime": "2h"})
    assert response.status_code == 422
    assert [problem["field"] for problem in response.json()["problems"]] == ["walltime"]
    assert (jupyter.call("GET", "clusters"), slurm.jobs()) == ([], [])


def test_a_profile_is_saved_used_and_deleted(jupyter):
    route = "profiles/My%20T4%2F%C3%A9"
    saved = jupyter.call("PUT", route, GPU)
    assert (saved["name"], saved["source"], saved["spec"]["cores"]) == ("My T4/é", "user", 4)
    assert jupyter.call("GET", "site")["profiles"] == [saved]
    assert jupyter.call("POST", "check", {"profile": "My T4/é"})["resolved"]["gpu_type"] == "t4"
    assert jupyter.request("PUT", route, {"memory": 16}).status_code == 422
    assert [jupyter.request("DELETE", route).status_code for _ in range(2)] == [204, 404]


def test_slurmcluster_code_is_copied_and_pasted(jupyter):
    exported = jupyter.call("POST", "jobqueue/export", GPU)
    imported = jupyter.call("POST", "jobqueue/import", exported)
    assert (imported["spec"]["partition"], imported["spec"]["memory"]) == ("HouseCats", "16 GiB")
    for body in ({"code": "print("}, {"code": "\ud800"}, {"code": 1}, {}):
        assert jupyter.request("POST", "jobqueue/import", body).status_code == 422


def test_a_broken_setting_is_named_in_the_site_and_the_log(start_jupyter, dask_folder):
    (dask_folder / "jobqueue.yaml").write_text("jobqueue: [")
    profiles = {"Good": {"cores": 1}, "Bad": {"memory": "192"}}
    server = start_jupyter(settings={"profiles": profiles}, env={"DASK_CONFIG": str(dask_folder)})
    site = server.call("GET", "site")
    assert [profile["name"] for profile in site["profiles"]] == ["Good"]
    named = [problem["field"] for problem in site["problems"]]
    assert named == ["DaskOffload.profiles.Bad.memory", "jobqueue"]
    assert all(field in server.log() for field in named)

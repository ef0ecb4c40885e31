"""The `runs` routes, on a cluster that is stopped."""

import pytest
from run_support import Runs

from support.jupyter import Jupyter

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("staging")]

NO_RUNS = {"staged": 0, "running": 0, "completed": 0, "failed": 0, "stopped": 0}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Jupyter(tmp_path_factory.mktemp("home")) as jupyter:
        jupyter.create("a", "local", jobs=0, gpus=2, resources={"MEM": 100e9})
        jupyter.call("POST", "clusters/a/stop")
        jupyter.until_state("a", "stopped")
        yield jupyter


@pytest.fixture
def runs(server, tmp_path):
    yield Runs(server, "a", tmp_path)
    (server.folder("a") / "runs.jsonl").unlink(missing_ok=True)


def test_a_run_is_stored_with_its_defaults_and_does_not_start_the_cluster(runs, server):
    response = server.request("POST", runs.route, {"command": ["python", "src/a.py", "--lr", "1"]})
    run = response.json()
    assert (response.status_code, run["id"], run["state"]) == (201, "1", "staged")
    assert (run["name"], run["cwd"]) == ("a.py --lr 1", str(server.root))
    assert run["message"] == "It waits for you to start the cluster."
    assert (runs.get("1"), runs.log("1")) == (run, "")
    (cluster,) = server.call("GET", "clusters")
    assert (cluster["state"], cluster["runs"]) == ("stopped", {**NO_RUNS, "staged": 1})


def test_ten_thousand_runs_are_listed_newest_first_a_page_at_a_time(runs, server):
    def page(query):
        answer = server.call("GET", f"{runs.route}?{query}")
        return [int(run["id"]) for run in answer["runs"]], answer["total"]

    server.call("POST", runs.route, [{"command": ["echo", str(n)]} for n in range(10_000)])
    runs.stop("7")
    server.call("DELETE", f"{runs.route}/10000")
    assert page("") == (list(range(9999, 9899, -1)), 9999)
    assert page("offset=9997&limit=5") == ([2, 1], 9999)
    assert page("state=stopped,failed") == ([7], 1)
    assert page("state=staged&limit=0") == ([], 9998)
    assert len(page("limit=5000")[0]) == 1000
    assert runs.stage("true") == "10001"


@pytest.mark.parametrize(
    ("run", "field", "words"),
    [
        ({}, None, "either a command"),
        ({"command": "ls -l"}, "command", "list"),
        ({"command": []}, "command", "at least 1"),
        ({"command": ["a\0"]}, "command.0", "NUL"),
        ({"command": ["\ud800"]}, "command.0", "string"),
        ({"command": ["ls"], "resource": {}}, "resource", "Did you mean 'resources'?"),
        ({"command": ["ls"], "resources": {"MEM": 101e9}}, "resources", "has GPU=2 MEM=1e+11"),
        ({"command": ["ls"], "resources": {"TPU": 1}}, "resources", "It needs TPU=1"),
        ({"command": ["ls"], "gpus": [2]}, "gpus", "devices 0 to 1"),
        ({"command": ["ls"], "cwd": "nowhere"}, "cwd", "There is no folder"),
        ({"command": ["ls"], "env": {"A=B": "c"}}, "env.A=B", "a variable's name"),
        ({"file": "x" * 300 + ".py"}, "file", "There is no file"),
        ({"file": "notes.txt"}, None, ".py, .sh or .ipynb"),
    ],
)
def test_one_bad_run_is_named_and_nothing_of_its_list_is_staged(runs, server, run, field, words):
    response = server.request("POST", runs.route, [{"command": ["true"]}, run])
    (problem,) = response.json()["problems"]
    assert (response.status_code, problem["field"]) == (422, f"1.{field}" if field else "1")
    assert words in problem["message"]
    assert server.get("a")["runs"] == NO_RUNS


@pytest.mark.parametrize(
    ("method", "route", "body", "status"),
    [
        ("GET", "a/runs?state=done", None, 400),
        ("GET", "a/runs?limit=-1", None, 400),
        ("GET", "a/runs/1", None, 404),
        ("POST", "a/runs/..%2F1/stop", None, 404),
        ("GET", "b/runs", None, 404),
        ("POST", "a/runs", [{"command": ["true"]}] * 10_001, 413),
        ("POST", "a/start", {"log_level": "loud"}, 422),
    ],
)
def test_a_bad_request_gets_a_clear_refusal(runs, server, method, route, body, status):
    response = server.request(method, f"clusters/{route}", body)
    assert (response.status_code, "problems" in response.json()) == (status, True)


def test_runs_are_only_for_their_owner(runs, server):
    run = f"{runs.route}/{runs.stage(env={'TOKEN': 'secret'})}"
    routes = [("GET", runs.route), ("POST", runs.route), ("GET", run), ("DELETE", run)]
    routes += [("GET", f"{run}/log"), ("POST", f"{run}/stop")]
    assert {server.request(*route, headers={}).status_code for route in routes} == {403}
    assert (server.folder("a") / "runs.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_damaged_line_is_kept_and_named_and_the_other_runs_go_on(runs, server):
    journal = server.folder("a") / "runs.jsonl"
    runs.stage("true")
    with journal.open("a") as file:
        file.write('{"format":1,"stage":[{"id":2,"na')
    assert runs.stage("true") == "2"
    cluster = server.get("a")
    assert cluster["runs"]["staged"] == 2
    assert cluster["warnings"][0].startswith(f"Line 2 of {journal} cannot be read")
    assert journal.read_text().splitlines()[1] == '{"format":1,"stage":[{"id":2,"na'


def test_runs_that_a_newer_version_wrote_are_left_alone(runs, server):
    journal = server.folder("a") / "runs.jsonl"
    journal.write_text('{"format":3}\n')
    response = server.request("POST", runs.route, {"command": ["true"]})
    assert (response.status_code, journal.read_text()) == (503, '{"format":3}\n')
    assert "Upgrade" in response.json()["message"]
    assert "Upgrade" in server.get("a")["warnings"][0]

"""The routes: who may call them, and what they make of bad input."""

import json

import pytest

from dask_offload.server.app import API_ROUTES
from support.jupyter import live

LOCAL = {"name": "a", "kind": "local"}
ONE_LINE_FIELDS = [
    *("name", "profile", "memory", "gpu_type", "partition", "qos", "account", "constraint"),
    *("reservation", "walltime", "release_after", "stop_after", "kernel", "python"),
    *("local_directory", "interface", "scheduler_interface"),
]


def every_call():
    """Each verb of each route that the extension registers."""
    for pattern, handler in API_ROUTES:
        path = pattern.replace("([^/]+)", "a").replace("/?", "").replace(".*", "other")
        for verb in ("get", "post", "put", "patch", "delete"):
            if any(
                verb in vars(kind) for kind in handler.__mro__ if "dask_offload" in kind.__module__
            ):
                yield verb.upper(), path
    yield "GET", "/dask-offload/dashboard/a/status"


def test_every_route_refuses_a_caller_who_is_not_logged_in(jupyter):
    jupyter.create("a", "local", jobs=0)
    jupyter.until_state("a", "running")
    # With a matching XSRF pair, so that it is the login that stops the call.
    stranger = {"X-XSRFToken": "x", "Cookie": "_xsrf=x", "Authorization": "token wrong"}
    calls = list(every_call())
    assert len(calls) > 15
    for verb, path in calls:
        response = jupyter.request(verb, path, LOCAL, headers=stranger, allow_redirects=False)
        if "/api/" in path:
            assert response.status_code == 403, (verb, path)
            assert response.json() == {
                "message": "You are not logged in to Jupyter.",
                "problems": [],
            }
        else:
            assert response.status_code == 403 or "/login" in response.headers["Location"]
    assert jupyter.get("a")["state"] == "running"


def test_every_route_asks_the_authorizer(start_jupyter, tmp_path):
    (tmp_path / "strict.py").write_text(
        "from jupyter_server.auth import Authorizer\n"
        "class Strict(Authorizer):\n"
        "    def is_authorized(self, handler, user, action, resource):\n"
        "        return not resource.startswith('dask-offload')\n"
    )
    jupyter = start_jupyter(
        env={"PYTHONPATH": str(tmp_path)},
        config={"ServerApp": {"authorizer_class": "strict.Strict"}},
    )
    for verb, path in every_call():
        assert jupyter.request(verb, path, LOCAL).status_code == 403, (verb, path)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b"{name: a}", 400, "not JSON"),
        (b"\xff\xfe\x00", 400, "not JSON"),
        (b'{"name": "a", "cores": NaN}', 400, "NaN"),
        (b'{"name": "a", "cores": ' + b"9" * 5000 + b"}", 400, "not JSON"),
        (b"[" * 9 + b"]" * 9, 413, "nests deeper than 8"),
        (b"[" * 100_000, 413, "nests deeper than 8"),
        (b" " * (2**20 + 1), 413, "limit is 1048576"),
        (b"[]", 422, "JSON object"),
        (b'{"name": "a", "kind": "local", "qos": "\\ud800"}', 422, "control character"),
        (b'{"name": "a", "kind": "local", "\\ud800": 1}', 422, "no such field"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_with_its_cause(jupyter, body, status, cause):
    response = jupyter.request("POST", "clusters", data=body)
    assert response.status_code == status
    assert cause in response.json()["message"]
    assert jupyter.call("GET", "clusters") == []


def test_a_bad_field_is_named_and_nothing_changes(jupyter):
    cases = [
        *(({field: "a\nb"}, field, "line break") for field in ONE_LINE_FIELDS),
        ({"partition": "BigCats\n"}, "partition", "line break"),
        ({"partition": "a\u2028b"}, "partition", "line break"),
        ({"directives": ["--exclusive\nrm x"]}, "directives.0", "line break"),
        ({"prologue": ["a\r\nb"]}, "prologue.0", "line break"),
        ({"prologue": ["true"] * 257}, "prologue", "at most 256"),
        ({"env": {"A": "1\n2"}}, "env.A", "line break"),
        ({"env": {"A;B": "1"}}, "env.A;B", "letters, digits"),
        ({"name": "../x"}, "name", "letters, digits"),
        ({"name": "x" * 65}, "name", "up to 64"),
        ({"kind": "condor"}, "kind", "'local', 'slurm', 'pbs', 'lsf' or 'sge'"),
        ({"cores": True}, "cores", "not true or false"),
        ({"memry": "1g"}, "memry", "Did you mean 'memory'?"),
        ({"stop_after": 60}, "stop_after", "with a unit"),
        ({"resources": {"GPU": -1}}, "resources.GPU", "greater than 0"),
    ]
    for fields, field, cause in cases:
        response = jupyter.request("POST", "clusters", {**LOCAL, **fields})
        assert response.status_code == 422, fields
        (problem,) = response.json()["problems"]
        assert problem["field"] == field
        assert cause in problem["message"]
    assert jupyter.call("GET", "clusters") == []
    assert not (jupyter.folder("a") / "record.json").exists()


def test_an_impossible_scale_is_refused_and_the_jobs_stay(jupyter):
    jupyter.create("a", "slurm", jobs=1)
    before = jupyter.until_workers("a", 1)
    scalings = [{"mode": "fixed", "jobs": jobs} for jobs in (-1, "abc", None, 1e9, 1.5, True)]
    scalings += [{"mode": "adaptive", "minimum": 3, "maximum": 2}, {"jobs": 2}, 2]
    for scaling in scalings:
        response = jupyter.request("PATCH", "clusters/a", {"scaling": scaling})
        assert response.status_code == 422, scaling
        assert response.json()["problems"][0]["field"].startswith("scaling")
    after = jupyter.get("a")
    assert after["spec"] == before["spec"]
    assert [(job["id"], job["state"]) for job in live(after)] == [
        (before["jobs"][0]["id"], "running")
    ]


def test_unknown_things_are_404_in_the_error_shape(jupyter):
    jupyter.create("gpu", "local", jobs=0)
    routes = ["clusters/gpo", "clusters/..%2Fclusters%2Fgpu", "clusters/%00", "nothing"]
    routes += ["clusters/gpu/logs/123", "clusters/gpu/logs/..%2Frecord.json"]
    for route in routes:
        response = jupyter.request("GET", route)
        assert (response.status_code, set(response.json())) == (404, {"message", "problems"}), route
    assert "Did you mean 'gpu'?" in jupyter.request("POST", "clusters/gpo/start").json()["message"]


def test_a_cluster_is_changed_stopped_started_and_deleted(jupyter, tmp_path):
    held_back = [f"until test -e {tmp_path}/go; do sleep 0.05; done"]
    created = jupyter.create("a", "local", jobs=0, stop_after="2h", prologue=held_back)
    assert created["state"] == "starting"
    (tmp_path / "go").touch()
    assert created["snippet"] == 'from dask_offload import connect\nclient = connect("a")'
    for name in ("a", "A"):
        taken = jupyter.request("POST", "clusters", {**LOCAL, "name": name})
        assert (taken.status_code, taken.json()["problems"][0]["field"]) == (409, "name")

    jupyter.until_state("a", "running")
    too_late = jupyter.request("PATCH", "clusters/a", {"cores": 2, "stop_after": "3h"})
    assert too_late.status_code == 409
    assert [problem["field"] for problem in too_late.json()["problems"]] == ["cores"]
    assert jupyter.request("PATCH", "clusters/a", {"name": "b"}).status_code == 422
    reset = jupyter.call("PATCH", "clusters/a", {"stop_after": None})
    assert ("stop_after" in reset["spec"], reset["resolved"]["stop_after"]) == (False, "1 h")

    log = jupyter.call("GET", "clusters/a/logs/scheduler")
    assert "Scheduler at" in log["text"]
    assert jupyter.call("GET", "clusters/a/logs/scheduler?offset=5")["text"].startswith(
        log["text"][5:]
    )
    assert jupyter.request("GET", "clusters/a/logs/scheduler?offset=-1").status_code == 400

    first_key = (jupyter.folder("a") / "current" / "tls.key").read_text()
    for _ in range(2):
        assert jupyter.request("POST", "clusters/a/stop").status_code == 202
    jupyter.until_state("a", "stopped")
    assert jupyter.call("PATCH", "clusters/a", {"cores": 2})["resolved"]["cores"] == 2
    stored = json.loads((jupyter.folder("a") / "record.json").read_text())
    assert (stored["format"], stored["spec"]["cores"]) == (1, 2)

    for _ in range(2):
        assert jupyter.request("POST", "clusters/a/start").status_code == 202
    jupyter.until_state("a", "running")
    assert (jupyter.folder("a") / "current" / "tls.key").read_text() != first_key
    assert jupyter.request("DELETE", "clusters/a").status_code == 204
    assert not jupyter.folder("a").exists()
    assert jupyter.cluster_processes("a") == []


def test_a_broken_setting_is_named_and_the_rest_apply(start_jupyter):
    profiles = {"good": {"kind": "local"}, "bad": {"memory": 12}}
    jupyter = start_jupyter(settings={"max_jobs": "lots", "profiles": profiles, "max_clusters": 1})
    site = jupyter.call("GET", "site")
    fields = {problem["field"] for problem in site["problems"]}
    assert fields == {"DaskOffload.max_jobs", "DaskOffload.profiles.bad.memory"}
    assert all(field in jupyter.log() for field in fields)
    assert [profile["name"] for profile in site["profiles"]] == ["good"]

    jupyter.create("first", "local", jobs=0)
    second = jupyter.request("POST", "clusters", LOCAL)
    assert second.status_code == 422
    assert "lets you run 1 at once" in second.json()["message"]
    assert [cluster["name"] for cluster in jupyter.call("GET", "clusters")] == ["first"]

"""The OpenAPI document covers every route, and the server keeps to it whatever it is sent."""

import re
import shutil

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from dask_offload.server.app import API_ROUTES
from dask_offload.server.openapi import document
from support.jupyter import Jupyter

pytestmark = pytest.mark.xdist_group("openapi")

DOCUMENTED = [(verb, path) for path, verbs in document("/")["paths"].items() for verb in verbs]
EXAMPLES = 10  # of each kind, for each operation


def send(server, case):
    conformance = [
        checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    login = {"Authorization": f"Bearer {server.token}"}
    return case.call_and_validate(headers=login, checks=conformance, timeout=120).status_code


def plausible(body, verb, path):
    """Most generated bodies fall at the first check. One field in a good body gets further."""
    good = {"name": "b", "kind": "local" if len(body) % 2 else "slurm"}
    if path.endswith("/runs"):
        good = {"command": ["true"]}
    elif verb != "post" or path.endswith(("/start", "/import")):
        good = {}
    return good | dict([item for item in body.items() if item[1] is not None][-1:])


def served_schema(server):
    served = server.call("GET", "openapi.json")
    schema = schemathesis.openapi.from_dict(served)
    schema.config.update(base_url=server.url.rstrip("/") + served["servers"][0]["url"])
    schema.config.generation.update(with_security_parameters=False)
    # That Slurm or a scheduler is out of reach is a documented answer.
    schema.config.checks.not_a_server_error.expected_statuses = ["2xx", "4xx", "503"]
    return schema


@pytest.fixture(scope="module")
def harmless(slurm, tmp_path_factory):
    """No script of this server runs and no job is submitted, so generated text stays text."""
    nothing = shutil.which("true")
    settings = {"shell": nothing, "commands": {"sbatch": nothing}, "max_clusters": 3}
    with Jupyter(tmp_path_factory.mktemp("home"), settings=settings) as server:
        yield server, served_schema(server)


def test_the_document_has_each_route_and_no_other():
    registered = {
        (verb, pattern.removeprefix("/dask-offload/api").replace("([^/]+)", "*").removesuffix("/?"))
        for pattern, handler in API_ROUTES
        for kind in handler.__mro__
        for verb in ("get", "post", "put", "patch", "delete")
        if verb in vars(kind) and "dask_offload" in kind.__module__ and ".*" not in pattern
    }
    assert {(verb, re.sub(r"\{\w+\}", "*", path)) for verb, path in DOCUMENTED} == registered


@pytest.mark.slow
def test_the_document_is_valid_and_names_the_servers_prefix():
    prefixed = document("/user/ada/")
    schemathesis.openapi.from_dict(prefixed).validate()
    cores = prefixed["components"]["schemas"]["Spec"]["properties"]["cores"]
    assert {"type": "integer", "minimum": 1, "maximum": 4096} in cores["anyOf"]
    assert prefixed["servers"] == [{"url": "/user/ada/dask-offload/api"}]


@pytest.mark.parametrize(("verb", "path"), DOCUMENTED)
def test_generated_requests_get_documented_answers(harmless, verb, path):
    server, schema = harmless
    operation = schema[path][verb]
    if server.request("GET", "clusters/a").status_code == 404:
        server.create("a", "local", jobs=0)
        server.until_state("a", "failed")
    run = server.call("POST", "clusters/a/runs", {"command": ["true"]})
    existing = {"name": "a", "job_id": "scheduler", "run_id": run["id"], "profile": "mine"}
    existing["kernel"] = existing["queue"] = "none-has-begun"
    statuses = set()

    for mode in GenerationMode:

        @hypothesis.settings(
            max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck)
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode), st.integers(0, 3))
        def fuzz(case, luck):
            if luck < 3:  # a generated name hardly ever exists, and a 404 tests little
                case.path_parameters = {key: existing[key] for key in case.path_parameters or ()}
            if luck % 2 == 0 and isinstance(case.body, dict):
                case.body = plausible(case.body, verb, path)
            statuses.add(send(server, case))

        if mode is GenerationMode.POSITIVE or operation.body or operation.query:
            fuzz()
    assert statuses and 403 not in statuses
    assert "Traceback" not in server.log()


def test_a_cluster_at_work_is_described_as_documented(jupyter):
    schema = served_schema(jupyter)
    jupyter.create("a", "slurm", jobs=2, gpu_type="a100", qos="lion")
    jupyter.call("POST", "clusters/a/runs", {"command": ["echo", "hello"]})
    jupyter.until("a", lambda cluster: cluster["runs"]["completed"], "the run to end")
    for path in (path for verb, path in DOCUMENTED if verb == "get"):
        known = {"name": "a", "job_id": "scheduler", "run_id": "1"}
        wanted = {key: value for key, value in known.items() if f"{{{key}}}" in path}
        case = schema[path]["get"].Case(path_parameters=wanted)
        assert send(jupyter, case) == 200

"""What a kernel reads from the server: fields of later releases, and codes beside sentences."""

import json

import pytest

from dask_offload.batch.slurm.discovery import site_view
from dask_offload.batch.slurm.facts import Facts
from dask_offload.manager.messages import split_message
from dask_offload.manager.record import Outcome
from dask_offload.model.errors import Invalid
from dask_offload.model.runs import RunPage, RunRequest
from dask_offload.model.site import Site, SlurmSite
from dask_offload.model.spec import Spec
from dask_offload.model.status import Check, Cluster, Job, Log, MessagePart
from dask_offload.model.validation import Answer, parse
from dask_offload.server import openapi

NOW = "2030-01-01T00:00:00Z"
SCALING = {"mode": "adaptive", "maximum": 2}
SPEC = {"name": "a", "kind": "slurm", "scaling": SCALING}
RESOLVED = {**SPEC, "cores": 1, "workers_per_job": 1}
PROBLEM = {"field": None, "message": "No."}
JOB = {"id": "7", "state": "pending", "explanation": "It is held.", "submitted": NOW}
RUN = {
    "id": "1",
    "command": ["true"],
    "file": None,
    "cwd": "/",
    "name": "true",
    "retries": 0,
    "env": {},
    "resources": {},
    "gpus": [],
    "state": "staged",
    "message": "",
    "staged": NOW,
    "log_path": "/log",
}
ANSWERS = {
    Cluster: {
        "name": "a",
        "spec": SPEC,
        "resolved": RESOLVED,
        "state": "running",
        "message": "",
        "jobs": [JOB],
        "runs": {"staged": 1},
        "snippet": "",
        "plain_snippet": "",
    },
    Check: {"problems": [PROBLEM], "resolved": RESOLVED},
    Site: {
        "slurm": {"available": True, "unknown": {"qos": "It is private."}},
        "local": {"cores": 1, "memory_bytes": 1},
        "kernels": [],
        "profiles": [{"name": "p", "source": "user", "spec": {"scaling": SCALING}}],
        "limits": {"max_jobs": 1, "max_clusters": 1},
    },
    RunPage: {"runs": [RUN], "total": 1},
    Log: {"text": "", "start": 0, "end": 0},
}


def from_a_later_release(data):
    if isinstance(data, list):
        return [from_a_later_release(item) for item in data]
    if isinstance(data, dict) and data:
        return {"novelty": "new", **{key: from_a_later_release(v) for key, v in data.items()}}
    return data


@pytest.mark.parametrize("model", ANSWERS)
def test_unknown_fields_of_an_answer_are_ignored_at_every_depth(model):
    answer = ANSWERS[model]
    assert model.model_validate(from_a_later_release(answer)) == model.model_validate(answer)


def test_every_answer_that_a_kernel_parses_is_read_that_way():
    models = [each.answer for each in openapi._OPERATIONS if isinstance(each.answer, type)]
    shared = {model for model in models if model.__module__.startswith("dask_offload.model")}
    assert shared and all(issubclass(model, Answer) for model in shared)


def test_a_bad_value_in_an_answer_is_still_refused():
    with pytest.raises(ValueError, match="cores"):
        Cluster.model_validate({**ANSWERS[Cluster], "spec": {**SPEC, "cores": "many"}})


@pytest.mark.parametrize(
    ("model", "body", "field"),
    [
        (Spec, {**SPEC, "novelty": 1}, "novelty"),
        (Spec, {**SPEC, "scaling": {**SCALING, "novelty": 1}}, "scaling.novelty"),
        (RunRequest, {"command": ["true"], "novelty": 1}, "novelty"),
    ],
)
def test_unknown_fields_of_a_request_are_refused(model, body, field):
    with pytest.raises(Invalid) as refusal:
        parse(model, body)
    assert [problem.field for problem in refusal.value.problems] == [field]


def test_an_unknown_code_is_read_as_none():
    assert SlurmSite.model_validate({"available": False, "reason_code": "new"}).reason_code is None
    assert MessagePart.model_validate({"text": "", "code": "new"}).code is None


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        (Facts(absent="This machine has no Slurm: sbatch was not found."), "not_installed"),
        (Facts(out_of_reach="Slurm does not answer: timed out."), "not_answering"),
    ],
)
def test_a_code_tells_a_missing_slurm_from_a_silent_one(facts, code):
    answer = json.loads(site_view(facts).model_dump_json())
    assert answer["reason_code"] == code


@pytest.mark.parametrize(
    ("cause", "log_tail", "marks"),
    [
        ("Stopped.", None, [(None, None)]),
        ("1 waiting. Job 7: It is held.", None, [(None, None), ("job_explanation", "7")]),
        ("Job 5: It is held. Trying again.", None, [("job_explanation", "7"), (None, None)]),
        ("Job 5: It ran out of memory.", None, [(None, None)]),
        (
            "Gave up. Job 7: It is held.",
            "so\nJob 7: oops",
            [(None, None), ("job_explanation", "7"), ("log_line", None)],
        ),
    ],
)
def test_the_parts_of_a_message_mark_what_it_quotes(cause, log_tail, marks):
    message = Outcome.failure(cause, log_tail).message
    parts = split_message(message, [Job.model_validate(JOB)], log_tail)
    assert [(part.code, part.job) for part in parts] == marks
    assert " ".join(part.text for part in parts) == message

"""The OpenAPI document: a table of the operations, with schemas generated from the models.

Runs in the Jupyter server, and in `make generate`.
"""

import functools
import re
from dataclasses import dataclass, field
from http import HTTPStatus
from importlib.metadata import version
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue

from ..catalog.interop.slurmcluster import Code, Imported
from ..model.errors import ErrorCode, Problem
from ..model.runs import (
    DEFAULT_PAGE,
    MAX_PAGE,
    MAX_RUNS_AT_ONCE,
    ChangedRuns,
    Comparison,
    Run,
    RunMetrics,
    RunPage,
    RunRequest,
    Selection,
    StartOptions,
    SweepRequest,
    SweepSize,
)
from ..model.site import Profile, Site
from ..model.spec import Options, Spec
from ..model.status import Check, Cluster, Log


class Error(BaseModel):
    """The body of every error. A request that is answered with this has changed nothing."""

    message: str
    problems: list[Problem]
    code: ErrorCode | None = None  # left out where there is none


Draft = create_model(
    "Draft",
    __base__=Options,
    __doc__="A spec, or part of one, in which the name may be left out.",
    name=(str | None, None),
    profile=(str | None, None),
)

_ERRORS = {
    400: "The body is not JSON, or an argument is wrong.",
    403: "Not logged in, or not allowed.",
    404: "No such cluster, job, remote kernel, queue, run, sweep, profile or route.",
    409: "The name is taken, the state is wrong, or another server holds the cluster.",
    413: "The body is too large, or nests too deeply.",
    422: "Bad fields. Each problem names one.",
    503: "The batch system, the scheduler or the disk is out of reach. It may work later.",
}
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum"}
_WHOLE = {"type": "integer", "minimum": 0}
_ARGUMENTS: dict[str, tuple[dict[str, Any], str]] = {
    "refresh": ({"type": "boolean", "default": False}, "Ask the batch system again."),
    "ask_slurm": ({"type": "boolean", "default": True}, "Include the system's own dry run."),
    "warm": ({"type": "boolean", "default": False}, "Import Dask now, for a start soon after."),
    "offset": (_WHOLE, "Where to begin: for a log, the `end` of the last answer."),
    "limit": ({**_WHOLE, "default": DEFAULT_PAGE}, f"How many. At most {MAX_PAGE} are sent."),
    "rank": ({"type": "integer", "minimum": 0, "default": 0}, "Of a run that has several."),
    "state": ({"type": "string"}, "Only runs in this state, or in any of several with commas."),
    "sweep": ({"type": "string"}, "The sweep that the runs are of, or are to join."),
    "sort": ({"type": "string"}, "The column to sort by, ascending. Default: id."),
    "reverse": ({"type": "boolean", "default": False}, "Descending. nan and inf still come last."),
}


@dataclass(frozen=True)
class _Operation:
    route: str
    name: str
    summary: str
    answer: Any = None
    status: int = 200
    body: Any = None
    arguments: list[str] = field(default_factory=list)
    body_required: bool = True


_CLUSTER = "/clusters/{name}"
_RUN = _CLUSTER + "/runs/{run_id}"
_Runs = Annotated[list[RunRequest], Field(max_length=MAX_RUNS_AT_ONCE)]

# fmt: off
_OPERATIONS = [
    _Operation("GET /site", "get_site", "What can be asked for here", Site, arguments=["refresh"]),
    _Operation("POST /check", "check_spec", "Check a spec, and submit nothing", Check,
               body=Draft, arguments=["ask_slurm", "warm"]),
    _Operation("GET /clusters", "list_clusters", "Every cluster, stopped ones too", list[Cluster]),
    _Operation("POST /clusters", "create_cluster", "Make a cluster, which starts in the background",
               Cluster, 201, Spec),
    _Operation(f"GET {_CLUSTER}", "get_cluster", "One cluster", Cluster),
    _Operation(f"PATCH {_CLUSTER}", "update_cluster", "Replace whole fields. null resets one",
               Cluster, body=Draft),
    _Operation(f"DELETE {_CLUSTER}", "delete_cluster", "Stop a cluster and forget it", status=204),
    _Operation(f"POST {_CLUSTER}/start", "start_cluster", "Start a cluster. Safe to repeat",
               Cluster, 202, StartOptions, body_required=False),
    _Operation(f"POST {_CLUSTER}/stop", "stop_cluster", "Stop a cluster. Safe to repeat",
               Cluster, 202),
    _Operation(f"POST {_CLUSTER}/reload", "reload_cluster",
               "Have the workers import edited modules anew, in the jobs that they have", Cluster),
    _Operation(f"POST {_CLUSTER}/jobs/{{job_id}}/release", "release_job",
               "Save what a job holds, and end it. A second request ends it at once", Cluster, 202),
    _Operation(f"POST {_CLUSTER}/release", "release_cluster",
               "Save what the idle jobs hold, and give them back", Cluster, 202),
    _Operation(f"POST {_CLUSTER}/kernels/{{kernel}}/interrupt", "interrupt_kernel",
               "Interrupt the cell that a remote kernel is running", Cluster),
    _Operation(f"POST {_CLUSTER}/kernels/{{kernel}}/restart", "restart_kernel",
               "Have a remote kernel save its variables and end. The next cell starts a new one",
               Cluster),
    _Operation(f"POST {_CLUSTER}/background/{{queue}}/cancel", "cancel_cells",
               "Interrupt a notebook's background cells on one pool", Cluster, 202),
    _Operation(f"GET {_CLUSTER}/logs/{{job_id}}", "get_log",
               'Part of the log of a job, or of "scheduler"', Log, arguments=["offset"]),
    _Operation(f"GET {_CLUSTER}/runs", "list_runs", "A page of runs, newest first", RunPage,
               arguments=["offset", "limit", "state", "sweep"]),
    _Operation(f"POST {_CLUSTER}/runs", "stage_runs", "Stage one run, or a list of them as a sweep",
               Run | list[Run], 201, RunRequest | _Runs, ["sweep"]),
    _Operation(f"POST {_CLUSTER}/stop-runs", "stop_runs", "Stop a sweep, or some runs, together",
               ChangedRuns, 202, Selection),
    _Operation(f"POST {_CLUSTER}/delete-runs", "delete_runs",
               "Stop a sweep, or some runs, and forget them", ChangedRuns, body=Selection),
    _Operation(f"GET {_RUN}", "get_run", "One run", Run),
    _Operation(f"DELETE {_RUN}", "delete_run", "Stop a run and forget it", status=204),
    _Operation(f"POST {_RUN}/stop", "stop_run", "Stop a run. Safe to repeat", Run, 202),
    _Operation(f"GET {_RUN}/log", "get_run_log", "Part of a run's output", Log,
               arguments=["offset", "rank"]),
    _Operation(f"GET {_RUN}/metrics", "get_run_metrics", "The series of a run's metrics",
               RunMetrics),
    _Operation(f"POST {_RUN}/again", "stage_run_again", "Stage a copy of a run, on its snapshot",
               Run, 201),
    _Operation(f"POST {_CLUSTER}/sweep", "stage_sweep", "Stage a file once for each trial",
               list[Run], 201, SweepRequest),
    _Operation(f"POST {_CLUSTER}/sweep/count", "count_sweep", "Count its trials, and stage nothing",
               SweepSize, body=SweepRequest),
    _Operation(f"GET {_CLUSTER}/compare", "compare_runs", "Every run's params and metrics",
               Comparison, arguments=["sort", "reverse"]),
    _Operation("PUT /profiles/{profile}", "save_profile", "Save a profile of your own", Profile,
               body=Options),
    _Operation("DELETE /profiles/{profile}", "delete_profile", "Remove a profile of your own",
               status=204),
    _Operation("POST /jobqueue/export", "export_code", "A spec as SLURMCluster code", Code,
               body=Draft),
    _Operation("POST /jobqueue/import", "import_code", "dask-jobqueue code as a spec", Imported,
               body=Code),
    _Operation("GET /openapi.json", "get_openapi", "This document", dict[str, Any]),
]
# fmt: on


class _Schemas(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Rename bounds to JSON Schema's words. Those that follow a validator keep pydantic's."""
        generated = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): value for key, value in generated.items()}

    def ser_schema(self, schema: Any) -> JsonSchemaValue | None:
        """Describe a spec in answers as in requests. Its serializer only omits unset fields."""
        return None if schema["type"] == "function-wrap" else super().ser_schema(schema)


def _describe(operation: _Operation, schemas: dict[Any, JsonSchemaValue]) -> dict[str, Any]:
    def content(name: str, mode: JsonSchemaMode) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[name, mode]}}}

    in_path = re.findall(r"\{(\w+)\}", operation.route)
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in in_path
    ]
    for name in operation.arguments:
        schema, description = _ARGUMENTS[name]
        parameters += [{"name": name, "in": "query", "schema": schema, "description": description}]
    errors = {400, 403, 503}
    errors |= {404, 409} if in_path else set()
    errors |= {409, 413, 422} if operation.body else set()
    errors |= {422} if operation.status == HTTPStatus.CREATED else set()
    described = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": {
            str(operation.status): {
                "description": HTTPStatus(operation.status).phrase,
                **(content(operation.name, "serialization") if operation.answer else {}),
            },
            **{str(code): {"$ref": f"#/components/responses/{code}"} for code in sorted(errors)},
        },
    }
    if operation.body:
        body = content(operation.name, "validation")
        described["requestBody"] = {"required": operation.body_required, **body}
    return described


@functools.cache
def document(base_url: str) -> dict[str, Any]:
    """The OpenAPI document of a server at this base URL."""
    models: list[tuple[str, JsonSchemaMode, Any]] = [("error", "serialization", Error)]
    for each in _OPERATIONS:
        models += [(each.name, "serialization", each.answer), (each.name, "validation", each.body)]
    schemas, shared = TypeAdapter.json_schemas(
        [(name, mode, TypeAdapter(model)) for name, mode, model in models if model],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )
    paths: dict[str, dict[str, Any]] = {}
    for each in _OPERATIONS:
        verb, path = each.route.split()
        paths.setdefault(path, {})[verb.lower()] = _describe(each, schemas)
    error = {"application/json": {"schema": schemas["error", "serialization"]}}
    token = {"type": "http", "scheme": "bearer", "description": "Jupyter's token, or the hub's."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "dask-offload", "version": version("dask-offload")},
        "servers": [{"url": f"{base_url}dask-offload/api"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "responses": {
                str(code): {"description": text, "content": error} for code, text in _ERRORS.items()
            },
            "securitySchemes": {"token": token},
        },
    }

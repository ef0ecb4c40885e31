"""Read dask-jobqueue's calls as specs, and write `SLURMCluster(...)`. Pasted code is never run."""

import math
import shlex
from typing import Any

from pydantic import BaseModel

from ...batch.slurm.directives import job_directives, quote
from ...model.errors import Invalid, Problem
from ...model.interpreter import Interpreter, shell_word
from ...model.settings import Settings
from ...model.spec import Kind, Options, Resolved, Scaling
from ...model.systems import SYSTEMS
from ...model.units import GIB, format_memory, listing
from ...model.validation import Request, parse
from ..layers import SLURM, Dialect
from ..resolve import dask_split
from . import jobqueue, jobqueue_config
from .pasted import Pasted

KINDS = {system.cluster_class: kind for kind, system in SYSTEMS.items()}

_AS_ARGUMENT = {"partition": "queue", "account": "account", "time": "walltime", "mem": "job_mem"}
# What dask-jobqueue always writes, and the text by which it can be told not to.
_ALWAYS_WRITTEN = {
    "ntasks": "-n 1",
    "cpus-per-task": "--cpus-per-task=",
    "mem": "--mem=",
    "time": "#SBATCH -t ",
}
_SIZES = {
    "scale": ("n", "jobs"),
    "adapt": ("minimum", "maximum", "minimum_jobs", "maximum_jobs"),
}
_NOTHING: dict[str, object] = {"gpus": 0, "directives": [], "prologue": [], "resources": {}}
_NAMES = ("partition", "qos", "account", "constraint", "reservation")
_GUESSED_MEMORY_PER_CORE = 2 * GIB


class Code(Request):
    """Python source that makes one of dask-jobqueue's clusters."""

    code: str


class Imported(BaseModel):
    """The spec read from such code, with a warning for each argument not honoured."""

    spec: Options
    warnings: list[Problem]


def _header_arguments(resolved: Resolved, settings: Settings) -> dict[str, Any]:
    directives = job_directives(resolved, settings)
    arguments: dict[str, Any] = {"job_cpu": resolved.cores}
    extra = []
    for directive in directives:
        value = directive.value or ""
        if directive.name in _AS_ARGUMENT and quote(value) == value and value != "0":
            arguments[_AS_ARGUMENT[directive.name]] = value
        elif directive.name not in ("ntasks", "cpus-per-task"):
            extra.append(str(directive))
    sent = {directive.name for directive in directives if str(directive) not in extra}
    skipped = [text for name, text in _ALWAYS_WRITTEN.items() if name not in sent]
    return {**arguments, "job_extra_directives": extra, "job_directives_skip": skipped}


def _worker_arguments(resolved: Resolved, interpreter: Interpreter) -> dict[str, Any]:
    """SLURMCluster's arguments for workers. dask-jobqueue pastes these into its script as they are,
    so they are quoted here.
    """
    variables = [f"export {name}={shell_word(value)}" for name, value in resolved.env.items()]
    resources = " ".join(f"{name}={n:.15g}" for name, n in resolved.worker_resources.items())
    own_python, scheduler = resolved.kernel or resolved.python, resolved.scheduler_interface
    return {
        "python": own_python and " ".join(map(shell_word, interpreter.command)),
        "job_script_prologue": [*variables, *resolved.prologue],
        "worker_extra_args": resources and ["--resources", shlex.quote(resources)],
        "local_directory": resolved.local_directory and shell_word(resolved.local_directory),
        "interface": resolved.interface and shlex.quote(resolved.interface),
        "scheduler_options": scheduler != resolved.interface and {"interface": scheduler},
    }


def export_code(
    resolved: Resolved, interpreter: Interpreter, settings: Settings, memory: int | None
) -> Code:
    """Write the code that asks for the same job.

    `memory` is what a job will have, where that is known. dask-jobqueue insists on a figure.
    """
    workers, threads = resolved.workers_per_job, resolved.threads_per_worker
    arguments = {
        "cores": workers * threads if threads else max(resolved.cores, workers),
        "processes": workers,
        "memory": format_memory(memory or resolved.cores * _GUESSED_MEMORY_PER_CORE),
        **_header_arguments(resolved, settings),
        **_worker_arguments(resolved, interpreter),
    }
    notes = {} if memory else {"memory": "  # a guess at what Slurm gives such a job"}
    scaling = resolved.scaling
    lines = [
        "from dask_jobqueue import SLURMCluster",
        "",
        "cluster = SLURMCluster(",
        *(f"    {key}={value!r},{notes.get(key, '')}" for key, value in arguments.items() if value),
        ")",
        f"cluster.scale(jobs={scaling.maximum})"
        if scaling.mode == "fixed"
        else f"cluster.adapt(minimum_jobs={scaling.minimum}, maximum_jobs={scaling.maximum})",
    ]
    return Code(code="\n".join(lines) + "\n")


def read_scaling(method: str, arguments: dict[str, Any], workers_per_job: int) -> Scaling | None:
    """What a call of `scale` or `adapt` asks for. Raises Invalid."""

    def jobs(as_jobs: str, as_workers: str) -> Any:
        workers = arguments.get(as_workers)
        rounded_up = -(-workers // workers_per_job) if isinstance(workers, int) else None
        return arguments.get(as_jobs, rounded_up)

    minimum, maximum = jobs("minimum_jobs", "minimum"), jobs("maximum_jobs", "maximum")
    if method == "scale":
        scaling = {"mode": "fixed", "jobs": jobs("jobs", "n")}
    elif maximum in (None, math.inf):
        raise Invalid.at(None, "A cluster needs a maximum number of jobs. Fill it in.")
    else:
        scaling = {"mode": "adaptive", "minimum": minimum or 0, "maximum": maximum}
    return parse(Options, {"scaling": scaling}).scaling


def _unused(arguments: dict[str, Any], kind: Kind) -> list[Problem]:
    return [
        Problem(key, jobqueue.why_unused(key))
        for key, value in arguments.items()
        if key not in (*jobqueue.keys_of(kind), "n_workers", "config_name")
        and value not in (None, [])
    ]


def read_call(
    arguments: dict[str, Any], config: object = None, dialect: Dialect = SLURM
) -> tuple[dict[str, Any], list[Problem]]:
    """The spec fields for a cluster's arguments, and the arguments that are not honoured.

    As in dask-jobqueue, `config`, the `jobqueue` section of Dask's config, gives those left out.
    """
    kind = dialect.kind
    sections, name = jobqueue_config.sections(config, kind), arguments.get("config_name") or kind
    given = {key: value for key, value in arguments.items() if value is not None}
    section = sections.get(str(name).replace("-", "_"), {})
    everything = jobqueue_config.usable(section, kind) | given
    options, wrong, remarks = jobqueue.read_arguments(everything, dialect)
    if name != kind and not section:
        message = f"Dask's config has no such section for {SYSTEMS[kind].name}."
        wrong.append(Problem("config_name", message))
    fields = {"kind": kind, **options.model_dump()}
    if options.cores and (options.gpus or options.resources) and not options.workers_per_job:
        # There the split is always Dask's. Here GPUs and resources would change it.
        fields["workers_per_job"] = dask_split(options.cores)
    # What the call has taken away must not come back as a default.
    usual = jobqueue_config.usable(sections.get(kind, {}), kind)
    defaults = jobqueue.read_arguments(usual, dialect)[0]
    for field, value in defaults.model_dump().items():
        if field in _NOTHING:
            fields.setdefault(field, _NOTHING[field])
        elif field in _NAMES and field not in fields:
            wrong.append(Problem(field, f"Here it is {value}, from jobqueue.{kind}. Check that."))
    own = [remark for remark in remarks if remark.field in given]
    return fields, [*wrong, *own, *_unused(arguments, kind)]


def _read_request(method: str, given: dict[str, Any], workers: int) -> Scaling | None:
    if others := [key for key in given if key.endswith(("cores", "memory"))]:
        sizes = listing(_SIZES[method])
        raise Invalid.at(None, f"{others[0]} is not used. Give {sizes}.")
    return read_scaling(method, given, workers)


def import_code(code: str, config: object = None, settings: Settings = SLURM.settings) -> Imported:
    """Read a spec from code. Each warning's `field` is an argument of the call. Raises Invalid."""
    pasted = Pasted(code)
    clusters = pasted.calls(*KINDS)
    if len(clusters) != 1:
        message = f"It has {len(clusters)} calls of {listing(KINDS)}. Paste exactly one."
        raise Invalid.at("code", message)
    arguments, warnings = pasted.arguments(clusters[0][1], "n_workers")
    fields, unhonoured = read_call(arguments, config, Dialect(KINDS[clusters[0][0]], settings))
    warnings += unhonoured
    workers = fields.get("workers_per_job") or dask_split(fields.get("cores", 1))
    method, given = "scale", {"n": arguments["n_workers"]} if arguments.get("n_workers") else None
    for method, call in pasted.calls(*_SIZES)[-1:]:
        given, unknown = pasted.arguments(call, "n")
        warnings += unknown
        if any(problem.field in _SIZES[method] for problem in unknown):
            given = None
    try:
        if given is not None:
            fields["scaling"] = _read_request(method, given, workers)
    except Invalid as error:
        warnings.append(Problem(method, error.message))
    # A literal can spell half of a surrogate pair, which JSON in UTF-8 cannot carry.
    warnings = [Problem(*(_encodable(text) for text in (w.field, w.message))) for w in warnings]
    return Imported(spec=parse(Options, fields), warnings=warnings)


def _encodable(text: str | None) -> str:
    return (text or "").encode(errors="replace").decode()

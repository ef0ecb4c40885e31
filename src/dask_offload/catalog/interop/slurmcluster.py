"""Convert between specs and dask-jobqueue's `SLURMCluster(...)` code. Pasted code is never run.

Runs in the Jupyter server.
"""

import ast
import math
import re
import shlex
import textwrap
from typing import Any

from pydantic import BaseModel

from ...model.errors import Invalid, Problem
from ...model.interpreter import Interpreter, shell_word
from ...model.settings import Settings
from ...model.spec import Options, Resolved, Scaling
from ...model.units import GIB, format_memory
from ...model.validation import Request, parse
from ...slurm.directives import quote
from ...slurm.options import job_directives
from ..resolve import dask_split
from . import jobqueue

MAX_CODE = 20_000

_AS_ARGUMENT = {"partition": "queue", "account": "account", "time": "walltime", "mem": "job_mem"}
# What dask-jobqueue always writes, and the text by which it can be told not to.
_ALWAYS_WRITTEN = {
    "ntasks": "-n 1",
    "cpus-per-task": "--cpus-per-task=",
    "mem": "--mem=",
    "time": "#SBATCH -t ",
}
_GUESSED_MEMORY_PER_CORE = 2 * GIB


class Code(Request):
    """Python source that makes a `SLURMCluster`."""

    code: str


class Imported(BaseModel):
    """The spec read from `SLURMCluster` code, with a warning for each argument not honoured."""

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
    arguments = {
        "cores": max(resolved.cores, resolved.workers_per_job),
        "processes": resolved.workers_per_job,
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


def _refusal(message: str) -> Invalid:
    return Invalid.of(Problem("code", message))


def _calls(code: str) -> list[tuple[str, ast.Call]]:
    """Each call in the code with the last part of its dotted name, in the order written."""
    if len(code) > MAX_CODE:
        raise _refusal(f"It has {len(code)} characters, and the limit is {MAX_CODE}.")
    # As copied from a notebook, a prompt or a web page.
    code = code.lstrip("\ufeff").replace("\r\n", "\n").replace("\xa0", " ")
    code = re.sub(r"(?m)^[ \t]*(>>>|\.\.\.) |^[%!].*", "", code)
    try:
        tree = ast.parse(textwrap.dedent(code))
    except SyntaxError as error:
        raise _refusal(f"It is not Python: {error.msg} (line {error.lineno or 1}).") from None
    except (ValueError, RecursionError, MemoryError):
        raise _refusal("It cannot be read as Python. Paste only the call.") from None
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    calls.sort(key=lambda call: (call.lineno, call.col_offset))
    return [(getattr(call.func, "attr", getattr(call.func, "id", "")), call) for call in calls]


def _literals(call: ast.Call, first: str, warnings: list[Problem]) -> dict[str, Any]:
    given = [(first, node) for node in call.args[:1]]
    given += [(keyword.arg or "**", keyword.value) for keyword in call.keywords]
    arguments = {}
    for name, node in given:
        try:
            arguments[name] = ast.literal_eval(node)
        except (ValueError, TypeError, RecursionError, MemoryError, OverflowError):
            warnings.append(Problem(name, "It is not a literal, and code is not run. Fill it in."))
    return arguments


def read_scaling(method: str, arguments: dict[str, Any], workers_per_job: int) -> Scaling | None:
    """What a call of `scale` or `adapt` asks for. Raises Invalid."""
    return parse(Options, {"scaling": _scaling(method, arguments, workers_per_job)}).scaling


def _scaling(method: str, arguments: dict[str, Any], workers_per_job: int) -> dict[str, Any]:
    def jobs(as_jobs: str, as_workers: str) -> Any:
        workers = arguments.get(as_workers)
        rounded_up = -(-workers // workers_per_job) if isinstance(workers, int) else None
        return arguments.get(as_jobs, rounded_up)

    if method == "scale":
        return {"mode": "fixed", "jobs": jobs("jobs", "n")}
    minimum, maximum = jobs("minimum_jobs", "minimum"), jobs("maximum_jobs", "maximum")
    if maximum in (None, math.inf):
        raise Invalid.of(Problem(None, "A cluster needs a maximum number of jobs. Fill it in."))
    return {"mode": "adaptive", "minimum": minimum or 0, "maximum": maximum}


def _unused(arguments: dict[str, Any]) -> list[Problem]:
    skip = "Options are left out by the site settings omit_options and memory_option."
    return [
        Problem(key, skip if key in jobqueue.SKIP_KEYS else "A spec has no such setting.")
        for key, value in arguments.items()
        if key not in (*jobqueue.KEYS, "n_workers") and value not in (None, [])
    ]


def read_call(arguments: dict[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """The spec fields for SLURMCluster's arguments, and the arguments that are not honoured."""
    options, wrong, remarks = jobqueue.read_arguments(arguments)
    fields = {"kind": "slurm", **options.model_dump()}
    if options.cores and (options.gpus or options.resources) and not options.workers_per_job:
        # There the split is always Dask's. Here GPUs and resources would change it.
        fields["workers_per_job"] = dask_split(options.cores)
    return fields, [*wrong, *remarks, *_unused(arguments)]


def import_code(code: str) -> Imported:
    """Read a spec from code. Each warning's `field` is an argument of the call. Raises Invalid."""
    calls = _calls(code)
    clusters = [call for name, call in calls if name == "SLURMCluster"]
    if len(clusters) != 1:
        raise _refusal(f"It has {len(clusters)} calls of SLURMCluster(...). Paste exactly one.")
    warnings: list[Problem] = []
    arguments = _literals(clusters[0], "n_workers", warnings)
    fields, unhonoured = read_call(arguments)
    warnings += unhonoured
    workers = fields.get("workers_per_job") or dask_split(fields.get("cores", 1))
    requests = [("scale", {"n": arguments["n_workers"]})] if arguments.get("n_workers") else []
    requests += [
        (m, _literals(call, "n", warnings)) for m, call in calls if m in ("scale", "adapt")
    ]
    for method, given in requests[-1:]:
        try:
            fields["scaling"] = read_scaling(method, given, workers)
        except Invalid as error:
            warnings.append(Problem(method, error.message))
    # A literal can spell half of a surrogate pair, which JSON in UTF-8 cannot carry.
    warnings = [Problem(w.field, w.message.encode(errors="replace").decode()) for w in warnings]
    return Imported(spec=parse(Options, fields), warnings=warnings)

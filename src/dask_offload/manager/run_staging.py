"""Check requests for runs, and turn them into entries for the journal. These calls block.

Runs in the Jupyter server.
"""

import functools
import os
import shlex
from collections.abc import Callable
from pathlib import Path

from ..model.errors import Invalid, OffloadError, Problem
from ..model.runs import MAX_RUNS_AT_ONCE, RunRequest
from ..model.spec import Resolved
from ..model.validation import parse
from ..runtime.runs.assignment import why_impossible
from ..runtime.runs.journal import Fields

_LONGEST_NAME = 80


def default_name(request: RunRequest) -> str:
    """Name a run after its command or file.

    Trials differ at the end of their commands, so a long one loses its middle.
    """
    program, *arguments = request.command or [request.file or ""]
    program = Path(program).name or program
    if program.startswith("python") and arguments and arguments[0].endswith(".py"):
        program = Path(arguments.pop(0)).name
    text = " ".join([program, shlex.join(arguments)])
    name = " ".join("".join(c if c.isprintable() else " " for c in text).split()) or "run"
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def prepare(body: object, resolved: Resolved, root: Path, logs: Path) -> list[Fields]:
    """Check the runs to stage and fill in their defaults. `body` is one request or a list of them.

    Raises Invalid, naming the first that is wrong.
    """
    is_folder = functools.cache(os.path.isdir)
    if not isinstance(body, list):
        return [_prepare(body, resolved, root, logs, is_folder)]
    if len(body) > MAX_RUNS_AT_ONCE:
        message = f"These are {len(body)} runs. Stage {MAX_RUNS_AT_ONCE} at a time, at most."
        raise OffloadError(message, status=413)
    prepared = []
    for position, item in enumerate(body):
        try:
            prepared.append(_prepare(item, resolved, root, logs, is_folder))
        except Invalid as error:
            problems = [
                Problem(f"{position}.{p.field}" if p.field else str(position), p.message)
                for p in error.problems
            ]
            lead = f"Nothing was staged, because of run {position + 1} of {len(body)}."
            raise Invalid(f"{lead} {error.message}", problems) from None
    return prepared


def _absolute(given: str, root: Path) -> str:
    return os.path.normpath(root / os.path.expanduser(given))  # noqa: PTH111 (it never raises)


def _prepare(
    item: object, resolved: Resolved, root: Path, logs: Path, is_folder: Callable[[str], bool]
) -> Fields:
    request, local = parse(RunRequest, item), resolved.kind == "local"
    if why := why_impossible(
        request.resources or {}, request.gpus or [], resolved.worker_resources, resolved.gpus, local
    ):
        raise Invalid.of(Problem(*why))
    path = request.file and _absolute(request.file, root)
    if path and not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        raise Invalid.of(Problem("file", f"There is no file {path}."))
    cwd = str(Path(path).parent if path else root)
    if request.cwd:
        cwd = _absolute(request.cwd, root)
        # A folder that is named in full may exist on compute nodes only.
        if (local or not request.cwd.startswith("/")) and not is_folder(cwd):
            raise Invalid.of(Problem("cwd", f"There is no folder {cwd}."))
    fields = request.model_dump(exclude_none=True)
    fields |= {"name": request.name or default_name(request), "cwd": cwd, "logs": str(logs)}
    return fields | ({"path": path} if path else {})

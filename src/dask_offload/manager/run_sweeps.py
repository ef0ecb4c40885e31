"""Turn a file and lists of values into requests for runs, as the command line does for a command.
"""

import contextlib
import random
import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from ..model import trials
from ..model.errors import Invalid
from ..model.runs import RunRequest, SweepRequest
from ..model.validation import parse

_PROGRAMS = {".py": ["python"], ".sh": ["bash"], ".ipynb": []}


@contextlib.contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = str(error).replace("--trials", "a number of trials")
        raise Invalid.at(field, cause.rstrip(".") + ".") from None


def requests_for(sweep: SweepRequest) -> list[dict[str, Any]]:
    """One for each trial. Each runs in the file's folder. Raises Invalid."""
    parse(RunRequest, {"file": sweep.file})
    path = PurePath(sweep.file)
    program = _PROGRAMS["." + path.name.rpartition(".")[2]]
    with _blaming("arguments"):
        arguments = shlex.split(sweep.arguments or "")
        if arguments and not program:
            raise ValueError("A notebook takes params, and no arguments.")
    command = [*program, f"./{path.name}" if path.name.startswith("-") else path.name, *arguments]
    with _blaming("sets"):
        axes = trials.parse_sets(sweep.sets or ())
        trials.refuse_unused(axes, command, {})
        seed = random.randrange(10**6)
        chosen = trials.draw(axes, sweep.trials, seed) if sweep.trials else trials.grid(axes)
    with _blaming("arguments"):
        trials.refuse_unset(axes, arguments)
    shared = sweep.model_dump(
        include={"resources", "pool", "snapshot", "resume"}, exclude_none=True
    )
    template = {**shared, "command": command, "cwd": str(path.parent)}
    return [trials.request_for(template, trial) for trial in chosen]

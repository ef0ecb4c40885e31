"""Turn a command and its trials into requests for runs, and stage them.

Runs in the `dask offload` command.
"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from ..client import rest
from ..model.errors import OffloadError
from ..model.runs import FILE_SUFFIXES, Run, RunRequest
from ..model.validation import parse
from .terminal import one_line, say, show, show_json
from .trials import Trial, fill

_BATCH_BYTES = 2**20 - 2  # the API's limit, less the list's brackets
_NAME_LENGTH = 200

Request = dict[str, Any]


def _name(template: Request, trial: Trial) -> str:
    """Name a trial by its values, which may be hard to spot in its command."""
    scripts = (word for word in template["command"] if word.endswith(FILE_SUFFIXES))
    pattern = template.get("name") or PurePath(next(scripts, template["command"][0])).name
    values = (f"{key}={value}" for key, value in trial.items() if f"{{{key}}}" not in pattern)
    return one_line(" ".join([fill(pattern, trial), *values]))[:_NAME_LENGTH]


def requests_for(template: Request, trials: Sequence[Trial]) -> list[Request]:
    """One request for each trial.

    All are checked here, so that a bad one is found before the first batch is staged.
    """
    requests = []
    for trial in trials:
        request = {**template, "command": [fill(word, trial) for word in template["command"]]}
        if "env" in template:
            request["env"] = {key: fill(value, trial) for key, value in template["env"].items()}
        if trial:
            request["name"] = _name(template, trial)
        parse(RunRequest, request)
        requests.append(request)
    return requests


def show_requests(requests: Sequence[Request], as_json: bool) -> None:
    if as_json:
        show_json(requests)
        return
    for request in requests:
        variables = [f"{key}={shlex.quote(value)}" for key, value in request.get("env", {}).items()]
        show(" ".join([*variables, shlex.join(request["command"])]))


def _batches(requests: Sequence[Request]) -> Iterator[list[Request]]:
    batch: list[Request] = []
    size = 0
    for request in requests:
        own = len(rest.as_json(request)) + len(", ")
        if batch and size + own > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(request)
        size += own
    yield batch


def stage(name: str, requests: Sequence[Request]) -> list[Run]:
    runs: list[Run] = []
    try:
        for batch in _batches(requests):
            answer = rest.request("POST", "clusters", name, "runs", body=batch)
            runs += map(Run.model_validate, answer)
    except (OffloadError, KeyboardInterrupt):
        if runs:
            say(f"The first {len(runs)} of {len(requests)} are staged, as runs {span(runs)}.")
        raise
    return runs


def span(runs: Sequence[Run]) -> str:
    """The runs' ids as `dask offload runs` takes them: `3-7,9`."""
    stretches: list[list[int]] = []
    for number in sorted(int(run.id) for run in runs):
        if stretches and stretches[-1][1] == number - 1:
            stretches[-1][1] = number
        else:
            stretches.append([number, number])
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in stretches)

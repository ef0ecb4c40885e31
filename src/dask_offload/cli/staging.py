"""Turn a command and its trials into requests for runs, and stage them."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import click

from ..client import rest
from ..client import runs as server
from ..model.errors import OffloadError
from ..model.runs import FILE_SUFFIXES, Run, RunRequest
from ..model.trials import Trial, is_notebook, request_for
from ..model.validation import parse
from .terminal import say, show, show_json

_BATCH_BYTES = 2**20 - 2  # the API's limit, less the list's brackets
_ID_LENGTH = 16  # of a snapshot

Request = dict[str, Any]


def requests_for(template: Request, trials: Sequence[Trial]) -> list[Request]:
    """One request for each trial.

    All are checked here, so that a bad one is found before the first batch is staged.
    """
    try:
        requests = [request_for(template, trial) for trial in trials]
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--set") from None
    for request in requests:
        parse(RunRequest, request)
    return requests


def show_requests(requests: Sequence[Request], as_json: bool) -> None:
    if as_json:
        show_json(requests)
        return
    for request in requests:
        variables = [f"{key}={shlex.quote(value)}" for key, value in request.get("env", {}).items()]
        params = request.get("params", {}) if is_notebook(request["command"]) else {}
        literals = request.get("literals", ())
        values = [f"{key}={v if key in literals else repr(v)}" for key, v in params.items()]
        show(" ".join([*variables, shlex.join(request["command"]), *values]))


def _batches(requests: Sequence[Request]) -> Iterator[list[Request]]:
    batch: list[Request] = []
    size = 0
    for request in requests:
        own = len(rest.as_json(request)) + len(", ") + _ID_LENGTH * ("snapshot" in request)
        if batch and size + own > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(request)
        size += own
    yield batch


def _code_of(command: Sequence[str]) -> tuple[str, ...]:
    """The words that may decide what a snapshot holds."""
    pairs = itertools.pairwise(["", *command])
    return tuple(word for before, word in pairs if before == "-m" or word.endswith(FILE_SUFFIXES))


def stage(name: str, requests: Sequence[Request]) -> list[Run]:
    """Later batches join the first one's sweep, and use its snapshot whatever has changed since."""
    runs: list[Run] = []
    taken: dict[tuple[str, ...], Request] = {}
    try:
        for batch in _batches(requests):
            pinned = [each | taken.get(_code_of(each["command"]), {}) for each in batch]
            sweep = next((run.sweep for run in runs if run.sweep), None)
            for run in map(Run.model_validate, server.stage(name, pinned, sweep)):
                runs.append(run)
                if run.snapshot:
                    taken[_code_of(run.command or ())] = {"snapshot": run.snapshot}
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

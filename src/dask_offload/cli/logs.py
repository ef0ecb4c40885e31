"""Print and follow the logs of a cluster and of a run."""

import os
import sys
from pathlib import Path

import click

from ..client import rest
from ..model.errors import OffloadError
from ..model.status import Cluster, Log
from . import clusters
from .terminal import say, show_json, ticks

_SCHEDULER = "scheduler"
_CHUNK_BYTES = 2**20


def _has_ended(cluster: Cluster, job: str | None) -> bool:
    if job in (None, _SCHEDULER):
        return cluster.state in ("stopped", "failed")
    return all(each.state in ("ended", "failed") for each in cluster.jobs if each.id == job)


def _read(name: str, job: str, offset: int | None = None) -> Log:
    query = {"offset": offset}
    return Log.model_validate(rest.request("GET", "clusters", name, "logs", job, query=query))


def of_cluster(name: str, job: str | None, follow: bool, as_json: bool) -> None:
    """Print or follow the log of one job, of the scheduler, or of all of them."""
    offsets: dict[str, int] = {}
    heading = job
    for _ in ticks():
        cluster = clusters.get(name)
        jobs = [job] if job else [_SCHEDULER, *(each.id for each in cluster.jobs)]
        logs = {each: _read(name, each, offsets.get(each)) for each in jobs}
        if as_json:
            show_json(logs)
            return
        for each, log in logs.items():
            if each != heading and (log.text or not follow):
                click.echo(f"==> {each} <==")
                heading = each
            if log.start > offsets.get(each, 0):
                say(f"({log.start - offsets.get(each, 0):,} bytes are left out.)")
            click.echo(log.text, nl=False)
            offsets[each] = log.end
        if not follow or _has_ended(cluster, job):
            return


class Output:
    """Prints a run's output from its file: the API gives only a log's end, and only as text."""

    def __init__(self) -> None:
        self._offset = 0

    def print_new(self, path: str) -> None:
        try:
            file = Path(path).open("rb")  # noqa: SIM115 (an error in writing is not the file's)
        except FileNotFoundError:
            return
        except OSError as error:
            raise OffloadError(f"The run's output cannot be read: {error}.") from None
        with file:
            size = file.seek(0, os.SEEK_END)
            file.seek(self._offset if self._offset <= size else 0)
            while file.tell() < size and (data := file.read(_CHUNK_BYTES)):
                sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
            self._offset = file.tell()

"""Read and prune a cluster's log files. These calls block."""

import codecs
import contextlib
import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..batch.jobs import JOB_ID
from ..files import write_atomically
from ..model.status import Log
from ..runtime.jobs.log import read_cut, shorten

SCHEDULER = "scheduler"
EMPTY = Log(text="", start=0, end=0)

_MOST_BYTES = 64 * 1024
_MOST_PART_BYTES = 2**20
_TAIL_LINES = 12
_FILES_KEPT = 100
_OUR_JOBS = ".jobs.json"
_FORMAT = 1
_SCHEDULER_BYTES = 256 * 1024


def path_of(folder: str, job_id: str) -> Path:
    return Path(folder, f"{job_id}.log")


def read(path: Path, offset: int | None = None, whole: bool = False) -> Log:
    """Read a log from `offset` on, but at most its last 64 KiB.

    A job that has not started has an empty log. With `whole`, a reader that is far behind gets the
    next part instead, and so misses nothing. Offsets count what a capped log has lost at its
    start, so they only grow.
    """
    try:
        with path.open("rb") as file:
            lost, heading = (0, 0) if whole else read_cut(file)
            size = file.seek(0, os.SEEK_END) - heading + lost
            start = max(lost, size - _MOST_BYTES, offset if offset and offset <= size else 0)
            if whole and offset is not None and offset <= size:
                start = offset
            file.seek(start - lost + heading)
            data = file.read(min(size - start, _MOST_PART_BYTES))
    except FileNotFoundError:
        return EMPTY
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(data)
    half_written = len(decoder.getstate()[0])  # part of a character, left for the next call
    return Log(text=text, start=start, end=start + len(data) - half_written)


def tail(path: Path) -> str | None:
    """The last few lines of a log, or None if there are none."""
    try:
        lines = read(path).text.rstrip().splitlines()
    except OSError:
        return None
    return "\n".join(line[:500] for line in lines[-_TAIL_LINES:]) or None


def _our_jobs(folder: str) -> list[str]:
    """Oldest first. A list that is lost only leaves those logs standing."""
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        listed = json.loads(Path(folder, _OUR_JOBS).read_bytes())
        if listed["format"] == _FORMAT:
            return list(filter(JOB_ID.fullmatch, listed["jobs"]))
    return []


def prune(folder: str, new_ids: Sequence[str], live_ids: Collection[str]) -> None:
    """Note new jobs, delete old jobs' logs and shorten the scheduler's.

    A cluster that renews its jobs for weeks would otherwise fill a home folder's quota. Only the
    logs of noted jobs go, since a `log_directory` may hold those of the user's own jobs too.
    """
    with contextlib.suppress(OSError):
        shorten(path_of(folder, SCHEDULER), _SCHEDULER_BYTES)
    with contextlib.suppress(OSError):
        jobs = [*(job for job in _our_jobs(folder) if job not in new_ids), *new_ids]
        ended = [job for job in jobs if job not in live_ids and job not in new_ids]
        for job in ended[:-_FILES_KEPT]:
            path_of(folder, job).unlink(missing_ok=True)
            jobs.remove(job)
        write_atomically(Path(folder, _OUR_JOBS), json.dumps({"format": _FORMAT, "jobs": jobs}))

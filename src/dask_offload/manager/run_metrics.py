"""The metrics of a cluster's runs, for answers. These calls block.

Workers read most logs. What they left is read here, for a moment in each request, so that no
request waits for a gigabyte.
"""

import threading
import time
from collections.abc import Iterable, Mapping

from ..model.runs import Curve, RunMetrics
from ..runtime.runs.journal import StoredRun
from ..runtime.runs.metric_file import Metrics
from ..runtime.runs.metric_words import Value

READING_SECONDS = 1.0
#: A run that was cut off may write for a while yet, and NFS shows that later still.
_SETTLING_SECONDS = 120

_Last = Mapping[str, Value]
_Key = tuple[int, float]


class MetricReader:
    """Remembers the metrics of runs that are over, and those that it could not save."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = pattern
        self._final: dict[_Key, _Last] = {}
        self._unsaved: dict[_Key, Metrics] = {}
        self._turn = threading.Lock()
        self._seconds_left = 0.0

    def last_values(self, runs: Iterable[StoredRun]) -> list[_Last | None]:
        """Those of each run, or None where there was no time to read all of its log."""
        with self._turn:
            self._seconds_left = READING_SECONDS
            return [self._last(run) for run in runs]

    def series(self, run: StoredRun) -> RunMetrics:
        if not run.attempts:
            return RunMetrics(series={}, unread=False)
        with self._turn:
            self._seconds_left = READING_SECONDS
            metrics, is_whole = self._read(run, with_series=True)
            curves = {name: each.curve() for name, each in metrics.series.items()}
        series = {name: Curve(by=by, x=x, y=y) for name, (by, x, y) in curves.items()}
        return RunMetrics(series=series, unread=not is_whole)

    def forget(self, run: StoredRun) -> None:
        for known in (self._final, self._unsaved):
            known.pop((run.id, run.staged), None)

    def _last(self, run: StoredRun) -> _Last | None:
        if not run.attempts:
            return {}
        if (key := (run.id, run.staged)) in self._final:
            return self._final[key]
        metrics, is_whole = self._read(run)
        last = dict(metrics.summary.last) if is_whole else None
        is_over = run.state not in ("staged", "running")
        if last is not None and is_over and time.time() > (run.ended or 0) + _SETTLING_SECONDS:
            self._final[key] = last
        return last

    def _read(self, run: StoredRun, with_series: bool = False) -> tuple[Metrics, bool]:
        key, is_running = (run.id, run.staged), run.state == "running"
        if is_running and run.is_read:
            return run.metrics(), True
        metrics = self._unsaved.pop(key, None) or Metrics(run.log, run.staged, self._pattern)
        if with_series:
            metrics.load_series()
        is_whole = not metrics.is_behind()
        if not is_whole and self._seconds_left > 0:
            began = time.monotonic()
            is_whole = metrics.read_on(self._seconds_left, to_the_end=not is_running)
            self._seconds_left -= time.monotonic() - began
        if not metrics.is_saved:  # as on a full disk
            self._unsaved[key] = metrics
        return metrics, is_whole

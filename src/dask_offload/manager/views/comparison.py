"""Put runs side by side in a table, and sort it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from ...model.errors import OffloadError, Problem
from ...model.runs import Column, Comparison, Metric, Param
from ...model.validation import suggestion
from ...runtime.runs.journal import StoredRun

_OWN = ("id", "name", "state")
_NOT_FINITE = ("nan", "inf", "-inf")
_MOST_NAMED = 20

Row = dict[str, Param]


def _add_columns(
    columns: dict[str, Column], kind: Literal["param", "metric"], maps: Iterable[Iterable[str]]
) -> dict[str, str]:
    """Returns the heading of each key. Bare names are given out before any gets a prefix."""
    keys = dict.fromkeys(key for each in maps for key in each)
    taken, headings = set(columns), {}
    for key in keys:
        name = key
        while name in taken or name in columns or (name != key and name in keys):
            name = f"{kind}.{name}"
        columns[name], headings[key] = Column(name=name, kind=kind, key=key), name
    return headings


def _sorted(rows: Sequence[Row], name: str, reverse: bool) -> list[Row]:
    """Numbers, text, what is not finite, what is missing. Only the first two are reversed."""
    numbers, texts, odd, missing = groups = tuple(list[Row]() for _ in range(4))
    for row in rows:
        value = row.get(name)
        if isinstance(value, str):
            (odd if value in _NOT_FINITE else texts).append(row)
        else:
            (missing if value is None else numbers).append(row)
    for group in (numbers, texts):
        group.sort(key=lambda row: int(row[name]) if name == "id" else row[name], reverse=reverse)
    return [row for group in groups for row in group]


def _no_such_column(sort: str, metrics: list[str], columns: Iterable[str]) -> str:
    """Metrics with that word in their name come first, as `val_loss` does for `loss`."""
    metrics = sorted(metrics, key=lambda name: sort.lower() not in name.lower())
    more = f" and {len(metrics) - _MOST_NAMED} more" if len(metrics) > _MOST_NAMED else ""
    known = f"The metrics are {', '.join(metrics[:_MOST_NAMED])}{more}."
    is_part = sum(sort.lower() in name.lower() for name in metrics) > 1
    return (
        f"No run has a param or a metric {sort!r}.{'' if is_part else suggestion(sort, columns)} "
        f"{known if metrics else 'No run has a metric yet.'} "
        "If a log has it in a form that is not read, set c.DaskOffload.metric_pattern."
    )


def compare(
    runs: Sequence[StoredRun],
    last: Sequence[Mapping[str, Metric] | None],
    sort: str | None,
    reverse: bool,
) -> Comparison:
    """A row for each run, oldest first in a tie. Its `last` values are None until they are read."""
    columns = {name: Column(name=name, kind="run", key=name) for name in _OWN}
    params = _add_columns(columns, "param", (run.params for run in runs))
    metrics = _add_columns(columns, "metric", (values or () for values in last))
    rows: list[Row] = [
        {
            "id": str(run.id),
            "name": run.name,
            "state": run.state,
            **{params[key]: value for key, value in run.params.items()},
            **{metrics[key]: value for key, value in (values or {}).items()},
        }
        for run, values in zip(runs, last, strict=True)
    ]
    unread = sum(values is None for values in last)
    if sort and sort not in columns and rows and not unread:
        problem = Problem("sort", _no_such_column(sort[:100], list(metrics.values()), columns))
        raise OffloadError(problem.message, [problem], 400)
    sweeps: dict[str, list[str]] = {}
    for run in runs:
        if run.sweep:
            sweeps.setdefault(run.sweep, []).append(str(run.id))
    rows = _sorted(rows, sort or "id", reverse)
    return Comparison.model_construct(
        columns=list(columns.values()), rows=rows, sweeps=sweeps, unread=unread
    )

"""`runs --compare`: print runs side by side, as a table, CSV or JSON."""

import csv
import io
from collections.abc import Sequence

import click

from ..client.runs import cell_text, comparison
from ..model.runs import Comparison
from .terminal import printable, say, show, show_json, table

_FORMULA_STARTS = ("=", "+", "-", "@")


def chosen(
    name: str,
    ids: Sequence[str],
    states: Sequence[str],
    sort: str | None,
    reverse: bool,
    limit: int | None,
) -> Comparison:
    """The runs with these ids and states, and the columns in which they have a value."""
    whole, wanted = comparison(name, sort, reverse), set(ids)
    rows = [row for row in whole.rows if not wanted or row["id"] in wanted]
    rows = [row for row in rows if not states or row["state"] in states][: limit or None]
    filled = {key for row in rows for key in row}
    columns = [each for each in whole.columns if each.name in filled or each.kind == "run"]
    return whole.model_copy(update={"rows": rows, "columns": columns})


def _for_spreadsheet(value: object, is_metric: bool = False) -> object:
    """Text that could be taken for a formula gets an apostrophe. A metric is never text."""
    if not isinstance(value, str) or is_metric:
        return value
    is_risky = value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(_FORMULA_STARTS)
    return printable(f"'{value}" if is_risky else value)


def csv_text(runs: Comparison) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_for_spreadsheet(column.name) for column in runs.columns)
    for row in runs.rows:
        writer.writerow(_for_spreadsheet(row.get(c.name), c.kind == "metric") for c in runs.columns)
    return text.getvalue()


def print_table(name: str, runs: Comparison, as_csv: bool, as_json: bool) -> None:
    names = [column.name for column in runs.columns]
    if as_json:
        show_json([{name: row.get(name) for name in names} for row in runs.rows])
    elif as_csv:
        click.echo(csv_text(runs), nl=False)
    elif runs.rows:
        show(table([names, *([cell_text(row.get(name)) for name in names] for row in runs.rows)]))
    else:
        say(f"{name} has no such runs.")

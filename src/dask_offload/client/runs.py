"""Stage and compare runs through the server. Runs in a kernel or the command line."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import Any

from ..model.runs import Comparison
from . import rest

_MOST_ROWS_SHOWN = 100

Request = Mapping[str, Any]


def stage(name: str, body: Request | Sequence[Request], sweep: str | None = None) -> Any:
    """Stage one request or a list of them, and return the server's answer. They join `sweep`."""
    return rest.request("POST", "clusters", name, "runs", body=body, query={"sweep": sweep})


def comparison(name: str, sort: str | None, reverse: bool) -> Comparison:
    """It asks until every log is read, since a ranking of some would mislead."""
    query = {"sort": sort, "reverse": int(reverse)}
    while (answer := rest.request("GET", "clusters", name, "compare", query=query))["unread"]:
        pass  # the server reads for a while in each request
    return Comparison.model_validate(answer)


def cell_text(value: object) -> str:
    """A value for people to read."""
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


class Table(list[dict[str, Any]]):
    """Runs side by side: a list of dicts with the same keys, which a notebook shows as a table."""

    @classmethod
    def of(cls, comparison: Comparison) -> Table:
        """What a run lacks becomes None, and a metric's `nan` or `inf` a float."""

        def cell(value: object, kind: str) -> object:
            return float(value) if kind == "metric" and isinstance(value, str) else value

        columns = comparison.columns
        return cls(
            {c.name: cell(row.get(c.name), c.kind) for c in columns} for row in comparison.rows
        )

    def _repr_html_(self) -> str:
        def line(tag: str, values: Any) -> str:
            cells = (f"<{tag}>{html.escape(cell_text(value))}</{tag}>" for value in values)
            return f"<tr>{''.join(cells)}</tr>"

        if not self:
            return "<p>There are no runs.</p>"
        body = "".join(line("td", row.values()) for row in self[:_MOST_ROWS_SHOWN])
        is_cut = len(self) > _MOST_ROWS_SHOWN
        rest_note = f"<p>The first {_MOST_ROWS_SHOWN} of {len(self):,} runs.</p>" if is_cut else ""
        # Without the class, MathJax would typeset a name that has two dollar signs.
        head = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", self[0])}</thead>'
        return f"{head}<tbody>{body}</tbody></table>{rest_note}"

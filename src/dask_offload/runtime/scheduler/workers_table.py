"""Lay out Dask's Workers plot so that it can be read in a low pane. Runs in the scheduler.

Dask gives its sixteen columns equal widths, and draws two strip charts over them where the page is
short. Only import this where Bokeh is installed.
"""

from __future__ import annotations

from typing import Any

from bokeh.models.widgets.tables import DataTable

_FONT = ".slick-cell, .slick-header-column { font-size: 11px !important }"
_PIXELS_A_LETTER = 6.2
_PADDING = 8
# The letters of a column's longest usual value, where that is not a size such as "128.4 MiB".
_LETTERS = {"address": 21, "cpu": 6, "nthreads": 4, "num_fds": 4}


def fit(document: Any) -> None:
    """Give each column the width that it needs, and put the tables above the charts."""
    for root in document.roots:
        tables = [child for child in root.children if isinstance(child, DataTable)]
        charts = [child for child in root.children if child not in tables]
        root.children = [*tables, *charts]
        for chart in charts:
            chart.sizing_mode = "stretch_width"
        for table in tables:
            table.update(autosize_mode="none", stylesheets=[*table.stylesheets, _FONT])
            for column in table.columns:
                letters = max(len(str(column.title)) + 0.5, _LETTERS.get(str(column.field), 9))
                column.width = round(letters * _PIXELS_A_LETTER) + _PADDING

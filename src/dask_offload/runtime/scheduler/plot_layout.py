"""Adjust two of Dask's plots, made for a whole page, to a pane. Runs in the scheduler.

Only import this where Bokeh is installed.
"""

from __future__ import annotations

from typing import Any

from bokeh.models.widgets.tables import DataTable

_FONT = ".slick-cell, .slick-header-column { font-size: 11px !important }"
_PIXELS_A_LETTER = 6.2
_PADDING = 8
# The letters of a column's longest usual value, where that is not a size such as "128.4 MiB".
_LETTERS = {"address": 21, "cpu": 6, "nthreads": 4, "num_fds": 4}


def fit_progress(document: Any) -> None:
    """Its title holds seven counts, of which the last are cut off at Dask's size."""
    for root in document.roots:
        root.title.update(text_font_size="11px", text_font_style="normal")


def fit_workers(document: Any) -> None:
    """Dask gives sixteen columns equal widths, and in a low pane draws two charts over them."""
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

"""What `display()` and `plt.show()` do where there is no IPython. Runs in the remote kernel."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ..dialogue import Display

_FORMATS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
}

_send: Callable[[object], None]


def install(send: Callable[[object], None]) -> None:
    global _send
    _send = send
    os.environ["MPLBACKEND"] = f"module://{__name__.rpartition('.')[0]}.plot_backend"


def _forms(value: Any) -> dict[str, Any]:
    forms: dict[str, Any] = {"text/plain": repr(value)}
    if hasattr(type(value), "savefig"):
        value.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
        forms["image/png"] = picture.getvalue()
    for method, kind in _FORMATS.items():
        with contextlib.suppress(Exception):  # most values have few of these
            form = getattr(value, method)()
            forms[kind] = form[0] if isinstance(form, tuple) else form
    return {
        kind: base64.b64encode(form).decode() if isinstance(form, bytes) else form
        for kind, form in forms.items()
        if isinstance(form, str | bytes)
    }


def display(*values: object, **_: object) -> None:
    for value in values:
        _send(Display("display", _forms(value)))


def show_result(value: object) -> None:
    _send(Display("result", _forms(value)))


def show(*_: object, **__: object) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            pyplot.close(figure)
            try:
                display(figure)
            except Exception:  # a typo in a label must not cost the cell its results
                traceback.print_exc(limit=0)

"""What `display()` and `plt.show()` do in an offloaded cell."""

from __future__ import annotations

import base64
import contextlib
import importlib.util
import io
import json
import sys
import traceback
from typing import Any

from . import task_output

_FORMATS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
}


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
    if output := task_output.current.get():
        for value in values:
            output.add("display", "", json.dumps(_forms(value)))


def show(*_: object, **__: object) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            pyplot.close(figure)
            try:
                display(figure)
            except Exception:  # a typo in a label must not cost the cell its results
                traceback.print_exc(limit=0)


def draw_for_the_notebook() -> None:
    if importlib.util.find_spec("matplotlib"):
        importlib.import_module("matplotlib").use(f"module://{__package__}.plot_backend")

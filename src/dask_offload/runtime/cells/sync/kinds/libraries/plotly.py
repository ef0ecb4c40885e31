"""Plotly's templates. For both sides."""

from __future__ import annotations

import importlib
from typing import Any


def _content(template: Any) -> Any:
    """None for one that has not been loaded from its file."""
    return getattr(template, "_props", None)


def read(module: Any) -> tuple[Any, dict[str, Any]]:
    default, templates = module.templates.default, module.templates._templates.items()
    loaded = {name: content for name, each in templates if (content := _content(each)) is not None}
    return _content(default) if hasattr(default, "_props") else default, loaded


def write(module: Any, values: tuple[Any, dict[str, Any]]) -> None:
    templates, template = module.templates, importlib.import_module("plotly.graph_objs.layout")
    for name, content in values[1].items():
        if _content(templates._templates.get(name)) != content:
            templates._templates[name] = template.Template(content, _validate=False)
            templates._templates[name]._validate = True
    templates._default = values[0]

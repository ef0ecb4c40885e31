"""What `torch.compile` returns. For both sides. Each compiles for itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from .. import instances

# By the constructor's name for it. Older releases have only some.
_OPTIONS = {
    **{name: name for name in ("fullgraph", "error_on_graph_break", "export", "compiler_config")},
    "dynamic": "_dynamic",
}


def _new_context(cls: Any, arguments: tuple[Any, ...], options: Any) -> Any:
    return cls(*arguments, **dict(options))


def _context(context: Any, _: Side) -> Form:
    """Its pickle sets these as attributes, where they have no effect."""
    own = vars(context)
    options = tuple((option, own[name]) for option, name in _OPTIONS.items() if name in own)
    return Form((_new_context, *context.__reduce__()[:2], options))


FORMS: dict[str, Callable[[Any, Side], Form]] = {
    "torch.OptimizeContext": _context,
    # Its pickle makes a new wrapper, so the notebook could never let go of its own.
    "torch.OptimizedModule": instances.whole,
}

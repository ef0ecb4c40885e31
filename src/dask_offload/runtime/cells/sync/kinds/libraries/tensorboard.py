"""The `SummaryWriter` of PyTorch, and of tensorboardX. For both sides.

A closed one opens a new file at its next event. So it is closed, and travels as any object does.
Each side's turn is then a file of its own, and TensorBoard reads those in order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from .. import instances


def _writer(writer: Any, side: Side) -> Form:
    writer.close()
    return instances.rule_for(type(writer))(writer, side)


FORMS: dict[str, Callable[[Any, Side], Form]] = dict.fromkeys(
    ("torch.SummaryWriter", "tensorboardX.SummaryWriter"), _writer
)

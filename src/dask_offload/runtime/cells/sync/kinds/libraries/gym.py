"""The environments of Gymnasium and Gym. For both sides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...form import Form, Side
from .. import instances

# Its pickle has only the constructor's arguments, so an episode would begin again.
FORMS: dict[str, Callable[[Any, Side], Form]] = dict.fromkeys(
    ("gymnasium.EzPickle", "gym.EzPickle"), instances.whole
)

"""JAX's config. For both sides."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping
from typing import Any

_EACH_SIDES_OWN = re.compile("platform|device|backend|xla|cuda|rocm|gpu|tpu|cpu|cluster|pjrt")
_PLAIN = (bool, int, float, str, enum.Enum, type(None))


def read(jax: Any) -> dict[str, Any]:
    values = jax.config.values.items()
    return {n: v for n, v in values if isinstance(v, _PLAIN) and not _EACH_SIDES_OWN.search(n)}


def write(jax: Any, values: Mapping[str, Any]) -> None:
    for name, now in read(jax).items():
        if values.get(name, now) != now:
            jax.config.update(name, values[name])

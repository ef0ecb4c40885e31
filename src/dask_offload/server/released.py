"""Cut an answer down to what a kernel of commit 9039fce can parse.

Runs in the Jupyter server. That kernel refuses a spec with a field or a value that it does not
know, and one such cluster would break its list of all. Later clients ignore what they do not know.
"""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..model.spec import Options, Resolved
from ..model.units import parse_duration

#: The fields of its specs. Any other is left out, so a new field needs no entry here.
_FIELDS = frozenset(
    (
        *("name", "kind", "profile", "cores", "memory", "workers_per_job", "gpus", "gpu_type"),
        *("partition", "qos", "account", "constraint", "reservation", "walltime", "scaling"),
        *("release_after", "stop_after", "keep_running", "kernel", "python", "resources", "env"),
        *("prologue", "directives", "local_directory", "interface", "scheduler_interface"),
    )
)
#: How it reads each field that may hold more than it did then. These raise ValueError.
_READERS: dict[str, Callable[[Any], object]] = {"release_after": parse_duration}


def _can_read(field: str, value: object) -> bool:
    try:
        if field in _READERS:
            _READERS[field](value)
    except ValueError:
        return False
    return field in _FIELDS


def _trimmed(content: object, plain: Any) -> Any:
    """`plain` is the JSON of `content`, whose types tell which parts of it are specs."""
    if isinstance(content, Options | Resolved):
        return {field: value for field, value in plain.items() if _can_read(field, value)}
    if isinstance(content, BaseModel):
        return {key: _trimmed(getattr(content, key), value) for key, value in plain.items()}
    if isinstance(content, list):
        return list(map(_trimmed, content, plain))
    return plain


def as_released(content: object) -> object:
    """An answer as plain data, with every spec in it as that kernel knows specs."""
    return _trimmed(content, to_jsonable_python(content))

"""The log levels that go with a cell or a task. For any process."""

from __future__ import annotations

from typing import Any

#: Dask and the kernel set these up in each process, also where their package is not imported.
OTHERS_LOGGERS = ("distributed", "tornado", "bokeh", "asyncio", "traitlets", "IPKernelApp")


def log_levels(logging: Any) -> tuple[tuple[str, int], ...]:
    """The levels that the user has set on loggers. The root logger's name is empty."""
    loggers = [("", logging.root), *logging.root.manager.loggerDict.copy().items()]
    return tuple(
        (name, level)
        for name, logger in loggers
        if (level := getattr(logger, "level", 0)) and not name.startswith(OTHERS_LOGGERS)
    )

"""The one line that says what a call waits for: its sentence, and how it is drawn.

Runs in the user's kernel or script.
"""

from __future__ import annotations

import html
import re
import shutil
import sys
from datetime import datetime
from typing import Any

from ..model import status
from ..model.systems import SYSTEMS
from ..model.units import HOUR, describe_duration
from . import notebook

# A kernel can empty an output, but not remove it. The panel removes those with this mark.
_REMOVABLE = {"dask_offload": {"spent": True}}
_JOB_COUNTS = re.compile(r"^\d+ \w+(, \d+ \w+)*\. (?=.)")
_NAMES = (*(system.name for system in SYSTEMS.values()), "Jupyter", "Dask", "Python")


def _reason(info: status.Cluster) -> str:
    """The cluster's message as a clause, without its counts and ids of jobs."""
    text = _JOB_COUNTS.sub("", info.message)
    text = re.sub(r"^Pool (\S+): It (?=[a-z])", r"Pool \1 ", text)
    text = re.sub(r"^Job \S+: It (?=[a-z])", "Its job ", text)
    text = re.sub(r"^Job \S+: ", "", text).removesuffix(".")
    if re.match(r"[A-Z][a-z]*\b", text) and not text.startswith(_NAMES):
        return text[0].lower() + text[1:]
    return text


def _start_estimate(info: status.Cluster, now: datetime) -> str:
    quoted = {part.job for part in info.message_parts}
    pools = {job.pool for job in info.jobs if job.id in quoted or not info.pools}
    starts = [job.estimated_start for job in info.jobs if job.estimated_start and job.pool in pools]
    if not starts or min(starts) <= now:
        return ""
    is_soon = (min(starts) - now).total_seconds() < 12 * HOUR
    clock = min(starts).astimezone().strftime("%H:%M" if is_soon else "%H:%M on %a %d %b")
    system = SYSTEMS.get(info.resolved.kind if info.resolved else "slurm", SYSTEMS["slurm"])
    return f"; {system.name} expects a start at {clock}"


def describe(info: status.Cluster, waited: float, now: datetime) -> str:
    """The sentence for a call that has waited that many seconds."""
    lead = f"Waiting {describe_duration(waited)} for {info.name}"
    return f"{lead}: {_reason(info)}{_start_estimate(info, now)}."


class Line:
    """Redrawn in a notebook or on a terminal, and gone at the end. A file gets each reason once."""

    def __init__(self) -> None:
        self.is_shown = False
        self._display: Any = None
        self._text = self._reason = ""

    def draw(self, text: str, reason: str) -> None:
        if text == self._text:
            return
        if notebook.in_kernel():
            self._draw_in_notebook(text)
        elif sys.stderr.isatty():
            sys.stderr.write(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}")
            sys.stderr.flush()
        elif reason and reason != self._reason:
            print(text, file=sys.stderr, flush=True)
        self.is_shown, self._text, self._reason = True, text, reason

    def _draw_in_notebook(self, text: str) -> None:
        from IPython.display import DisplayHandle

        marked_up = f'<div role="status" style="opacity: 0.75">{html.escape(text)}</div>'
        forms = {"text/plain": text, "text/html": marked_up} if text else {"text/plain": ""}
        if self._display is None:
            self._display = DisplayHandle()  # type: ignore[no-untyped-call]
            self._display.display(forms, raw=True)
        else:
            self._display.update(forms, raw=True, metadata={} if text else _REMOVABLE)

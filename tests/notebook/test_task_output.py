"""Tidying what a task prints takes linear time, and leaves what a terminal would show."""

import re
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from dask_offload.runtime.tasks.task_output import _tidied

# The plain rules, which take quadratic time.
CURSOR_TRIP = re.compile(r"\n+(\r[^\n\x1b]*)(?:\x1b\[A)+")
REDRAWN = re.compile(r"(?:\r[^\r\n]*)+(?=\r[^\r\n])")


@given(st.lists(st.sampled_from(["\n", "\r", "\x1b[A", "a", "b"])).map("".join))
def test_only_what_is_drawn_over_is_dropped(text):
    assert _tidied(text) == REDRAWN.sub("", CURSOR_TRIP.sub(r"\1", text))


def test_long_runs_of_one_character_are_no_trouble():
    """By the plain rules each of these would take hours."""
    code = """
from dask_offload.runtime.tasks.task_output import _tidied
for piece in ("\\n", "\\r", "\\n\\r", "\\x1b[A"):
    text = piece * 2_000_000 + "\\r"
    assert _tidied(text) == text
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)

"""What a cell shows when it is cut short outside its own code. Runs in the user's kernel."""

from __future__ import annotations

from ...model.errors import OffloadError
from ..waiting import reconnect_advice


def one_line(interrupt: KeyboardInterrupt) -> KeyboardInterrupt:
    """It came in our own steps or Dask's, whose frames tell the user nothing."""
    plain = KeyboardInterrupt(str(interrupt) or "The cell was interrupted.")
    vars(plain)["_render_traceback_"] = lambda: [f"KeyboardInterrupt: {plain}"]  # IPython's hook
    return plain


def for_a_cell(error: OffloadError, cluster: str) -> OffloadError:
    """A cell connects by itself, so it needs no advice on how to."""
    text = error.message.removesuffix(reconnect_advice(cluster))
    return error if text == error.message else OffloadError(text.rstrip())

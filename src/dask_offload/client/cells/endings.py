"""What a cell shows when it is cut short outside its own code. Runs in the user's kernel."""

from __future__ import annotations

from ...model.errors import OffloadError
from ...runtime.protocol.cells import KernelEnded
from ...runtime.wording import names_in_words
from ..output import say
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


def cannot_travel(cluster: str, which: object) -> OffloadError:
    return OffloadError(
        f"These cannot travel to {cluster}: {which}. "
        "Make them inside the cell, or in one that begins with %%offload --setup. "
        "Or name the variables to send with -i."
    )


def describe(cluster: str, ended: KernelEnded, lost: list[str]) -> str:
    loss = f" Lost with it: {names_in_words(lost)}." if lost else ""
    return f"The remote kernel on {cluster} {ended.cause}.{loss}"


def start_over_or_raise(
    cluster: str, ended: KernelEnded, lost: list[str], has_begun: bool, again: bool
) -> str:
    """For a cell whose remote kernel has gone. Returns what to tell the user."""
    __tracebackhide__ = True
    what = describe(cluster, ended, lost)
    if ended.last_words:
        say(f"Its last output was:\n{ended.last_words.rstrip()}")
    failed = f"{what} The notebook's variables are as before this cell."
    if not ended.went_with_job:
        raise OffloadError(failed)
    if has_begun and not again:
        raise OffloadError(
            f"{failed} It had begun, and may have written files, so it is not run again. To "
            "have a cell start over by itself, begin it with %%offload --again."
        )
    if ended.give_up:
        raise OffloadError(f"{failed} {ended.give_up}")
    return f"{what} The cell {'starts over' if has_begun else 'waits for the next job'}."

"""Write to the terminal. Results go to stdout. Progress, notes and errors go to stderr."""

import contextlib
import json
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_CLEAR_LINE = "\r\x1b[K"
_REPEAT_SECONDS = 60
_NARROWEST = 24


def printable(text: str) -> str:
    """Replace control characters, so that text from Slurm or a run cannot steer the terminal."""
    return _CONTROL.sub("?", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def show(text: str = "") -> None:
    """Print a result on stdout."""
    click.echo(printable(text))


def say(text: str) -> None:
    """Print a note on stderr."""
    # After a hang-up there is no terminal to write to, and the cleaning up must go on.
    with contextlib.suppress(OSError):
        click.echo(printable(text), err=True)


def show_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2, default=lambda model: model.model_dump(mode="json")))


def hanging(lead: str, text: str) -> str:
    """`text` in a column to the right of `lead`. On a terminal, it wraps within that column."""
    room = shutil.get_terminal_size().columns - len(lead)
    lines = text.splitlines()
    if sys.stdout.isatty() and room >= _NARROWEST:
        # Links, paths and flags stay whole, so that they can be copied.
        wrap = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False).wrap
        lines = [part for line in lines for part in wrap(line)]
    return lead + ("\n" + " " * len(lead)).join(lines)


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [["-" if cell in (None, "") else one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    return "\n".join(hanging("".join(map(str.ljust, row[:-1], widths)), row[-1]) for row in cells)


class Progress(contextlib.AbstractContextManager["Progress"]):
    """Shows progress as one live line on a terminal.

    In a file or pipe, it prints a line when the wording changes.
    """

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._live = False
        self._said: dict[str, float] = {}

    def __exit__(self, *_: object) -> None:
        self.clear()

    def update(self, text: str) -> None:
        now, text = time.monotonic(), one_line(text)
        if sys.stderr.isatty():
            minutes, seconds = divmod(int(now - self._began), 60)
            line, room = f"[{minutes}:{seconds:02}] {text}", shutil.get_terminal_size().columns - 1
            self._write(line if len(line) <= room else line[: room - 3] + "...")
            self._live = True
            return
        # A countdown changes its numbers every second, so numbers alone are no news for a while.
        wording = re.sub(r"[0-9]+", "", text)
        if text not in self._said and now >= self._said.get(wording, now):
            self._said = {wording: now + _REPEAT_SECONDS, text: now + _REPEAT_SECONDS}
            say(text)

    def clear(self) -> None:
        if self._live:
            self._write("")
        self._live = False

    def _write(self, line: str) -> None:
        with contextlib.suppress(OSError):
            click.echo(_CLEAR_LINE + line, err=True, nl=False)


def ticks() -> Iterator[None]:
    """Yield once for each poll, sleeping in between.

    The pauses grow, and grow further if the server is slow.
    """
    pause = 0.05
    while True:
        began = time.monotonic()
        yield
        time.sleep(min(max(pause, 2 * (time.monotonic() - began)), 5))
        pause = min(pause * 1.1, 1)

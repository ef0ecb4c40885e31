"""Wrap a spec's prologue so that a line that fails is named, and find that in a log again.

Only bash can tell the line, so another shell is told nothing.
"""

import re
from collections.abc import Sequence

from ..runtime.launch import PROLOGUE_VARIABLE

_ENDED = re.compile(r"The prologue ended with exit code \d+ on .*")

# The prologue's lines are counted from the last of these.
_WATCH = [
    "# Say which line of the prologue fails, if one does.",
    '_dask_at() { echo "exit code $1 on $HOSTNAME, at ${2-}line $((_dask_line - _dask_0)):" \\',
    '  "$(sed -n "${_dask_line}p" "$0")"; }',
    # Code 2 may be a syntax error, in a line that was never reached.
    '_dask_ended() { echo "The prologue ended with" \\',
    '  "$(_dask_at "$1" "$([ "$1" != 2 ] || echo "or after ")")"; }',
    f"export {PROLOGUE_VARIABLE}=",
    f'_dask_failed() {{ [ -n "${PROLOGUE_VARIABLE}" ] ||',
    f'  {PROLOGUE_VARIABLE}="The prologue went on after $(_dask_at "$1")"; }}',
    '[ -z "${BASH-}" ] || { _dask_0=$((LINENO + 2)); _dask_line=$((_dask_0 + 1))',
    "  trap '_dask_ended $?' EXIT; trap '_dask_failed $?' ERR",
    "  trap '_dask_line=$((LINENO > _dask_0 ? LINENO : _dask_line))' DEBUG; }",
]
_UNWATCH = '[ -z "${BASH-}" ] || trap - DEBUG ERR EXIT'


def watched(lines: Sequence[str]) -> list[str]:
    """The lines of a script that run this prologue."""
    if not lines:
        return [""]
    return [*_WATCH, *lines, "", _UNWATCH]  # it may end in a backslash


def failure_in(log_tail: str | None) -> str | None:
    """The sentence with which a prologue has ended its script, if the log ends in one."""
    found = _ENDED.search(log_tail.splitlines()[-1]) if log_tail else None
    return found and f"{found[0].rstrip(': ')}."


def last_words(log_tail: str) -> str | None:
    """A log's last line, but for that sentence."""
    lines = (_ENDED.sub("", line).strip() for line in reversed(log_tail.splitlines()))
    return next(filter(None, lines), None)


def without_failure(log_tail: str | None) -> str | None:
    """The end of a log as it is shown beside that sentence, which it then need not repeat."""
    if not (log_tail and failure_in(log_tail)):
        return log_tail
    before, _, last = log_tail.rstrip("\n").rpartition("\n")
    return f"{before}\n{_ENDED.sub('', last)}".strip("\n") or None

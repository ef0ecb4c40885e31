"""Write the bash script that runs one command on the submit host, and read what it prints. Pure.

The script goes on stdin, so no other user sees it among a host's processes, and the user's login
shell, which may be csh, never reads a word of it.
"""

import math
import re
from collections.abc import Mapping, Sequence
from shlex import join, quote

from .environment import Variables
from .host import Output

#: What ssh runs.
SHELL = "bash --norc"

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FUNCTION = re.compile(r"BASH_FUNC_([A-Za-z_][\w.:-]*)(?:%%|\(\))", re.ASCII)
_BEGIN, _END = "<dask-offload>", "</dask-offload>"


def _unset(patterns: str, spared: str) -> list[str]:
    return [
        'for _name in $(compgen -e); do case "$_name" in',
        f'  {spared}) ;; {patterns}) unset -v "$_name" ;;',
        "esac; done",
    ]


def _export(name: str, value: str) -> str:
    if _NAME.fullmatch(name):
        return f"export {name}={quote(value)}"
    if function := _FUNCTION.fullmatch(name):
        # Such as `module`. Its text is read only when a job calls it.
        own = function[1]
        body = f'eval {quote(f"{own} {value}")} && {own} "$@"'
        return f"function {own} {{ {body}; }}; export -f {own}"
    return ":"  # a shell can hold no variable of that name


def exports(variables: Mapping[str, str]) -> list[str]:
    """Lines of bash that set them all. Functions come last, since one may be named `export`."""
    return [_export(n, variables[n]) for n in sorted(variables, key=lambda n: "BASH_FUNC_" in n)]


def script(
    words: Sequence[str],
    stdin: str,
    system: Variables,
    variables: Mapping[str, str],
    seconds: float,
    *,
    replace_all: bool = False,
    uid_option: str | None = None,
) -> str:
    """Run `words`, and kill them after `seconds` even if the connection is gone by then.

    They get the host's own environment, less what steers the system, and of `variables` only what
    finds it where the host says nothing. With `replace_all`, `variables` replace the rest.
    """
    finders = "|".join(system.finding) or "''"
    found = {name: variables[name] for name in system.finding if name in variables}
    given = {n: v for n, v in variables.items() if n not in found} if replace_all else system.fixed
    lines = [
        "{",  # so that none of it runs unless all of it has arrived
        f"printf '%s' '{_BEGIN}'; printf '%s' '{_BEGIN}' >&2",
        f"_end() {{ builtin printf '%s%s>' '{_END}' \"$1\"; builtin printf '%s' '{_END}' >&2; }}",
        f"_program=$(type -P {quote(words[0])})",
        '[ -n "$_program" ] || { _end 127; exit; }',
        f'set -- "$(type -P timeout)" -s KILL {math.ceil(seconds)} "$_program" {join(words[1:])}'
        + (f' {quote(uid_option)}"$(id -u)"' if uid_option else ""),
        "{",
        *(f'[ -n "${name}" ] || {_export(name, value)}' for name, value in found.items()),
        *_unset("*" if replace_all else "|".join(system.steering) or "''", finders),
        *(['for _name in $(compgen -A function); do export -nf "$_name"; done'] * replace_all),
        *exports(given),
        "} 2>/dev/null",  # bash complains of its own variables, such as UID
        f'builtin printf %s {quote(stdin)} | "$@"',
        '_end "$?"',
        "}",
    ]
    return "\n".join([*lines, ""])


def has_begun(raw: Output) -> bool:
    return _BEGIN in raw.stdout


def read(raw: Output) -> Output | None:
    """The command's own output, without the host's banners. None where it was cut short."""
    stdout, ended, rest = raw.stdout.partition(_BEGIN)[2].rpartition(_END)
    code = re.match(r"([0-9]{1,3})>", rest)
    if not (ended and code):
        return None
    stderr = raw.stderr.partition(_BEGIN)[2]
    return Output(stdout, stderr.rpartition(_END)[0] if _END in stderr else stderr, int(code[1]))

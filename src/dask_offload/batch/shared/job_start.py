"""The two small scripts that lead from a submit command to the job's own script. Pure.

The system gets only the header and one path. So it reads no option in a prologue, and it is not
given the user's variables, which PBS and Grid Engine would show to every other user.
"""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from shlex import join, quote, split

from ..jobs import Submission
from ..ssh_script import exports
from .states import NO_FOLDER_EXIT_CODE

BASH = "/bin/bash"
JOB_VARIABLE, NODE_VARIABLE = "DASK_OFFLOAD_JOB", "DASK_OFFLOAD_NODE"

_OF_THE_NODE = ("HOST", "HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_")
_NODE_GOES_FIRST = ("TMP", "TMPDIR", "KRB5CCNAME")


def path_of(submission: Submission) -> Path:
    return submission.script.with_suffix(".start")


def on_a_node(
    submission: Submission, variables: Mapping[str, str], umask: str | None, shell: str
) -> str:
    """Gives the job's script Jupyter's variables, folder and log. It takes the id and the node."""
    given = {name: value for name, value in variables.items() if name not in _OF_THE_NODE}
    spare = {name: given.pop(name) for name in _NODE_GOES_FIRST if name in given}
    lines = [
        f'exec >>{quote(submission.logs)}/"$1".log 2>&1 </dev/null || exit {NO_FOLDER_EXIT_CODE}',
        f"cd {quote(str(submission.working_directory))} || cd /tmp",
        *([f"umask {umask}"] if umask else []),  # PBS's own is 077
        "unset OMP_NUM_THREADS",  # PBS sets it to all of the job's cores
        "{",
        *(f'[ -n "${name}" ] || export {name}={quote(value)}' for name, value in spare.items()),
        f'export {JOB_VARIABLE}="$1" {NODE_VARIABLE}="$2"',
        *exports(given),
        "} 2>/dev/null",  # bash complains of its own variables, such as UID
        f"builtin exec {join([*split(shell), str(submission.script)])}",
    ]
    return "\n".join([*lines, ""])


def header_of(script: str, prefix: str) -> list[str]:
    return list(itertools.takewhile(lambda line: line.startswith(prefix), script.split("\n")[1:]))


def submitted(
    header: list[str], start: Path, job_id: str, others: tuple[str, str] | None, ours: Iterable[str]
) -> str:
    """The script for the submit command. `job_id` is shell text. It unsets the variables `ours`.

    For several nodes, `others` has two commands: one that prints a word for each further node, and
    one that runs its arguments on the node "$node".
    """
    run = f'{BASH} {quote(str(start))} "{job_id}"'
    lines = [f"#!{BASH}", *header, "", f"test -r {quote(str(start))} || exit {NO_FOLDER_EXIT_CODE}"]
    lines += (f"unset {name}" for name in ours)
    if not others:
        # With exec, the launcher leads the process group that Grid Engine kills.
        return "\n".join([*lines, f"exec {run} 0", ""])
    lines += [
        "set -m",  # or what runs in the background would ignore interrupts
        f"{run} 0 & first=$! nodes=1",
        f'for node in $({others[0]}); do {others[1]} {run} "$nodes" & nodes=$((nodes + 1)); done',
        'while [ "$(jobs -rp | wc -l)" -eq "$nodes" ]; do sleep 1; done',
        # Once one launcher has gone, the scheduler dismisses the others, and they clean up.
        'for _ in {1..30}; do [ -z "$(jobs -rp)" ] || sleep 1; done',
        "kill $(jobs -rp) 2>/dev/null",
        'wait "$first"',
    ]
    return "\n".join([*lines, ""])

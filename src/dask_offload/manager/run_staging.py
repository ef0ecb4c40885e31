"""Check requests for runs, and turn them into entries for the journal. These calls block."""

import contextlib
import functools
import json
import keyword
import os
import random
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from ..model import trials
from ..model.errors import Conflict, Invalid, OffloadError, Problem
from ..model.pools import known_pool
from ..model.runs import MAX_RUNS_AT_ONCE, RunRequest, SweepRequest
from ..model.validation import parse, suggestion
from ..runtime.pools import MAIN, usual_pool
from ..runtime.runs.assignment import why_impossible
from ..runtime.runs.journal import Fields
from ..runtime.runs.snapshot import Snapshot
from .record import Record
from .snapshots import CONFIG_SUFFIXES, Snapshots

_LONGEST_NAME = 80
_MOST_NOTES = 5
_PROGRAMS = {".py": ["python"], ".sh": ["bash"], ".ipynb": []}
_PYTHON = re.compile(r"(?:.*/)?python[0-9.]*")


@dataclass(frozen=True)
class Script:
    """What a run executes: a file in `folder`, or with no `name` a module that is found there."""

    folder: Path
    name: str | None
    at: int = 0  # which word of the command it is, or `-m`


def _module_at(command: Sequence[str]) -> int | None:
    """Where Python's own `-m` stands in the command."""
    at = next((i + 1 for i, word in enumerate(command) if _PYTHON.fullmatch(word)), len(command))
    while at < len(command) - 1 and command[at].startswith("-") and command[at] != "-c":
        if command[at] == "-m":
            return at
        at += 2 if command[at] in ("-W", "-X") else 1
    return None


def find_script(command: Sequence[str], cwd: str, exists: Callable[[Path], bool]) -> Script:
    """The user's own module after `python -m`, or else the first word that is a script.

    Raises Invalid.
    """
    if (at := _module_at(command)) is not None:
        module = Path(cwd, *command[at + 1].split("."))
        if exists(Path(f"{module}.py")) or exists(module / "__main__.py"):
            return Script(Path(cwd), None, at)
    for at, word in enumerate(command):
        path = Path(os.path.normpath(Path(cwd, word)))
        if word.endswith((".py", ".sh")) and exists(path):
            return Script(path.parent, path.name, at)
    raise Invalid.at(
        "snapshot",
        f"There is no script to copy: the command names no .py or .sh file, and no module "
        f"after python -m, that is in {cwd}.",
    )


def notebook_names(path: Path) -> set[str]:
    """Every word in the code of a notebook that can take params. Raises Invalid."""
    try:
        cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
        tags = [cell["metadata"].get("tags", ()) for cell in cells]
        is_tagged = any("parameters" in each for each in tags)
        own = (c for c, each in zip(cells, tags, strict=True) if "injected-parameters" not in each)
        code = "\n".join("".join(cell["source"]) for cell in own)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not in Jupyter's format"
        raise Invalid.at("file", f"{path} cannot be read: {cause}.") from None
    if not is_tagged:
        cause = f"{path.name} has no code cell that is tagged 'parameters'."
        raise Invalid.at("params", f"{cause} Tag the one that sets the defaults, and save.")
    return set(re.findall(r"\w+", code))


def check_notebook_params(params: Iterable[str], names: set[str]) -> None:
    """Raises Invalid for one that the notebook with those names cannot take, or would ignore."""
    for name in params:
        if not name.isidentifier() or keyword.iskeyword(name):
            cause = f"{name[:80]!r} is no name in Python, so a notebook cannot get it."
            raise Invalid.at("params", cause)
        if name not in names:
            cause = f"No cell of the notebook uses {name[:80]}.{suggestion(name, names)}"
            raise Invalid.at("params", cause)


def default_name(request: RunRequest) -> str:
    """Name a run after its command or file.

    Trials differ at the end of their commands, so a long one loses its middle.
    """
    program, *arguments = request.command or [request.file or ""]
    program = Path(program).name or program
    if program.startswith("python") and arguments and arguments[0].endswith(".py"):
        program = Path(arguments.pop(0)).name
    text = " ".join([program, shlex.join(arguments)])
    name = " ".join("".join(c if c.isprintable() else " " for c in text).split()) or "run"
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


class Staging:
    """Checks the runs of one request, and looks at each file and folder once for them all."""

    def __init__(self, record: Record, root: Path, snapshots: Snapshots, pattern: str | None):
        if record.version_mismatch:
            raise Conflict(record.version_mismatch)
        self._record, self._root = record, root
        self._shared = {"logs": str(Path(record.start.logs, "runs"))}
        self._shared |= {"pattern": pattern} if pattern else {}
        self._is_folder = functools.cache(os.path.isdir)
        self._is_file = functools.cache(os.path.isfile)
        self._take = functools.cache(snapshots.take)
        self._find = functools.cache(snapshots.find)
        self._notebook_names = functools.cache(notebook_names)

    def prepare(self, body: object) -> list[Fields]:
        """Check the runs and fill in their defaults. `body` is one request or a list of them.

        Raises Invalid, naming the first that is wrong.
        """
        if not isinstance(body, list):
            return [self.prepare_one(body)]
        if len(body) > MAX_RUNS_AT_ONCE:
            message = f"These are {len(body)} runs. Stage {MAX_RUNS_AT_ONCE} at a time, at most."
            raise OffloadError(message, status=413)
        prepared = []
        for position, item in enumerate(body):
            try:
                prepared.append(self.prepare_one(item))
            except Invalid as error:
                problems = [
                    Problem(f"{position}.{p.field}" if p.field else str(position), p.message)
                    for p in error.problems
                ]
                lead = f"Nothing was staged, because of run {position + 1} of {len(body)}."
                raise Invalid(f"{lead} {error.message}", problems) from None
        return prepared

    def prepare_one(self, item: object) -> Fields:
        request, resolved = parse(RunRequest, item), self._record.resolved
        supplies, local = resolved.supplies, resolved.kind == "local"
        pool = request.pool or usual_pool(supplies, request.resources or {})
        supply = supplies[known_pool(pool, supplies, resolved.name)]
        needs = (request.resources or {}, request.gpus or [])
        if why := why_impossible(*needs, supply, resolved.all_pools[pool], local, request.ranks):
            raise Invalid.at(*why)
        path = self.existing(request.file, self._root) if request.file else None
        cwd = str(Path(path).parent if path else self._root)
        if request.cwd:
            cwd = _absolute(request.cwd, self._root)
            # A folder that is named in full may exist on compute nodes only.
            if (local or not request.cwd.startswith("/")) and not self._is_folder(cwd):
                raise Invalid.at("cwd", f"There is no folder {cwd}.")
        if request.command and request.command[0].endswith(".ipynb"):
            if not trials.is_notebook(request.command):
                raise Invalid.at("command", "A notebook takes params, and no arguments.")
            path = self.existing(request.command[0], Path(cwd))
        gets_params = bool(request.params and path and path.endswith(".ipynb"))
        fields = request.model_dump(exclude_none=True, exclude={"snapshot", "pool"}) | self._shared
        fields |= {"pool": pool} if pool != MAIN else {}
        fields |= {"name": request.name or default_name(request), "cwd": cwd}
        fields |= {"path": path} if path else {}
        if request.snapshot:
            snapshot, script = self._snapshot(request, cwd, path)
            fields |= {"snapshot": str(snapshot.folder), "script": script.name}
            fields |= {"script_at": script.at, "notes": _left_out(request, cwd, script, snapshot)}
            path = path and str(snapshot.code / Path(path).name)
        if gets_params and path:
            names = self._notebook_names(Path(path))
            check_notebook_params(request.params or (), names)
        return fields

    def existing(self, file: str, folder: Path) -> str:
        """The whole path of that file. Raises Invalid."""
        if not self._is_file(path := _absolute(file, folder)):
            raise Invalid.at("file", f"There is no file {path}.")
        return path

    def _snapshot(self, request: RunRequest, cwd: str, path: str | None) -> tuple[Snapshot, Script]:
        earlier = self._find(request.snapshot) if isinstance(request.snapshot, str) else None

        def exists(file: Path) -> bool:
            return earlier.holds(file) if earlier else self._is_file(file)

        if path:
            script = Script(Path(path).parent, Path(path).name)
        else:
            script = find_script(request.command or (), cwd, exists)
        if earlier and (earlier.source != script.folder or (path and not exists(Path(path)))):
            cause = f"Snapshot {request.snapshot} is not of this script. Give true for a new one."
            raise Invalid.at("snapshot", cause)
        return earlier or self._take(script.folder, script.name), script


def _absolute(given: str, root: Path) -> str:
    return os.path.normpath(root / os.path.expanduser(given))  # noqa: PTH111 (it never raises)


def _left_out(request: RunRequest, cwd: str, script: Script, snapshot: Snapshot) -> list[str]:
    """Warnings where a run reaches past its snapshot, since its working folder stays the user's."""
    notes = []
    if script.name and script.name.endswith(".sh"):
        notes.append(
            f"What {script.name} starts comes from the snapshot only if it is named as in "
            '"$(dirname "$0")/train.py". Else your edits reach it.'
        )
    for word in (request.command or [])[script.at + 1 :]:
        name = word.rpartition("=")[2]
        is_copied = name.endswith((".py", *CONFIG_SUFFIXES))
        if is_copied and snapshot.holds(Path(_absolute(name, Path(cwd)))):
            notes.append(f"{name} is an argument, so it is read from your folder, with any edits.")
    return notes[:_MOST_NOTES]


@contextlib.contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = str(error).replace("--trials", "a number of trials")
        raise Invalid.at(field, cause.rstrip(".") + ".") from None


def sweep_requests(sweep: SweepRequest) -> list[dict[str, Any]]:
    """A request for each trial, to run in the file's folder. Raises Invalid."""
    parse(RunRequest, {"file": sweep.file})
    path = PurePath(sweep.file)
    program = _PROGRAMS["." + path.name.rpartition(".")[2]]
    with _blaming("arguments"):
        arguments = shlex.split(sweep.arguments or "")
        if arguments and not program:
            raise ValueError("A notebook takes params, and no arguments.")
    command = [*program, f"./{path.name}" if path.name.startswith("-") else path.name, *arguments]
    with _blaming("sets"):
        axes = trials.parse_sets(sweep.sets or ())
        trials.refuse_unused(axes, command, {})
        seed = random.randrange(10**6)
        chosen = trials.draw(axes, sweep.trials, seed) if sweep.trials else trials.grid(axes)
    with _blaming("arguments"):
        trials.refuse_unset(axes, arguments)
    shared = sweep.model_dump(
        include={"resources", "pool", "ranks", "snapshot", "resume"}, exclude_none=True
    )
    template = {**shared, "command": command, "cwd": str(path.parent)}
    with _blaming("sets"):
        return [trials.request_for(template, trial) for trial in chosen]

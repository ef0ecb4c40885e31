"""Runs: commands that are queued on a cluster, as they are asked for and as the API shows them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, StrictBool, WrapValidator, model_validator

from .fields import MAX_ITEMS, Line, PoolName, Resources, VariableName, Verbatim, Whole
from .spec import MAIN
from .trials import MAX_TRIALS, literal
from .validation import Answer, Request

MAX_RUNS_AT_ONCE = 10_000
MAX_PAGE = 1000
MAX_RANKS = 65_536
DEFAULT_PAGE = 100
FILE_SUFFIXES = (".py", ".sh", ".ipynb")
SNAPSHOT_ID = re.compile(r"[0-9a-f]{16}")

RunState = Literal["staged", "running", "completed", "failed", "stopped"]
LogLevel = Literal["debug", "info", "warning", "error"]


def _passable(text: str) -> str:
    if "\0" in text:
        raise ValueError("It contains a NUL character, which no program can be given.")
    return text


# Unlike a spec's text it may span lines, as the program after `python -c` does.
Argument = Annotated[str, Field(max_length=100_000), AfterValidator(_passable)]


def _param(value: object, validate: Callable[[object], Any]) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("It must be text, a number, true or false.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("It must be finite. Give it as text.")
    if isinstance(value, str) and (len(value) > 100_000 or re.search("[\0\ud800-\udfff]", value)):
        raise ValueError("It must be valid text of at most 100,000 characters, with no NUL.")
    return value


def _snapshot(value: object, validate: Callable[[object], Any]) -> Any:
    if isinstance(value, bool) or (isinstance(value, str) and SNAPSHOT_ID.fullmatch(value)):
        return value
    raise ValueError("It must be true, false, or the snapshot of an earlier run.")


def _ranks(value: object, validate: Callable[[object], Any]) -> Any:
    try:
        return validate(value)
    except ValueError:
        raise ValueError(f"It must be a whole number from 1 to {MAX_RANKS:,}, or 'all'.") from None


Ranks = Annotated[
    Annotated[Whole, Field(ge=1, le=MAX_RANKS)] | Literal["all"], WrapValidator(_ranks)
]
Param = bool | int | float | str
#: A number, or "nan", "inf" or "-inf".
Metric = int | float | str


class RunRequest(Request):
    """One run to stage. Give `command` or `file`. A field that is null counts as left out."""

    #: The program and its arguments. No shell reads them. `python` is the cluster's.
    command: Annotated[list[Argument], Field(min_length=1, max_length=4096)] | None = None
    #: A .py, .sh or .ipynb, relative to Jupyter's root. A notebook is executed into a copy.
    file: Verbatim | None = None
    #: Relative to Jupyter's root. Default: that root, or the folder of `file`.
    cwd: Verbatim | None = None
    env: Annotated[dict[VariableName, Argument], Field(max_length=MAX_ITEMS)] | None = None
    #: What it holds of one worker's resources while it runs, such as {"GPU": 1, "MEM": 50e9}.
    resources: Resources | None = None
    #: Where it runs. Default: the main pool, unless only another has its resources.
    pool: PoolName | None = None
    #: The only devices that it sees, counted from 0 within its job's own. They reserve nothing.
    gpus: Annotated[list[Annotated[Whole, Field(ge=0, le=127)]], Field(max_length=128)] | None = (
        None
    )
    #: Run it as torchrun would, in so many processes or "all": one a GPU, or else one a core.
    ranks: Ranks | None = None
    #: How often it starts again after it has failed or was cut off. Default: never.
    retries: Annotated[Whole, Field(ge=0, le=100)] | None = None
    #: What sets it apart from other trials. A notebook gets them, and a command is left as it is.
    params: (
        Annotated[dict[Line, Annotated[Param, WrapValidator(_param)]], Field(max_length=MAX_ITEMS)]
        | None
    ) = None
    #: The params whose text a notebook gets as a Python value, such as "None" or "(16, 16)".
    literals: Annotated[list[Line], Field(max_length=MAX_ITEMS)] | None = None
    #: True runs the code as it is now, from a copy. An earlier run's `snapshot` uses that copy.
    snapshot: Annotated[bool | str, WrapValidator(_snapshot)] | None = None
    #: Start it again on the next job when its own ends.
    resume: StrictBool | None = None
    #: For lists and the dashboard. Default: made from the command or the file.
    name: Annotated[Line, Field(max_length=200)] | None = None

    @model_validator(mode="after")
    def _one_thing_to_run(self) -> RunRequest:
        if (self.command is None) == (self.file is None):
            raise ValueError("Give either a command, as a list of words, or a file.")
        if self.command and not self.command[0]:
            raise ValueError("The command's first word is empty. It must name a program.")
        if self.file is not None and not self.file.endswith(FILE_SUFFIXES):
            raise ValueError("The file must end in .py, .sh or .ipynb. Else, give a command.")
        return self

    @model_validator(mode="after")
    def _fit_for_ranks(self) -> RunRequest:
        program = self.file or (self.command or [""])[0]
        if self.ranks and self.gpus:
            raise ValueError("Give either ranks or gpus: each rank gets a GPU by itself.")
        if self.ranks and program.endswith(".ipynb"):
            raise ValueError("A notebook runs in one process. Give ranks to a script.")
        if self.ranks and program.rpartition("/")[2] == "torchrun":
            raise ValueError("Ranks take the place of torchrun. Begin the command with python.")
        return self

    @model_validator(mode="after")
    def _literals_are_python(self) -> RunRequest:
        for name in self.literals or ():
            if not isinstance(text := (self.params or {}).get(name), str):
                raise ValueError(f"literals names {name[:80]!r}, which is no param with text.")
            literal(text)
        return self


class SweepRequest(Request):
    """A file to run once for each combination of some values, as `dask offload run` takes them."""

    file: Verbatim
    #: For a script, split as a shell would. Each {NAME} is filled in.
    arguments: Verbatim | None = None
    #: Each as after `--set`, such as "lr=[0.1,0.01]".
    sets: Annotated[list[Verbatim], Field(max_length=MAX_ITEMS)] | None = None
    #: Draw this many at random. Default: every combination.
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] | None = None
    resources: Resources | None = None
    pool: PoolName | None = None
    ranks: Ranks | None = None
    snapshot: StrictBool | None = None
    resume: StrictBool | None = None


class Selection(Request):
    """Some of a cluster's runs. Give `ids` or `sweep`."""

    #: Those that name no run are passed over.
    ids: Annotated[list[Line], Field(max_length=10 * MAX_RUNS_AT_ONCE)] | None = None
    sweep: Line | None = None

    @model_validator(mode="after")
    def _one_way_to_choose(self) -> Selection:
        if (self.ids is None) == (self.sweep is None):
            raise ValueError("Give either the ids of runs, or a sweep.")
        return self


class ChangedRuns(Answer):
    """What has come of stopping or deleting a selection."""

    done: list[str]  # ids, oldest first
    running: list[str]  # told to stop, but not ended yet, and so not deleted: ask again


class SweepSize(Answer):
    """What a sweep would stage."""

    runs: int


class Run(Answer):
    """A run as the API shows it.

    Its fields from `command` to `name`, sent back as they are, stage it again.
    """

    id: str  # counts up from "1" in each cluster, and is never used twice
    command: list[str] | None  # None where `file` is given
    file: str | None
    cwd: str  # absolute
    env: dict[str, str]
    resources: dict[str, float]
    pool: str = MAIN
    gpus: list[int]
    ranks: int | Literal["all"] | None = None
    retries: int
    params: dict[str, Param] = Field({})
    literals: list[str] = Field([])
    snapshot: str | None = None  # the id of the copy of its code
    resume: bool = False
    name: str
    sweep: str | None = None  # the id of the first of the runs that were staged together
    state: RunState  # `failed` after an exit code but 0, or a cut-off; `stopped` only by Stop
    message: str  # one sentence: why it waits, where it runs, or how it ended
    cut_off: bool = False  # it failed because its job, worker or cluster ended under it
    exit_code: int | None = None  # 128 + n after signal n; None until it ends, or if unknown
    world_size: int | None = None  # how many ranks have a log, once it has started
    failed_rank: int | None = None  # the first to fail, whose `exit_code` that is
    job: str | None = None
    attempts: int = 0  # how often it has started
    staged: datetime
    started: datetime | None = None  # of the latest attempt, as are `job` and `ended`
    ended: datetime | None = None
    seconds: float = 0  # that its attempts have taken, without one that is running
    log_path: str  # of the file that holds its output, or rank 0's, once it has started
    output: str | None = None  # the path of a notebook's executed copy, once it has started
    output_in_jupyter: str | None = None  # that path from Jupyter's root, if Jupyter can open it
    metrics: dict[str, Metric] = Field({})  # the last value of each name in its output
    unread: bool = False  # `metrics` is empty since its log is still being read: ask again
    warnings: list[str] = Field([])  # until it has ended: what may keep it from going on as meant


class RunCounts(BaseModel):
    """How many of a cluster's runs are in each state."""

    staged: int = 0
    running: int = 0
    completed: int = 0
    failed: int = 0
    stopped: int = 0


class RunPage(Answer):
    """One page of a cluster's runs: the answer to `GET runs`."""

    runs: list[Run]  # newest first: `limit` of them, DEFAULT_PAGE unless given, MAX_PAGE at most
    total: int  # of all that match `state` and `sweep`
    sweeps: dict[str, RunCounts] = Field({})  # those of these runs, each counted whole


class Curve(Answer):
    """One metric over a run, thinned."""

    by: Literal["step", "epoch", "count"]  # the last counts its values from 1
    x: list[float]
    y: list[Metric]


class RunMetrics(Answer):
    """The answer to `GET runs/{id}/metrics`."""

    series: dict[str, Curve]
    unread: bool  # they end early since the log is still being read: ask again


class Column(Answer):
    """A column of a comparison."""

    name: str  # its heading, and its key in each row
    kind: Literal["run", "param", "metric"]
    key: str  # the name of the run's field, param or metric


class Comparison(Answer):
    """A cluster's runs side by side: the answer to `GET compare`."""

    columns: list[Column]
    rows: list[dict[str, Param]]  # each lacks the columns in which it has no value
    sweeps: dict[str, list[str]] = Field({})  # the ids of each one's runs
    unread: int  # runs that lack their metrics since their logs are still being read: ask again


class StartOptions(Request):
    """The optional body of `POST start`."""

    #: Of this start's scheduler and workers. A cluster that is up already keeps its level.
    log_level: LogLevel | None = None
    #: Hold staged runs until those that are running now have ended.
    wait_for_running: bool = False

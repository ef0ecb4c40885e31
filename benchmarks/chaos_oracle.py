"""The chaos run's oracle: a plain run of the same steps, and what may excuse a difference.

A cell that was cut short may or may not have taken its last step. So there can be several plain
runs, until a later read tells them apart.
"""

import collections
import copy
import math
import re
import time
import types
from dataclasses import dataclass

from chaos_cells import NAMES, STATUS, WAIT, Place, names_in

CRASH_SECONDS = 6  # from a kill or scancel until the job is dead, with Slurm's KillWait
ENDING_SECONDS = 15  # from Stop or Release until it is
PAUSE_SECONDS = 15  # a remote kernel that has had no cell for so long has saved everything
SYNC_SECONDS = 0.25  # a save may reach the disk just after the next cell has begun
SAVE_SECONDS = 0.5  # far more than one of these saves takes
SIGNAL_SECONDS = 0.05

_CUT_SHORT = ("interrupted", "ended with their job", "ended at the walltime")
_NAMED_LOSS = re.compile(r"(\w+), from cell \[\d+\], was lost")
_LISTED_LOSS = re.compile(r"Lost with [^:]*: ([^.]*)")
_NOT_RUN = re.compile(r"has failed, so this cell has not run|has not run, since cell")
_NO_ROOM = re.compile(r"Not brought: \w+, since the store had no room")
_UNDEFINED = re.compile(r"NameError: name '(\w+)' is not defined")


class Fault(Exception):
    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass
class Blow:
    """Something that was done to a job, or to every job of a cluster."""

    cluster: str
    job: str | None
    start: float
    end: float
    is_crash: bool

    def hits(self, cluster, job):
        return self.cluster == cluster and (self.job is None or job in (None, self.job))


class History:
    """What has been done to the site, for the oracles of all its notebooks."""

    def __init__(self, short_of_time):
        self.short_of_time = short_of_time  # the place whose jobs reach their walltime
        self.blows = []

    def strike(self, cluster, job=None, *, is_crash, since=None):
        end = time.time() + (CRASH_SECONDS if is_crash else ENDING_SECONDS)
        self.blows.append(Blow(cluster, job, since or time.time(), end, is_crash))

    def between(self, start, end, cluster, job=None):
        return [
            blow
            for blow in self.blows
            if start < blow.end and blow.start < end and blow.hits(cluster, job)
        ]


@dataclass
class OnlyCopy:
    """The remote kernel that last changed a value which the notebook lacks."""

    place: Place
    job: str
    pid: int
    changed: float
    saved: float  # the time by which it must be in the store, or packed at home


class Value(list):
    """A variable of the plain run. A number stands for its array."""

    is_large = is_locked = False
    remote = None


class PlainRun:
    def __init__(self):
        self.names = {"log": []}

    def values(self):
        return [value for value in self.names.values() if isinstance(value, Value)]

    def state(self):
        """Equal for two runs that no cell could tell apart, and that may lose the same."""
        order = [id(self.names.get(name)) for name in NAMES]
        values = [self.names.get(name) for name in NAMES]
        remotes = [getattr(value, "remote", None) for value in values]
        return repr([self.names["log"], values, remotes, [order.index(each) for each in order]])

    def take(self, step, cell):
        """Returns what the step reads, and raises what it raises."""
        made = []

        def make(number, size, locked=False):
            made.append(value := Value([number, [], self.names["log"]]))
            value.is_large, value.is_locked = size == "large", locked
            return value

        def see(value):
            return [value[0], value[0], list(value[1]), value[2][-3:]]

        clock = types.SimpleNamespace(sleep=lambda _: None)
        tools = {"make": make, "see": see, "time": clock, "SMALL": "small", "LARGE": "large"}
        named = [self.names[name] for name in names_in(step.code) if name in self.names]
        read = names_in("" if step.code.startswith("del ") else step.code.split(" = ")[-1])
        for value in (self.names[name] for name in read if name in self.names):
            if value.remote and value.remote.place != cell.place and not value.is_locked:
                value.remote = None  # it has come home
        if step.is_read:
            return eval(step.code, tools, self.names)
        exec(step.code, tools, self.names)
        changed = [value for value in named if value.remote and value.remote.place == cell.place]
        if "[0] +=" in step.code:  # a large change stays, also to a variable of the notebook's
            changed += [value for value in named if value.is_large]
        if cell.place:
            start = cell.starts[-1]
            for value in changed + [each for each in made if each.is_large or each.is_locked]:
                saved = cell.ended + PAUSE_SECONDS
                value.remote = OnlyCopy(cell.place, start.job, start.pid, cell.began, saved)
        return None


class Oracle:
    """For one notebook. `judge` takes each cell once it has ended, and raises Fault."""

    def __init__(self, history):
        self._history = history
        self._runs = [PlainRun()]
        self._budgets = collections.defaultdict(lambda: 2.0)  # by remote kernel
        self._out_of_reach = {}  # by name: the last change of a value whose loss is known
        self._listed = []  # as remote, by the last status. A plain run knows which may be
        self.interrupts = []
        self._background_until, self._failures = 0, 0  # of those, the ones still to be raised

    @property
    def usable(self):
        names = self._runs[0].names
        return {
            name
            for name in names.keys() & NAMES
            if not (names[name].remote and names[name].remote == self._out_of_reach.get(name))
        }

    def describe(self):
        return [
            {name: (value[:2], value.remote) for name, value in run.names.items() if name in NAMES}
            for run in self._runs
        ]

    def judge(self, cell):
        """Returns how the cell ended, in words for the tally."""
        self._expect_saves(cell)
        text = f"{cell.output}\n{cell.error}"
        lost = _NAMED_LOSS.findall(text) + names_in(" ".join(_LISTED_LOSS.findall(text)))
        for name in lost:
            self._judge_loss(name, cell)
        if _NOT_RUN.search(cell.output):
            return self._judge_not_run(cell)
        if cell.background:
            if cell.is_whole and cell.error == "KeyboardInterrupt: " and self._is_hit(cell):
                cell.error = None  # it was sent, and the interrupt only stopped a Run All
            self._background_until = max(self._background_until, cell.ended)
            self._failures += bool(cell.error and cell.display)
        if cell.command:
            return self._judge_command(cell)
        before, self._runs = self._runs, self._follow(cell)
        ending = self._judge_ending(cell)
        if ending in _CUT_SHORT and cell.notes:
            self._runs += self._one_step_further(cell)
            if self._may_have_no_effect(cell):
                self._runs += before
        self._runs = list({run.state(): run for run in self._runs}.values())
        if ending in _CUT_SHORT:
            moment = "in" if self._next_step(cell) else "after" if cell.notes else "before"
            return f"{ending}, {moment} their code"
        return ending

    def _judge_not_run(self, cell):
        """A background cell's error is raised once, and cells behind it in the queue never run."""
        if cell.notes or not self._failures:
            raise Fault("unexplained errors", f"it ran, or none has failed: {cell.output}")
        self._failures -= not cell.display
        return "not run, behind one that failed"

    def take_over(self, cell):
        """The kernel has been killed under that cell. Returns the names that must be kept.

        None where a fault, a crash or a full store may have cost some. The plain runs keep those.
        """
        blows = self._blows_under(cell)
        if any(blow.is_crash for blow in blows) or _NO_ROOM.search(cell.output):
            return None
        self._runs = self._follow(cell)
        if not cell.is_whole:
            may_fail = any(self._try_next_step(run, cell)[1] for run in self._runs)
            is_short = cell.place == self._history.short_of_time
            if not (blows or may_fail or is_short or self._out_of_reach or self._has_locked()):
                raise Fault("wrong results", "the background cell did not run to its end")
            return None
        changed = {n for step in cell.steps for n in names_in(step.code.split(" = ")[0])}

        def is_kept(name, value):
            is_there = name in self._listed and value.remote and value.remote.place == cell.place
            is_sure = name in changed or (is_there and not self._may_be_lost(value, cell.ended))
            return is_sure and not value.is_locked

        names = set(NAMES)
        for run in self._runs:
            names &= {n for n in run.names.keys() & NAMES if is_kept(n, run.names[n])}
        for run in self._runs:
            run.names = {name: run.names[name] for name in ("log", *names)}
            for remote in filter(None, (value.remote for value in run.values())):
                remote.saved = -math.inf
        self._out_of_reach, self._failures = {}, 0
        return names

    def _has_locked(self):
        return any(value.is_locked for value in self._values())

    def _values(self):
        return [value for run in self._runs for value in run.values()]

    def _keep(self, condition, kind, detail):
        if not (runs := [run for run in self._runs if condition(run)]):
            raise Fault(kind, detail)
        self._runs = runs

    def _was_stopped_by_user(self, cell):
        """An interrupt that lands in IPython's own code may leave no error to show."""
        if cell.error and not cell.error.startswith("KeyboardInterrupt"):
            return False
        is_sent = cell.display is not None  # to the background, where no interrupt reaches
        return self._is_hit(cell) and not (is_sent and cell.notes)

    def _is_hit(self, cell):
        return any(cell.began - SIGNAL_SECONDS < at < cell.ended for at in self.interrupts)

    def _blows_under(self, cell):
        job = cell.starts[0].job if cell.starts and not cell.again else None
        return self._history.between(cell.began, cell.ended, cell.place.cluster, job)

    def _expect_saves(self, cell):
        """A cell begins only once its remote kernel has saved, while that is within the budget.

        The time before a cell's code is charged, as the most that it can have waited for a save.
        """
        for start in cell.starts if cell.place else ():
            self._budgets[start.pid] -= min(start.time - cell.began, SAVE_SECONDS)
            for remote in (value.remote for value in self._values() if value.remote):
                if remote.pid == start.pid and remote.saved > start.time + SYNC_SECONDS:
                    is_due = self._budgets[start.pid] > SAVE_SECONDS
                    remote.saved = (
                        start.time + SYNC_SECONDS if is_due else cell.ended + PAUSE_SECONDS
                    )
            self._budgets[start.pid] += (cell.notes[-1].time - start.time) / 10

    def _may_be_lost(self, value, now):
        if not (value and (remote := value.remote)):
            return False
        span = remote.changed, min(remote.saved, now)
        if value.is_locked:
            return True
        blows = self._history.between(*span, remote.place.cluster, remote.job)
        return any(blow.is_crash for blow in blows)

    def _judge_loss(self, name, cell):
        self._keep(
            lambda run: self._may_be_lost(run.names.get(name), cell.ended),
            "lost variables",
            f"{name} was lost, though it had to be saved or at home",
        )
        self._out_of_reach[name] = self._runs[0].names[name].remote

    def _follow(self, cell):
        """The plain runs that take the steps which the cell has noted, and read the same."""
        runs, detail = [], None
        for run in copy.deepcopy(self._runs):
            for note in cell.last_attempt[1:]:
                step = cell.steps[note.step - 1]
                try:
                    seen = run.take(step, cell)
                except (NameError, ZeroDivisionError) as error:
                    seen = error
                if seen != note.seen:
                    detail = f"{step.code} gave {note.seen}, and in a plain run {seen!r}"
                    break
            else:
                runs.append(run)
        if not runs:
            raise Fault("wrong results", detail)
        return runs

    def _next_step(self, cell):
        taken = len(cell.last_attempt) - 1
        return cell.steps[taken] if 0 <= taken < len(cell.steps) else None

    def _try_next_step(self, run, cell):
        """A copy of the run after that step, and what the step raised."""
        run = copy.deepcopy(run)
        try:
            if step := self._next_step(cell):
                run.take(step, cell)
        except (NameError, ZeroDivisionError) as error:
            return run, f"{type(error).__name__}: {error}"
        return run, None

    def _one_step_further(self, cell):
        tries = (self._try_next_step(run, cell) for run in self._runs)
        return [run for run, error in tries if not error]

    def _may_have_no_effect(self, cell):
        """Stop, Release, the walltime and an interrupt must keep what a cell has done."""
        if not cell.place:
            return False
        if cell.again and (self._blows_under(cell) or cell.place == self._history.short_of_time):
            return True
        return any(blow.is_crash for blow in self._blows_under(cell))

    def _judge_ending(self, cell):
        error = cell.error or ""
        if not error and cell.is_whole and "done\n" in cell.output:
            return "right"
        if self._was_stopped_by_user(cell):
            return "interrupted"
        if not error:
            raise Fault("wrong results", "the cell gave no error, and did not run to its end")
        if cell.refusal and cell.refusal in error and len(cell.notes) <= 1:
            return "refused"
        if _UNDEFINED.match(error) or error.startswith("ZeroDivisionError"):
            self._keep(
                lambda run: self._try_next_step(run, cell)[1] == error,
                "bare NameErrors" if error.startswith("NameError") else "wrong results",
                f"a plain run does not raise {error}",
            )
            return "failed as in a plain run"
        is_ours = error.startswith("OffloadError")
        if is_ours or error.startswith("NameError"):
            is_before_code = not is_ours or not cell.notes
            used = {*names_in(cell.source)} & {*names_in(error)}
            if is_before_code and used & {*_NAMED_LOSS.findall(error)}:
                return "named a lost variable"
            if is_before_code and "cannot be pickled" in error and self._any_is_locked(used):
                return "named a variable that cannot travel"
        if is_ours and cell.place == self._history.short_of_time and "walltime" in error:
            return "ended at the walltime"
        if is_ours and cell.place and ("gave up" in error or self._blows_under(cell)):
            return "ended with their job"
        raise Fault("unexplained errors", error)

    def _any_is_locked(self, names):
        values = (run.names.get(name) for run in self._runs for name in names)
        return any(value and value.is_locked for value in values)

    def _judge_command(self, cell):
        if self._was_stopped_by_user(cell):
            return "interrupted"
        if cell.began < self._background_until and cell.command != WAIT:
            if cell.error and "runs in the background" not in cell.error:
                raise Fault("unexplained errors", cell.error)
            return "beside one in the background"
        if cell.command == STATUS and not cell.error:
            self._judge_status(cell)
        elif cell.error:
            is_refusal = cell.error.startswith("OffloadError") and "--force" not in cell.command
            if not (is_refusal and self._may_be_unsaved(names_in(cell.error), cell)):
                raise Fault("unexplained errors", cell.error)
            return "refused"
        return "right"

    def _may_be_unsaved(self, names, cell):
        values = (run.names.get(name) for run in self._runs for name in names)
        return any(self._may_be_lost(value, cell.ended) for value in values)

    def _judge_status(self, cell):
        rows = [line for line in cell.output.splitlines() if line.startswith(NAMES)]
        listed = self._listed = [row.split()[0] for row in rows]
        found = sorted(listed + names_in(cell.output.partition("here:")[2]))
        self._keep(
            lambda run: found == sorted(run.names.keys() & NAMES),
            "wrong names",
            f"the notebook and its status have {found}",
        )
        for name, row in zip(listed, rows, strict=True):
            if row.endswith(" lost"):
                self._judge_loss(name, cell)
            elif row.endswith(("in the store", "in this notebook's memory")):
                for remote in filter(None, (run.names[name].remote for run in self._runs)):
                    remote.saved = -math.inf

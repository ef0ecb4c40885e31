"""The cells of the chaos run, as a user might write them.

A cell is a few steps of one line each. After each it appends a line to a file. That is its side
effect, and it tells the oracle how far the cell got, where it ran and what it read.
"""

import itertools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

NAMES = tuple(f"v{number}" for number in range(6))

# A variable is an array, a list of its own, and the notebook's `log`. A LARGE one stays remote.
FIRST_CELL = """%load_ext dask_offload
%config Offload.home_limit = "64 KiB"
import json, os, threading, time
import numpy as np

SMALL, LARGE = 8, 2**15
log = []

def held_lock():
    (lock := threading.Lock()).acquire()
    return lock

guard = held_lock()

class Unloadable:
    def __reduce__(self):
        return int, ("x",)

unloadable = Unloadable()

def make(number, size, locked=False):
    return [np.full(size, number), [], log, held_lock() if locked else None]

def see(value):
    return [int(value[0].min()), int(value[0].max()), list(value[1]), value[2][-3:]]

def note(cell, step, seen=None):
    job = os.environ.get("DASK_OFFLOAD_JOB") or os.environ.get("SLURM_JOB_ID")
    with open({trace!r}, "a") as file:
        file.write(json.dumps([cell, step, time.time(), job, os.getpid(), seen]) + "\\n")
"""
# A bare `dir()` would bring every variable home first.
STATUS = "%offload status\nprint('here:', *dir(__import__('sys').modules[__name__]))"
WAIT = "%offload wait"


class Place(NamedTuple):
    cluster: str
    pool: str

    def __str__(self):
        return f"{self.cluster} --pool {self.pool}"


class Note(NamedTuple):
    """One line of the file. Step 0 says that the cell has begun."""

    cell: int
    step: int
    time: float
    job: str | None
    pid: int
    seen: list | None


class Step(NamedTuple):
    code: str
    seconds: float = 0

    @property
    def is_read(self):
        return self.code.startswith(("see(", "log["))


@dataclass
class Cell:
    """What is sent, and then what came of it. A `command` is a whole cell, with no steps."""

    number: int
    place: Place | None = None
    steps: list[Step] = field(default_factory=list)
    command: str | None = None
    again: bool = False
    background: bool = False
    refusal: str | None = None  # a word that its error must have

    began: float | None = None
    ended: float | None = None
    output: str = ""
    error: str | None = None  # such as "NameError: ..."
    traceback: str = ""
    notes: list[Note] = field(default_factory=list)
    display: str | None = None  # the id of the line that a cell has while it is in the background

    @property
    def source(self):
        if self.command:
            return self.command
        flags = " --again" * self.again + " --background" * self.background
        lines = [f"%%offload {self.place}{flags}"] if self.place else []
        lines.append(f"note({self.number}, 0)")
        for index, step in enumerate(self.steps, 1):
            lines.append(
                f"note({self.number}, {index}, {step.code})"
                if step.is_read
                else f"{step.code}; note({self.number}, {index})"
            )
        return "\n".join([*lines, "print('done')"])

    @property
    def seconds(self):
        return sum(step.seconds for step in self.steps)

    @property
    def starts(self):
        return [note for note in self.notes if note.step == 0]

    @property
    def is_whole(self):
        return len(self.last_attempt) == len(self.steps) + 1

    @property
    def last_attempt(self):
        return self.notes[self.notes.index(self.starts[-1]) :] if self.starts else []


def names_in(text):
    return [name for name in re.findall(r"\w+", text) if name in NAMES]


def sleep(seconds):
    return Step(f"time.sleep({seconds})", seconds)


class Author:
    """Writes one notebook's cells. `names` is its guess at the variables that can be used."""

    def __init__(self):
        self.names = set()
        self._numbers = itertools.count(1)

    def cell(self, place=None, steps=(), **fields):
        return Cell(next(self._numbers), place, list(steps), **fields)

    def work(self, chance, place, *, seconds=0, again=False):
        steps = [self._step(chance, place) for _ in range(chance.randint(1, 3))]
        if seconds:
            steps.insert(chance.randint(0, len(steps)), sleep(seconds))
        return self.cell(place, steps, again=again)

    def _step(self, chance, place):
        number, target = chance.randrange(1, 1000), chance.choice(NAMES)
        kinds = {"make": 5, "add": 3, "append": 2, "log": 1, "alias": 2, "read": 3, "delete": 1}
        (kind,) = chance.choices(list(kinds), list(kinds.values()))
        if kind == "make" or not self.names:
            self.names.add(target)
            size = "LARGE" if chance.random() < 0.75 else "SMALL"
            locked = ", locked=True" * (place is not None and chance.random() < 0.03)
            return Step(f"{target} = make({number}, {size}{locked})")
        name = chance.choice(sorted(self.names))
        if kind == "alias":
            self.names.add(target)
        elif kind == "delete":
            self.names.remove(name)
        return Step(
            {
                "add": f"{name}[0] += {number}",
                "append": f"{name}[1].append({number})",
                "log": f"{name}[2].append({number})",
                "alias": f"{target} = {name}",
                "read": f"see({name})",
                "delete": f"del {name}",
            }[kind]
        )

    def check(self, chance, place):
        """It reads only some, so that others stay where they are. One may be lost or deleted."""
        names = chance.sample(sorted(self.names), min(len(self.names), 3 if place else 1))
        if chance.random() < 0.2:
            names.append(chance.choice(NAMES))
        return self.cell(place, [Step("log[-3:]"), *(Step(f"see({name})") for name in names)])

    def audit(self):
        """A cell for each variable, since an error would hide the next."""
        return [self.cell(None, [Step(f"see({name})")]) for name in NAMES]

    def wait(self):
        return self.cell(command=WAIT)

    def night(self, chance, place):
        """In the background. Each variable that it names leads to `log`, so it changes them all."""
        cell = self.work(chance, place, seconds=chance.choice([0.3, 4]))
        cell.steps.insert(0, Step(f"log.append({cell.number})"))
        cell.background = True
        return cell

    def status(self):
        return self.cell(command=STATUS)

    def restart(self, place, *, force):
        return self.cell(command=f"%offload restart {place}" + " --force" * force)

    def refused(self, chance, place, code, refusal):
        cell = self.work(chance, place)
        cell.steps.insert(0, Step(code))
        cell.refusal = refusal
        return cell

    def mistaken(self, chance, place):
        """It fails part of the way, as it would in a plain run."""
        cell = self.work(chance, place)
        mistake = Step(chance.choice(["prnit(1)", "1 / 0"]))
        cell.steps.insert(chance.randint(0, len(cell.steps)), mistake)
        return cell

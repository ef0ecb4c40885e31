"""A job's one state, and what changes it. Pure. Runs in the scheduler."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto


class State(Enum):
    """Where a job is in its life."""

    SERVING = auto()  # it takes any work
    DRAINING = auto()  # the server does not want it, but may again
    RELEASED = auto()  # nor does the user, so only work with nowhere else to go brings it back
    RETIRING = auto()  # it has too little time left for a task or a run, and never serves again
    LAST_CELLS = auto()  # it is retiring, but a cell needs what it holds
    ENDING = auto()  # it saves what it can, and goes with its running tasks and its holds
    GIVEN_BACK = auto()  # we have ended it
    LOST = auto()  # something else has


class Event(Enum):
    """What can happen to a job."""

    DRAIN = auto()
    RESUME = auto()
    RELEASE = auto()  # the user gives back the idle jobs
    RETIRE = auto()  # a task has raised Requeue, or the next run would be cut off
    FORCE = auto()  # the user gives back this job
    EXPIRE = auto()  # its hold has lasted for as long as one may
    EMPTIED = auto()
    LEFT = auto()


DRAINS = frozenset({State.DRAINING, State.RELEASED, State.RETIRING, State.ENDING})
RETIRED = frozenset({State.RETIRING, State.LAST_CELLS, State.ENDING})
GONE = frozenset({State.GIVEN_BACK, State.LOST})

_ENDINGS = {Event.EMPTIED: State.GIVEN_BACK, Event.LEFT: State.LOST}
_ALWAYS = {Event.RETIRE: State.RETIRING, Event.FORCE: State.ENDING, **_ENDINGS}
_IN_A_DRAIN = {Event.EXPIRE: State.ENDING, **_ALWAYS}

_TRANSITIONS: dict[State, dict[Event, State]] = {
    State.SERVING: {Event.DRAIN: State.DRAINING, Event.RELEASE: State.RELEASED, **_ALWAYS},
    State.DRAINING: {Event.RESUME: State.SERVING, Event.RELEASE: State.RELEASED, **_IN_A_DRAIN},
    State.RELEASED: {Event.RESUME: State.SERVING, **_IN_A_DRAIN},
    State.RETIRING: {Event.RESUME: State.LAST_CELLS, **_IN_A_DRAIN},
    State.LAST_CELLS: {Event.DRAIN: State.RETIRING, Event.RELEASE: State.RETIRING, **_ALWAYS},
    State.ENDING: _ENDINGS,
    State.GIVEN_BACK: {},
    State.LOST: {},
}


def after(state: State, event: Event) -> State:
    """An event that has no entry changes nothing."""
    return _TRANSITIONS[state].get(event, state)


@dataclass(frozen=True)
class Hold:
    """A job has the only copy of something, or a process that would end with it."""

    why: str  # in words for the card
    since: float | None = None  # when it became all that keeps the job


@dataclass(frozen=True)
class Situation:
    """What a job's next step depends on, beside its state."""

    is_unwanted: bool = False  # by the server
    has_cell: bool = False  # one waits that can run nowhere else
    has_demand: bool = False  # in its pool
    has_peer: bool = False  # some worker of its pool takes work
    kernels_work: bool = False  # a cell, or a process that one has started
    hold: Hold | None = None
    longest_hold: float | None = None  # in seconds


def decide(state: State, seen: Situation, now: float) -> Event | None:
    """What to do next with a job, if anything."""
    is_retired = state in RETIRED
    is_last = not (is_retired or seen.has_peer)
    if state is State.RELEASED:
        is_wanted = seen.has_demand and is_last
    else:
        is_wanted = not (seen.is_unwanted or is_retired)
    if is_wanted or (seen.has_cell and (seen.hold or is_last)):
        event = Event.RESUME
    elif _has_expired(seen, now):
        event = Event.EXPIRE
    elif seen.has_cell:
        return None
    else:
        event = Event.DRAIN
    return event if after(state, event) is not state else None


def _has_expired(seen: Situation, now: float) -> bool:
    since = seen.hold.since if seen.hold else None
    if since is None or seen.longest_hold is None or seen.kernels_work:
        return False
    return now > since + seen.longest_hold

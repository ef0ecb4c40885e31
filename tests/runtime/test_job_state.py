"""A job's state: when it drains, when it goes back to work, and when a hold ends."""

import itertools

import pytest

from dask_offload.runtime.jobs.state import (
    GONE,
    RETIRED,
    Event,
    Hold,
    Situation,
    State,
    after,
    decide,
)

NOW = 10_000
FACTS = {
    "unwanted": {"is_unwanted": True},
    "cell": {"has_cell": True, "has_demand": True},
    "demand": {"has_demand": True},
    "peer": {"has_peer": True},
    "process": {"kernels_work": True},
    "hold": {"hold": Hold("big cannot be saved", NOW - 60)},
    "old-hold": {"hold": Hold("big cannot be saved", NOW - 3601)},
    "hold-behind-a-task": {"hold": Hold("big cannot be saved")},
    "never-stops": {"longest_hold": None},
}


def situation(facts):
    fields = {"longest_hold": 3600}
    for fact in facts:
        fields |= FACTS[fact]
    return Situation(**fields)


def step(state, seen):
    event = decide(state, seen, NOW)
    return after(state, event) if event else state


@pytest.mark.parametrize(
    ("state", "facts", "expected"),
    [
        ("SERVING", "", "SERVING"),
        ("SERVING", "unwanted", "DRAINING"),
        ("SERVING", "unwanted cell peer", "SERVING"),
        ("DRAINING", "", "SERVING"),
        ("DRAINING", "unwanted hold", "DRAINING"),
        ("DRAINING", "unwanted cell", "SERVING"),
        ("DRAINING", "unwanted cell peer", "DRAINING"),
        ("DRAINING", "unwanted cell peer hold", "SERVING"),
        ("DRAINING", "unwanted old-hold", "ENDING"),
        ("DRAINING", "unwanted old-hold cell", "SERVING"),
        ("DRAINING", "unwanted old-hold process", "DRAINING"),
        ("DRAINING", "unwanted old-hold never-stops", "DRAINING"),
        ("DRAINING", "unwanted hold-behind-a-task", "DRAINING"),
        ("DRAINING", "old-hold", "SERVING"),
        ("RELEASED", "", "RELEASED"),
        ("RELEASED", "demand", "SERVING"),
        ("RELEASED", "demand peer", "RELEASED"),
        ("RELEASED", "old-hold", "ENDING"),
        ("RETIRING", "demand", "RETIRING"),
        ("RETIRING", "cell", "RETIRING"),
        ("RETIRING", "cell hold", "LAST_CELLS"),
        ("RETIRING", "cell hold-behind-a-task", "LAST_CELLS"),
        ("RETIRING", "old-hold", "ENDING"),
        ("LAST_CELLS", "cell", "LAST_CELLS"),
        ("LAST_CELLS", "demand", "RETIRING"),
        ("ENDING", "cell hold", "ENDING"),
        ("LOST", "unwanted", "LOST"),
    ],
)
def test_the_next_state(state, facts, expected):
    assert step(State[state], situation(facts.split())) is State[expected]


def test_only_a_hold_that_has_run_out_ends_a_job_unasked():
    for facts in itertools.combinations(FACTS.keys() - {"old-hold"}, 3):
        for state in set(State) - {State.ENDING}:
            assert step(state, situation(facts)) is not State.ENDING


def test_no_event_brings_back_a_job_that_has_retired_or_gone():
    for event in Event:
        assert {after(state, event) for state in RETIRED} <= RETIRED | GONE
        assert all(after(state, event) is state for state in GONE)

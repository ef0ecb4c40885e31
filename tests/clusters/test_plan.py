"""The plan's rules, as a table."""

import pytest

from dask_offload.manager.plan import plan
from dask_offload.manager.record import JobRecord
from dask_offload.model.spec import Adaptive, Fixed
from dask_offload.runtime.protocol.server import JobReport, Report
from support.records import new_record

NOW = 10_000.0

JOBS = {
    "queued": ({}, None),
    "young": ({"submitted": NOW - 5}, None),
    "starting": ({"phase": "running"}, None),
    "joined": ({"phase": "running"}, {"node": "n1"}),
    "idle": ({"phase": "running"}, {"workers": 1}),
    "busy": ({"phase": "running"}, {"workers": 1, "tasks": 1}),
    "holding": ({"phase": "running"}, {"workers": 1, "bytes": 9}),
    "draining": ({"phase": "running"}, {"workers": 1, "tasks": 1, "draining": True}),
    "expiring": ({"phase": "running", "expiring": True}, {"workers": 1, "tasks": 1}),
    "spent": ({"phase": "running", "expiring": True}, {"workers": 1, "spent": True}),
    "closing": ({"phase": "closing"}, None),
    "lingering": ({"phase": "running"}, {"left": NOW - 60}),
    "cancelled": ({"dismissed": True, "cancelled": True}, None),
}


def planned(scaling, jobs, demand=0, recent=0, state="running", **start):
    record = new_record(scaling, state=state, **start)
    record.start.report = Report(address="", demand=demand, recent_demand=recent)
    for name in jobs.split():
        fields, seen = JOBS[name]
        record.start.jobs.append(JobRecord(id=name, **{"submitted": 0, **fields}))
        if seen:
            record.start.report.jobs[name] = JobReport(**seen)
    actions = plan(record, NOW)
    words = [f"submit {actions.submit}"] if actions.submit else []
    words += [f"drain {job}" for job in actions.drain] + [f"cancel {job}" for job in actions.cancel]
    return ", ".join(words)


UP_TO_3 = Adaptive(maximum=3)


@pytest.mark.parametrize(
    ("scaling", "jobs", "situation", "expected"),
    [
        (Fixed(jobs=3), "queued", {}, "submit 2"),
        (Fixed(jobs=1), "queued idle", {}, "cancel queued"),
        (Fixed(jobs=1), "starting queued", {}, "cancel queued"),
        (Fixed(jobs=1), "idle joined", {}, "drain joined"),
        (Fixed(jobs=1), "idle busy", {}, "drain idle"),
        (Fixed(jobs=1), "idle holding", {}, "drain idle"),
        (Fixed(jobs=1), "draining idle", {}, "drain draining"),
        (Fixed(jobs=2), "draining idle", {}, ""),
        (Fixed(jobs=1), "cancelled", {}, "submit 1"),
        (Fixed(jobs=1), "closing", {}, ""),
        (Fixed(jobs=1), "lingering", {}, "cancel lingering"),
        (Fixed(jobs=1), "expiring", {}, "submit 1"),
        (Fixed(jobs=1), "expiring queued", {}, ""),
        (Fixed(jobs=1), "expiring starting", {}, ""),
        (Fixed(jobs=1), "expiring idle", {}, "drain expiring"),
        (Fixed(jobs=1), "spent", {}, "submit 1, drain spent"),
        (Fixed(jobs=12), "busy", {"submit_limit": 8}, "submit 7"),
        (Fixed(jobs=2), "", {"stale": "no answer"}, ""),
        (Fixed(jobs=2), "", {"retry": {"unsure_since": NOW}}, ""),
        (Fixed(jobs=2), "", {"retry": {"not_before": NOW + 1}}, ""),
        (Fixed(jobs=2), "", {"retry": {"false_starts": 3}}, ""),
        (Fixed(jobs=2), "busy cancelled", {"state": "stopping"}, "cancel busy"),
        (UP_TO_3, "", {}, ""),
        (UP_TO_3, "", {"demand": 9}, "submit 3"),
        (UP_TO_3, "", {"recent": 2}, ""),
        (UP_TO_3, "queued", {"demand": 1}, ""),
        (UP_TO_3, "idle queued", {"recent": 2}, ""),
        (UP_TO_3, "young", {}, ""),
        (UP_TO_3, "idle queued", {}, "drain idle, cancel queued"),
        (UP_TO_3, "expiring", {"recent": 1}, ""),
        (UP_TO_3, "expiring", {"demand": 1}, "submit 1"),
        (Adaptive(minimum=1, maximum=3), "idle", {}, ""),
    ],
)
def test_plan(scaling, jobs, situation, expected):
    assert planned(scaling, jobs, **situation) == expected

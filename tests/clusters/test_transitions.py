"""Faults of Slurm that take too long, or are too rare, to be staged on the real one."""

from dask_offload.batch.jobs import NewJob, Sighting
from dask_offload.manager import transitions
from dask_offload.manager.plan import Plan, has_given_up, plan
from dask_offload.model.spec import Fixed
from dask_offload.runtime.protocol.server import JobReport, Report
from support.records import new_record


def with_a_working_job():
    record = new_record(Fixed(jobs=1))
    transitions.note_submission(record.start, NewJob("1"), 1)
    transitions.note_report(
        record, Report(address="", jobs={"1": JobReport(workers=1, deadline=1800)}), 5
    )
    return record, record.start.jobs[0]


def look(record, now, sighting=None):
    return transitions.note_listing(record, {"1": sighting} if sighting else {}, now, now)


def test_a_slow_epilog_does_not_turn_the_walltime_into_a_failure():
    record, job = with_a_working_job()
    assert look(record, 1810, Sighting("closing")) == []
    assert look(record, 1850, Sighting("closing")) == [job]
    assert (job.reason, transitions.is_failure(record, job)) == ("TIMEOUT", False)


def test_a_verdict_that_comes_late_is_still_shown():
    record, job = with_a_working_job()
    for now in (100, 140):
        look(record, now, Sighting("closing"))
    look(record, 170, Sighting("ended", "OUT_OF_MEMORY"))
    assert (job.live, job.reason, job.ended) == (False, "OUT_OF_MEMORY", 100)


def test_a_working_job_is_not_given_up_because_a_listing_lacks_it():
    record, job = with_a_working_job()
    assert (look(record, 100), job.live) == ([], True)


def test_a_cluster_that_has_worked_sits_out_refusals_with_ever_longer_pauses():
    record, _ = with_a_working_job()
    pauses = []
    for _ in range(8):
        transitions.note_refusal(record.start, "Slurm refused the job.", 0)
        pauses.append(record.start.retry.not_before)
    assert pauses == [2, 4, 8, 16, 32, 64, 120, 120]
    assert not has_given_up(record.start)


def test_nothing_is_planned_from_a_report_that_may_be_old():
    record, _ = with_a_working_job()
    record.resolved = record.resolved.model_copy(update={"scaling": Fixed(jobs=0)})
    assert plan(record, 10).drain == ["1"]
    transitions.note_adoption(record.start, 10)
    assert plan(record, 10) == Plan()

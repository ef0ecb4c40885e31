"""What an admin does to a job shows on the card, and the cluster acts on it."""

import subprocess
import sys

import distributed
import pytest

import dask_offload
from dask_offload.batch.jobs import NewJob
from dask_offload.batch.slurm.queue import parse_queue
from dask_offload.batch.slurm.system import _sighting
from dask_offload.manager import transitions
from dask_offload.manager.messages import headline
from dask_offload.manager.plan import Plan, plan
from dask_offload.manager.views.job import job_view
from dask_offload.model.runs import RunCounts
from dask_offload.model.spec import Fixed
from dask_offload.runtime.protocol.server import JobReport, Report
from support.jupyter import live, states
from support.records import new_record
from support.waiting import wait_for


class OneJob:
    """A cluster with job 1, which is told what squeue and the scheduler say."""

    def __init__(self, *, working):
        self.record, self.now = new_record(Fixed(jobs=1)), 10
        transitions.note_submission(self.record.start, NewJob("1"), 1)
        if working:
            self.reported()

    def reported(self, **fields):
        seen = JobReport(**{"node": "n", "workers": 1, "deadline": 1810, **fields})
        transitions.note_report(self.record, Report(address="", jobs={"1": seen}), self.now)

    def listed(self, state, reason="None", left="20:00", after=10):
        self.now += after
        (job,) = parse_queue(f"1|tag|{state}|{left}|N/A|n|0|{reason}")
        sightings = {"1": _sighting(job, None, self.now)}
        transitions.note_listing(self.record, sightings, self.now, self.now)
        transitions.note_time(self.record, self.now)
        return self.view

    @property
    def job(self):
        return self.record.start.jobs[0]

    @property
    def view(self):
        return job_view(self.record, self.job, self.now)

    @property
    def plan(self):
        return plan(self.record, self.now)


# Every state in squeue's manual: whether the job has worked, and what is shown.
STATES = {
    "PENDING": (False, "pending", "wait", "not looked at it"),
    "REQUEUED": (False, "pending", "wait", "back in the queue"),
    "REQUEUE_FED": (False, "pending", "wait", "back in the queue"),
    "EXPEDITING": (False, "pending", "wait", "back in the queue"),
    "REQUEUE_HOLD": (False, "pending", "user", "is held"),
    "SPECIAL_EXIT": (False, "pending", "user", "is held"),
    "RESV_DEL_HOLD": (False, "pending", "user", "reservation is gone"),
    "CONFIGURING": (False, "starting", "wait", "being prepared"),
    "RUNNING": (True, "running", "none", "idle"),
    "RESIZING": (True, "running", "none", "idle"),
    "SIGNALING": (True, "running", "none", "idle"),
    "SUSPENDED": (True, "running", "site", "suspended"),
    "STOPPED": (True, "running", "user", "SIGSTOP"),
    "COMPLETING": (True, "draining", "none", "ending"),
    "STAGE_OUT": (True, "draining", "none", "ending"),
    "COMPLETED": (True, "failed", "none", "finished"),
    "CANCELLED": (True, "failed", "none", "cancelled"),
    "FAILED": (True, "failed", "user", "failed"),
    "TIMEOUT": (True, "ended", "none", "walltime of 30 min"),
    "OUT_OF_MEMORY": (True, "failed", "user", "memory"),
    "NODE_FAIL": (True, "failed", "site", "node failed"),
    "PREEMPTED": (True, "failed", "wait", "preempted"),
    "BOOT_FAIL": (False, "failed", "site", "did not boot"),
    "DEADLINE": (False, "failed", "user", "--deadline"),
    "REVOKED": (False, "failed", "none", "federation"),
}


@pytest.mark.parametrize("state", STATES)
def test_each_state_has_its_sentence(state):
    working, shown, attention, words = STATES[state]
    job = OneJob(working=working).listed(state)
    assert (job.state, job.attention) == (shown, attention)
    assert words in job.explanation


@pytest.mark.parametrize(
    "reason",
    [
        "Job's QOS not permitted to use this partition (BigCats allows normal not lion)",
        "Job's_QOS_not_permitted_to_use_this_partition_(BigCats_denies_lion_including_lion)",
        "Job's account not permitted to use this partition (private allows other not lab)",
        "Job's account not known, so it can't use this partition (private allows other)",
        "User's group not permitted to use this partition",
        "Reservation course was deleted",
        "Job's requested licenses are invalid: matlab",
    ],
)
def test_a_sentence_in_place_of_a_reason_is_understood(reason):
    job = OneJob(working=False).listed("PENDING", reason)
    assert (job.attention, job.explanation[:19]) == ("user", "It can never start:")


def test_a_long_suspension_is_said_and_does_not_use_up_the_job():
    cluster = OneJob(working=True)
    for _ in range(100):
        job = cluster.listed("SUSPENDED", after=30)
    message, attention = headline(cluster.record, [job], RunCounts(), cluster.now)
    assert ("suspended" in message, attention, cluster.plan) == (True, "site", Plan())
    job = cluster.listed("RUNNING")
    assert (job.explanation, job.seconds_left, cluster.plan) == ("It is idle.", 1200, Plan())


def test_a_job_that_stops_answering_is_not_shown_as_well():
    cluster = OneJob(working=True)
    cluster.reported(silent=True)
    assert "stopped answering" in cluster.listed("RUNNING").explanation


@pytest.mark.parametrize("slow_to_close", [False, True])
def test_a_requeued_job_is_replaced_unless_it_is_held(slow_to_close):
    def requeued(reason):
        cluster = OneJob(working=True)
        cluster.reported(left=cluster.now, workers=0)
        for _ in range(5 if slow_to_close else 1):
            cluster.listed("COMPLETING")
        cluster.listed("PENDING", reason)
        cluster.reported(left=10, workers=0)  # the scheduler remembers it for minutes
        return cluster

    assert requeued("BeginTime").plan.cancel == ["1"]
    held = requeued("job requeued in held state")
    job = held.listed("PENDING", "job requeued in held state", after=100)
    assert (job.state, job.attention, held.plan) == ("pending", "user", Plan())
    held.reported(deadline=held.now + 1800)
    assert (held.view.state, held.view.seconds_left, held.plan) == ("running", 1800, Plan())


def test_a_changed_time_limit_moves_the_renewal_and_the_verdict():
    cluster = OneJob(working=True)
    cluster.listed("RUNNING", left="0:20", after=100)
    assert cluster.plan.submit == 1
    cluster.listed("RUNNING", left="2:00:00")
    assert cluster.plan == Plan()
    cluster.listed("RUNNING", left="UNLIMITED")
    cluster.reported()
    assert cluster.view.seconds_left is None
    cluster.listed("RUNNING", left="0:20")
    assert cluster.listed("TIMEOUT").explanation == "It reached its walltime."


def test_a_suspended_job_keeps_its_work_and_a_new_time_limit_is_followed(jupyter, slurm):
    def left_in_a_child():
        code = "import dask_offload; print(dask_offload.time_left())"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    async def drop_the_silent(dask_scheduler):
        """Dask's own check, as it would go after five minutes."""
        dask_scheduler.worker_ttl, usual = 8, dask_scheduler.worker_ttl
        await dask_scheduler.check_worker_ttl()
        dask_scheduler.worker_ttl = usual

    def is_excused(dask_scheduler):
        (worker,), (job,) = dask_scheduler.workers.values(), dask_scheduler.jobs.values()
        return job.silent and worker.last_seen > distributed.metrics.time() - 2

    jupyter.create("a", "slurm", jobs=1, cores=2, workers_per_job=1)
    with dask_offload.connect("a") as client:
        kept, gate = client.scatter("only here"), distributed.Event()
        work = client.submit(gate.wait)
        assert client.submit(dask_offload.time_left).result() > 1500
        (job,) = slurm.jobs()
        workers = client.nthreads()

        slurm.run("scontrol", "update", f"JobId={job.id}", "TimeLimit=20")
        slurm.run("scontrol", "suspend", job.id)
        cluster = jupyter.until("a", lambda c: "suspended" in c["message"], "the suspension")
        assert "suspended" in cluster["jobs"][0]["explanation"]
        wait_for(lambda: client.run_on_scheduler(is_excused), "the scheduler to hear of it")
        client.run_on_scheduler(drop_the_silent)
        meanwhile = client.submit(len, kept)
        gate.set()
        slurm.run("scontrol", "resume", job.id)

        assert client.gather([work, kept, meanwhile]) == [True, "only here", 9]
        assert client.nthreads() == workers
        jupyter.until("a", lambda c: c["attention"] == "none", "the card to be calm")
        assert 900 < client.submit(dask_offload.time_left, pure=False).result() < 1210
        assert 900 < client.submit(left_in_a_child).result() < 1210


def test_a_requeued_job_is_replaced_or_shown_as_held(jupyter, slurm):
    def requeue(command):
        (job,) = live(jupyter.until_workers("a", 1))
        slurm.run("scontrol", "update", f"JobId={job['id']}", "Requeue=1")
        slurm.run("scontrol", command, job["id"])
        return job["id"]

    jupyter.create("a", "slurm", jobs=1)
    first = requeue("requeue")
    cluster = jupyter.until(
        "a", lambda c: [job["id"] != first for job in live(c)] == [True], "its replacement"
    )
    assert "back in the queue" in cluster["jobs"][-1]["explanation"]

    second = requeue("requeuehold")
    cluster = jupyter.until("a", lambda c: states(c) == ["pending"], "the hold")
    assert ("held" in cluster["message"], cluster["attention"]) == (True, "user")
    # Slurm fails a job that it starts again in the same second as the last start was ended.
    slurm.run("scontrol", "update", f"JobId={second}", "StartTime=now+4")
    slurm.run("scontrol", "release", second)
    assert [job["id"] for job in live(jupyter.until_workers("a", 1))] == [second]


def test_a_waiting_job_that_loses_its_qos_or_reservation_needs_the_user(jupyter, slurm):
    reservation = ["ReservationName=course"]
    terms = ["StartTime=now", "Duration=600", "Nodes=cat2", f"Users={slurm.user}"]
    slurm.run("scontrol", "create", "reservation", *reservation, *terms)
    lion = {"partition": "BigCats", "gpu_type": "a100", "qos": "lion"}
    course = {"gpu_type": "t4", "reservation": "course", "directives": ["--begin=now+1hour"]}
    try:
        jupyter.create("qos", "slurm", jobs=2, **lion)
        jupyter.create("course", "slurm", jobs=1, **course)
        wait_for(lambda: len(slurm.jobs()) == 3, "the jobs")
        slurm.run("scontrol", "update", "PartitionName=BigCats", "AllowQos=normal")
        # Slurm refuses to delete one that a job waits for, but does so itself once it is over.
        slurm.run("scontrol", "update", *reservation, "EndTime=now+1")
        for name, words in (("qos", "QoS lion is not allowed"), ("course", "reservation is gone")):
            cluster = jupyter.until(name, lambda c: c["attention"] == "user", "the user's turn")
            assert words in cluster["message"]
    finally:
        slurm.run("scontrol", "update", "PartitionName=BigCats", "AllowQos=normal,cheetah,lion")


def test_a_live_change_keeps_the_other_warnings(jupyter):
    def warnings_after(change):
        return jupyter.call("PATCH", "clusters/a", change)["warnings"]

    many = {"mode": "adaptive", "maximum": 1000}
    jupyter.create("a", "local", memory="200m", scaling=many)
    before = jupyter.until_state("a", "running")["warnings"]
    others = [text for text in before if not text.startswith("At full scale")]
    assert others and others != before
    assert warnings_after({"stop_after": "2h"}) == before
    assert warnings_after({"scaling": {"mode": "fixed", "jobs": 0}}) == others

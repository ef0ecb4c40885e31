"""What the systems print, in the forms that the test sites do not."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import resolved

from dask_offload.batch.errors import BatchUnreachable
from dask_offload.batch.host import Host
from dask_offload.batch.kinds import batch_system_of
from dask_offload.batch.lsf import parse as lsf
from dask_offload.batch.pbs import parse as pbs
from dask_offload.batch.sge import parse as sge
from dask_offload.batch.shared.options import clock, seconds_in
from dask_offload.batch.shared.site import Node, Queue
from dask_offload.model.settings import Settings

NOON = 1790856000  # on Thursday 1 October 2026, in UTC
PBS_JOB = """Welcome.
Job Id: 7.pbs1.example.org
    Job_Name = dask-a
    Variable_List = PBS_O_HOME=/home/ada,NOTE=a\\,b,PBS_O_PATH=/usr/
\t    job_state = Q
    job_state = {}
    exec_host = gpu-01/0*4+gpu-02/0*4
    Resource_List.walltime = 100:00:00
    stime = Thu Oct  1 12:00:00 2026
    {}
"""
PBS_QUEUES = """Queue: route
    queue_type = Route
Queue: inner
    from_route_only = True
Queue: owned
    acl_user_enable = True
    acl_users = +bob@*,eve
Queue: cards
    acl_user_enable = True
    acl_users = ada@*.org
    max_run = [u:PBS_GENERIC=2],[u:ada=4]
    max_queued = [o:PBS_ALL=900],[u:PBS_GENERIC=9]
    default_chunk.Qlist = cuda
    resources_max.mem = 1tb
"""
PBS_SERVER = "Server: pbs1\n    default_queue = route\n    resources_max.walltime = 12:00:00\n"
PBS_NODES = """gpu-01[0]
     state = offline
     resources_available.ncpus = 32
     resources_available.ngpus = 4
     resources_available.Qlist = cuda,other

cpu-01
     resources_available.ncpus = 128
     resources_available.ngpus = unlimited
"""
SGE_JOB = """<job_info><job_list state="x"><JB_job_number>7</JB_job_number>
<JB_name>dask-\x01a</JB_name><state>{}</state><JAT_start_time>2026-10-01T12:00:00.250</JAT_start_time>
<queue_name>all.q@gpu-01</queue_name><hard_request name="h_rt">4:04:00:00</hard_request>
</job_list></job_info>"""
SGE_QUEUES = """<job_info><Queue-List><name>a.q@n1</name><slots_total>16</slots_total>
<resource name="h_rt" type="qf">infinity</resource><resource name="gpu" type="hc">1</resource>
</Queue-List><Queue-List><name>b.q@n1</name><slots_total>8</slots_total><state>d</state>
<resource name="h_rt" type="qf">2:00:00:00</resource><resource name="gpu" type="hc">1</resource>
<job_list><slots>4</slots><hard_request name="gpu">0.5</hard_request></job_list>
</Queue-List></job_info>"""
SGE_END = "=" * 62 + "\njobname      dask-a\njobnumber    7\nfailed       {}\nexit_status  {}\n"
LSF_QUEUES = """QUEUE: plain
 30 0 Open:Inact
 MEMLIMIT   RUNLIMIT
      8 G   1440.0 min of host1
HOSTS:  cards+2 ~g2 c1
QUEUE: soft
DEFAULT LIMITS:
 RUNLIMIT
 15.0 min
"""
LSF_HOSTS = "c1 X86_64 Xeon 12.5 8 62.3G - Yes (mg)\npc X86_64 PC 1.0 - - - No ()\n"
LSF_GPUS = "g1  0  A100_40GB  9G  0M  1  1  0  0\n    1  A100_40GB  0M  0M  0  0  0  0\n"


def bjobs(state, **fields):
    record = {"JOBID": "7", "JOB_NAME": "dask-a", "STAT": state, "FIRST_HOST": "gpu-01", **fields}
    unknown = {"JOBID": "8", "ERROR": "Job <8> is not found"}
    return "Cannot connect to LSF. Please wait ...\n" + json.dumps({"RECORDS": [record, unknown]})


def in_pbs(state, more=""):
    return "pbs", pbs.jobs(PBS_JOB.format(state, more))


def in_sge(state):
    return "sge", sge.jobs(SGE_JOB.format(state))


def in_lsf(state, **fields):
    return "lsf", lsf.jobs(bjobs(state, **fields), NOON + 60)


@pytest.mark.parametrize(
    "listed",
    [
        in_pbs("R"),
        in_sge("dr"),
        in_lsf("RUN", RUN_TIME="60 second(s)", RUNTIMELIMIT="6000.0/gpu-01"),
        in_lsf("UNKWN", RUN_TIME="00:01:00", RUNTIMELIMIT="100:00:00"),
    ],
)
def test_a_running_job_has_its_node_and_its_end(listed):
    (job,) = listed[1]
    assert (job.id, job.name, job.seen.phase, job.seen.node) == ("7", "dask-a", "running", "gpu-01")
    assert (job.seen.start, job.seen.deadline) == (NOON, NOON + 100 * 3600)


@pytest.mark.parametrize(
    ("listed", "attention", "words"),
    [
        (in_pbs("Q", "comment = Can Never Run: Insufficient amount"), "user", "can never start"),
        (in_pbs("Q", "comment = Not Running: Queue not started."), "site", "stopped its queue"),
        (in_pbs("Q", "comment = Job would break strict sorted order"), "wait", "ahead of it"),
        (in_pbs("Q", "comment = Not enough of the right type of nodes"), "wait", "with room"),
        (in_pbs("W", "comment = Fairy dust"), "wait", "PBS says: Fairy dust."),
        (in_pbs("H", "comment = job held, too many failed attempts to run"), "user", "could not"),
        (in_pbs("S"), "site", "PBS has suspended it"),
        (in_pbs("F"), "none", "cancelled from outside"),
        (in_pbs("M", "substate = 92"), "none", "left the queue"),
        (in_pbs("F", "Exit_status = -27"), "user", "memory limit"),
        (in_pbs("F", "Exit_status = -25"), "user", "cores"),
        (in_pbs("F", "Exit_status = -3"), "site", "could not start it"),
        (in_pbs("F", "Exit_status = 137"), "user", "SIGKILL"),
        (in_pbs("F", "Exit_status = 73"), "user", "state_directory"),
        (in_sge("hRq"), "user", "qrls"),
        (in_sge("Eqw"), "user", "Grid Engine could not start it"),
        (in_sge("S"), "site", "suspended"),
        (("sge", sge.history(SGE_END.format("37  : qmaster enforced", 137))), "user", "a limit"),
        (("sge", sge.history(SGE_END.format("0", 127))), "user", "not found"),
        (in_lsf("PEND", PEND_REASON="User has reached the job slot limit;"), "wait", "another job"),
        (in_lsf("PEND", PEND_REASON="Resource (slot) limit defined on queue"), "wait", "another"),
        (in_lsf("PEND", PEND_REASON="Job dependency condition not satisfied;"), "wait", "another"),
        (in_lsf("PEND", PEND_REASON="before queue's run window is closed;"), "site", "hours"),
        (in_lsf("SSUSP"), "site", "LSF has suspended it"),
        (
            in_lsf("EXIT", EXIT_REASON="job killed after reaching LSF run time limit"),
            "none",
            "wallt",
        ),
        (in_lsf("EXIT", EXIT_REASON="TERM_PREEMPT: job killed"), "wait", "preempted"),
        (in_lsf("EXIT", EXIT_CODE="130", EXIT_REASON="TERM_BUCKET_KILL"), "none", "cancelled"),
        (in_lsf("EXIT", EXIT_CODE="152", EXIT_REASON="TERM_CPULIMIT"), "user", "a limit"),
        (in_lsf("ZOMBI"), "site", "Its node failed"),
    ],
)
def test_each_state_is_explained(listed, attention, words):
    kind, (job,) = listed
    system, asked, seen = batch_system_of(kind), resolved(kind).resolved, job.seen
    if seen.phase == "pending":
        explanation = system.explain_pending(seen.reason, asked)
    elif seen.phase == "running":
        explanation = system.explain_running(seen.reason)
    else:
        explanation = system.explain_end(SimpleNamespace(**vars(seen)), asked)
    assert (explanation.attention, words in explanation.text) == (attention, True)


@pytest.mark.parametrize(
    ("kind", "said", "is_cap"),
    [
        ("pbs", "qsub: would exceed queue generic's per-user limit of jobs in 'Q' state", True),
        ("pbs", "qsub: would exceed user ada's limit on resource ncpus in complex", False),
        ("lsf", "Pending job threshold reached. Job not submitted.", True),
        ("lsf", "RUNLIMIT: Cannot exceed queue's hard limit(s). Job not submitted.", False),
        ("sge", "job rejected: only 50 jobs are allowed per user (current job count: 50)", True),
    ],
)
def test_a_cap_on_queued_jobs_is_told_from_other_refusals(kind, said, is_cap):
    assert batch_system_of(kind).is_submit_limit(said) == is_cap


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("pbs", "qsub: Request not allowed: Server shutting down"),
        ("lsf", "Connection refused by server. Job not submitted."),
        ("lsf", "Contacting batch daemon: Communication timeout. Job not submitted."),
    ],
)
def test_a_server_that_is_away_has_refused_nothing(kind, said):
    assert batch_system_of(kind).out_of_reach.search(said)


def test_bsub_tries_once_and_the_job_does_not_inherit_that(tmp_path):
    bsub, script = tmp_path / "bsub", tmp_path / "job.sh"
    bsub.write_text('#!/bin/sh\necho "Job <$LSB_NTRIES> is submitted"\nexec /bin/bash\n')
    bsub.chmod(0o755)
    script.write_text("#!/bin/bash\n")
    script.with_suffix(".start").write_text(f'echo "${{LSB_NTRIES-unset}}" > "{tmp_path}/seen"')
    site = Settings(commands={"bsub": str(bsub)})
    connection = batch_system_of("lsf").connect(site, Host(site))
    (job,) = asyncio.run(connection.submit(SimpleNamespace(script=script, tag="a", nodes=1), 1))
    assert (job.id, (tmp_path / "seen").read_text()) == ("1", "unset\n")


def test_pbs_queues_have_this_users_limits_and_their_own_nodes():
    route, inner, owned, cards = pbs.queues(PBS_QUEUES, PBS_SERVER, PBS_NODES, "ada", Settings())
    assert (route.default, len(route.nodes), route.most["walltime"]) == (True, 2, 12 * 3600)
    assert [bool(each.closed) for each in (inner, owned, cards)] == [True, True, False]
    assert (cards.most_running, cards.most_queued, cards.most["memory"]) == (4, 9, 2**40)
    assert (cards.nodes, owned.nodes) == ([Node(32, gpus=4)], [Node(128)])


def test_a_pbs_host_is_the_sum_of_its_vnodes():
    def vnode(name, **resources):
        lines = (f"     resources_available.{k} = {v}\n" for k, v in resources.items())
        return f"{name}\n     state = free\n     resources_available.host = g1\n{''.join(lines)}\n"

    socket = {"ncpus": 16, "mem": "1gb", "ngpus": 2, "gpu_type": "a100"}
    nodes = vnode("g1", ncpus=0, mem="0kb") + vnode("g1[0]", **socket) + vnode("g1[1]", **socket)
    (queue,) = pbs.queues("Queue: main\n    enabled = True\n", "", nodes, "ada", Settings())
    assert queue.nodes == [Node(32, 2**31, 4, 4, "a100")]


def test_grid_engines_gpus_are_those_free_and_those_taken_in_any_queue_of_the_host():
    assert sge.is_counted_by_slot("#name\ngpus gpu INT <= YES YES 0 0", "gpu")
    first, second = sge.queues(SGE_QUEUES, "gpu", "gpu_type", by_slot=True)
    assert (first.most["walltime"], first.nodes) == (None, [Node(16, gpus=3, free_gpus=1)])
    assert (second.most["walltime"], second.nodes) == (2 * 86400, [Node(8, gpus=3)])


def test_lsf_queues_have_their_maximum_time_and_the_hosts_of_their_groups():
    hosts = lsf.nodes(LSF_HOSTS, LSF_GPUS + LSF_GPUS.replace("g1", "g2"))
    plain, soft = lsf.queues(LSF_QUEUES, "cards  g1 g2  ( - )", hosts)
    assert (plain.closed, plain.most, soft.most) == (None, {"walltime": 86400}, {"walltime": None})
    assert [(n.cores, n.gpus, n.free_gpus) for n in plain.nodes] == [(8, 0, 0), (0, 2, 1)]


@pytest.mark.parametrize(
    "table",
    [
        " MEMLIMIT   RUNLIMIT\n      8 G  1440.0 min",
        " RUNLIMIT\n 1440",
        " RUNLIMIT   MEMLIMIT\n            8.0 G",
        " RUNLIMIT\n 24.0 hours",
        "  -- The RUNLIMIT is\n         1.5 min or more",
    ],
)
def test_an_lsf_limit_in_another_form_refuses_no_job(table):
    (queue,) = lsf.queues(f"QUEUE: a\n{table}\n", "", {})
    assert queue.most == {"walltime": None}


@pytest.mark.parametrize(
    "answer",
    [
        {"JOBS": 1},
        {"RECORDS": [{"JOBID": "7", "NAME": "dask-a", "STAT": "RUN"}]},
        {"RECORDS": [{"JOBID": "7", "ERROR": "The server is busy"}]},
        {"RECORDS": [["7", "dask-a", "RUN"]]},
    ],
)
def test_an_lsf_job_in_another_form_is_not_taken_for_gone(answer):
    with pytest.raises(BatchUnreachable):
        lsf.jobs(json.dumps(answer), NOON)


def test_jupyter_in_an_lsf_job_has_the_cores_of_its_own_host():
    variables = {"LSB_JOBID": "7", "LSB_MCPU_HOSTS": "c1 4 c2 3 "}
    assert batch_system_of("lsf").own_job(variables).cores == 4


def test_a_queues_limits_refuse_and_its_nodes_only_warn():
    plain = Queue("plain", True, most={"cores": 8}, nodes=[Node(4)])
    cards = Queue("cards", nodes=[Node(4, gpus=2, gpu_type="A100")], most_queued=3)

    def place(**fields):
        placed = resolved("pbs", {}, [plain, cards], **fields)
        return placed, *([p.field for p in each] for each in (placed.problems, placed.warnings))

    assert place(cores=5)[1:] == ([], ["cores"])
    assert place(cores=4, nodes=3)[1:] == (["cores"], [])
    assert place(partition="nope")[1:] == (["partition"], [])
    assert place(partition="plain", gpus=1)[1:] == ([], ["gpus"])
    placed, *faults = place(gpu_type="a100")
    assert (placed.resolved.partition, placed.resolved.gpu_type, faults) == (
        "cards",
        "A100",
        [[], []],
    )
    assert placed.allowance.submit_limit.value == 3


PARSERS = [
    (pbs.jobs, PBS_JOB.format("F", "Exit_status = 1")),
    (pbs.jobs, PBS_JOB.format("R", "")),
    (lambda text: pbs.queues(text, text, text, "ada", Settings()), PBS_QUEUES + PBS_NODES),
    (sge.jobs, SGE_JOB.format("r")),
    (sge.history, SGE_END.format(100, 137)),
    (sge.wait_reasons, "job_number:  7\nerror reason  1:  x]: y\nscheduling info:  a\n  b\n"),
    (lambda text: sge.queues(text, "gpu", "gpu_type", True), SGE_QUEUES),
    (lambda text: lsf.jobs(text, NOON), bjobs("RUN", RUN_TIME="1 second(s)", RUNTIMELIMIT="1.0")),
    (lambda text: lsf.queues(text, text, lsf.nodes(text, text)), LSF_QUEUES + LSF_HOSTS + LSF_GPUS),
]


@pytest.mark.parametrize(("parser", "sample"), PARSERS, ids=range(len(PARSERS)))
@settings(max_examples=150)
@given(data=st.data())
def test_a_damaged_answer_is_read_or_counts_as_none(parser, sample, data):
    at, length = data.draw(st.integers(0, len(sample))), data.draw(st.integers(0, 9))
    noise = data.draw(st.text('09:.-=<>"{}[] \t\n²é', max_size=4) | st.just("9" * 30))
    with contextlib.suppress(BatchUnreachable):
        assert isinstance(parser(sample[:at] + noise + sample[at + length :]), list | dict)


@given(st.data())
def test_a_listing_that_is_cut_short_is_never_taken_for_an_empty_one(data):
    for parser, sample in ((sge.jobs, SGE_JOB), (lambda text: lsf.jobs(text, 0), bjobs("RUN"))):
        with pytest.raises(BatchUnreachable):
            parser(sample[: data.draw(st.integers(0, len(sample) - 1))])


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), st.integers(1, 70))
def test_pbs_values_are_whole_wherever_their_lines_are_cut(value, width):
    cut = "\n\t".join(value[n : n + width] for n in range(0, len(value), width))
    assert pbs.records(f"Queue: a\n    note = {cut}\n", "Queue:") == {"a": {"note": value}}


@given(st.integers(0, 10**8))
def test_times_are_read_as_they_are_written(seconds):
    assert seconds_in(clock(seconds)) == seconds_in(str(seconds)) == seconds

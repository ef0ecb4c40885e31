import pytest
from site_support import job

from dask_offload.batch.slurm.explain import (
    explain_end,
    explain_pending,
    explain_refusal,
    is_submit_limit,
)

JOB = job(gpus=1, gpu_type="t4", qos="lion", partition="gpu", walltime="2h", memory="4G")
FAILED = "sbatch: error: Batch job submission failed: "
POLICY = FAILED + "Job violates accounting/QOS policy (job submit limit, user's size and/or time)"

REASONS = {
    "wait": "None|Priority|Resources|BeginTime|Dependency|Prolog|Cleaning|SchedDefer|Licenses"
    "|Reservation|Constraints|MaxPoweredUpNodes|QOSMaxGRESPerUser|QOSMaxCpuPerUserLimit"
    "|MaxGRESPerAccount|AssocMaxJobsLimit|QOSGrpCpuLimit|AssocGrpGRES|AssocGrpCPURunMinutesLimit"
    "|Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
    "site": "PartitionDown|PartitionInactive|NodeDown|JobHeldAdmin|AssocGrpCPUMinutesLimit"
    "|AssocGrpBillingMinutes|QOSGrpGRESMinutes|ReqNodeNotAvail, Reserved for maintenance"
    "|ReqNodeNotAvail, UnavailableNodes:n[1-2]|ReqNodeNotAvail, May be reserved for other job",
    "user": "PartitionTimeLimit|PartitionNodeLimit|PartitionConfig|MaxMemPerLimit|BadConstraints"
    "|QOSMaxWallDurationPerJobLimit|QOSMaxGRESPerNode|AssocMaxMemPerJob|AssocMaxCpuPerNode"
    "|QOSMinGRES|InvalidAccount|InvalidQOS|AccountNotAllowed|QOSNotAllowed|ReservationDeleted"
    "|ReservationInvalid|JobHeldUser|JobHoldMaxRequeue|DependencyNeverSatisfied"
    "|launch failed requeued held|user env retrieval failed requeued held"
    "|launch failure limit exceeded requeued held|job requeued in held state",
}


@pytest.mark.parametrize("attention", REASONS)
def test_each_pending_reason_says_in_plain_words_who_must_act(attention):
    for reason in REASONS[attention].split("|"):
        explanation = explain_pending(reason, JOB)
        assert explanation.attention == attention, reason
        assert "Slurm's reason" not in explanation.text, reason


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("QOSMaxGRESPerUser", "QoS lion limits how many GPUs you hold at once"),
        ("QOSMaxJobsPerUserLimit", "how many jobs you hold"),
        ("QOSMaxMemoryPerUser", "how much memory you hold"),
        ("QOSMaxWallDurationPerJobLimit", "more time than QoS lion allows"),
        ("AssocGrpCpuLimit", "Your account limits how many cores its users hold"),
        ("PartitionTimeLimit", "2 h is more than partition gpu allows"),
        ("Resources", "t4 GPUs"),
        ("BrandNew{reason}", "BrandNew{reason}"),
    ],
)
def test_a_pending_reason_names_the_limit(reason, words):
    assert words in explain_pending(reason, JOB).text


@pytest.mark.parametrize(
    ("end", "words", "attention"),
    [
        (("TIMEOUT", 0, 15), "walltime of 2 h", "none"),
        (("OUT_OF_MEMORY", 0, 125), "memory limit of 4 GiB", "user"),
        (("NODE_FAIL", 1, 0), "node failed", "site"),
        (("BOOT_FAIL", None, None), "did not boot", "site"),
        (("PREEMPTED", 0, 15), "preempted", "wait"),
        (("CANCELLED by 1234", 0, 15), "cancelled from outside", "none"),
        (("DEADLINE", 1, 0), "--deadline", "user"),
        (("FAILED", 3, 0), "exit code 3", "user"),
        (("FAILED", 127, 0), "not found", "user"),
        (("FAILED", 0, 9), "SIGKILL", "user"),
        (("COMPLETED", 0, 0), "finished", "none"),
        (("NEW_STATE", None, None), "NEW_STATE", "none"),
        (("", None, None), "cause unknown", "none"),
    ],
)
def test_an_end_says_why(end, words, attention):
    explanation = explain_end(*end, JOB)
    assert words in explanation.text
    assert explanation.attention == attention


@pytest.mark.parametrize(
    ("said", "field"),
    [
        ("Invalid account or account/partition combination specified", "account"),
        ("Invalid qos specification", "qos"),
        ("Invalid partition name specified", "partition"),
        ("No partition specified or system default partition", "partition"),
        ("User's group not permitted to use this partition", "partition"),
        ("Required partition not available (inactive or drain)", "partition"),
        ("Invalid generic resource (gres) specification", "gpu_type"),
        ("Invalid feature specification", "constraint"),
        ("Requested time limit is invalid (missing or exceeds some limit)", "walltime"),
        ("More processors requested than permitted", "cores"),
        ("Memory required by task is not available", "memory"),
        ("Requested node configuration is not available", None),
    ],
)
def test_a_refusal_sits_on_its_field(said, field):
    problem = explain_refusal(FAILED + said)
    assert (problem.field, problem.message) == (field, f"Slurm refused the job: {said}.")


def test_a_refusal_keeps_what_the_sites_plugin_said():
    problem = explain_refusal(
        f"sbatch: error: Name a project, see <wiki>\n{FAILED}Unspecified error"
    )
    assert problem.message == "Slurm refused the job: Name a project, see <wiki>."


@pytest.mark.parametrize(
    ("stderr", "clears"),
    [
        (f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}", True),
        (f"sbatch: error: AssocGrpSubmitJobsLimit\n{POLICY}", True),
        (POLICY, True),
        (f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}", False),
        (f"sbatch: error: Your allocation has expired\n{POLICY}", False),
        (FAILED + "Invalid qos specification", False),
    ],
)
def test_only_a_cap_on_submitted_jobs_clears_by_itself(stderr, clears):
    assert is_submit_limit(stderr) is clears

import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_support import facts_of, node

from dask_offload.batch.slurm import parse, values
from dask_offload.batch.slurm.discovery import assemble, site_view
from dask_offload.batch.slurm.dry_run import parse_start
from dask_offload.model.units import GIB, MIB, parse_walltime


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("(null)", {}),
        ("gpu:0", {}),
        ("gpu", {"": 1}),
        ("gpu:2", {"": 2}),
        ("gpu:8(S:0-3)", {"": 8}),
        ("gpu:rtx8000:8(S:0-1)", {"rtx8000": 8}),
        ("gpu:a100l:8", {"a100l": 8}),
        ("gpu:a100:3(S:2,4,7)", {"a100": 3}),
        ("gpu:NVlink_A100_40GB:4(S:0-1)", {"NVlink_A100_40GB": 4}),
        ("gpu:tesla_v100-sxm3-32gb:16", {"tesla_v100-sxm3-32gb": 16}),
        ("gpu:3090:3(IDX:0-2)", {"3090": 3}),
        ("gpu:1080ti:1(IDX:0),gpu:980gtx:1(IDX:1)", {"1080ti": 1, "980gtx": 1}),
        ("gpu:mi210:2", {"mi210": 2}),
        ("gpu:3g.40gb:4(S:2-3,6-7),gpu:2g.20gb:8(S:0)", {"3g.40gb": 4, "2g.20gb": 8}),
        ("gpu:a100_3g.20gb:3(S:1,3,7)", {"a100_3g.20gb": 3}),
        ("gpu:nvidia_h100_80gb_hbm3_1g.10gb:8(S:0-1)", {"nvidia_h100_80gb_hbm3_1g.10gb": 8}),
        ("gpu:1g.10gb+me:1", {"1g.10gb+me": 1}),
        ("gpu:A100_80GB:8(S:0-1),shard:A100_80GB:640(S:0-1)", {"A100_80GB": 8}),
        ("gpu:nvidia_a30:1,mps:nvidia_a30:100", {"nvidia_a30": 1}),
        ("gpu:2(S:0-1),mps:1K(S:0-1)", {"": 2}),
        ("nsight:no_consume:1,pfsdir:scratch:no_consume:1", {}),
        ("gpu:titan:6,VramPerGpu:no_consume:12G", {"titan": 6}),
        ("gpu:A30:4(S:0-1),gpumem:no_consume:24G", {"A30": 4}),
        ("gpu:tesla_k80:no_consume:1", {"tesla_k80": 1}),
        ("tmp:844G,bandwidth:lustre:no_consume:4G", {}),
        ("gpu:A100:4(S:0-1),lscratch:3570", {"A100": 4}),
        ("gpu:slice:1K", {"slice": 1024}),
        ("gpu:a40:2(S:0),gpu:a40:2(S:1)", {"a40": 4}),
        ("gpu:(null):0(IDX:N/A)", {}),
        ("gpu:(null):4(IDX:0-3)", {"": 4}),
        ("gpu:a100:3(IDX:0-1,3),shard:A100_80GB:0(0/80,0/80)", {"a100": 3}),
        ("gpu:rtxa5000:0,shard:0", {}),
        ("gpu:what:is:this:9,gpu:t4:2", {"t4": 2}),
        ("gpu:v100:2(S:0,gpu:t4:2", {"t4": 2}),
    ],
)
def test_gres_gives_the_gpus_as_the_site_spells_them(gres, gpus):
    assert values.parse_gpus(gres) == gpus


@given(
    st.dictionaries(st.text("aAgGK019._+-", min_size=1), st.integers(1, 999)),
    st.sampled_from(["", "(S:0-1)", "(IDX:0,2-3)", "(IDX:N/A)"]),
    st.sampled_from(["gpumem:no_consume:8G", "mps:1K(S:0,1)", "?", "gpu:a:b:c:1"]),
)
def test_any_gpu_types_survive_annotations_and_other_resources(gpus, note, other):
    entries = [f"gpu:{name}:{count}{note},{other}" for name, count in gpus.items()]
    assert values.parse_gpus(",".join(entries)) == gpus


@pytest.mark.parametrize(
    ("gpu_type", "mig"),
    [("3g.20gb", True), ("nvidia_h200_nvl_4g.71gb", True), ("A100_80GB", False), ("", False)],
)
def test_mig_slices_are_labelled(gpu_type, mig):
    assert values.is_mig(gpu_type) is mig


IN_SERVICE = (
    "idle mixed allocated allocated+ completing reserved planned blocked idle~ idle# idle! idle% "
    "mixed@ mixed- IDLE+CLOUD+POWERED_DOWN IDLE+CLOUD+POWER IDLE+POWERING_DOWN MIXED+DYNAMIC_NORM"
)
OUT_OF_SERVICE = (
    "drained draining down down~ fail failing maint reboot inval future unknown idle* mixed$ idle^ "
    "DOWN*+DRAIN ERROR IDLE+NOT_RESPONDING IDLE+INVALID_REG MIXED+DRAIN+MAINTENANCE+RESERVED"
)


def test_node_states_tell_usable_capacity_from_outages():
    assert [state for state in IN_SERVICE.split() if not values.takes_jobs(state)] == []
    assert [state for state in OUT_OF_SERVICE.split() if values.takes_jobs(state)] == []


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *{"30": 1800, "30:00": 1800, "1:30": 90, "5:00": 300, "0:00": 0, "6:03:26": 21806}.items(),
        *{"36:00:00": 129600, "1-12": 129600, "1-12:30": 131400, "1-12:30:15": 131415}.items(),
        ("7-00:00:00", 604800),
        *((word, None) for word in ("UNLIMITED", "infinite", "NONE", "n/a", "", "-1")),
        *((word, None) for word in ("NOT_SET", "INVALID", "Partition_Limit")),
    ],
)
def test_printed_times(text, seconds):
    assert values.time_limit(text) == seconds


@given(st.integers(1, 365 * 86400))
def test_a_time_that_we_write_means_the_same_to_slurm_and_to_us(seconds):
    text = values.format_time(seconds)
    assert values.time_limit(text) == parse_walltime(text) == seconds


def test_tres_reads_fractions_and_keeps_odd_names():
    text = "gres/gpu:l40s=4,gres/gpu=4,mem=62.50G,license/x@y=3,cpu=1K,odd,node=many"
    assert values.parse_tres(text) == {
        "gres/gpu:l40s": 4,
        "gres/gpu": 4,
        "mem": 62.5 * GIB,
        "license/x@y": 3,
        "cpu": 1024,
    }
    assert values.parse_tres("mem=386619") == {"mem": 386619 * MIB}


def test_a_partition_record_with_nested_values():
    record = (
        "PartitionName=gpu AllowGroups=ALL DenyAccounts=a,b AllowQos=ALL Default=NO QoS=N/A  "
        "MaxTime=2-00:00:00 MaxCPUsPerNode=UNLIMITED Nodes=(null) State=DRAIN TotalNodes=0 "
        "JobDefaults=DefCpuPerGPU=8,DefMemPerGPU=16000 DefMemPerCPU=4000 MaxMemPerNode=UNLIMITED "
    )
    (partition,) = parse.parse_partitions(f"{record}\nNo partitions in the system\n").values()
    assert (partition.state, partition.max_walltime, partition.own_qos) == ("DRAIN", 172800, None)
    assert partition.job_defaults == {"DefCpuPerGPU": 8, "DefMemPerGPU": 16000}
    assert partition.default_memory.for_cores(2) == 8000 * MIB
    assert not partition.max_memory
    assert (partition.accounts.admits("a"), partition.accounts.admits("c")) == (False, True)


def test_free_gpus_leave_out_those_in_use_and_those_on_broken_nodes():
    rows = [
        node("a", gres="gpu:t4:4", used="nsight:0,gpu:t4:3(IDX:0-1,3)"),
        node("a", gres="gpu:t4:4", used="gpu:t4:3"),
        node("b", gres="gpu:t4:4", used="gpu:0", state="idle~"),
        node("c", gres="gpu:t4:4", used="gpu:0", state="drained"),
        node("d", gres="gpu:t4:2", used="gpu:1"),
        "CLUSTER: here",
        node("e", gres="gpu:4", used="gpu:(null):1(IDX:0)", features="GPU_SKU:V100,ib"),
        node("f", cores="lots"),
    ]
    (partition,) = site_view(facts_of(nodes=rows)).partitions
    assert [(g.type, g.total, g.free, g.per_node, g.features) for g in partition.gpus] == [
        ("t4", 14, 6, 4, []),
        (None, 4, 3, 4, ["GPU_SKU:V100", "ib"]),
    ]
    assert [size.count for size in partition.nodes] == [3, 1, 1]


FRAGMENTS = st.sampled_from(
    [*"|||||||||,:=() \n-.1²\ufffd", "gpu", "main", "9" * 30, "PartitionName=", "MaxTime=", "mem="]
)


@given(st.lists(FRAGMENTS | st.text(max_size=3), max_size=80).map("".join))
def test_noise_in_any_output_never_loses_the_site(noise):
    answers = dict.fromkeys(("config", "accounts", "default account", "qos"), noise)
    answers["partitions"] = f"{noise}\nPartitionName=good State=UP"
    answers["nodes"] = f"{noise}\n{node('n', 'good', gres='gpu:t4:1')}"
    assert site_view(assemble(answers)).partitions[-1].gpus[0].type == "t4"


@pytest.mark.parametrize(
    "line",
    [
        "sbatch: Job 1 to start at 1800000000 using 4 processors on nodes n in partition p",
        "sbatch: lua: 2 hints\nsbatch: Job 1 to start at 1800000000 on cluster x a using 4",
        "sbatch: Job 1 to start at 2027-01-15T08:00:00+00:00 a using 4 processors",
    ],
)
def test_the_estimated_start_in_each_release(line):
    assert parse_start(line).timestamp() == 1800000000


def test_an_unreadable_start_is_no_estimate():
    assert parse_start("sbatch: Job 1 to start at Unknown using 1") is None

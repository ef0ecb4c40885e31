"""Each system's header: how it is written, and how what users type is read."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kinds import OTHERS, header, resolved

from dask_offload.batch.kinds import batch_system_of
from dask_offload.model.errors import Invalid
from dask_offload.model.settings import Settings

SIZE = {"cores": 4, "memory": "8g", "gpu_type": "a100", "walltime": "90m"}
TEXT = st.text("'\"\\$`#;|&:,=+@[]*- aé1", min_size=1, max_size=8).filter(str.strip)


@pytest.mark.parametrize(
    ("kind", "fields", "settings", "expected"),
    [
        (
            "pbs",
            {},
            {},
            "-l select=1:ncpus=4:mem=8192mb:ngpus=1:gpu_type=a100|-l walltime=01:30:00",
        ),
        (
            "pbs",
            {"nodes": 3},
            {"gpu_type_resource": "gpu_model", "memory_resource": "none"},
            "-l select=3:ncpus=4:ngpus=1:gpu_model=a100|-l place=scatter|-l walltime=01:30:00",
        ),
        (
            "lsf",
            {},
            {},
            '-n 4|-R "span[hosts=1]"|-M 8192MB|-R "rusage[mem=8192MB]"|-W 01:30'
            "|-gpu num=1:gmodel=a100",
        ),
        (
            "lsf",
            {"nodes": 2},
            {"memory_per": "core", "gpu_resource": "ngpus_excl_p", "omit_options": ["-M", "-W"]},
            '-n 8|-R "span[ptile=4]"|-R "rusage[mem=2048MB]"|-R "rusage[ngpus_excl_p=1]"'
            "|-gpu gmodel=a100",
        ),
        (
            "lsf",
            {"nodes": 2},
            {"omit_options": ["-W", "-gpu"]},
            '-n 8|-R "span[ptile=4]"|-M 16384MB|-R "rusage[mem=8192MB]"',
        ),
        (
            "lsf",
            {"cores": 1},
            {"gpus_per": "core", "memory_resource": "none"},
            "-n 1|-W 01:30|-gpu num=1/host:gmodel=a100",
        ),
        ("sge", {}, {}, "-pe smp 4|-l h_rt=01:30:00|-l mem_free=2048M|-l gpu=1|-l gpu_type=a100"),
        (
            "sge",
            {"cores": 3},
            {
                "parallel_environment": "omp",
                "gpu_resource": "gpus",
                "gpus_per": "core",
                "memory_resource": "h_rss",
                "memory_per": "job",
            },
            "-pe omp 3|-l h_rt=01:30:00|-l h_rss=8192M|-l gpus=0.333333|-l gpu_type=a100",
        ),
    ],
)
def test_a_job_is_asked_for_as_the_site_spells_it(kind, fields, settings, expected):
    assert header(kind, settings, **SIZE | fields) == expected.split("|")


@pytest.mark.parametrize(
    ("kind", "lines", "fields", "kept"),
    [
        (
            "pbs",
            [
                "#PBS -lselect=2:ncpus=4:mem=8GB:ngpus=1:mpiprocs=1 -qgpu",
                "-l walltime=5400,place=excl",
            ],
            {"nodes": 2, "partition": "gpu", "memory": 8 << 30, "gpus": 1},
            "-l select=2:ncpus=4:mem=8192mb:ngpus=1:mpiprocs=1",
        ),
        ("pbs", ["-l nodes=1:ppn=4,walltime=90:00 -V", "-m abe  #mail me"], {}, "-m abe"),
        (
            "lsf",
            ["-n4 -W 90 -R 'span[hosts=1] select[avx]'", '-gpu "num=2:j_exclusive=yes:gmodel=K80"'],
            {"gpus": 2, "gpu_type": "K80"},
            "-gpu num=2:gmodel=K80:j_exclusive=yes",
        ),
        ("lsf", ["#BSUB -n 4", "-W 1:30", "-gpu -", "-nnodes 1"], {"gpus": 1}, "-nnodes 1"),
        (
            "sge",
            ["#$ -pe threaded 4 -cwd -V", "-l h_rt=1:30:, mem_free=2G,gpu", "-P lab"],
            {"memory": 8 << 30, "gpus": 1, "account": "lab"},
            "-pe threaded 4",
        ),
        ("sge", ["-pe smp 4 -l h_rt=5400 -soft -l gpu=1 -p -10"], {"gpus": 0}, "-p -10"),
    ],
)
def test_directives_that_are_fields_set_them_and_the_rest_is_sent(kind, lines, fields, kept):
    job = resolved(kind, directives=lines).resolved
    expected = {"cores": 4, "walltime": 5400, **fields}
    assert {name: getattr(job, name) for name in expected} == expected
    written = header(kind, directives=lines)
    assert kept in written
    assert len(written) == len({*written})


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ("pbs", "-Nmine", "how a cluster finds its jobs"),
        ("pbs", "-VI", "is no qsub option"),
        ("pbs", "-W block=true", "at once"),
        ("pbs", "-l select=1:ncpus=1+1:ncpus=2", "Use pools"),
        ("pbs", "-l mem=16", "not a size with a unit"),
        ("pbs", "--exclusive", "is no qsub option"),
        ("pbs", "-q a -q b", "conflicts"),
        ("lsf", "-Jmine[1-9]", "how a cluster finds its jobs"),
        ("lsf", "-oo out", "logs"),
        ("lsf", "-n 4,8", "not one number of cores"),
        ("lsf", '-R "span[ptile=2]"', "the fields nodes and cores"),
        ("lsf", "-W 1:00:00", "not a time"),
        ("sge", "-t 1-10", "one by one"),
        ("sge", "-pe smp 4-8", "not one number of cores"),
        ("sge", "-ac a#b", "the character '#'"),
        ("sge", "h_rt=1:00:00", "is no qsub option"),
        ("sge", "-q 'a", "open quote"),
    ],
)
def test_a_directive_that_cannot_be_honoured_is_refused_with_its_cause(kind, line, cause):
    with pytest.raises(Invalid, match=cause):
        resolved(kind, directives=[line])


@pytest.mark.parametrize("kind", OTHERS)
@given(field=st.sampled_from(["partition", "account", "gpu_type"]), text=TEXT)
def test_a_field_is_one_value_of_one_option_or_is_refused_by_name(kind, field, text):
    placed, plain = resolved(kind, **{field: text}), header(kind, **{field: "PLAIN"})
    written = header(kind, **{field: text})
    if placed.problems:
        assert ({problem.field for problem in placed.problems}, written) == ({field}, [])
    else:
        expected = [[w.replace("PLAIN", text.strip()) for w in shlex.split(line)] for line in plain]
        assert list(map(shlex.split, written)) == expected
        assert field != "gpu_type" or not {*text.strip()} & {*":,=+[] "}


@pytest.mark.parametrize("kind", OTHERS)
@given(
    st.lists(
        st.sampled_from(["-l", "-R", "-gpu", "-pe", "-q", "-n", "-M", "select=", "num=", "4"])
        | TEXT,
        max_size=5,
    ).map(" ".join)
)
def test_what_is_passed_on_of_any_line_means_the_same_when_read_again(kind, line):
    system = batch_system_of(kind)
    first = system.read_directives([line], Settings())
    again = system.read_directives(first.rest, Settings())
    assert (again.rest, again.fields, again.refusals) == (first.rest, {}, [])


@pytest.mark.parametrize(
    ("kind", "field"), [("pbs", "reservation"), ("lsf", "constraint"), ("sge", "qos")]
)
def test_a_field_that_a_system_lacks_is_refused_by_name(kind, field):
    (problem,) = resolved(kind, **{field: "x"}).problems
    assert (problem.field, f"has no {field}" in problem.message) == (field, True)


@pytest.mark.parametrize(("name", "sent"), [("A100", "A100"), ("A100-80", "'A100-80'")])
def test_a_hyphen_in_an_lsf_gpu_type_is_no_minus(name, sent):
    lines = header("lsf", {"gpu_type_resource": "card"}, gpu_type=name)
    assert f'-R "select[card=={sent}]"' in lines


def test_a_memory_resource_of_an_lsf_sites_own_gets_no_unit():
    assert '-R "rusage[ram=2048]"' in header("lsf", {"memory_resource": "ram"}, memory="2GiB")

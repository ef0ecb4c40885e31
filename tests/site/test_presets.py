import json

import pytest
from site_support import by_field

from dask_offload.model.errors import Conflict, Invalid, NotFound
from dask_offload.model.units import GIB

MEDIUM = {"kind": "slurm", "cores": 12, "memory": "96 GiB", "gpu_type": "3g.20gb"}
OLD_YAML = """\
jobqueue:
  slurm:
    cores: 8
    memory: 16GB
    processes: 2
    queue: gpu
    project: 1234
    walltime: '02:00:00'
    local-directory: $TMPDIR
    env-extra: ['module load cuda']
    job_extra: ['--gres=gpu:t4:2', '--qos lion', '--exclusive']
    extra: ['--resources "MEM=1e9 FAST=1"']
"""


def yaml_with(*lines):
    return "jobqueue:\n  slurm:\n" + "".join(f"    {line}\n" for line in lines)


def test_each_layer_fills_only_what_those_above_leave_open(without_slurm, dask_folder, monkeypatch):
    config = yaml_with("cores: 4", "queue: yaml", "account: yaml", "walltime: '4:00:00'")
    (dask_folder / "jobqueue.yaml").write_text(config)
    monkeypatch.setenv("SBATCH_ACCOUNT", "inherited")
    monkeypatch.setenv("SBATCH_QOS", "inherited")
    asker = without_slurm(
        profiles={"P": {"cores": 2, "walltime": "2h"}},
        slurm_defaults={"cores": 3, "walltime": "3h", "partition": "site"},
    )
    job = asker.check(profile="P", cores=1).resolved
    assert (job.cores, job.walltime, job.partition) == (1, 7200, "site")
    assert (job.account, job.qos) == ("yaml", "inherited")
    assert asker.check(kind="local").resolved.walltime is None


def test_a_profile_supplies_the_kind_and_gives_way_to_related_fields(without_slurm):
    asker = without_slurm(profiles={"Medium GPU": {**MEDIUM, "kernel": "gone"}})
    job = asker.check(kind=None, profile="medium gpu", python="python").resolved
    assert (job.kind, job.cores, job.memory, job.gpus) == ("slurm", 12, 96 * GIB, 1)
    assert job.kernel is None
    assert asker.check(profile="Medium GPU", gpus=0).resolved.gpu_type is None
    assert "Choose 'Medium GPU'" in by_field(asker.check(profile="Large").problems)["profile"]
    problem = by_field(asker.check(profile="Medium GPU").problems)["kernel"]
    assert problem.endswith("The value comes from profile 'Medium GPU'.")


def test_memory_in_the_spec_replaces_a_default_memory_directive(without_slurm):
    asker = without_slurm(slurm_defaults={"directives": ["--mem-per-cpu=1G", "--exclusive"]})
    assert asker.check(cores=2).resolved.directives == ["--mem-per-cpu=1G", "--exclusive"]
    assert asker.check(memory="5G").resolved.directives == ["--exclusive"]


@pytest.mark.parametrize(
    "content", [OLD_YAML.encode(), OLD_YAML.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_an_old_jobqueue_file_supplies_defaults(without_slurm, dask_folder, content):
    (dask_folder / "jobqueue.yaml").write_bytes(content)
    asker = without_slurm()
    job = asker.check().resolved
    assert (job.cores, job.workers_per_job, job.memory) == (8, 2, 15 * GIB)
    assert (job.partition, job.account, job.qos, job.walltime) == ("gpu", "1234", "lion", 7200)
    assert (job.gpus, job.gpu_type, job.directives) == (2, "t4", ["--exclusive"])
    assert (job.prologue, job.local_directory) == (["module load cuda"], "$TMPDIR")
    assert job.resources == {"MEM": 1e9, "FAST": 1}
    assert asker.site().problems == []


@pytest.mark.parametrize(
    ("line", "key", "words"),
    [
        ("walltime: 12:00:00", "walltime", "Put quotes round it"),
        ("memory: 192", "memory", "with a unit"),
        ("memory: lots", "memory", "lots"),
        ("processes: [1]", "processes", "whole number"),
        ("job-extra: ['-o out.log']", "job-extra", "--output cannot be set"),
        ("header-skip: ['--mem']", "header-skip", "omit_options"),
    ],
)
def test_a_bad_jobqueue_key_is_named_and_the_rest_is_used(
    without_slurm, dask_folder, line, key, words
):
    (dask_folder / "jobqueue.yaml").write_text(yaml_with("cores: 6", line))
    asker = without_slurm()
    assert words in by_field(asker.site().problems)[f"jobqueue.slurm.{key}"]
    assert asker.check().resolved.cores == 6


def test_broken_settings_are_named_and_local_still_works(without_slurm, dask_folder, caplog):
    (dask_folder / "jobqueue.yaml").write_text("jobqueue: [")
    asker = without_slurm(profiles={"Wide": {"directives": ["-n 4"]}, "Medium": MEDIUM})
    site = asker.site()
    problems = by_field(site.problems)
    assert "jobqueue.yaml" in problems["jobqueue"]
    assert "one task" in problems["profiles.Wide.directives"]
    assert [profile.name for profile in site.profiles] == ["Medium"]
    assert asker.check(kind="local").problems == []
    assert caplog.text.count("profiles.Wide.directives") == 1


def test_a_user_saves_uses_and_deletes_a_profile(without_slurm):
    asker = without_slurm(profiles={"Medium": MEDIUM})
    asker.run(asker.catalog.save_profile(" My <b> ", {"kind": "local", "cores": "1"}))
    later = without_slurm(profiles={"Medium": MEDIUM})
    listed = [(profile.name, profile.source) for profile in later.site().profiles]
    assert listed == [("Medium", "site"), ("My <b>", "user")]
    assert later.approve(kind=None, profile="My <b>").resolved.cores == 1
    later.run(later.catalog.delete_profile("My <b>"))
    assert len(asker.site().profiles) == 1
    with pytest.raises(NotFound):
        asker.run(asker.catalog.delete_profile("My <b>"))


@pytest.mark.parametrize(
    ("name", "spec", "error"),
    [
        ("medium", {}, Conflict),
        ("a\nb", {}, Invalid),
        ("x", {"memory": 4}, Invalid),
        ("x", {"directives": ["-J x"]}, Invalid),
    ],
)
def test_a_profile_that_could_not_be_used_is_not_saved(without_slurm, name, spec, error):
    asker = without_slurm(profiles={"Medium": MEDIUM})
    with pytest.raises(error):
        asker.run(asker.catalog.save_profile(name, spec))
    assert not asker.state.exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [('{"version": 1, "prof', "cannot be read"), ('{"version": 2}', "newer"), ("[]", "no version")],
)
def test_a_damaged_or_newer_profile_file_is_named_and_kept(without_slurm, content, words):
    asker = without_slurm()
    asker.state.mkdir()
    path = asker.state / "profiles.json"
    path.write_text(content)
    assert words in by_field(asker.site().problems)["profiles"]
    with pytest.raises(Conflict, match=words):
        asker.run(asker.catalog.save_profile("new", {}))
    assert path.read_text() == content


def test_one_bad_profile_in_a_hand_edited_file_loses_nothing(without_slurm):
    asker = without_slurm()
    asker.state.mkdir()
    path = asker.state / "profiles.json"
    stored = json.dumps({"version": 1, "profiles": {"bad": {"core": 1}, "good": {}}}, indent=1)
    path.write_bytes(stored.replace("\n", "\r\n").encode("utf-8-sig"))
    asker.run(asker.catalog.save_profile("new", {}))
    site = asker.site()
    assert [profile.name for profile in site.profiles] == ["good", "new"]
    assert "Did you mean 'cores'?" in by_field(site.problems)["profiles.bad"]

"""Doctor's report names the setting that a failure calls for, and holds no secret."""

import pytest

from dask_offload.cli.findings import Failed, secret_values, set_in, without_secrets


@pytest.mark.parametrize(
    ("detail", "setting"),
    [
        ("n1 cannot reach the scheduler at tls://h:1 (timed out).", "scheduler_ports"),
        ("The cluster has stopped, or this node cannot see /home/a.", "state_directory"),
        ("Slurm does not answer: ssh cannot run commands on a: No route.", "submit_host"),
        ("Slurm refused the job: Access/permission denied.", "submit_host"),
        ("Slurm refused the job: Please do not use --mem here.", "memory_option"),
        ("Slurm refused the job: Use --gpus-per-node.", "gpu_option"),
        ("job.sh: line 9: module: command not found", "shell"),
    ],
)
def test_a_failure_that_a_setting_mends_names_it(detail, setting):
    assert f"c.DaskOffload.{setting}" in Failed(detail, "the usual").finding.mend


@pytest.mark.parametrize(
    "line",
    [
        "+ export HF_TOKEN=hunter2",
        'declare -x AWS_SECRET_ACCESS_KEY="a hunter2"',
        "{'password': 'hunter2'}",
        "http://127.0.0.1:8888/lab?token=hunter2&next=1",
        "https_proxy is http://ada:hunter2@proxy:80",
        "Authorization: token hunter2",
        "login --api-key hunter2",
        "-----BEGIN PRIVATE KEY-----\nhunter2",
        "it said known-by-value",
        "it said known-by-line",
    ],
)
def test_secrets_are_hidden(line):
    values = secret_values([("WANDB_API_KEY", "known-by-value")])
    values += secret_values(set_in(["cd a; export A=1 HF_TOKEN='known-by-line'"]))
    cleaned = without_secrets(line, values)
    assert "[hidden]" in cleaned
    assert "hunter2" not in cleaned and "known-by" not in cleaned


def test_all_else_stays():
    text = (
        "It listens at tls://10.0.0.1:1 for ada@login. CUDA_VISIBLE_DEVICES=0 in /tmp/agent, true"
    )
    variables = {"SSH_AUTH_SOCK": "/tmp/agent", "TOKENIZERS_PARALLELISM": "true"}
    assert without_secrets(text, secret_values(variables.items())) == text

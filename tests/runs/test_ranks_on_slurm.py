"""Runs with ranks in real jobs, of one node and of two."""

import json
import os
import subprocess
import sys

import psutil
from click.testing import CliRunner
from run_support import Runs

from dask_offload.cli import offload
from support.waiting import wait_for

TWO_NODES = {"nodes": 2, "partition": "BigCats"}

DDP = """\
import json, os, sys, psutil, torch, torch.distributed as dist

dist.init_process_group("gloo", *sys.argv[1:], rank=int(os.environ["RANK"]), world_size=2)
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for step in range(5):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
own, port = psutil.Process().net_connections(), int(os.environ["MASTER_PORT"])
stores = [each for each in psutil.net_connections() if each.laddr[1:] == (port,)]
listening = sorted({each.laddr.ip for each in own + stores if each.status == "LISTEN"})
if dist.get_rank() == 0 or not sys.argv[1:]:
    found = {"weights": model.module.weight.tolist(), "listening": listening}
    print(json.dumps(found | {"node": os.getenv("SLURMD_NODENAME")}))
dist.destroy_process_group()
"""
# Each rank lasts until there is a file `exit-<its rank>`, and exits with what that holds.
GATED = """\
echo "loss=$RANK.5"
echo "$LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $WORLD_SIZE $CUDA_VISIBLE_DEVICES $SLURMD_NODENAME"
echo $$ > "new-$RANK" && mv "new-$RANK" "pid-$RUN_ID-$RANK"
until [ -s "exit-$RANK" ]; do sleep 0.1; done
echo written > "$(dirname "$0")/from-$RANK"
exit "$(cat "exit-$RANK")"
"""
SAVES = """\
import os, signal, sys, time

def leave(*_):
    time.sleep(1 if os.environ["RANK"] == "0" else 0)  # it has the most to save
    print("saved")
    sys.exit(1)

if os.environ["RUN_ATTEMPT"] == "1":
    signal.signal(signal.SIGUSR1, leave)
    time.sleep(600)
"""


def logs(runs, run, ranks):
    routes = (f"{runs.route}/{run}/log?rank={rank}" for rank in range(ranks))
    return [runs.jupyter.call("GET", route)["text"] for route in routes]


def under_torchrun(folder):
    """It meets in files, since its own store would listen on every address."""
    meeting = [f"--rdzv-endpoint={folder}/agents", "--rdzv-conf=store_type=file", "--rdzv-id=1"]
    options = ["--nproc-per-node=2", "--local-addr=127.0.0.1", "--rdzv-backend=c10d", *meeting]
    command = [sys.executable, "-m", "torch.distributed.run", *options]
    env = os.environ | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    said = subprocess.check_output(
        [*command, "ddp.py", f"file://{folder}/ranks"], cwd=folder, env=env
    )
    return json.loads(said)


def test_plain_ddp_gives_torchruns_weights_on_one_node_and_on_two(jupyter, tmp_path):
    (tmp_path / "ddp.py").write_text(DDP)
    expected = under_torchrun(tmp_path)["weights"]
    for name, shape, nodes in (
        ("one", {"cores": 2, "workers_per_job": 1}, ["cpu1", "cpu1"]),
        ("two", TWO_NODES, ["cat1", "mig1"]),
    ):
        jupyter.create(name, "slurm", **shape)
        runs = Runs(jupyter, name, tmp_path)
        run = runs.stage("python", "ddp.py", ranks="all")
        assert runs.until_ended(run)["state"] == "completed", logs(runs, run, 2)
        found = [json.loads(log.splitlines()[-1]) for log in logs(runs, run, 2)]
        assert found == [
            {"weights": expected, "listening": ["127.0.0.1"], "node": n} for n in nodes
        ]


def test_ranks_on_two_nodes_end_together_and_each_has_its_log(jupyter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gated.sh").write_text(GATED)
    jupyter.create("wide", "slurm", gpus=2, cores=2, **TWO_NODES)
    runs = Runs(jupyter, "wide", tmp_path)

    def begin():
        run = runs.stage("sh", "gated.sh", ranks=4)
        files = [tmp_path / f"pid-{run}-{rank}" for rank in range(4)]
        wait_for(lambda: all(file.exists() for file in files), "every rank to start")
        return run, [psutil.Process(int(file.read_text())) for file in files]

    def cli(*words):
        return CliRunner().invoke(offload, words, catch_exceptions=False)

    refused = cli("run", "wide", "--ranks", "5", "--", "true")
    assert (refused.exit_code > 0, "raise gpus or nodes" in refused.stderr) == (True, True)

    run, processes = begin()
    places = ["0/2 0 4 0,1 cat1", "1/2 0 4 0,1 cat1", "0/2 1 4 0,1 mig1", "1/2 1 4 0,1 mig1"]
    assert [log.splitlines()[1] for log in logs(runs, run, 4)] == places
    assert cli("runs", "wide", run, "--log", "--rank", "3").stdout.startswith("loss=3.5\n")
    assert "It has ranks 0 to 3" in cli("runs", "wide", run, "--log", "--rank", "4").stderr
    processes[2].kill()
    ended = runs.until_ended(run)
    assert ended["message"].startswith("Rank 2 failed first, with exit code 137")
    assert (ended["metrics"], ended["world_size"]) == ({"loss": 0.5}, 4)
    assert not any(process.is_running() for process in processes)

    run, processes = begin()
    runs.stop(run)
    assert (runs.until_ended(run)["state"], runs.get(run)["failed_rank"]) == ("stopped", None)
    assert not any(process.is_running() for process in processes)

    (tmp_path / "exit-3").write_text("6")
    result = cli("run", "wide", "--ranks", "all", "--snapshot", "--", "sh", "gated.sh")
    assert result.exit_code == 6
    assert "The log of rank 3 ends:\n  loss=3.5" in result.stderr
    assert (tmp_path / "from-3").read_text() == "written\n"


def test_every_rank_is_told_of_the_walltime_saves_and_resumes(jupyter, tmp_path):
    jupyter.create("short", "local", cores=2, workers_per_job=1, walltime="24s")
    runs = Runs(jupyter, "short", tmp_path)
    run = runs.stage("python", "-c", SAVES, ranks=2, resume=True)
    assert (runs.until_ended(run)["state"], runs.get(run)["attempts"]) == ("completed", 2)
    assert [log.split()[0] for log in logs(runs, run, 2)] == ["saved"] * 2

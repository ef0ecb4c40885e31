"""Lightning really fits with two ranks in a Slurm job, and resumes."""

import json

from run_support import Runs

FIT = """\
import json, os, signal, socket, sys
import lightning, torch

if "MASTER_PORT" not in os.environ:  # Lightning's own store would listen on every address
    listener = socket.create_server(("127.0.0.1", 0))
    port, options = listener.getsockname()[1], {"master_listen_fd": listener.detach()}
    store = torch.distributed.TCPStore("127.0.0.1", port, None, True, **options)
    os.environ.update(MASTER_PORT=str(port), TORCHELASTIC_USE_AGENT_STORE="True")
    os.environ.update(GLOO_SOCKET_IFNAME="lo")
steps = []


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, _):
        steps.append(self.global_step)
        if "told" in sys.argv and (self.global_rank, self.global_step) == (1, 3):
            signal.raise_signal(signal.SIGUSR1)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


torch.manual_seed(0)
model, data = Model(), torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=2)
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=8, enable_progress_bar=False)
trainer.fit(model, data)
found = {"ranks": torch.distributed.get_world_size(), "weights": model.layer.weight.tolist()}
trainer.print("FOUND", json.dumps(found | {"steps": steps, "folder": trainer.logger.version}))
"""


def test_each_trial_has_two_ranks_its_own_folder_and_its_own_checkpoint(jupyter, tmp_path):
    (tmp_path / "fit.py").write_text(FIT)
    jupyter.create("lit", "slurm", cores=2, workers_per_job=1, jobs=1)
    runs = Runs(jupyter, "lit", tmp_path)

    def fit(*words, **fields):
        run = runs.stage("python", "fit.py", *words, **fields)
        assert runs.until_ended(run)["state"] == "completed", runs.log(run)
        return runs.get(run), json.loads(runs.log(run).partition("FOUND ")[2].splitlines()[0])

    # Lightning starts the second rank, which signals itself. A retry stands in for the next job.
    run, resumed = fit("told", resume=True, retries=1)
    assert (run["attempts"], resumed["ranks"], resumed["steps"]) == (2, 2, [*range(4, 16)])
    _, whole = fit(resume=True, ranks=2)
    assert (whole["ranks"], whole["steps"]) == (2, [*range(16)])
    assert whole["weights"] == resumed["weights"]
    assert whole["folder"] != resumed["folder"]

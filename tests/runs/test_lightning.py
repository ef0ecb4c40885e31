"""What Lightning makes of the variables that a run has in a real Slurm job."""

import json

import pytest
from run_support import Runs

SHOW = "import json, os; print(json.dumps({k: v for k, v in os.environ.items() if 'SLURM' in k}))"


@pytest.mark.filterwarnings("ignore")
def test_it_starts_its_own_ranks_and_a_run_that_resumes_keeps_its_handler(jupyter, tmp_path):
    from lightning import Trainer
    from lightning.pytorch.plugins.environments import LightningEnvironment

    jupyter.create("lit", "slurm", cores=1, memory="500m", jobs=1)
    runs = Runs(jupyter, "lit", tmp_path)
    plain, resuming = (runs.stage("python", "-c", SHOW, resume=each) for each in (False, True))
    runs.until("completed", plain, resuming)

    def look(run, **options):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in json.loads(runs.log(run)).items():
                patch.setenv(name, value)
            trainer = Trainer(accelerator="cpu", default_root_dir=tmp_path, **options)
            where = trainer._accelerator_connector.cluster_environment
            where.validate_settings(trainer.num_devices, trainer.num_nodes)  # as `fit` does
            return trainer.world_size, trainer.logger.version, getattr(where, "auto_requeue", False)

    (tmp_path / "lightning_logs" / "version_70").mkdir(parents=True)
    assert look(plain, devices=2) == (2, 71, False)
    assert look(resuming, devices=1)[::2] == (1, True)
    with pytest.raises(ValueError, match="You set `devices=2`"):
        look(resuming, devices=2)
    assert look(resuming, devices=2, plugins=LightningEnvironment())[0] == 2

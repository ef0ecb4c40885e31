"""A cell with `--ranks` gives the weights that its code gives under torchrun, with gloo."""

import pytest

from support.cells import ON_DEMAND, error_of, open_notebook
from support.ranked_training import LIBRARIES, in_cells, under_torchrun
from support.waiting import wait_for


@pytest.fixture(scope="module")
def site(server):
    options = {"scaling": ON_DEMAND, "memory": "3g"}
    server.create("one", "slurm", cores=2, workers_per_job=1, **options)
    server.create("two", "slurm", nodes=2, partition="BigCats", **options)
    return server


@pytest.mark.parametrize("library", LIBRARIES)
def test_on_one_node_and_after_the_job_has_gone_on_two(site, library, slurm, tmp_path):
    def give_back():
        for name in ("one", "two"):
            site.call("POST", f"clusters/{name}/release")
        wait_for(lambda: not slurm.jobs(), "the jobs to go back")

    with open_notebook(site) as kernel:
        weights = in_cells(kernel, library, ("one", "two"), give_back)
        assert weights == under_torchrun(library, tmp_path)
        assert len(set(weights)) == 2
        if library == "Lightning":
            assert kernel.run("print(trainer.global_step)") == "2"
        if library == "DDP":
            assert "only one rank's shard" in error_of(kernel, "list(loader)")
            hang = "dist.init_process_group('gloo')\n1 / dist.get_rank(); dist.barrier()"
            error = error_of(kernel, f"%%offload two --ranks 2\n{hang}")
            assert "ZeroDivisionError: division by zero\nThis is the error of rank 0" in error

import pytest


@pytest.fixture(scope="module")
def server(_shared_jupyter, slurm):
    """For a module whose tests share clusters and kernels, since each takes seconds to start."""
    yield _shared_jupyter
    _shared_jupyter.delete_clusters()
    slurm.clear()

import pytest

from support.kernel import Kernel
from support.remote_kernel import START


@pytest.fixture(scope="module")
def server(_shared_jupyter, slurm):
    """For a module whose tests share clusters and kernels, since each takes seconds to start."""
    yield _shared_jupyter
    _shared_jupyter.delete_clusters()
    slurm.clear()


@pytest.fixture(scope="module")
def _kernel(server):
    server.create("gpu", "slurm", gpu_type="t4", cores=1, memory="1500m", jobs=1)
    with Kernel(server, path="") as kernel:
        yield kernel


@pytest.fixture
def notebook(_kernel):
    """A kernel with no variables, beside a Slurm cluster `gpu` of one job."""
    _kernel.run(START)
    yield _kernel
    _kernel.run("%offload off\n%config Offload.home_limit = '256 MiB'")
    _kernel.run("%reset -f")

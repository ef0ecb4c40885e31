import hypothesis
import pytest

from support.slurm_site import SlurmSite

hypothesis.settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def slurm():
    """The real Slurm of this test process. Whatever the tests start inherits its SLURM_CONF."""
    with SlurmSite() as site, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", site.env["SLURM_CONF"])
        yield site

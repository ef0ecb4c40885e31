"""What the benchmarks share: the tests' real Slurm and Jupyter, and a way to state a figure."""

import contextlib
import logging
import os
import statistics
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.jupyter import QUICK_LAUNCH, Jupyter, live  # noqa: E402
from support.slurm_site import SlurmSite  # noqa: E402
from support.slurm_spy import SlurmSpy  # noqa: E402
from support.waiting import wait_for  # noqa: E402

__all__ = ["QUICK_LAUNCH", "ROOT", "Jupyter", "SlurmSpy", "live", "site", "spread", "wait_for"]


@contextlib.contextmanager
def site():
    """A real Slurm and an empty folder. Whatever is started meanwhile uses that Slurm."""
    import distributed  # noqa: F401  (it sets its loggers up on import)

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with SlurmSite() as slurm, tempfile.TemporaryDirectory(prefix="bench-") as folder:
        os.environ["SLURM_CONF"] = slurm.env["SLURM_CONF"]
        os.environ["JUPYTER_DATA_DIR"] = str(Path(folder, "data"))
        os.environ["DASK_OFFLOAD_PRIVATE_SERVER"] = "0"  # or one would stand in for a dead Jupyter
        os.environ.pop("DASK_OFFLOAD_SOCKET", None)
        yield slurm, Path(folder)


def spread(values):
    """The median, with the least and the greatest."""
    middle, low, high = (
        f"{value:.3g}" if abs(value) < 1000 else f"{value:.0f}"
        for value in (statistics.median(values), min(values), max(values))
    )
    return middle + (f" ({low} to {high})" if len(values) > 1 else "")

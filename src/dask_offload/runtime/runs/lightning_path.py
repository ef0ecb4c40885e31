"""Put `in_lightning` where a run's Lightning finds it, in any Python. Runs in the launcher."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .journal import StoredRun

_SOURCE = Path(__file__).with_name("in_lightning.py")
_MODULES = {
    "lightning.pytorch": "dask_offload_lightning",
    "pytorch_lightning": "dask_offload_pytorch_lightning",
}


def folder_beside(log: Path) -> Path:
    return log.with_suffix(".path")


@contextlib.contextmanager
def offered(run: StoredRun, log: Path, env: dict[str, str]) -> Iterator[None]:
    """Adds to the variables of a run that resumes. Raises OSError."""
    if not run.resume:
        yield
        return
    folder = folder_beside(log)
    try:
        (about := folder / "dask_offload_resuming-1.dist-info").mkdir(parents=True, exist_ok=True)
        (about / "METADATA").write_text(
            "Metadata-Version: 2.1\nName: dask-offload-resuming\nVersion: 1\n"
        )
        with (about / "entry_points.txt").open("w") as entries:
            for package, module in _MODULES.items():
                shutil.copyfile(_SOURCE, folder / f"{module}.py")
                entries.write(f"[{package}.callbacks_factory]\ndask-offload = {module}:callbacks\n")
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(folder)]))
        env["DASK_OFFLOAD_RESUMES"] = f"run-{run.id}-{run.stamp}"
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)

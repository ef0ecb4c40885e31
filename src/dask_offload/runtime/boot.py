"""The first code of a scheduler or a job: `python boot.py scheduler|job <start folder>`."""

import gc
import importlib
import sys
from pathlib import Path


def main(role: str, folder: str) -> int:
    """Check that this Python can serve, and hand over to the role's own `main`."""
    package = Path(__file__).parent
    # Last on the path, so that an installed dask_offload wins over the stand-in beside us.
    sys.path[:] = [*(entry for entry in sys.path if Path(entry) != package), str(package.parent)]
    if role == "job" and sys.version_info >= (3, 10):  # an older one is refused next
        importlib.import_module(f"{package.name}.worker.forking").restart_with_early_variables()
    problem = importlib.import_module(f"{package.name}.versions").why_unusable()
    if problem:
        sys.exit(problem)
    module = {"scheduler": "scheduler.main", "job": "worker.launcher"}[role]
    gc.disable()  # imports make little garbage, and looking for it takes a tenth of their time
    entry = importlib.import_module(f"{package.name}.{module}")
    code: int = entry.main(Path(folder))
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

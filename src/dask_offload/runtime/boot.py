"""The first code of a scheduler or a job: `python boot.py scheduler|job <start folder>`.

A site's `python` may be as old as 2.7, so this file keeps to syntax that it can read.
"""

import gc
import importlib
import sys

if __name__ == "__main__":
    if tuple(sys.version_info) < (3, 10):
        version = ".".join(map(str, sys.version_info[:2]))
        advice = "Choose an environment with 3.10 or newer."
        sys.exit(sys.executable + " is Python " + version + ". " + advice)

    from pathlib import Path

    role, folder = sys.argv[1:]
    package = Path(__file__).parent
    # Last on the path, so that an installed dask_offload wins over the stand-in beside us.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != package] + [str(package.parent)]
    if role == "job":
        importlib.import_module(package.name + ".jobs.forking").restart_with_early_variables()
    gc.disable()  # imports make little garbage, and looking for it takes a tenth of their time
    versions = importlib.import_module(package.name + ".versions")
    problem = versions.why_unusable() or (role == "scheduler" and versions.why_too_new())
    if problem:
        sys.exit(problem)
    module = {"scheduler": ".scheduler.main", "job": ".worker.launcher"}[role]
    sys.exit(importlib.import_module(package.name + module).main(Path(folder)))

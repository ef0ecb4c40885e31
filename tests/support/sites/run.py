"""`python tests/support/sites/run.py COMMAND...` runs it against a fresh Grid Engine."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[2])

    from support.sites.grid_engine import GridEngine
    from support.slurm_site import run_in

    sys.exit(run_in(GridEngine(), sys.argv[1:]))

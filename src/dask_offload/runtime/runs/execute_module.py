"""A run's own process, where the run is `python -m` on a snapshot.

It is started as `python execute_module.py <code> <module> <arguments>`. Python's own `-m`
would put the working folder, and so the user's edits, first on the path.
"""

import runpy
import sys

if __name__ == "__main__":
    _, code, module, *arguments = sys.argv
    has_own_folder = not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))
    sys.path[: int(has_own_folder)] = [code]
    sys.argv = ["-m", *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)

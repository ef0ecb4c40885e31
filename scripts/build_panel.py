"""The step of the Python build that compiles the panel. pyproject.toml names it."""

import shutil
import subprocess


def build(_target: str, _version: str) -> None:
    if not shutil.which("npm"):
        raise SystemExit(
            "Installing dask-offload from source compiles its JupyterLab panel, and npm is not on "
            "PATH. Install Node.js (20.19, 22.13 or newer), or install a wheel of dask-offload, "
            "which needs no Node.js: `make dist` builds one on any machine that has it."
        )
    # --include=dev, since NODE_ENV=production would leave out the compiler.
    subprocess.run(["npm", "ci", "--include=dev", "--no-audit", "--no-fund"], check=True)
    subprocess.run(["npm", "run", "build"], check=True)

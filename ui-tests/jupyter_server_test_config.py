"""JupyterLab for Galata. support/server.ts gives the port, the token and the folders."""

import os
from pathlib import Path

import jupyterlab

c = get_config()  # noqa: F821

c.ServerApp.ip = "127.0.0.1"
c.ServerApp.port_retries = 0
c.ServerApp.open_browser = False
c.ServerApp.allow_root = True

c.LabApp.expose_app_in_browser = True
c.LabServerApp.extra_labextensions_path = [str(Path(jupyterlab.__file__).parent / "galata")]
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"
c.LanguageServerManager.autodetect = False

c.DaskOffload.state_directory = os.environ["TEST_STATE_DIRECTORY"]
c.DaskOffload.slurm_defaults = {"interface": "lo"}
c.DaskOffload.profiles = {
    "Medium GPU": {"kind": "slurm", "cores": 12, "memory": "96 GiB", "gpu_type": "3g.20gb"},
}

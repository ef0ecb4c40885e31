"""JupyterLab for Galata. support/server.ts gives the port, the token and the folders."""

import os
from pathlib import Path

import jupyterlab
from jupyter_server.auth import Authorizer


class Switchable(Authorizer):
    """Grants read only on our routes, while a test keeps a certain file in place."""

    def is_authorized(self, handler, user, action, resource):
        read_only = Path(os.environ["TEST_READ_ONLY_FILE"]).exists()
        return not (read_only and resource == "dask-offload" and action != "read")


c = get_config()  # noqa: F821

c.ServerApp.ip = "127.0.0.1"
c.ServerApp.port_retries = 0
c.ServerApp.open_browser = False
c.ServerApp.allow_root = True
c.ServerApp.authorizer_class = Switchable
c.ServerApp.jpserver_extensions = {"jupyter_server_proxy": "TEST_HAS_PROXY" in os.environ}
# Without "localhost", so that a refusal can be seen with no other host to ask for.
c.ServerProxy.host_allowlist = ["127.0.0.1"]

c.LabApp.expose_app_in_browser = True
c.LabServerApp.extra_labextensions_path = [str(Path(jupyterlab.__file__).parent / "galata")]
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"
c.JupyterNotebookApp.expose_app_in_browser = True
c.LanguageServerManager.autodetect = False

c.DaskOffload.state_directory = os.environ["TEST_STATE_DIRECTORY"]
c.DaskOffload.slurm_defaults = c.DaskOffload.sge_defaults = {"interface": "lo"}
c.DaskOffload.profiles = {
    "Medium GPU": {"kind": "slurm", "cores": 12, "memory": "96 GiB", "gpu_type": "3g.20gb"},
}

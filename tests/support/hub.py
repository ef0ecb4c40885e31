"""A real JupyterHub with its usual proxy, on loopback. Its users need no system accounts."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import requests

from .browser import LAB_CONFIG
from .daemons import Daemons
from .jupyter import Jupyter, kernels_on_sockets
from .ports import reserved_ports
from .waiting import wait_for

PROXY = "configurable-http-proxy@5.3.0"


class HubUser(Jupyter):
    """One user's server, which the hub starts and ends."""

    def __init__(self, hub_url, folder, name):
        self.name, self.token = name, secrets.token_hex(16)
        self.home = folder / name
        self.root = self.home / "notebooks"
        self.root.mkdir(parents=True)
        self.url = f"{hub_url}user/{name}/"

    def answers(self):
        return self.request("GET", "clusters", allow_redirects=False).status_code == 200


def _config(folder, users, public, proxy_api, hub_api):
    server = LAB_CONFIG | kernels_on_sockets(folder)
    (folder / "jupyter_server_config.json").write_text(json.dumps(server))
    return {
        "JupyterHub": {
            "bind_url": f"http://127.0.0.1:{public}/",
            "hub_bind_url": f"http://127.0.0.1:{hub_api}",
            "authenticator_class": "dummy",
            "spawner_class": "simple",
            "api_tokens": {user.token: user.name for user in users},
        },
        "Authenticator": {"allowed_users": [user.name for user in users]},
        "ConfigurableHTTPProxy": {
            "command": [str(folder / "node_modules" / ".bin" / "configurable-http-proxy")],
            "api_url": f"http://127.0.0.1:{proxy_api}",
        },
        "SimpleLocalProcessSpawner": {"home_dir_template": f"{folder}/{{username}}"},
        "Spawner": {
            "cmd": [sys.executable, "-m", "jupyterhub.singleuser"],
            "args": ["--allow-root"],
            # Its port is picked long before it is bound, and nobody else binds on this address.
            "ip": "127.0.0.2",
            "notebook_dir": f"{folder}/{{username}}/notebooks",
            "environment": {"JUPYTER_CONFIG_PATH": str(folder)},
            "http_timeout": 180,
        },
    }


@contextlib.contextmanager
def hub_with(*names):
    """Yields a HubUser for each name, with its server running."""
    folder = Path(tempfile.mkdtemp(prefix="hub-", dir="/tmp"))
    with contextlib.closing(Daemons(folder)) as daemons, reserved_ports(3) as ports:
        install = [shutil.which("npm"), "install", "--prefer-offline", "--no-audit", "--no-fund"]
        subprocess.run([*install, "--prefix", folder, PROXY], check=True)
        url = f"http://127.0.0.1:{ports[0]}/"
        users = [HubUser(url, folder, name) for name in names]
        (folder / "hub.json").write_text(json.dumps(_config(folder, users, *ports)))
        command = [sys.executable, "-m", "jupyterhub", "--config", "hub.json"]
        daemons.start("hub", command, dict(os.environ))

        def is_up():
            daemons.check()
            with contextlib.suppress(OSError):
                return requests.get(f"{url}hub/health", timeout=60).ok

        try:
            wait_for(is_up, "the hub", 180)
            for user in users:
                login = {"Authorization": f"token {user.token}"}
                route = f"{url}hub/api/users/{user.name}/server"
                requests.post(route, headers=login, timeout=120).raise_for_status()
            for user in users:
                wait_for(user.answers, f"{user.name}'s server", 180)
            yield users
        finally:
            print(daemons.logs(60))

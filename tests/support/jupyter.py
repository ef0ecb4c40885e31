"""A real Jupyter server with the extension, in a process and folders of its own."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import requests

from .waiting import wait_for

SMALL = {"cores": 1, "memory": "1g"}

# Over half of a server's start goes into this module's grammar of IRIs, which jsonschema can do
# without.
QUICK_LAUNCH = (
    "-c",
    "import runpy, sys; sys.modules['rfc3987_syntax'] = None;"
    " runpy.run_module('jupyter_server', run_name='__main__', alter_sys=True)",
)


def kernels_on_sockets(folder):
    """Config. Ports are picked seconds before a kernel binds them, so others may take one."""
    return {"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}}


def socket_folder():
    """Not in TMPDIR, which can be too long for the path of a Unix socket."""
    return tempfile.TemporaryDirectory(prefix="kernels-", dir="/tmp")


class Jupyter:
    """Two servers that are given one `home` belong to the same user."""

    launch = ("-m", "jupyter_server")

    def __init__(self, home, *, settings=None, config=None, env=None, python=sys.executable):
        self.home = Path(home)
        self.root = self.home / "notebooks"
        self.root.mkdir(parents=True, exist_ok=True)
        self.token = secrets.token_hex(16)
        self.env = {
            **os.environ,
            "JUPYTER_DATA_DIR": str(self.home / "data"),
            "JUPYTER_CONFIG_DIR": str(self.home / "config"),
            "JUPYTER_RUNTIME_DIR": str(self.home / "runtime"),
            "IPYTHONDIR": str(self.home / "ipython"),
            "DASK_CONFIG": str(self.home / "dask"),
            **(env or {}),
        }
        self.env.pop("DASK_OFFLOAD_SOCKET", None)
        self._python = python
        self._sockets = socket_folder()
        self._config = {
            **kernels_on_sockets(self._sockets.name),
            "ServerApp": {
                "ip": "127.0.0.1",
                "port": 0,
                "root_dir": str(self.root),
                "allow_root": True,
                "open_browser": False,
                "jpserver_extensions": {"dask_offload": True, "jupyterlab": False},
            },
            "IdentityProvider": {"token": self.token},
            "DaskOffload": {"slurm_defaults": {"interface": "lo"}, **(settings or {})},
        }
        for section, values in (config or {}).items():
            self._config.setdefault(section, {}).update(values)
        self._log = self.home / f"jupyter-{self.token}.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.shut_down()
        for process in self.cluster_processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._sockets.cleanup()

    def start(self):
        earlier = self.notes()
        self.spawn()
        try:
            wait_for(self.answers, "Jupyter to start")
            if self._config["ServerApp"]["jpserver_extensions"]["dask_offload"]:
                wait_for(lambda: self.notes() - earlier, "the server's note")
        except BaseException:
            self.crash()
            raise
        return self

    def spawn(self):
        config = self.home / f"config-{self.token}.json"
        config.write_text(json.dumps(self._config))
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [self._python, *self.launch, f"--config={config}"],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def answers(self):
        assert self.process.poll() is None, self.log()
        with contextlib.suppress(OSError, ValueError):
            note = self.home / "runtime" / f"jpserver-{self.process.pid}.json"
            self.url = json.loads(note.read_text())["url"]
            return self.request("GET", "/api/status").status_code in (200, 403)

    def notes(self):
        """By these a terminal finds the user's servers. Each comes a moment after its server."""
        return set((self.home / "data" / "dask-offload" / "servers").glob("*.json"))

    def shut_down(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait(60)

    def crash(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return self._log.read_text()

    def request(self, method, route, body=None, **options):
        options.setdefault("headers", {"Authorization": f"token {self.token}"})
        url = self.url + (route[1:] if route.startswith("/") else f"dask-offload/api/{route}")
        return requests.request(method, url, json=body, timeout=120, **options)

    def call(self, method, route, body=None):
        response = self.request(method, route, body)
        assert response.ok, response.text
        return response.json() if response.content else None

    def create(self, name, kind, *, jobs=None, **fields):
        scaling = {} if jobs is None else {"scaling": {"mode": "fixed", "jobs": jobs}}
        spec = {"name": name, "kind": kind, **SMALL, **scaling, **fields}
        return self.call("POST", "clusters", spec)

    def get(self, name):
        return self.call("GET", f"clusters/{name}")

    def scale(self, name, jobs):
        return self.call("PATCH", f"clusters/{name}", {"scaling": {"mode": "fixed", "jobs": jobs}})

    def until(self, name, condition, what, timeout=150):
        """Wait until the cluster meets the condition, and return it."""
        __tracebackhide__ = True
        last = {}

        def met():
            last.update(self.get(name))
            return condition(last)

        try:
            wait_for(met, what, timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{json.dumps(last, indent=1)}") from None
        return last

    def until_state(self, name, state):
        return self.until(name, lambda cluster: cluster["state"] == state, f"{name} to be {state}")

    def until_workers(self, name, workers):
        return self.until(name, lambda cluster: cluster["workers"] == workers, f"{workers} workers")

    def folder(self, name):
        return self.home / "data" / "dask-offload" / "clusters" / name

    def record(self, name):
        return json.loads((self.folder(name) / "record.json").read_text())

    def until_saved(self, name):
        """For a test that kills the server, whose records lag behind its answers."""
        wait_for(lambda: self.record(name)["state"] == "running", f"{name}'s record to be saved")

    def scheduler(self, name):
        return psutil.Process(self.record(name)["start"]["scheduler"]["pid"])

    def cluster_processes(self, name=None):
        """Every live process of that cluster, or of any cluster in this home."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                folder = Path(process.environ().get("DASK_OFFLOAD_CLUSTER", ""))
                if "standby.py" in " ".join(process.cmdline()):  # it got the variable later
                    files = (Path(file.path) for file in process.open_files())
                    logs = (file for file in files if file.parent.name == "logs")
                    folder = next(logs, Path()).parent.parent
                if folder == self.folder(name or folder.name):
                    found.append(process)
        return found

    def delete_clusters(self):
        for cluster in self.call("GET", "clusters"):
            self.call("DELETE", f"clusters/{cluster['name']}")


def live(cluster):
    return [job for job in cluster["jobs"] if job["state"] not in ("ended", "failed")]


def states(cluster):
    return sorted(job["state"] for job in live(cluster))

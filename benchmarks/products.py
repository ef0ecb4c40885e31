"""dask-offload and dask-labextension behind one interface, each in a Jupyter server of its own."""

import importlib.metadata
import itertools
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import distributed
from common import Jupyter, SlurmSpy

import dask_offload

RIVAL_ENVIRONMENT = Path(__file__).parent / ".labextension"
# Dask imports NumPy and pandas wherever they are installed, which is part of any start.
SAME_IN_BOTH = (
    "distributed",
    "bokeh",
    "numpy",
    "pandas",
    "jupyterlab",
    "jupyter-server",
    "tornado",
)
HELD_BACK = ["--begin=now+1hour"]

_names = (f"c{number}" for number in itertools.count())


def install_rival():
    uv = [sys.executable, "-m", "uv", "--quiet"]
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in SAME_IN_BOTH]
    subprocess.run(
        [*uv, "venv", "--allow-existing", "-p", sys.executable, RIVAL_ENVIRONMENT], check=True
    )
    wanted = ["dask-labextension==7.*", "dask-jobqueue", *pins]
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "-p", RIVAL_ENVIRONMENT, *wanted], check=True
    )


class Product:
    """Its clusters have `workers` workers a job, each with one thread and 2 GiB."""

    def __init__(
        self,
        folder,
        kind="local",
        workers=1,
        directives=(),
        spied=False,
        loaded=True,
        settings=None,
    ):
        self.kind, self.workers, self.directives = kind, workers, list(directives)
        self.loaded = loaded
        self.home = folder / next(_names)
        self.home.mkdir()
        self.spy = SlurmSpy(self.home)
        # dask-labextension brings jupyter-server-proxy along, so that counts as its own.
        has_proxy = loaded and self.module == "dask_labextension"
        extensions = {"dask_offload": False, self.module: loaded, "jupyter_server_proxy": has_proxy}
        self.jupyter = Jupyter(
            self.home,
            settings=settings,
            python=self.python,
            env={"PATH": f"{self.spy.folder}:{os.environ['PATH']}"} if spied else {},
            config={
                "ServerApp": {"jpserver_extensions": {**extensions, "jupyterlab": True}},
                "LabApp": {
                    "news_url": None,
                    "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
                    "extension_manager": "readonly",
                },
            },
        )

    def __enter__(self):
        self.jupyter.start()
        return self

    def __exit__(self, *_):
        self.jupyter.__exit__()

    def forget_clusters(self):
        """So that the next server starts as a new user's does."""
        shutil.rmtree(self.home / "data", ignore_errors=True)

    def open_form(self):
        """Make the requests that the panel makes before the user presses Start."""


class Offload(Product):
    module, python = "dask_offload", sys.executable

    def open_form(self):
        self.jupyter.call("GET", "site")
        self.jupyter.call("POST", "check?warm=1", {"kind": self.kind})

    def create(self, jobs):
        name = next(_names)
        size = {
            "cores": self.workers,
            "workers_per_job": self.workers,
            "memory": f"{2 * self.workers}g",
        }
        self.jupyter.create(name, self.kind, jobs=jobs, directives=self.directives or None, **size)
        return name

    def connect(self, name):
        os.environ["JUPYTER_DATA_DIR"] = self.jupyter.env["JUPYTER_DATA_DIR"]
        return dask_offload.connect(name)

    def scale(self, name, jobs):
        self.jupyter.scale(name, jobs)

    def adapt(self, name, jobs):
        self.jupyter.call(
            "PATCH", f"clusters/{name}", {"scaling": {"mode": "adaptive", "maximum": jobs}}
        )

    def delete(self, name):
        self.jupyter.call("DELETE", f"clusters/{name}")

    def poll(self):
        self.jupyter.call("GET", "clusters?no_track_activity=1")


class Labextension(Product):
    module, python = "dask_labextension", str(RIVAL_ENVIRONMENT / "bin" / "python")

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        private = {"dashboard_address": "127.0.0.1:0"}
        if self.kind == "local":
            size = {"n_workers": self.workers, "threads_per_worker": 1, "memory_limit": "2GiB"}
            factory = {"module": "distributed", "class": "LocalCluster", "kwargs": size | private}
        else:
            options = {
                "cores": self.workers,
                "processes": self.workers,
                "memory": f"{2 * self.workers}GiB",
                "interface": "lo",
                "scheduler_options": private,
                "job_extra_directives": self.directives,
                "log_directory": str(self.home / "logs"),
            }
            factory = {"module": "dask_jobqueue", "class": "SLURMCluster", "kwargs": options}
        config = Path(self.jupyter.env["DASK_CONFIG"])
        config.mkdir()
        (config / "labextension.yaml").write_text(
            json.dumps({"labextension": {"factory": factory}})
        )
        self._addresses = {}

    def create(self, jobs):
        name = str(uuid.uuid4())
        self._addresses[name] = self.jupyter.call("PUT", f"/dask/clusters/{name}")[
            "scheduler_address"
        ]
        if self.kind == "slurm" and jobs:
            self.scale(name, jobs)
        return name

    def connect(self, name):
        return distributed.Client(self._addresses[name])

    def scale(self, name, jobs):
        self.jupyter.call("PATCH", f"/dask/clusters/{name}", {"workers": jobs * self.workers})

    def adapt(self, name, jobs):
        bounds = {"minimum": 0, "maximum": jobs * self.workers}
        self.jupyter.call("PATCH", f"/dask/clusters/{name}", {"adapt": bounds})

    def delete(self, name):
        self.jupyter.call("DELETE", f"/dask/clusters/{name}")

    def poll(self):
        self.jupyter.call("GET", "/dask/clusters")

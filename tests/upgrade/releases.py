"""The released version and today's, each installed in a Python environment of its own."""

import hashlib
import json
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from support.jupyter import Jupyter
from support.kernel import Kernel

RELEASE = "89a31c5"
CHECKOUT = Path(__file__).parents[2]


def export_release(folder):
    """Fills the folder with the files of the released commit."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE], capture_output=True)
    assert archive.returncode == 0, (
        f"The upgrade test needs commit {RELEASE}. In a shallow clone, run: git fetch --unshallow\n"
        f"{archive.stderr.decode()}"
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def digest(package):
    """Tells one release's Python files from another's."""
    files = {str(path.relative_to(package)): path.read_text() for path in package.rglob("*.py")}
    assert files, f"{package} holds no Python file"
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


class Environment:
    """Has the dask_offload of `tree`, and borrows every other package from the tests' own Python.

    Python does not read the `.pth` files of a borrowed folder, so the checkout is out of its reach.
    """

    def __init__(self, folder, tree):
        venv.create(folder, symlinks=True)
        self.python = str(folder / "bin" / "python")
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        # The release imports this for its dashboard's route. These tests use only today's route.
        (proxy := packages / "jupyter_server_proxy").mkdir()
        (proxy / "__init__.py").touch()
        (proxy / "handlers.py").write_text("from tornado.web import RequestHandler as ProxyHandler")
        self.package = packages / "dask_offload"
        self.install(tree)

    def install(self, tree):
        """Replaces the package where it is, as `pip install --upgrade` does."""
        shutil.rmtree(self.package, ignore_errors=True)
        unwanted = shutil.ignore_patterns("__pycache__", "labextension")
        shutil.copytree(tree / "src" / "dask_offload", self.package, ignore=unwanted)

    def run(self, *words, **options):
        """What this Python prints when it is given these arguments. It must succeed."""
        done = subprocess.run([self.python, *words], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def server(self, home, **options):
        return Jupyter(home, python=self.python, **options)

    def kernel(self, jupyter):
        """A kernel of that server, which has imported this environment's `dask_offload`."""
        name = Path(self.python).parents[1].name
        spec = jupyter.home / "data" / "kernels" / name / "kernel.json"
        spec.parent.mkdir(parents=True, exist_ok=True)
        argv = [self.python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec.write_text(json.dumps({"argv": argv, "language": "python", "display_name": name}))
        kernel = Kernel(jupyter, name, path="")
        imported = kernel.run("import os, time, dask_offload; print(*dask_offload.__path__)")
        assert imported == str(self.package)
        return kernel


def assert_started_by(tree, jupyter, name):
    """A server copies its own `runtime` into the folder of each cluster that it starts."""
    copy = jupyter.folder(name) / "current" / "lib" / "dask_offload_runtime"
    assert digest(copy) == digest(tree / "src" / "dask_offload" / "runtime")

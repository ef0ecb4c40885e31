"""Only `runtime/compat` touches distributed's internals, and it holds on the lowest version too."""

import ast
import functools
import os
import re
import subprocess
from pathlib import Path

import distributed
import pytest

import dask_offload
from support.environments import oldest_environment

SOURCE = Path(dask_offload.__file__).parent
DOCUMENTED_MODULES = {
    "distributed",
    "distributed.comm.addressing",
    "distributed.comm.core",
    "distributed.core",
    "distributed.scheduler",
    "distributed.security",
}
# Internals that have no underscore.
UNDOCUMENTED = {
    *("aliases", "batched_send", "client_send", "executors", "handle_task_erred"),
    *("handle_worker_status_change", "http_application", "http_server", "instantiate"),
    *("memory_manager", "periodic_callbacks", "rpc", "start_http_server", "stimulus_retry"),
    *("stream_handlers", "task_prefixes", "transitions", "worker_plugins", "worker_send"),
}
# The parts of ours that hold Dask's objects. No other may import it.
USERS = ("client", "runtime")
# These hold other libraries' objects, whose attributes may be named like Dask's.
WITHOUT_DASK = ("runtime/cells/state/handlers.py", "runtime/cells/sync/kinds/libraries/")
# How our subclasses of Dask's classes name their bases.
DASKS_CLASS = re.compile(r"(Scheduler|Worker|Nanny|Client|Cluster|Executor|Application)$")


@functools.cache
def private_names():
    """What the modules of the classes that we extend define with an underscore."""
    folder = Path(distributed.__file__).parent
    files = "client core node scheduler worker nanny worker_memory worker_state_machine"
    files += " threadpoolexecutor deploy/cluster deploy/spec"
    text = "".join((folder / f"{name}.py").read_text() for name in files.split())
    return set(re.findall(r"(?:def |self\.)(_[a-z]\w*)", text))


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module
            yield from (f"{node.module}.{n.name}" for n in node.names if n.name.startswith("_"))


def dask_modules(tree):
    return {name for name in imported(tree) if name.partition(".")[0] == "distributed"}


def internals_in(node, extends_dask=False):
    if isinstance(node, ast.ClassDef):
        extends_dask = any(DASKS_CLASS.search(ast.unparse(base)) for base in node.bases)
    name = None
    not_dasks = ("threading",) if extends_dask else ("threading", "self")
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in not_dasks:
        name = node.attr
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and extends_dask:
        name = node.name
    if name in private_names() | UNDOCUMENTED and not re.fullmatch(r"_(repr|ipython)_\w+_", name):
        yield name
    if isinstance(node, ast.Subscript) and getattr(node.value, "attr", None) == "handlers":
        yield "handlers"  # lists of that name, as in `ast` and `logging`, are not Dask's
    for child in ast.iter_child_nodes(node):
        yield from internals_in(child, extends_dask)


def offences(text):
    tree = ast.parse(text)
    return {*internals_in(tree), *dask_modules(tree) - DOCUMENTED_MODULES}


def test_only_compat_uses_dasks_internals():
    found = {}
    for path in SOURCE.rglob("*.py"):
        parts, text = path.relative_to(SOURCE).parts, path.read_text()
        if parts[0] not in USERS or "/".join(parts).startswith(WITHOUT_DASK):
            found[parts] = dask_modules(ast.parse(text))
        elif parts[:2] != ("runtime", "compat"):
            found[parts] = offences(text)
    assert {"/".join(parts): names for parts, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("scheduler._reschedule(key)", "_reschedule"),
        ("worker.handlers['ours'] = print", "handlers"),
        ("class Ours(HookedClient):\n async def _close(self): ...", "_close"),
        (
            "class Ours(Client):\n def f(self): self._stream_handlers",
            "_stream_handlers",
        ),
        ("from distributed.utils import sync", "distributed.utils"),
        ("from distributed.core import _expects_comm", "distributed.core._expects_comm"),
    ],
)
def test_the_check_sees_each_kind_of_use(code, name):
    assert offences(code) == {name}


@pytest.mark.slow
def test_compat_holds_on_the_lowest_declared_versions(tmp_path):
    python = oldest_environment(tmp_path / "old", "pytest", "bokeh==3.1.*", "numpy<2")
    tests = Path(__file__).with_name("test_compat.py")
    alone = ["--noconftest", "-c", os.devnull, "--rootdir", tmp_path, "-p", "no:cacheprovider"]
    done = subprocess.run(
        [python, "-B", "-m", "pytest", "-q", *alone, tests],
        env={**os.environ, "PYTHONPATH": str(SOURCE.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout

"""Modules that are named in strings, where a move would otherwise go unnoticed."""

import importlib
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import dask_offload
from dask_offload.client import remote, tracebacks
from dask_offload.manager import script, start_folder
from dask_offload.runtime import entry, modules, standby
from dask_offload.runtime.worker import nanny

SOURCE = Path(dask_offload.__file__).parent

WORKER = """
import pickle, sys
from dask_offload_runtime.worker import nanny

nanny.warm_up()
loaded = set(sys.modules)
pickle.dump((loaded, sys.modules[sys.argv[1]].call("token", abs, -1)), sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    """What a worker imports from a start's copy, and its answer to a kernel's call."""
    copy = tmp_path_factory.mktemp("start") / script.RUNTIME
    start_folder._copy_runtime(copy)
    output = subprocess.check_output([sys.executable, "-c", WORKER, remote.ENTRY], cwd=copy.parent)
    return pickle.loads(output)


def test_a_kernel_finds_what_it_calls(worker):
    assert worker[1] == 1


def test_a_worker_imports_nothing_of_the_scheduler(worker):
    assert not [name for name in worker[0] if name.startswith(f"{remote.RUNTIME}.scheduler")]
    assert f"{remote.RUNTIME}.tasks.stored_results" in worker[0]


def test_all_agree_on_the_name_of_the_copy():
    assert script.RUNTIME.name == remote.RUNTIME
    assert remote.RUNTIME in modules._OURS


@pytest.mark.parametrize("name", sorted({*nanny._NEEDED_BY_WORKERS, *standby._SLOW_IMPORTS["job"]}))
def test_what_is_imported_ahead_exists(name):
    importlib.import_module(name, nanny.__package__)


def test_tracebacks_know_the_frames_of_a_clusters_copy():
    assert f"/{script.RUNTIME}/" in tracebacks._OURS


def test_an_offloaded_call_can_be_interrupted_and_shows_no_frame_of_ours():
    def work():
        raise ValueError(list(entry._threads))

    with pytest.raises(ValueError, match="token") as caught:
        entry.call("token", work)
    frames = traceback.extract_tb(tracebacks.restore(caught.value).__traceback__)
    assert {frame.filename for frame in frames} == {__file__}
    assert not entry._threads

"""Slurm 24.11, with every process on conda-forge's Python. `make test-newer` sets both up."""

import contextlib
import json
import os
import shutil
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import pytest
from click.testing import CliRunner

import dask_offload
from dask_offload.cli import offload
from dask_offload.manager.keys import new_certificate_and_key
from dask_offload.runtime import tls
from support.jupyter import live
from support.slurm_site import SlurmSite

cloudpickle.register_pickle_by_value(sys.modules[__name__])


class NewerSite(SlurmSite):
    def _configure(self):
        super()._configure()
        plugins = Path(shutil.which("sbatch")).parents[1] / "plugins"
        for name in ("slurm.conf", "slurmdbd.conf"):
            self._write(name, (self.folder / name).read_bytes() + f"PluginDir={plugins}\n".encode())
        self._write("cgroup.conf", b"CgroupPlugin=disabled\n")


@pytest.fixture(scope="session")
def slurm():
    assert Path(sys.prefix, "conda-meta").is_dir(), "Run this with: make test-newer"
    with NewerSite() as site, pytest.MonkeyPatch.context() as patch:
        assert " 24.11." in site.run("sbatch", "--version")
        patch.setenv("SLURM_CONF", site.env["SLURM_CONF"])
        yield site


@pytest.fixture
def pem(tmp_path):
    (tmp_path / "tls.pem").write_text("".join(new_certificate_and_key()))
    return str(tmp_path / "tls.pem")


def connection(pem, guard=lambda context: context):
    listening = guard(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    listening.load_cert_chain(pem)
    dialling = ssl.create_default_context(cafile=pem)
    dialling.check_hostname, dialling.verify_flags = False, ssl.VERIFY_DEFAULT
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        dialled = pool.submit(dialling.wrap_socket, near)
        return listening.wrap_socket(far, server_side=True), dialled.result()


def fail_a_write(pem):
    own, peer = connection(pem)
    peer.close()
    with own, contextlib.suppress(BrokenPipeError):
        own.send(b"x")


def test_a_failed_write_breaks_a_healthy_socket_unless_that_is_guarded(pem):
    """Once Python is mended, the first half fails, and `runtime/tls.py` can go with that Python."""
    for ends, error in (
        (connection(pem), BrokenPipeError),
        (connection(pem, tls.guard), ssl.SSLWantReadError),
    ):
        with ends[0] as healthy, ends[1]:
            healthy.setblocking(False)
            fail_a_write(pem)
            with pytest.raises(error):
                healthy.recv(1)


def test_from_discovery_to_a_result_on_a_gpu_and_stop(jupyter, slurm, pem):
    site = jupyter.call("GET", "site")["slurm"]
    gpus = {gpu["type"]: gpu["total"] for each in site["partitions"] for gpu in each["gpus"]}
    assert gpus == {"a100": 2, "3g.20gb": 2, "1g.5gb": 4, "t4": 4}
    assert [each["name"] for each in site["accounts"] if each["default"]] == ["lab"]

    jupyter.create("gpu", "slurm", gpu_type="t4")
    with dask_offload.connect("gpu") as client:
        device = client.submit(os.getenv, "CUDA_VISIBLE_DEVICES", resources={"GPU": 1})
        assert device.result(120) == "0"
        assert client.submit(lambda: sys.prefix).result() == sys.prefix

        kept = client.scatter("lost with its worker")
        for turn in range(10):  # in the thread that serves all of that process's connections
            client.run_on_scheduler(fail_a_write, pem)
            client.run(fail_a_write, pem)
            client.run(fail_a_write, pem, nanny=True)
            client.loop.add_callback(fail_a_write, pem)
            assert client.submit(lambda text, n: len(text) + n, kept, turn).result(60) == 20 + turn
        assert [job["state"] for job in jupyter.get("gpu")["jobs"]] == ["running"]
        client.cluster.stop()
    assert (jupyter.get("gpu")["state"], slurm.jobs()) == ("stopped", [])


def test_doctor_finds_nothing_to_mend(jupyter):
    steps = json.loads(CliRunner().invoke(offload, ["doctor", "--json"]).stdout)["steps"]
    assert [each for each in steps if each["result"] not in ("ok", "skipped")] == []
    assert any(ssl.OPENSSL_VERSION in each["detail"] for each in steps)


def test_a_waiting_array_element_that_slurm_forgets_was_probably_cancelled(jupyter, slurm):
    jupyter.create("many", "slurm", jobs=10, directives=["--begin=now+1hour"])
    doomed = live(jupyter.until("many", lambda c: len(live(c)) == 10, "ten jobs"))[3]["id"]
    slurm.run("scancel", doomed)

    def ended(cluster):
        return [job for job in cluster["jobs"] if job not in live(cluster)]

    (job,) = ended(jupyter.until("many", ended, "the job to be missed"))
    assert job["id"] == doomed
    assert "probably cancelled" in job["explanation"]

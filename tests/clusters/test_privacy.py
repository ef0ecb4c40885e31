"""A stranger on the same host gets neither into the cluster nor to its dashboard."""

import os
import socket
import ssl
import stat
import subprocess
from pathlib import Path

import distributed
import psutil
import pytest
from websocket import WebSocketBadStatusException, create_connection

import dask_offload
from dask_offload.manager.keys import new_certificate_and_key
from dask_offload.runtime.launch import mutual_tls

NOBODY = 65534


@pytest.fixture
def cluster(jupyter):
    jupyter.create("mine", "slurm", jobs=1)
    return jupyter.until_workers("mine", 1)


def test_every_port_wants_the_clusters_key(jupyter, cluster, tmp_path):
    certificate, key = tmp_path / "crt", tmp_path / "key"
    for path, text in zip((certificate, key), new_certificate_and_key(), strict=True):
        path.write_text(text)
    address = cluster["connection"]["address"]
    for dialled, security in [
        (address.replace("tls", "tcp"), None),
        (address, mutual_tls(str(certificate), str(key))),
    ]:
        with pytest.raises(OSError, match=r"(?i)timed out|reset|closed|tls|ssl"):
            distributed.Client(dialled, security=security, timeout=1)

    # A stranger would not check our certificate, so it is the listeners that must refuse theirs.
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    stranger.load_cert_chain(certificate, key)
    listeners = {
        connection.laddr
        for process in jupyter.cluster_processes("mine")
        for connection in process.net_connections("inet")
        if connection.status == psutil.CONN_LISTEN
    }
    assert [listener.ip for listener in listeners] == ["127.0.0.1"] * 3  # scheduler, nanny, worker
    for listener in listeners:
        with (
            socket.create_connection(listener, 30) as raw,
            pytest.raises(ssl.SSLError, match=r"(?i)unknown.ca"),
        ):
            stranger.wrap_socket(raw).recv(1)


def test_another_user_can_open_neither_keys_nor_sockets(jupyter, cluster):
    with dask_offload.connect("mine") as client:
        assert client.run_on_scheduler(os.getpid) != jupyter.process.pid
    sockets = Path(jupyter.record("mine")["start"]["sockets"])
    api = next(
        c.laddr for c in psutil.Process(jupyter.process.pid).net_connections("unix") if c.laddr
    )
    key = Path(cluster["connection"]["key"])
    assert {"control", "dashboard"} <= {path.name for path in sockets.iterdir()}
    for private in (jupyter.folder("mine"), sockets, Path(api).parent, key):
        assert stat.S_IMODE(private.stat().st_mode) & 0o077 == 0, private
    if os.geteuid() == 0:  # only root can become someone else
        for path in (key, sockets / "control", sockets / "dashboard", api):
            tried = subprocess.run(
                ["/bin/ls", path], user=NOBODY, group=NOBODY, cwd="/", capture_output=True, env={}
            )
            assert b"Permission denied" in tried.stderr


def test_the_dashboard_opens_only_through_the_login(jupyter, cluster):
    page = jupyter.request("GET", cluster["dashboard_url"])
    assert page.status_code == 200
    assert "Dask Diagnostic UI" in page.text
    assert jupyter.token not in page.text
    anonymous = jupyter.request("GET", cluster["dashboard_url"] + "json/counts.json", headers={})
    assert "/login" in anonymous.url

    stream = jupyter.url.replace("http", "ws") + cluster["dashboard_url"][1:] + "eventstream"
    with pytest.raises(WebSocketBadStatusException, match="403"):
        create_connection(stream)
    create_connection(stream, header={"Authorization": f"token {jupyter.token}"}).close()

"""The guard on TLS sockets. `tests/newer` shows the fault itself, which needs a newer OpenSSL."""

import errno
import pickle
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from dask_offload.manager.keys import new_certificate_and_key
from dask_offload.runtime.launch import mutual_tls


@pytest.fixture
def ends(tmp_path):
    """The two ends of a connection, made as a cluster makes them."""
    files = [tmp_path / "tls.crt", tmp_path / "tls.key"]
    for file, text in zip(files, new_certificate_and_key(), strict=True):
        file.write_text(text)
    security = pickle.loads(pickle.dumps(mutual_tls(*map(str, files))))  # as a nanny passes it on
    near, far = socket.socketpair()
    with ThreadPoolExecutor(1) as pool:
        listening = security.get_listen_args("scheduler")["ssl_context"]
        accepted = pool.submit(listening.wrap_socket, far, server_side=True)
        dialled = security.get_connection_args("client")["ssl_context"].wrap_socket(near)
    with dialled, accepted.result():
        yield dialled, accepted.result()


def fail_once(monkeypatch, method, number):
    real, errors = getattr(ssl.SSLSocket, method), [OSError(number, "left in the queue")]

    def stand_in(*arguments):
        if errors:
            raise errors.pop()
        return real(*arguments)

    monkeypatch.setattr(ssl.SSLSocket, method, stand_in)


@pytest.mark.parametrize("order", [1, -1])
def test_another_sockets_error_costs_no_data(ends, monkeypatch, order):
    sender, receiver = ends[::order]
    fail_once(monkeypatch, "send", errno.EPIPE)
    sender.sendall(b"once")
    assert receiver.recv(99) == b"once"
    receiver.setblocking(False)
    fail_once(monkeypatch, "read", errno.EPIPE)
    with pytest.raises(ssl.SSLWantReadError):
        receiver.recv_into(bytearray(9))


def test_a_sockets_own_error_is_raised_as_it_was(ends, monkeypatch):
    peer, own = ends
    peer.close()
    fail_once(monkeypatch, "read", errno.ETIMEDOUT + 1)
    with pytest.raises(OSError, match="left in the queue"):
        own.recv(1)
    with pytest.raises(OSError):
        own.sendall(b"x")

"""Loopback ports for daemons that must be told their port in advance."""

import contextlib
import socket
from pathlib import Path

BLOCK = 16


@contextlib.contextmanager
def reserved_ports(count):
    """Yield `count` free ports that no other caller, in any process, gets meanwhile.

    Holding the first port of a block claims all of it. The blocks lie outside the range from
    which the kernel picks ports, so no outgoing connection can take one before its daemon does.
    """
    assert count < BLOCK
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    for first in range(20000, 65536 - BLOCK, BLOCK):
        if low - BLOCK < first <= high:
            continue
        ports = range(first + 1, first + 1 + count)
        with contextlib.ExitStack() as claim:
            try:
                claim.enter_context(socket.create_server(("127.0.0.1", first)))
                for port in ports:
                    socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield list(ports)
            return
    raise RuntimeError(f"No {count} free ports outside the ephemeral range {low}-{high}")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

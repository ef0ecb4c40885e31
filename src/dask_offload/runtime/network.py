"""Which address to listen on, and which to dial. Used by the scheduler, the jobs and kernels."""

from __future__ import annotations

import contextlib
import logging
import socket
import sys
import warnings

import psutil

LOOPBACK = "127.0.0.1"


def interface_address(interface: str) -> str:
    """Ends the process with the cause where this host has no such interface."""
    addresses = {
        name: entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in reversed(entries)
        if entry.family == socket.AF_INET
    }
    if interface not in addresses:
        sys.exit(
            f"{socket.gethostname()} has no network interface {interface!r} with an IPv4 address. "
            f"It has: {', '.join(sorted(addresses))}."
        )
    return addresses[interface]


def interface_of(address: str) -> str | None:
    """The name of this host's interface that has that address."""
    everyone = psutil.net_if_addrs().items()
    return next((name for name, own in everyone if any(e.address == address for e in own)), None)


def names_of_this_host() -> list[str]:
    """What another node may dial, best first.

    The host's name comes first: compute nodes resolve it to the site's inner network, while a
    login node's default route often faces outwards.
    """
    from .compat.helpers import get_ip

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns where there is no default route
        routed = get_ip()
    try:
        with socket.socket() as probe:
            probe.bind((socket.gethostname(), 0))  # fails unless the name leads to this host
    except OSError:
        return [routed]
    return [socket.gethostname(), routed]


def keep_knocks_from_log() -> None:
    """Do not log our own checks that a port is open, which Dask takes for failed handshakes."""
    logging.getLogger("distributed.comm.tcp").addFilter(
        lambda record: "EOF" not in record.getMessage()
    )


def why_unreachable(address: str, timeout: float) -> str | None:
    """None where something listens at a Dask address, even a scheduler too busy to answer."""
    host, _, port = address.partition("://")[2].rpartition(":")
    try:
        with socket.create_connection((host, int(port)), timeout) as connection:
            # A process that is being killed still accepts, but then resets the connection.
            connection.settimeout(1)
            connection.shutdown(socket.SHUT_WR)
            with contextlib.suppress(TimeoutError):
                connection.recv(1)
    except OSError as error:
        return error.strerror or str(error)
    return None

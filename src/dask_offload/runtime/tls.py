"""Keep one TLS connection's failure from breaking the others. Used by any process that speaks TLS.

OpenSSL keeps a queue of errors for each thread, and Python does not empty it after a failed system
call (python/cpython#148594). Newer OpenSSL, such as conda-forge's, leaves such a failure there.
Each later read or write in that thread that would have to wait, on any socket, then raises it.
"""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")
_MUST_WAIT = (ssl.SSLWantReadError, ssl.SSLWantWriteError, TimeoutError)


def _empty_error_queue() -> None:
    """Python has no call for this, but does it whenever it refuses a list of ciphers."""
    with contextlib.suppress(ssl.SSLError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none-such")


def _call(method: Callable[..., _T], *arguments: Any) -> _T:
    try:
        return method(*arguments)
    except (ssl.SSLError, TimeoutError):
        raise  # with an SSLError, Python empties the queue itself
    except OSError as error:
        _empty_error_queue()
        # The error may be another socket's. If it is this one's, a second try fails as well.
        try:
            if answer := method(*arguments):
                return answer
        except _MUST_WAIT:
            raise
        except OSError:
            _empty_error_queue()
        raise error


class _Socket(ssl.SSLSocket):
    """`recv`, `recv_into` and `sendall` all come to these."""

    def read(self, len: int = 1024, buffer: Any = None) -> bytes:
        return _call(super().read, len, buffer)

    def write(self, data: Any) -> int:
        return _call(super().write, data)

    def send(self, data: Any, flags: int = 0) -> int:
        return _call(super().send, data, flags)


def guard(context: ssl.SSLContext) -> ssl.SSLContext:
    """Make the sockets that this context wraps from now on safe from that. Returns the context."""
    context.sslsocket_class = _Socket
    return context

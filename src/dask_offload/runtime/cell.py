"""What the `%%offload` of a kernel of protocol version 0 calls. Runs on a worker."""

from __future__ import annotations


def run(request: bytes) -> bytes:
    """Raises. That kernel shows the error's own lines, in place of a traceback."""
    text = (
        "This kernel's dask-offload is too old for %%offload on this cluster: "
        "upgrade it in the kernel's environment, and restart the kernel."
    )
    error = RuntimeError(text)
    error._render_traceback_ = [f"OffloadError: {text}"].copy  # type: ignore[attr-defined]
    raise error

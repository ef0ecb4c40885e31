"""The device that tests put tensors on: the pretend one, or CUDA under `make test-gpu`.

Importing this gives this process the device, but hidden, as in a notebook. `seeing` shows it.
"""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import torch

KIND = os.environ.get("TEST_DEVICE", "pretend")
IS_PRETEND = KIND == "pretend"
_FOLDER = str(Path(__file__).with_name("pretend"))
#: Gives a kernel and its jobs the device. Each sees those that `CUDA_VISIBLE_DEVICES` lists.
PRELUDE = "import os, sys" + f"; sys.path.append({_FOLDER!r})" * IS_PRETEND

if IS_PRETEND:
    with mock.patch.object(sys, "path", [_FOLDER, *sys.path]):
        import pretend_device
    pretend_device.load()

backend = getattr(torch, KIND)
COUNT = pretend_device.DEVICES if IS_PRETEND else backend.device_count()
assert COUNT, f"The PyTorch of {sys.executable} finds no GPU."
_visible = 0


def show(count):
    """From now on, this process has that many devices."""
    global _visible
    _visible = count
    if IS_PRETEND:
        backend.shared.visible = count


@contextlib.contextmanager
def seeing(count=COUNT):
    before = _visible
    show(count)
    try:
        yield
    finally:
        show(before)


@contextlib.contextmanager
def room_for(size):
    """Within it, the first device has only that many more bytes."""
    if IS_PRETEND:
        before, backend.shared.limit = backend.shared.limit, backend.memory_reserved(0) + size
    else:
        backend.empty_cache()
        total = backend.get_device_properties(0).total_memory
        backend.set_per_process_memory_fraction((backend.memory_reserved(0) + size) / total, 0)
    try:
        yield
    finally:
        if IS_PRETEND:
            backend.shared.limit = before
        else:
            backend.set_per_process_memory_fraction(1.0, 0)


def bytes_copied():
    """To the pretend devices, and from them, since this process began. CUDA does not count."""
    return backend.shared.to_device, backend.shared.to_host


if not IS_PRETEND:  # a process cannot give CUDA up, so only its answers are changed
    backend.init()
    backend.device_count, backend.is_available = lambda: _visible, lambda: _visible > 0
show(0)

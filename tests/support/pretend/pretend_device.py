"""`torch.pretend`: an accelerator for PyTorch's CPU build, which behaves as `torch.cuda` does.

It has two devices, each with its own memory, limit and random state. Its tensors refuse `.numpy()`
and do not mix with others. The CPU's kernels do the arithmetic, so results are equal to the bit.

With this folder on `sys.path`, `import torch` loads it. A process sees as many devices as
`CUDA_VISIBLE_DEVICES` lists, so a GPU job has one and a notebook has none.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import torch

DEVICES = 2
_SOURCE = Path(__file__).with_suffix(".cpp")


class Shared(ctypes.Structure):
    """`limit` is each device's bytes. `to_device` and `to_host` count the bytes copied."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("visible", "limit", "to_device", "to_host")),
        ("used", ctypes.c_int64 * DEVICES),
        ("random", ctypes.c_uint8 * 5056 * DEVICES),
    )


def _built():
    """The library's file. It is compiled once for each source and each version of PyTorch."""
    version = hashlib.sha256(_SOURCE.read_bytes() + torch.__version__.encode()).hexdigest()[:16]
    file, folder = Path(sys.prefix, f"pretend-device-{version}.so"), Path(torch.__file__).parent
    with _SOURCE.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            draft, libraries = file.with_suffix(".draft"), folder / "lib"
            compiler = ["g++", "-std=c++20", "-shared", "-fPIC", "-w", f"-I{folder / 'include'}"]
            linked = [f"-L{libraries}", "-lc10", "-ltorch_cpu"]
            subprocess.run([*compiler, _SOURCE, "-o", draft, *linked], check=True)
            draft.rename(file)
    return file


@functools.cache
def load():
    """Call it before the first `backward()`, at which PyTorch counts its devices."""
    global shared, _library
    torch.utils.rename_privateuse1_backend("pretend")
    _library = ctypes.CDLL(_built())
    shared = Shared.in_dll(_library, "pretend_shared")
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(",", " ").split()
    shared.visible, shared.limit = min(len(listed), DEVICES), 2**30
    for generator in default_generators:
        generator.manual_seed(0)
    torch._register_device_module("pretend", sys.modules[__name__])
    torch.utils.generate_methods_for_privateuse1_backend()
    torch.library.impl("aten::native_batch_norm", "PrivateUse1", _batch_norm)


def _batch_norm(tensor, weight, bias, mean, variance, *options):
    """Its twin declares that it changes the running statistics, so they are copied back."""
    statistics = () if mean is None else (mean, variance)
    return torch._native_batch_norm_legit(tensor, weight, bias, *statistics, *options)


def overwrite(tensor):
    """Do to a tensor what the next run of a CUDA graph does to the last one's output."""
    _library.pretend_overwrite(ctypes.c_void_p(tensor.untyped_storage()._cdata))


class _Generator:
    def __init__(self, index):
        self._index = index

    def get_state(self):
        return torch.frombuffer(bytearray(shared.random[self._index]), dtype=torch.uint8)

    def set_state(self, state):
        ctypes.memmove(shared.random[self._index], state.data_ptr(), len(state))

    def manual_seed(self, seed):
        self.set_state(torch.Generator().manual_seed(seed + 1).get_state())  # not the CPU's draws


# The rest is the part of `torch.cuda` that is needed, under its names.

default_generators = [_Generator(index) for index in range(DEVICES)]
_lazy_seed_tracker = torch._utils._LazySeedTracker()
_initialized = False
_driver_started_in = None  # a process


def device_count():
    return shared.visible


def is_available():
    """As with CUDA, the question is enough to make the device useless to forked children."""
    global _driver_started_in
    if device_count():
        _driver_started_in = _driver_started_in or os.getpid()
    return device_count() > 0


def _is_in_bad_fork():
    return _driver_started_in not in (None, os.getpid())


def is_initialized():
    return _initialized and not _is_in_bad_fork()


def _lazy_init():
    global _initialized
    if _is_in_bad_fork():
        raise RuntimeError("Cannot re-initialize the pretend device in a forked subprocess.")
    if not is_available():
        raise RuntimeError("Found no pretend device on your system.")
    if not _initialized:
        _initialized = True
        for call, _ in filter(None, _lazy_seed_tracker.get_calls()):
            call()


def _lazy_call(call, *, seed_all):
    if is_initialized():
        call()
    else:
        _lazy_seed_tracker.queue_seed_all(call, None)


def manual_seed_all(seed):
    def seed_each():
        for generator in default_generators:
            generator.manual_seed(seed)

    _lazy_call(seed_each, seed_all=True)


def get_rng_state(device=0):
    _lazy_init()
    return default_generators[getattr(device, "index", device) or 0].get_state()


def set_rng_state(state, device=0):
    default_generators[getattr(device, "index", device) or 0].set_state(state)


def get_rng_state_all():
    return [get_rng_state(index) for index in range(device_count())]


def current_device():
    return torch._C._accelerator_getDeviceIndex()


def set_device(index):
    torch._C._accelerator_setDeviceIndex(index)


@contextlib.contextmanager
def device(which):
    with torch.accelerator.device_index(getattr(which, "index", which)):
        yield


def memory_reserved(index=0):
    return shared.used[index]


memory_allocated = memory_reserved


def get_amp_supported_dtype():
    return [torch.float16, torch.bfloat16]


def synchronize(index=None):
    """Its work is done at once."""


def empty_cache():
    """It has none."""

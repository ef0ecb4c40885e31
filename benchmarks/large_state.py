"""The rows of `cells.py` on what large state costs to save, and to look at for changes."""

import time

import psutil
from common import Jupyter, wait_for
from timed_kernel import TimedKernel

MIB = 2**20
OURS = "%%offload gpu\n"
LORA = """
import torch
base = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(24))).requires_grad_(False)
adapters = [torch.nn.Sequential(torch.nn.Linear(2048, 8), torch.nn.Linear(8, 2048)) for _ in base]
opt = torch.optim.Adam(torch.nn.ModuleList(adapters).parameters())
def step():
    x = torch.rand(2, 2048)
    for layer, adapter in zip(base, adapters):
        x = layer(x) + adapter(x)
    opt.zero_grad(); x.square().mean().backward(); opt.step()
tuned = base, adapters, opt
step()
"""
# The weights, their gradients and Adam's two moments.
LORA_CHANGES = "print(4 * sum(p.nbytes for each in adapters for p in each.parameters()))"
# JAX has no device here, so this counts the bytes that it is asked to hand to the host.
COUNT_JAX = """
import jax
def count(owner, name):
    real, counts, array = getattr(owner, name), vars(jax), jax.Array
    def counted(self, *args, **kwargs):
        counts["copied"] += self.nbytes if isinstance(self, array) else 0
        return real(self, *args, **kwargs)
    setattr(owner, name, counted)
vars(jax)["copied"] = 0
for name in ("__array__", "__reduce__", "__dlpack__"):
    count(type(jax.numpy.ones(1)), name)
count(__import__("numpy"), "asarray")
del count
"""


def _until_saved(kernel):
    def is_saved():
        return all(row.endswith("store") for row in kernel.run("%offload status").splitlines()[2:])

    wait_for(is_saved, "the save")


def _written_after(kernel, code):
    remote = psutil.Process(int(kernel.run(OURS + "print(__import__('os').getpid())")))
    _until_saved(kernel)
    before = remote.io_counters().write_chars
    kernel.run(OURS + code)
    _until_saved(kernel)
    return (remote.io_counters().write_chars - before) / MIB


def saved_bytes(jupyter, kernel, times, rounds):
    kernel.run(OURS + "A = np.random.default_rng().random((2**14, 2**13))")
    for row in range(rounds):
        times["MiB saved after a row of 1 GiB"].append(_written_after(kernel, f"A[{row}] = 0"))
    kernel.run("del A")
    kernel.run(OURS + LORA)
    for _ in range(rounds):
        times["MiB that LoRA changes"].append(int(kernel.run(OURS + LORA_CHANGES)) / MIB)
        times["MiB saved after LoRA"].append(_written_after(kernel, "step()"))
    kernel.run("del base, adapters, opt, tuned, step")
    return [("MiB saved after LoRA", "MiB that LoRA changes")]


def _last_save(folder):
    return max(path.stat().st_ctime for path in folder.glob("variables-*/*"))


def many_saves(jupyter, kernel, times, rounds):
    """From the end of the cell that makes them to the last one's file."""
    store = jupyter.folder("gpu").parents[1] / "store"
    kernel.run("%config Offload.home_limit = 0")
    for _ in range(rounds):
        for count in (200, 2000):
            names = ", ".join(f"v{n}" for n in range(count))
            kernel.run(f"{OURS}{names} = (np.full(128, n) for n in range({count}))")
            ended = time.time()
            _until_saved(kernel)
            times[f"saving {count:,} variables"].append(_last_save(store) - ended)
            kernel.run(f"del {names}")
    kernel.run("%config Offload.home_limit = '256 MiB'")
    return [("saving 2,000 variables", "saving 200 variables")]


def device_copies(jupyter, kernel, times, rounds):
    """On a server of its own, since the pretend device would slow the other rows' PyTorch."""
    from support import accelerator

    (home := jupyter.home / "devices").mkdir()
    ways = {
        "PyTorch": (
            "import torch; x = torch.rand(2**26).to('pretend')",
            "print(torch.pretend.shared.to_host)",
        ),
        "JAX": (f"{COUNT_JAX}x = jax.numpy.arange(2.0**26)", "print(jax.copied)"),
    }
    with Jupyter(home) as server, TimedKernel(server, path="") as own:
        server.create("gpu", "slurm", jobs=1, gpu_type="t4", memory="3g")
        own.run(accelerator.PRELUDE)
        own.run("%load_ext dask_offload\n%config Offload.home_limit = '1 MiB'")
        for library, (making, counting) in ways.items():
            own.run(OURS + making)
            for _ in range(rounds):
                _until_saved(own)
                before = int(own.run(OURS + counting))
                own.run(OURS + "x.shape;")
                _until_saved(own)
                copied = int(own.run(OURS + counting)) - before
                times[f"millionths of its {library} array that a cell copies"].append(
                    10**6 * copied / 2**28
                )
    return []

"""A notebook's remote kernel on a Slurm GPU job: what stays there, what it shows, how it ends."""

import os
import re
import signal

import psutil
import pytest

from support.cells import HELD_LOCK
from support.kernel import Kernel
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("remote-kernel")

START = """
%load_ext dask_offload
import dask_offload, os, signal, subprocess, threading, time, numpy as np
"""
# As the notebook's copy of a tensor that was on a GPU is marked.
ON_GPU = "torch.ones(3); {0}.untyped_storage()._offload_device = 'cuda:1'"


@pytest.fixture(scope="module")
def _kernel(server):
    server.create("gpu", "slurm", gpu_type="t4", cores=1, memory="1500m", jobs=1)
    with Kernel(server, path="") as kernel:
        yield kernel


@pytest.fixture
def notebook(_kernel):
    _kernel.run(START + HELD_LOCK)
    yield _kernel
    _kernel.run("%offload off\n%config Offload.home_limit = '256 MiB'")
    _kernel.run("%reset -f")


def there(kernel, code, options=""):
    return kernel.run(f"%%offload gpu {options}\n{code}")


def remote_process(kernel):
    return psutil.Process(int(there(kernel, "import os; print(os.getpid())")))


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def begin(kernel, code):
    cell = kernel.start(f"%%offload gpu\n{code}")
    wait_for(lambda: "begun" in cell.stdout or cell.error, "the cell to begin")
    return cell


def test_a_large_variable_stays_until_the_notebook_uses_it(server, notebook):
    notebook.run("%config Offload.home_limit = '1 MiB'")
    there(notebook, "big = np.arange(2**18); view = big[:2]; small = [1]")
    status = notebook.run("%offload status")
    assert re.search(r"big +ndarray +2 MiB +on gpu, job \d+", status)
    assert ("view" in status, "small" in status) == (True, False)
    server.until("gpu", lambda c: [k["variables"] for k in c["kernels"]] == [2], "the card")
    there(notebook, "view += 5")
    assert notebook.run("print(type(big).__name__, big[:3], view.base is big)") == (
        "ndarray [5 6 2] True"
    )
    assert "Every variable is in the notebook" in notebook.run("%offload status")


def test_a_remote_variable_is_deleted_or_bound_anew_without_coming_home(server, notebook):
    there(notebook, "a, b, c = [1], [2], [3]", "-o ''")
    assert "ZeroDivisionError" in notebook.start("1 / 0\ndel c").finish().error
    notebook.run("del a\nb = 'new'")
    assert there(notebook, "print(b, c, 'a' in globals())") == "new [3] False"


def test_a_notebook_trains_what_its_memory_could_not_hold(notebook):
    notebook.run("""
import psutil, resource, torch
model = torch.nn.Linear(3072, 3072, bias=False); opt = torch.optim.Adam(model.parameters())
limits = resource.getrlimit(resource.RLIMIT_DATA)
""")
    there(notebook, "model.weight.shape")
    cap = "psutil.Process().memory_info().data + 80 * 2**20"  # and training adds 108 MiB
    notebook.run(f"resource.setrlimit(resource.RLIMIT_DATA, ({cap}, limits[1]))")
    try:
        for _ in range(2):
            there(notebook, "model(torch.ones(3072)).sum().backward(); opt.step()")
        error = notebook.start("opt.state").finish().error
    finally:
        notebook.run("resource.setrlimit(resource.RLIMIT_DATA, limits)")
    assert "opt is in the remote kernel on gpu, since its 144 MiB do not fit" in error
    assert notebook.run("print(opt.state[model.weight]['step'].item())") == "2.0"


def test_a_remote_variable_is_completed_inspected_and_listed_where_it_is(notebook):
    def ask(request, code):
        return request(code, reply=True, timeout=60)["content"]

    notebook.run("""
%config Offload.home_limit = '1 MiB'
class Trainer:
    def fit(self, epochs=3): "Goes through the data."
trainer = Trainer(); trainer.weights = np.zeros(2**18)
""")
    there(notebook, "trainer.weights += 1")
    notebook.run("%offload on gpu")
    client = notebook.client
    for code, match in {
        "trai": "trainer",
        "trainer.f": "fit",
        "trainer.weights.sh": "shape",
    }.items():
        assert any(each.endswith(match) for each in ask(client.complete, code)["matches"]), code
    shown = ask(client.inspect, "trainer.fit(")["data"]["text/plain"]
    assert re.search(r"trainer.fit\(epochs=3\).*Goes through the data", shown, re.DOTALL)
    (paged,) = ask(client.execute, "trainer.weights?")["payload"]
    assert "shape=(262144,), dtype=float64" in paged["data"]["text/plain"]
    assert re.search(r"trainer +Trainer +2 MiB, on gpu, job \d+", notebook.run("%whos"))
    assert notebook.run("%who Trainer") == "trainer"
    assert "trainer" in notebook.run("%offload status")


@pytest.mark.parametrize("cell", ["a.sum()", "a.sum(); 1 / 0", "holder = [a, np.ones(2**18)]"])
def test_del_frees_the_notebooks_memory_at_once(notebook, cell):
    notebook.run("""
%config Offload.home_limit = '1 MiB'
import gc, weakref
a, holder = np.ones(9), None; probe = weakref.ref(a); gc.disable()
""")
    notebook.start(f"%%offload gpu\n{cell}").finish()
    notebook.run("del a, holder")
    assert notebook.run("print(probe() is None); gc.enable()") == "True"


def test_what_cannot_be_pickled_stays_and_is_named_at_home(notebook):
    assert notebook.cell("%%offload gpu\nitems = (n for n in range(3))").stderr == ""
    assert there(notebook, "print(next(items))") + there(notebook, "print(next(items))") == "01"
    error = notebook.start("next(items)").finish().error
    assert "items is in the remote kernel on gpu, and cannot be pickled" in error
    there(notebook, "list(items)")
    assert notebook.run("print(list(items))") == "[]"


def test_what_only_the_cluster_can_load_stays_there(notebook, tmp_path):
    (tmp_path / "picky.py").write_text(
        "import os\nassert 'SLURM_JOB_ID' in os.environ, 'needs a job'\nclass Thing: ..."
    )
    code = f"import sys; sys.path.append({str(tmp_path)!r}); from picky import Thing"
    there(notebook, f"{code}; thing = Thing(); thing.parts = parts = []; del Thing")
    notebook.run("parts.append(1)")
    assert there(notebook, "print(thing.parts)") == "[1]"
    assert "cannot be loaded here (AssertionError: needs a job)" in (
        notebook.start("thing").finish().error
    )


def test_instances_that_share_their_classes_state_go_on_doing_so(server, notebook):
    (server.root / "one_state.py").write_text(
        "class State:\n shared = {}\n def __init__(self): self.__dict__ = self.shared"
    )
    notebook.run("from one_state import State; state = State(); state.ready = True")
    assert there(notebook, "state.step = 1; print(State().ready)") == "True"
    assert notebook.run("print(State().step)") == "1"


def test_settings_in_the_users_own_module_go_and_come_back(server, notebook):
    (server.root / "own_config.py").write_text(
        "import os\nRATE, params, IN_JOB = 1, {'n': 1}, 'SLURM_JOB_ID' in os.environ\n"
        "class CFG:\n    depth = 1\ndef n(): return params['n']"
    )
    notebook.run("""
import own_config as config
from own_config import CFG, params
config.RATE = CFG.depth = params["n"] = 2
""")
    shown = "print(config.RATE, CFG.depth, config.n(), config.IN_JOB)"
    assert there(notebook, f"{shown}; config.RATE = 3; config.params['n'] = 3") == "2 2 2 True"
    assert there(notebook, "print(params is config.params); del config.RATE") == "True"
    assert notebook.run("print(params, hasattr(config, 'RATE'), config.IN_JOB)") == (
        "{'n': 3} False False"
    )


def test_data_is_sent_once_and_not_through_the_scheduler(server, notebook):
    def read_by(process):
        return process.io_counters().read_chars + process.memory_info().rss

    remote, scheduler = remote_process(notebook), server.scheduler("gpu")
    notebook.run("A = np.ones(20 * 2**20)")
    before = read_by(scheduler)
    assert there(notebook, "print(A.sum()); address = A.ctypes.data") == "20971520.0"
    assert read_by(scheduler) - before < 20 * 2**20
    sent = remote.io_counters().read_chars
    assert there(notebook, "print(A.sum(), address == A.ctypes.data)") == "20971520.0 True"
    assert remote.io_counters().read_chars - sent < 2**20


def test_nothing_is_kept_alive(notebook):
    notebook.run("import torch, weakref; w = torch.ones(5)")
    watch = "import builtins; builtins.refs = [*getattr(builtins, 'refs', []), weakref.ref(w)]"
    for _ in range(3):
        there(notebook, f"{watch}; w = torch.ones(5)")
    alive = "print(sum(ref() is not None for ref in __import__('builtins').refs))"
    assert there(notebook, alive) == "0"
    assert there(notebook, "ref = weakref.ref(w); del w; print(ref())") == "None"


def test_a_failed_call_frees_its_tensors(notebook):
    printed = notebook.run("""
import torch, weakref
@dask_offload.offload("gpu")
def greedy():
    os.left = weakref.ref(tensor := torch.ones(5))
    raise MemoryError
failed = greedy.submit()
print(repr(failed.exception()), failed.client.submit(lambda: os.left()).result())
""")
    assert printed == "MemoryError() None"


def test_futures_and_a_client_work_in_a_cell_on_a_worker_of_one_thread(notebook):
    notebook.run("client = dask_offload.connect('gpu'); data = client.scatter([1, 2])")
    code = "from distributed import get_client; total = get_client().submit(sum, data)"
    assert there(notebook, f"{code}; print(data[0].result(), total.result())") == "1 3"
    assert notebook.run("print(total.result(), total.client is client)") == "3 True"


def test_a_tensor_remembers_its_device(notebook):
    device = "print({0}.device, {0}.untyped_storage()._offload_device)"
    there(notebook, f"import torch; made = {ON_GPU.format('made')}")
    assert notebook.run(device.format("made")) == "cpu cuda:1"
    notebook.run("made += 1\n%offload restart")
    assert there(notebook, device.format("made")) == "cpu cuda:1"
    notebook.run(f"""
@dask_offload.offload("gpu")
def weights():
    tensor = {ON_GPU.format("tensor")}
    return {{"weight": tensor}}
called, submitted = weights()["weight"], weights.submit().result()["weight"]
""")
    for name in ("called", "submitted"):
        assert (
            notebook.run(f"{device.format(name)}; print({name}.sum())") == "cpu cuda:1\ntensor(3.)"
        )


def test_displays_updates_and_the_last_value_arrive_as_at_home(notebook):
    cell = notebook.cell("""%%offload gpu
import ctypes
from IPython.display import HTML, clear_output, display
handle = display(HTML("<i>a</i>"), display_id=True)
handle.update("b")
clear_output()
ctypes.CDLL(None).puts(b"from C")
%time [6, 7]
""")
    assert cell.displays[0]["text/html"] == "<i>a</i>"
    assert (cell.lines[-1], len(cell.of_kind("clear_output"))) == ("'b'", 1)
    assert "from C\n" in cell.stdout
    assert "Wall time" in cell.stdout
    assert cell.value == {"text/plain": "[6, 7]"}
    assert there(notebook, "print(_)") == "[6, 7]"


def test_a_notebooks_progress_bar_fills(notebook):
    cell = notebook.cell("%%offload gpu\nfrom tqdm.auto import tqdm\nfor _ in tqdm(range(3)): pass")
    assert "application/vnd.jupyter.widget-view+json" in cell.displays[0]
    states = [each["data"].get("state", {}) for each in cell.of_kind("comm_msg")]
    assert {"value": 3.0} in states
    assert cell.stderr == ""


def test_a_widget_moves_on_both_sides(notebook):
    notebook.run("import ipywidgets; seen = []; label = ipywidgets.Label('old')")
    cell = notebook.cell("""%%offload gpu
label.value = "new"
slider = ipywidgets.IntSlider()
slider.observe(lambda change: seen.append((change.new, "SLURM_JOB_ID" in os.environ)), "value")
""")
    assert {"value": "new"} in [each["data"].get("state") for each in cell.of_kind("comm_msg")]
    notebook.move_widget(notebook.run("print(slider.model_id)"), value=7)
    assert notebook.run("print(label.value, slider.value, seen)") == "new 7 [(7, True)]"


def test_prompts_and_debuggers_work(notebook):
    cell = notebook.start("%%offload gpu\nname = input('Who? ')\nbreakpoint()\nprint('on')")
    for line in ("Ada", "p name * 2", "c"):
        notebook.answer(line)
    assert "'AdaAda'\non" in cell.finish().stdout
    notebook.start("%%offload gpu\ndef fail(inner):\n    1 / 0\nfail(41)").finish()
    cell = notebook.start("%debug")
    for line in ("p inner + 1", "q"):
        notebook.answer(line)
    assert "42\n" in cell.finish().stdout


def test_an_interrupt_keeps_the_cells_progress(notebook):
    notebook.run("done = []")
    cell = begin(notebook, "while True:\n    done.append(1); print('begun'); time.sleep(0.05)")
    notebook.interrupt()
    error = cell.finish().error
    assert "KeyboardInterrupt" in error
    assert "dask_offload" not in error
    assert int(notebook.run("print(len(done))")) >= 1


@pytest.mark.parametrize(
    "wait",
    [
        "threading.Barrier(2).wait()",
        "subprocess.run(['sleep', '1000'])",
        "await __import__('asyncio').sleep(1000)",
    ],
)
def test_an_interrupt_ends_a_wait_and_the_kernel_lives(notebook, wait):
    remote = remote_process(notebook)
    cell = begin(notebook, f"print('begun'); {wait}")
    notebook.interrupt()
    assert re.search("KeyboardInterrupt|CancelledError", cell.finish().error)
    assert remote_process(notebook) == remote
    wait_for(lambda: all(map(is_gone, remote.children())), "its child to end")


def test_a_cell_that_will_not_stop_is_ended_by_force(notebook):
    there(notebook, "lock = held_lock()")
    deaf = "signal.signal(signal.SIGINT, signal.SIG_IGN); print('begun'); time.sleep(1000)"
    cell = begin(notebook, deaf)
    notebook.interrupt()
    wait_for(lambda: "end the remote kernel, and with it lock" in cell.stderr, "the offer")
    notebook.interrupt()
    assert "ended by force" in cell.finish().error
    assert there(notebook, "print('next')") == "next"


def test_a_crash_leaves_the_notebook_as_it_was_and_names_what_is_lost(notebook):
    notebook.run("items = [1]")
    there(notebook, "lock = held_lock()")
    cell = notebook.start("%%offload gpu\nitems.append(2); new = 1; os.kill(os.getpid(), 11)")
    assert "crashed (Segmentation fault)" in cell.finish().error
    assert "Lost with it: lock." in cell.error
    assert notebook.run("print(items, 'new' in globals())") == "[1] False"
    for mark in ("", "%%offload gpu\n"):
        error = notebook.start(f"{mark}lock.locked()").finish().error
        assert re.search(r"lock, from cell \[\d+\], was lost when the remote kernel crashed", error)


def test_a_kernel_over_the_memory_limit_is_ended_and_its_job_lives(server, notebook):
    launcher = remote_process(notebook).parent()
    cell = notebook.start("%%offload gpu\nhog = np.ones(200 * 2**20); time.sleep(1000)")
    assert "ran out of memory (the limit is 1.5 GiB per worker)" in cell.finish().error
    assert remote_process(notebook).parent() == launcher


def test_a_restart_frees_the_process_and_keeps_what_can_be_saved(notebook):
    old = remote_process(notebook)
    launcher = old.parent()
    there(notebook, "kept, log = [1], open('open.log', 'w'); log.write('0.5');", "-o ''")
    assert "since log would be lost" in notebook.start("%offload restart").finish().error
    assert "old remote kernel: log." in notebook.cell("%offload restart --force").stderr
    assert notebook.run("print(open('open.log').read())") == "0.5"
    wait_for(lambda: is_gone(old), "the old kernel to end")
    assert there(notebook, "print(kept)") == "[1]"
    assert remote_process(notebook).parent() == launcher


def test_the_card_interrupts_and_restarts_a_kernel(server, notebook):
    cell = begin(notebook, "print('begun'); time.sleep(1000)")
    busy = server.until("gpu", lambda c: any(k["busy"] for k in c["kernels"]), "a busy kernel")
    (kernel,) = busy["kernels"]
    assert (kernel["kernel_id"], kernel["job"]) == (notebook.id, busy["jobs"][0]["id"])
    server.call("POST", f"clusters/gpu/kernels/{kernel['id']}/interrupt")
    assert "KeyboardInterrupt" in cell.finish().error
    remote = remote_process(notebook)
    server.call("POST", f"clusters/gpu/kernels/{kernel['id']}/restart")
    wait_for(lambda: is_gone(remote), "the kernel to end")
    assert there(notebook, "print('again')") == "again"
    assert server.request("POST", "clusters/gpu/kernels/nope/restart").status_code == 404


def test_a_remote_kernel_ends_with_its_notebooks_kernel(server, notebook):
    with Kernel(server, path="") as doomed:
        doomed.run(START + HELD_LOCK)
        remote, home = remote_process(doomed), int(doomed.run("print(os.getpid())"))
        begin(doomed, "print('begun'); subprocess.run(['sleep', '1000'])")
        (child,) = wait_for(remote.children, "its child")
        os.kill(home, signal.SIGKILL)
        wait_for(lambda: is_gone(remote) and is_gone(child), "it to end")
    assert there(notebook, "print('free')") == "free"


def test_an_interrupted_transfer_applies_nothing_until_it_is_whole(notebook):
    notebook.run("a, b = np.zeros(2**23), np.zeros(2**23)")
    home = psutil.Process(int(notebook.run("print(os.getpid())")))
    remote = remote_process(notebook)
    cell = notebook.start("%%offload gpu\na += 1; b += 1; os.kill(os.getpid(), signal.SIGSTOP)")
    wait_for(lambda: remote.status() == psutil.STATUS_STOPPED, "it to stand still")
    home.suspend()
    remote.resume()
    wait_for(lambda: remote.cpu_percent(0.3) == 0, "the transfer to fill the connection")
    notebook.interrupt()
    home.resume()
    assert "KeyboardInterrupt" in cell.finish().error
    assert notebook.run("print(a.min(), a.max(), b.min(), b.max())") == "1.0 1.0 1.0 1.0"


def test_later_cells_are_offloaded_but_for_those_that_belong_at_home(notebook):
    where = "print('SLURM_JOB_ID' in os.environ)"
    notebook.run("%offload on")
    assert notebook.run(where) == "True"
    assert notebook.run(f"%%time\n{where}").startswith("True")
    assert notebook.run(f"%%here\nawait __import__('asyncio').sleep(0)\n{where}") == "False"
    assert notebook.run(f"client = dask_offload.connect('gpu'); {where}") == "False"
    assert notebook.run(f"client.nthreads(); {where}") == "False"
    assert notebook.run(f"%load_ext autoreload\n{where}") == "False"
    assert "-> 2 1 / 0" in notebook.start("pass\n1 / 0").finish().error
    notebook.run("%offload off")
    assert notebook.run(where) == "False"


def test_edited_modules_are_reloaded_there(server, notebook):
    module = server.root / "edited_for_cells.py"
    module.write_text("def answer(): return 1")
    notebook.run("import edited_for_cells")
    assert there(notebook, "print(edited_for_cells.answer())") == "1"
    module.write_text("def answer(): return 22")
    server.until("gpu", lambda cluster: cluster["stale_modules"], "the note on stale code")
    notebook.run("dask_offload.Cluster('gpu').reload()")
    assert there(notebook, "print(edited_for_cells.answer())") == "22"
    notebook.run("%load_ext autoreload\n%autoreload 2")
    there(notebook, "pass")
    module.write_text("def answer(): return 333")
    os.utime(module, (module.stat().st_atime, module.stat().st_mtime + 5))
    assert there(notebook, "print(edited_for_cells.answer())") == "333"
    notebook.run("%autoreload 0")


def test_a_cell_goes_from_one_cluster_to_another_with_its_variables(server, notebook):
    server.create("other", "local", jobs=1)
    there(notebook, "items = [1]", "-o ''")
    notebook.run("%%offload other -o ''\nmore = [*items, 2]")
    assert there(notebook, "print(more)") == "[1, 2]"
    server.call("DELETE", "clusters/other")

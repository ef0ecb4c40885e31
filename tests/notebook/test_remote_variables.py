"""What stays in a notebook's remote kernel, and what goes there and back."""

import re

import pytest

from support.remote_kernel import remote_process, there

pytestmark = pytest.mark.xdist_group("remote-variables")

# As the notebook's copy of a tensor that was on a GPU is marked.
ON_GPU = "torch.ones(3); {0}.untyped_storage()._offload_device = 'cuda:1'"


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


def test_a_cell_goes_from_one_cluster_to_another_with_its_variables(server, notebook):
    server.create("other", "local", jobs=1)
    there(notebook, "items = [1]", "-o ''")
    notebook.run("%%offload other -o ''\nmore = [*items, 2]")
    assert there(notebook, "print(more)") == "[1, 2]"
    server.call("DELETE", "clusters/other")

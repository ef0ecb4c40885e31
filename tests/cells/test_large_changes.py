"""Large changes to the notebook's own objects stay remote, and no code reads an old value."""

import weakref

import pytest
from two_sides import Notebook

from dask_offload.client.cells import memory_limits

KIB, MIB = 2**10, 2**20
START = """
import numpy as np, types, weakref
class Box: pass
box = Box(); box.a = np.zeros(2**18); box.frozen = np.ones(2**18)
"""
MODEL = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.Linear(512, 512))
model[0].requires_grad_(False)
opt = torch.optim.Adam(model[1].parameters())
schedule = torch.optim.lr_scheduler.StepLR(opt, 1)
losses = []
"""
STEP = """
opt.zero_grad(); loss = model(torch.ones(512)).square().mean(); loss.backward(); opt.step()
schedule.step(); losses.append(loss.item())
"""


def started(code=""):
    notebook = Notebook(64 * KIB)
    assert notebook.here(START + code) == ""
    return notebook


def remote(notebook):
    return sorted(notebook.local_end.away)


def test_a_large_change_stays_and_frees_the_old_value_and_a_small_one_comes_home():
    notebook = started("view, log = box.a[:2], []; box.log = log")
    old = weakref.ref(notebook.namespace["box"])
    notebook.offload("box.a += 1; view += 1; log.append(1)")
    assert remote(notebook) == []  # for the reference above
    del old
    notebook.offload("box.a += 1; view += 1; log.append(2)")
    assert (remote(notebook), notebook.namespace["log"]) == (["box", "view"], [1, 2])
    assert notebook.received < 64 * KIB
    notebook.change_jobs()
    shown = notebook.here("print(box.a[:3], view.base is box.a, box.log is log, type(box) is Box)")
    assert shown == "[4. 4. 2.] True True True"


@pytest.mark.parametrize(
    ("holder", "reading"),
    [
        ("Box.kept = box", "Box.kept.a[0]"),
        ("def f(a=box.a): return a[0]", "f()"),
        ("r = weakref.ref(box)", "r().a[0]"),
        ("r = weakref.WeakValueDictionary(b=box)", "r['b'].a[0]"),
        ("m = memoryview(box.a)", "m[0]"),
        ("g = (x for x in box.a)", "next(g)"),
        ("t = (box.a,)", "t[0][0]"),
        ("v = box.a[:1]", "v[0]"),
        ("import mmap; m = mmap.mmap(-1, 2**21); box.a = np.frombuffer(m)", "np.frombuffer(m)[0]"),
        (
            "Box.__getstate__ = lambda self: {'a': self.a}; box.only_here = 1.0",
            "box.only_here * box.a[0]",
        ),
        ("gone = []; Box.__del__ = lambda self: gone.append(1)", "box.a[0] + len(gone)"),
    ],
)
def test_what_something_else_leads_to_is_never_left_out_of_date(holder, reading):
    notebook = started(holder)
    notebook.offload("box.a += 1")
    assert notebook.here(f"print({reading})") == "1.0"


@pytest.mark.parametrize("change", ["df.iloc[:, :] = df.a[0] + 1", "df['b'] = df.a + 1", "df += 1"])
@pytest.mark.parametrize("beside", ["", "column = df.a", "other = df[:]", "flags = [df.flags]"])
def test_a_frames_changes_stay_too(change, beside):
    cells = [
        f"import numpy as np, pandas as pd; df = pd.DataFrame({{'a': np.zeros(2**18)}}); {beside}",
        change,
        change,
        "print(df.sum(), [each.sum() for each in globals().values() if type(each) is type(df.a)])",
        "print(globals().get('other'), globals().get('flags', [df.flags])[0] is df.flags)",
    ]
    notebook, plain = Notebook(64 * KIB), Notebook().play(cells, ())
    assert notebook.play(cells[:3], {1, 2}) == plain[:3]
    assert ("df" in remote(notebook), notebook.received < 64 * KIB) == (True, True)
    assert notebook.play(cells[3:], ()) == plain[3:]


def test_a_holder_that_hides_it_from_pickle_keeps_it_shared():
    notebook = started("class Shy:\n __getstate__ = lambda self: {}\nshy = Shy(); shy.a = box.a")
    notebook.offload("box.a += 1; shy")
    assert notebook.here("print(shy.a[0])") == "1.0"


def test_a_variable_that_the_cell_does_not_name_goes_along_from_then_on():
    notebook = started("other = {'view': box.a[:1]}")
    notebook.offload("box.a += 1")
    notebook.offload("box.a += 1")
    assert (remote(notebook), notebook.received < 64 * KIB) == (["box", "other"], True)
    assert notebook.here("print(other)") == "{'view': array([2.])}"


def test_an_object_that_holds_itself_stays_too():
    notebook = started("box.me = box")
    notebook.offload("box.a += 1")
    assert remote(notebook) == ["box"]
    assert notebook.here("print(box.me is box, box.a[0])") == "True 1.0"


def test_a_change_with_a_part_that_cannot_travel_comes_home():
    notebook = started()
    notebook.offload("box.a += 1; box.lock = (n for n in [1])")
    assert notebook.namespace["box"].a[0] == 1


def test_changes_that_can_neither_stay_nor_fit_raise_by_name():
    notebook = started("Box.kept = [box.a]; del box; a = Box.kept[0]")
    notebook.room = MIB
    said = notebook.offload("a += 1; new = 2")
    assert said.startswith("OffloadError: The changes to a take 2 MiB, and this notebook has 1 MiB")
    assert notebook.received < 64 * KIB
    assert notebook.offload("print(a[0], new)") == "0.0 2"


@pytest.mark.slow
def test_a_model_of_the_notebooks_trains_in_the_job_as_in_a_plain_run():
    from torch._dynamo import mutation_guard

    mutation_guard.install_generation_tagging_init()  # as the first `torch.compile` does
    end = "print(losses, model[1].weight.sum(), opt.state[model[1].bias], schedule.last_epoch)"
    cells = [MODEL, STEP, STEP, "print(model[1].bias[0])", STEP, STEP, end]
    notebook, printed = Notebook(256 * KIB), []
    for cell in cells:
        printed.append((notebook.offload if cell == STEP else notebook.here)(cell))
        if cell == STEP:
            assert remote(notebook) == ["model", "opt", "schedule"]
            assert notebook.received < 128 * KIB
    assert printed == Notebook().play(cells, ())


@pytest.mark.slow
def test_a_graph_still_leads_to_a_model_that_has_been_handed_over():
    notebook = Notebook(64 * KIB)
    notebook.here("import torch; w = torch.zeros(2**19, requires_grad=True)")
    notebook.offload("early = w.sum()")
    notebook.offload("w.data += 1; late = w.sum()")
    assert remote(notebook) == ["w"]
    for loss in ("early", "late"):
        notebook.save()
        notebook.offload(f"{loss}.backward()")
    notebook.change_jobs()
    assert notebook.here("print(w.grad[0].item())") == "2.0"


@pytest.mark.parametrize(
    ("line", "files"),
    [
        (
            "0::/user/session",
            {
                "user/session/memory.max": "max",
                "user/memory.max": "1000",
                "user/memory.current": "700",
                "user/memory.stat": "anon 500\ninactive_file 200",
            },
        ),
        (
            "3:cpu:/other\n2:memory:/not/mounted",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "700",
                "memory/memory.stat": "total_rss 500\ntotal_inactive_file 200",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_what_other_processes_use_of_a_cgroup_counts_and_its_cache_does_not(tmp_path, line, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(memory_limits.left_in_cgroups(tmp_path)) == [500]

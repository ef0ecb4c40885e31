"""Kinds of values that generated notebooks do not make, under every choice of offloaded cells."""

import gc
import weakref

import numpy
import pytest
import torch
from every_choice import try_every_choice
from two_sides import Notebook

from dask_offload.runtime.cells.sync.kinds import devices
from dask_offload.runtime.cells.sync.local_end import CannotTravel
from dask_offload.runtime.cells.sync.memory import CHUNK

NOTEBOOKS = {
    "a model and its optimizer": [
        "import torch; g = torch.Generator().manual_seed(0); model = torch.nn.Linear(2, 1)\n"
        "model.weight.data.fill_(1); model.bias.data.fill_(0)\n"
        "opt = torch.optim.SGD(model.parameters(), 0.1, 0.9)",
        "opt.zero_grad(); model(torch.rand(3, 2, generator=g)).sum().backward()",
        "opt.step(); state = model.state_dict()",
        "opt.step(); print(state['weight'], model.weight.grad)",
    ],
    "classes that only their base leads to": [
        "class Base: pass\nclass Z(Base): pass\nclass A(Base): pass\nclass M(Base): pass",
        "A()\nY = B = None\nclass B(Base): pass\nclass Y(Base): pass",
        "__import__('gc').collect(); print([each.__name__ for each in Base.__subclasses__()])",
    ],
    "a cache's counts": [
        "import functools\n@functools.lru_cache(2)\ndef f(n): return n\nf(1), f(1), f(2), f(3)",
        "f(3); f(4); print(f.cache_info())",
        "f(4); print(f.cache_info()); f.cache_clear(); f(1)",
        "print(f.cache_info())",
    ],
    "a view of no items": [
        "import numpy as np; rows = np.arange(6).reshape(2, 3)[::-1][1:]",
        "none = rows[1:]",
        "print(none.strides, none.flags.owndata, none.flags.writeable, none)",
    ],
    "an endless iterator": [
        "import itertools; batches = itertools.cycle([1, 2]); next(batches)",
        "print(next(batches), next(batches))",
        "print(next(batches))",
        "print(next(batches))",
    ],
    "iterators over a dict that changes": [
        "d = dict.fromkeys('abcd', 0); its = iter(d.items()), reversed(d.values()), reversed(d)",
        "print([next(each) for each in its]); d['b'] += 1; d['c'] += 2",
        "print([next(each) for each in its]); d['b'] += 1; d['c'] += 2",
        "print([next(each) for each in its])",
    ],
    "a record, and a tuple with attributes": [
        "import numpy as np; a = np.zeros(2, dtype=[('x', 'i4')]); record = a[1]\n"
        "class Row(tuple): pass\nrow = Row([1]); rows = [row]",
        "record['x'] += 1; row.n = 1",
        "a['x'] += 10; rows[0].n += 1",
        "print(a, record, row, row.n)",
    ],
    "a test's result": [
        "import scipy.stats; result = scipy.stats.ttest_ind([1, 2], [3, 5])",
        "print(result.df)",
        "print(result, result.confidence_interval())",
    ],
    "a skorch net around a module": [
        "import skorch, torch; module = torch.nn.Linear(1, 1, bias=False); x = torch.ones(2, 1)\n"
        "module.weight.data.fill_(1)\n"
        "net = skorch.NeuralNetRegressor(module, max_epochs=1, train_split=None, verbose=0)",
        "net.partial_fit(x, 3 * x)",
        "net.partial_fit(x, 3 * x); print(module.weight, net.module_ is module)",
    ],
    "functions that remember": [
        "import functools; calls = []\n"
        "def remembering(size, typed):\n"
        " @functools.lru_cache(size, typed)\n"
        " def load(*a, **k): calls.append((size, a, k)); return {}\n"
        " return load\n"
        "loads = [remembering(size, typed) for size in (None, 3, 0) for typed in (False, True)]",
        "first = [f(1) for f in loads]; [(f(), f((1, 2), 'x', k=1.0)) for f in loads];",
        "for f in loads: f(1)['seen'] = f(a=1, b=2); f.uses = 1",
        "print([(f((1, 2), 'x', k=1), f(1) is a, f(), f.uses) for f, a in zip(loads, first)])\n"
        "print(calls, first)",
    ],
    "a method that remembers": [
        "import functools, random; own = random.Random(0)\n"
        "class Data:\n @functools.cache\n def split(self, n): return [own.random()]\ndata = Data()",
        "part = data.split(1)",
        "data.split(1).append(2); data.split(2)",
        "print(part, data.split(2))",
    ],
    "tied weights": [
        "import torch; a, b = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1); b.weight = a.weight",
        "a.weight.data.fill_(3)",
        "b.double()",
        "print(a.weight, a.weight is b.weight)",
    ],
    "dataclasses and enums": [
        "import dataclasses, enum\nclass Mode(enum.Enum):\n A = 1\n"
        "@dataclasses.dataclass\nclass Config:\n mode: Mode\n tags: list",
        "config = Config(Mode.A, [])",
        "copy = dataclasses.replace(config); copy.tags.append(1)",
        "print(config, config.mode is Mode.A, copy == config)",
    ],
    "a class that is defined again": [
        "class A:\n n = 1\nold = A()",
        "class A:\n n = 2\nnew = A()",
        "type(old).n += 10",
        "print(old.n, new.n, isinstance(old, A), isinstance(new, A))",
    ],
    "globals that functions change": [
        "count = 0\ndef bump():\n global count\n count += 1",
        "bump()",
        "steps = [bump]",
        "steps[0](); print(count)",
    ],
    "iterators and generators of numbers": [
        "import numpy as np, random; it, rng, own = iter([1, 2, 3]), np.random.default_rng(0), "
        "random.Random(0); held = [it, rng]",
        "print(next(it), rng.random(), own.random())",
        "print(next(held[0]), held[1].random(), own.random())",
    ],
    "an object that pickles itself": [
        "class Table:\n def __getstate__(self): return list(self.rows)\n"
        " def __setstate__(self, rows): self.rows = rows\ntable = Table(); table.rows = []",
        "same = [table]; table.rows.append(1)",
        "same[0].rows.append(2)",
        "print(table.rows, same[0] is table)",
    ],
    "an estimator": [
        "from sklearn.linear_model import Ridge; from sklearn.pipeline import make_pipeline\n"
        "ridge = Ridge(); pipe = make_pipeline(ridge)",
        "pipe.fit([[0], [1]], [0, 1])",
        "print(ridge.coef_, pipe[0] is ridge)",
    ],
    "text and bytes of many chunks": [
        "import io; text = 'é' * 3_000_000; buffer = io.BytesIO(b'ab')",
        "both = [text, text.encode()]; print(buffer.read(1))",
        "print(len(both[0]), len(both[1]), buffer.read())",
    ],
    "arrays of records": [
        "import numpy as np; s = np.zeros(2, dtype=[('a', 'i4'), ('b', 'f8', 2)])",
        "s['a'] += 1; first = s[0]; times = np.array(['2020-01-01'], 'M8[D]')",
        "print(s, first, times, s.dtype.names)",
    ],
    "values that are told apart with is": [
        "import argparse, numpy as np; items, p = [1, np.nan], argparse.ArgumentParser()",
        "table = {np.nan: np.array([np.nan], object)}",
        "print(np.nan in items, table[np.nan][0] is np.nan, p.parse_args([]))",
    ],
    "type hints and records": [
        "import enum, types, typing\nclass P(typing.NamedTuple):\n x: list[int] = None\n"
        "class Size(enum.Enum):\n S = 1, 2\n def __init__(self, w, h): self.area = w * h",
        "def f(x: dict[str, int] | None): pass\nboth = types.SimpleNamespace(p=P([1]))",
        "both.p.x.append(Size.S.area)",
        "print(both, f.__annotations__, P())",
    ],
    "iterators over dicts and sets": [
        "it, other = iter({1: 2, 3: 4, 5: 6}.items()), iter({7}); held = [it]",
        "print(next(it), next(other))",
        "print(next(held[0]), list(other))",
        "print(list(it))",
    ],
    "a colour bar": [
        "from matplotlib.figure import Figure; fig = Figure(); im = fig.gca().imshow([[0, 1]])\n"
        "bar = fig.colorbar(im)",
        "im.set_clim(0, 5); im.set_cmap('gray'); print(bar.vmax, bar.cmap.name)",
    ],
    "parametrized and sparse weights": [
        "import torch; m = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 1))\n"
        "s = torch.eye(2).to_sparse().requires_grad_()",
        "m.parametrizations.weight.original0.data.fill_(2); torch.sparse.sum(s).backward()",
        "print(m.weight.abs().round().item(), s.requires_grad, s.grad.to_dense())",
    ],
    "a reference whose object is gone": [
        "import weakref\nclass A: ...\na = A(); refs = [weakref.ref(a)]; del a",
        "refs.append(1)",
        "print(refs[0](), refs[1:])",
    ],
    "an error with a cause": [
        "error = ValueError('a'); error.__cause__ = KeyError('b')",
        "print(type(error.__cause__).__name__[:3])",
    ],
    "a library's own list": [
        "import pandas as pd; frame = pd.DataFrame({'a': [1]})",
        "del frame; lists = [[n] for n in range(500)]",
        "print(len(lists), pd.DataFrame._metadata)",
    ],
}
# They take seconds, mostly to import a library.
SLOW = {
    *("a colour bar", "a model and its optimizer", "a skorch net around a module"),
    *("a test's result", "an estimator", "parametrized and sparse weights"),
    "text and bytes of many chunks",
}
NAMES = [pytest.param(name, marks=pytest.mark.slow if name in SLOW else ()) for name in NOTEBOOKS]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("limit", [2**28, 0])
def test_every_choice_gives_the_plain_result(name, limit):
    try_every_choice(NOTEBOOKS[name], limit)


@pytest.mark.parametrize(
    ("making", "change", "read"),
    [
        ("import itertools; a = itertools.count(); b = [a]", "next(a)", "b[0]"),
        ("import functools; b = functools.cache(lambda: []); a = b()", "a.append(1)", "b()"),
        ("a = []; b = (lambda held: lambda: held)(a)", "a.append(1)", "b()"),
        ("a = []\nclass b: held = a", "a.append(1)", "b.held"),
    ],
)
@pytest.mark.parametrize("offloaded", [{0}, {0, 1}, {0, 2}, {0, 1, 2}])
def test_variables_that_share_an_object_still_do_on_the_next_job(making, change, read, offloaded):
    cells, between = [making, change, f"print({read})"], dict.fromkeys((0, 1), "change_jobs")
    assert Notebook(0).play(cells, offloaded, between) == Notebook().play(cells, ())


def test_an_iterator_whose_pickle_loses_its_place_is_refused():
    notebook = Notebook()
    notebook.here("import itertools; runs = itertools.groupby('aab')")
    with pytest.raises(CannotTravel, match="runs"):
        notebook.offload("next(runs)")


def test_only_what_has_changed_travels():
    notebook = Notebook()
    notebook.here(f"import numpy as np; a = np.zeros({CHUNK}); far = [np.ones({CHUNK})]")
    notebook.offload("a.sum()")
    assert (notebook.sent // CHUNK, notebook.received // 1000) == (8, 0)
    notebook.offload("a[-1] = 1")
    assert (notebook.sent // 2000, notebook.received // CHUNK) == (0, 1)


def test_the_largest_variables_stay_each_with_all_that_is_tied_to_it():
    notebook = Notebook(limit=25_000)
    notebook.offload(
        "import numpy as np; a, b, c = (np.ones(n) for n in (1000, 2000, 3000)); d = [c]"
    )
    assert set(notebook.local_end.away) == {"c", "d"}


def test_a_variable_that_the_notebook_has_wins_over_one_that_is_left_out():
    notebook = Notebook()
    notebook.here("kept, changed = 1, [1]")
    notebook.offload("kept, new = 2, 3; changed.append(2)", bring=[])
    assert notebook.offload("print(kept, changed, new)") == "1 [1] 3"


def test_backward_through_the_other_sides_graph_says_why():
    notebook = Notebook()
    notebook.offload("import torch; w = torch.ones(1, requires_grad=True); loss = (w * 2).sum()")
    assert notebook.here("print(loss)") == "tensor(2., grad_fn=<SumBackward0>)"
    assert "computed on the other side" in notebook.here("loss.backward()")
    notebook.offload("loss.backward()")
    assert (notebook.here("print(w.grad)"), notebook.notes) == ("tensor([2.])", [])


def test_the_notebook_frees_what_it_deletes_at_once():
    notebook = Notebook()
    notebook.offload("import torch; model = torch.nn.Linear(2, 2)")
    there, here = (
        weakref.ref(side["model"].weight) for side in (notebook.remote, notebook.namespace)
    )
    notebook.here("del model")
    assert (here(), there()) == (None, None)


def test_only_the_notebooks_own_object_is_finalized(tmp_path):
    notebook, trace = Notebook(), tmp_path / "finalized"
    notebook.here(f"class Owner:\n def __del__(self): open({str(trace)!r}, 'a').write('x')")
    notebook.here("owner = Owner(); other = Owner()")
    notebook.offload("print(owner)")
    notebook.here("kept = [owner]; del owner")
    assert not trace.exists()
    notebook.offload("print(other); other = None")
    gc.collect()
    assert trace.read_text() == "x"
    for side in (notebook.namespace, notebook.remote):
        del side["Owner"].__del__


def test_memory_on_a_device_is_fingerprinted_and_copied_a_chunk_at_a_time():
    values = torch.zeros(2 * CHUNK + 5, dtype=torch.uint8)
    memory = devices.DeviceMemory(values.untyped_storage())
    seen = [memory.fingerprints()]
    for change in ({0: 1}, {0: 0, 8: 1}, {8: 0, 7: 128, 15: 128}, {-1: 1}):
        for place, value in change.items():
            values[place] = value
        seen.append(memory.fingerprints())
    assert [len({prints[chunk] for prints in seen}) for chunk in range(3)] == [4, 1, 2]
    memory.write(1, bytes(memory.read(0)))
    assert numpy.array_equal(values[:CHUNK], values[CHUNK : 2 * CHUNK])

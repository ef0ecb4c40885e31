"""JAX's arrays, what numba and JAX compile in, and the state of XGBoost and LightGBM."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from two_sides import Notebook

from dask_offload.runtime.cells.sync import kinds
from dask_offload.runtime.cells.sync.kinds.libraries import jax as jax_rules
from dask_offload.runtime.cells.sync.kinds.libraries import xgboost as xgboost_rules

pytestmark = pytest.mark.slow

JITTED = """
import jax, types
config, traces = types.SimpleNamespace(rate=2.0, epochs=1), []
def helper(x): return x * config.rate
@jax.jit
def step(x): traces.append(1); return helper(x)
"""


@pytest.fixture(autouse=True)
def _watching():
    kinds.watch_libraries()


@pytest.mark.parametrize("decorator", ["njit", "njit('f8(f8)')", "vectorize"])
def test_numba_goes_on_with_the_number_that_it_compiled_in(decorator):
    cells = [
        f"import numba; scale = 1\n@numba.{decorator}\ndef f(a): return a * scale",
        "print(f(1.0))",
        "scale = 2",
        "print(f(1.0), f(1))",
    ]
    plain = Notebook().play(cells, ())
    assert plain[3].startswith("1.0")
    assert [Notebook().play(cells, {place}) for place in (1, 3)] == [plain, plain]


def test_numba_raises_for_an_array_until_it_is_recompiled():
    notebook = Notebook()
    notebook.here("import numba, numpy; w = numpy.ones(1); f = numba.njit(lambda: w[0]); f()")
    notebook.here("w += 1")
    assert "w has changed since <lambda> was compiled" in notebook.offload("f()")
    notebook.here("f.recompile()")
    assert notebook.offload("print(f())") == "2.0"


def test_jax_raises_only_where_a_plain_notebook_would_use_an_older_value():
    notebook = Notebook()
    notebook.here(f"{JITTED}step(1.0); config.epochs = 2; traces.append(2)")
    assert notebook.offload("print(step(1.0))") == "2.0"
    notebook.here("config.rate = 3.0")
    notebook.change_jobs()
    assert "config or traces has changed since step was" in notebook.offload("step(1.0)")
    assert notebook.offload("print(step(1))") == "3.0"
    notebook.here("step.clear_cache()")
    assert notebook.offload("print(step(1.0))") == "3.0"


MODELS = """
import functools, jax, numpy as np, flax.linen as nn
from flax import nnx
x, scale, w = np.ones((1, 2), "f"), 2.0, np.ones(2)
class Model:
    def __init__(self, rate): self.rate, self.epochs = rate, 1
    def step(self, x): return x * self.rate + self.epochs * 0
    @functools.partial(jax.jit, static_argnums=0)
    def static(self, x): return x * self.rate
class Linen(nn.Module):
    def __call__(self, x): return x * scale
class Nnx(nnx.Module):
    def __call__(self, x): return x * scale
m = Model(3.0)
"""


@pytest.mark.parametrize(
    ("setup", "change", "named"),
    [
        ("f = jax.jit(m.step)", "m.rate = 4.0", "self.rate"),
        ("f = jax.jit(m.step)", "m.epochs = 2", None),
        ("f = lambda x: m.static(x)", "m.rate = 4.0", "Model.rate"),
        ("f = lambda x: m.static(x)", "m = Model(4.0)", None),
        ("m.f = jax.jit(m.step); f = lambda x: m.f(x)", "m.rate = 4; m.f = jax.jit(m.step)", None),
        ("f = functools.partial(jax.jit(Linen().apply), {})", "scale = 3.0", "scale"),
        ("f = functools.partial(nnx.jit(lambda m, x: m(x)), Nnx())", "scale = 3.0", "scale"),
        ("f = jax.jit(functools.partial(lambda x, w: x * w, w=w))", "w += 1", "w"),
        ("f = jax.pmap(m.step)", "m.rate = 4.0", "self.rate"),
    ],
)
def test_a_jax_trace_gives_the_plain_result_or_names_what_has_changed(setup, change, named):
    cells = [MODELS + setup, "print(f(x))", change, "print(f(x))"]
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    assert Notebook().play(cells, {1, 3}) == plain
    for place in (1, 3):
        printed = Notebook().play(cells, {place})
        if named:
            assert printed[3].startswith(f"CompiledWithOther: {named} has changed since")
        else:
            assert printed == plain


def test_a_refused_trace_is_not_used_once_the_value_is_put_back():
    notebook = Notebook()
    notebook.here(f"{MODELS}f = jax.jit(m.step); f(x); m.rate = 4.0")
    assert ["self.rate has changed" in notebook.offload("f(x)") for _ in range(2)] == [True, True]
    assert notebook.offload("m.rate = 3.0; print(f(x), f.lower(x).out_info.size)") == "[[3. 3.]] 2"


def test_a_jax_array_is_read_only_when_it_travels(monkeypatch):
    cells = [
        "import jax, jax.numpy as jnp; x = jnp.arange(2.0**20).reshape(2, -1).T\n"
        "w = jnp.full(999, 1.0); h = [x.astype('bfloat16')]; kept = [w]",
        "y = x + 1; h.append(y > 9)",
        "print(x[-1], y[-1], w.weak_type, h[0][5], h[0].dtype, h[1].sum())",
        "y = y + 1; old = w; w = jax.jit(lambda a: a * 2, donate_argnums=0)(w)",
        "print(y[-1], w[0], old.is_deleted(), kept[0] is old)",
    ]
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    for limit, offloaded in itertools.product((0, 2**28), ({0, 2}, {1, 3}, {0, 1, 2, 3, 4})):
        between = {} if limit else {1: "change_jobs"}
        assert Notebook(limit).play(cells, offloaded, between) == plain
    notebook = Notebook(2**20)
    notebook.play(cells[:2], {1})
    notebook.save()
    reads = []
    monkeypatch.setattr(jax_rules._Memory, "_host", property(reads.append))
    monkeypatch.setattr(type(notebook.namespace["x"]), "__reduce__", reads.append)
    assert notebook.offload("print(x.shape, y.size)") == "(524288, 2) 1048576"
    notebook.save()
    assert reads == []


def test_xgboost_trains_on_with_the_other_sides_random_state():
    import numpy as np
    import xgboost

    rows = np.random.default_rng(0).random((99, 5))
    data = xgboost.DMatrix(rows, rows.sum(axis=1))
    options = {"subsample": 0.5, "colsample_bytree": 0.5, "seed": 1, "nthread": 1}
    first, state = xgboost.train(options, data, 2), xgboost_rules.read(xgboost)

    def train_on(given):
        xgboost_rules.write(xgboost, given)
        return xgboost.train(options, data, 2, xgb_model=first).predict(data).tolist()

    def elsewhere(given):  # each thread has a state of its own
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(train_on, given).result()

    assert elsewhere(None) != train_on(None) == elsewhere(state)


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_booster_that_samples_cannot_change_sides_between_two_updates(share):
    cells = [
        "import numpy as np, xgboost as xgb; data = xgb.DMatrix(np.eye(9), np.arange(9))\n"
        f"model = xgb.Booster({{'subsample': {share}, 'seed': 1}}, [data]); model.update(data, 0)",
        "model.update(data, 1); print(model.predict(data))",
    ]
    printed = Notebook().play(cells, {1})[1]
    if share == 1:
        assert printed == Notebook().play(cells, ())[1]
    else:
        assert printed.startswith("RuntimeError: model began its rounds in another kernel")


ROWS = """
import lightgbm as lgb, numpy as np
x = np.random.default_rng(0).normal(size=(300, 3)); y = (x[:, 0] > 0) * 1
options = {"max_bin": 9, "verbose": -1, "num_threads": 1}
"""


def test_a_lightgbm_dataset_travels_with_its_bins_and_what_its_file_lacks():
    train = "print(lgb.train(options, data, 2, [held_out]).best_score, data.version)"
    cells = [
        f"{ROWS}options['objective'] = 'lambdarank'\n"
        "fields = {'position': np.arange(300) % 7, 'init_score': -x[:, 1]}\n"
        "data = lgb.Dataset(x, y, group=[30] * 10, **fields)\n"
        "held_out = data.create_valid(x[:50], y[:50], group=[50])",
        train,
        "data.set_label(1 - y)",
        train,
    ]
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    for offloaded in ({1}, {2}, {1, 3}):
        assert Notebook().play(cells, offloaded, {2: "change_jobs"}) == plain


def test_a_lightgbm_booster_between_two_rounds_predicts_elsewhere_and_trains_only_here():
    notebook = Notebook()
    notebook.here(f"{ROWS}model = lgb.Booster(options, lgb.Dataset(x, y, params=options))")
    predict = "print(model.predict(x[:2]))"
    assert notebook.here(f"model.update(); {predict}") == notebook.offload(predict)
    assert notebook.offload("model.update()").startswith("RuntimeError: model began its rounds")
    assert notebook.here("model.update(); print(model.num_trees())") == "2"

"""A library's setting that is read, undone and then written is as it was."""

import os

import pytest

from dask_offload.runtime.cells.state.settings import Settings
from dask_offload.runtime.cells.state.table import Environment, table

pytestmark = pytest.mark.slow

# An import, a change, how to undo it, and what shows it.
CHANGES = {
    "Polars' config": (
        "import polars as pl",
        "pl.Config.set_float_precision(1); pl.Config.set_tbl_rows(1)",
        "pl.Config.restore_defaults()",
        "str(pl.Series([0.123] * 3))",
    ),
    "xarray's options": (
        "import xarray as xr",
        "xr.set_options(arithmetic_join='outer')",
        "xr.set_options(arithmetic_join='inner')",
        "xr.get_options()['arithmetic_join']",
    ),
    "Plotly's templates": (
        "import plotly.graph_objects as go, plotly.io as pio; pio.templates",
        "pio.templates['big'] = {'layout': {'font': {'size': 21}}}; pio.templates.default = 'big'",
        "del pio.templates['big']; pio.templates.default = 'plotly'",
        "go.Figure().layout.template.layout.font.size",
    ),
    "Plotly Express's defaults": (
        "import plotly.express as px",
        "px.defaults.width = 321",
        "px.defaults.reset()",
        "px.defaults.width",
    ),
    "XGBoost's verbosity": (
        "import xgboost as xgb",
        "xgb.set_config(verbosity=0)",
        "xgb.set_config(verbosity=1)",
        "xgb.get_config()['verbosity']",
    ),
    "Numba's random states": (
        "import numba, numpy as np; seed = numba.njit(lambda n: np.random.seed(n))\n"
        "draw = numba.njit(lambda: np.random.random())",
        "seed(1)",
        "seed(2)",
        "draw()",
    ),
    "PyTorch's settings": (
        "import torch; cuda = torch.backends.cuda\n"
        "def turn(on): cuda.enable_flash_sdp(on); torch.backends.mha.set_fastpath_enabled(on); "
        "cuda.matmul.allow_bf16_reduced_precision_reduction = on",
        "turn(False)",
        "turn(True)",
        "cuda.flash_sdp_enabled(), torch.backends.mha.get_fastpath_enabled(), "
        "cuda.matmul.allow_bf16_reduced_precision_reduction",
    ),
    "JAX's config": (
        "import jax",
        "jax.config.update('jax_enable_x64', True)",
        "jax.config.update('jax_enable_x64', False)",
        "float((jax.numpy.array([1 + 1e-12]) - 1)[0])",
    ),
    "Keras's settings": (
        "import keras",
        "keras.utils.set_random_seed(0); keras.random.normal((1,)); keras.layers.Dense(1)\n"
        "keras.mixed_precision.set_global_policy('mixed_float16')",
        "keras.utils.clear_session(free_memory=False)",
        "float(keras.random.normal(())), (it := keras.layers.Dense(1)).name, it.compute_dtype",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_setting_arrives_as_it_left(name, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    (importing, change, undo, show), namespace = CHANGES[name], {}
    settings = Settings({name: table(Environment(os.environ, [], []))[name]})
    exec(f"{importing}\n{change}", namespace)
    changes, expected = settings.changes(), eval(show, namespace)
    exec(undo, namespace)
    assert eval(show, namespace) != expected
    settings.before_loading(changes)
    settings.after_loading(changes)
    assert (eval(show, namespace), settings.take_notes()) == (expected, [])
    exec(undo, namespace)

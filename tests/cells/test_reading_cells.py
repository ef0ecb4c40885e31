"""What a cell's text says: which variables it may use, where it belongs, and what it chooses."""

import ast

import pytest
from IPython.core.inputtransformer2 import TransformerManager

import dask_offload
from dask_offload.client.cells import reads, routing

as_python = TransformerManager().transform_cell


@pytest.mark.parametrize(
    ("cell", "sure", "maybe"),
    [
        ("df.query('a > @limit')", "df", "a limit"),
        ("print('limit', f'{x} y'); d['key']", "d print x", ""),
        ("%time fit(model)", "fit get_ipython model", "fit model time"),
        ("del big", "", ""),
    ],
)
def test_names_count_in_strings_and_magics_but_not_in_prose(cell, sure, maybe):
    uses = reads.wanted_by(as_python(cell), as_python).uses
    assert (sorted(uses.sure), sorted(uses.maybe)) == (sure.split(), maybe.split())


@pytest.mark.parametrize(
    ("cell", "anything"),
    [("globals()['a']", True), ("eval(text)", True), ("%whos", True), ("model.eval()", False)],
)
def test_some_cells_may_use_any_variable(cell, anything):
    assert reads.wanted_by(as_python(cell)).uses.anything is anything


@pytest.mark.parametrize(
    ("cell", "at_home"),
    [
        *((cell, True) for cell in ("%pip list", "%load_ext x", "!pip install x", "# a remark")),
        *((cell, True) for cell in ("cluster.stop()", "connect('a')", "decorated(1)", "Client()")),
        *((cell, True) for cell in ("from dask_offload import create", "dask_offload.clusters()")),
        *((cell, False) for cell in ("train()", "!nvidia-smi", "%time 1", "import dask_offload")),
        *((cell, False) for cell in ("dask_offload.time_left()", "raise Requeue")),
    ],
)
def test_cells_that_steer_clusters_or_the_kernel_stay_home(cell, at_home):
    namespace = {name: getattr(dask_offload, name) for name in ("connect", "Requeue")}
    namespace |= {"cluster": dask_offload.Cluster("a"), "decorated": dask_offload.offload("a")(abs)}
    source = as_python(cell)
    uses = reads.wanted_by(source).uses
    assert routing.stays_home(ast.parse(source), uses, namespace) is at_home

"""What a function of the user's module has compiled in, between two real kernels."""

import pytest

from support.cells import error_of, open_notebook, there

pytestmark = pytest.mark.slow

SOURCE = """
import os, jax, numba
SCALE, HERE = 1.0, float(os.getpid())
@numba.njit
def compiled(a): return a * SCALE
@jax.jit
def traced(a): return a * SCALE + 0 * HERE
"""


def test_numba_keeps_the_old_value_and_jax_names_it(jupyter):
    jupyter.create("gpu", "local", cores=1, memory="3g")
    (jupyter.root / "scaling.py").write_text(SOURCE)
    with open_notebook(jupyter) as kernel:
        kernel.run("import scaling; scaling.traced(1)")
        assert there(kernel, "print(scaling.traced(1), scaling.compiled(1.0))") == "1.0 1.0"
        kernel.run("scaling.traced(1.0); scaling.SCALE = 2.0")
        assert kernel.run("print(scaling.compiled(1.0), scaling.compiled(1))") == "1.0 2.0"
        failure = error_of(kernel, "%%offload gpu\nscaling.traced(1.0)")
        assert "scaling.SCALE has changed since traced was compiled" in failure
        kernel.run("import jax; jax.clear_caches()")
        assert there(kernel, "print(scaling.traced(1), scaling.traced(1.0))") == "2.0 2.0"

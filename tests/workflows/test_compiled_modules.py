"""What was compiled in a module, or before the extension was loaded, between two real kernels."""

import pytest

from support.cells import error_of, open_notebook, there
from support.kernel import Kernel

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


EARLY = """
import jax, numba, numpy as np
same, scale, w = 2.0, 3.0, np.ones(1)
class Model:
    def step(self, a): return a * scale
unchanged, step = jax.jit(lambda a: a * same), jax.jit(Model().step)
scaled, indexed = numba.njit(lambda a: a * scale), numba.njit(lambda a: a * w[0])
for each in (unchanged, step, scaled, indexed): each(1.0)
scale = 4.0
"""


def test_what_was_compiled_before_the_extension_was_loaded_is_the_same_or_raises(jupyter):
    jupyter.create("gpu", "local", cores=1, memory="3g")
    with Kernel(jupyter) as kernel:
        kernel.run(EARLY)
        kernel.run("%load_ext dask_offload")
        assert there(kernel, "print(unchanged(1.0), scaled(1.0), scaled(1))") == "2.0 3.0 4.0"
        for function, name in (("step", "scale"), ("indexed", "w")):
            failure = error_of(kernel, f"%%offload gpu\n{function}(1.0)")
            assert f"before dask_offload was loaded, and {name} may have changed" in failure
        kernel.run("step = jax.jit(Model().step)")
        assert there(kernel, "print(step(1.0))") == "4.0"

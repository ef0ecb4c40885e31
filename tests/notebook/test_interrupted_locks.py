"""An interrupt that comes just as `threading` has taken a lock must not leave it held."""

import _thread
import functools
import inspect
import itertools
import operator
import threading
import types

import pytest

from dask_offload.client.cells import interrupts
from support.kernel import Kernel


def interrupt_once_locked(event):
    """All of it is C, so that the interrupt lands in `threading`'s own frame."""
    lock = event._cond._lock
    steps = itertools.chain([_thread.interrupt_main], itertools.repeat(int))
    both = zip(iter(lock.acquire, None), map(operator.methodcaller("__call__"), steps), strict=True)
    event._cond._lock = types.SimpleNamespace(
        __enter__=functools.partial(next, both),
        __exit__=lock.__exit__,
        acquire=lock.acquire,
        release=lock.release,
    )
    return lock


def test_a_wait_that_is_interrupted_leaves_its_event_free():
    lock = interrupt_once_locked(event := threading.Event())
    with pytest.raises(KeyboardInterrupt), interrupts.held():
        interrupts.allowed_in(event.wait, 60)
    assert not lock.locked()


def test_a_cell_that_is_interrupted_as_its_text_goes_to_the_history_stops_no_other(jupyter):
    with Kernel(jupyter, path="") as kernel:
        kernel.run("%load_ext dask_offload")
        kernel.run(f"""
import _thread, functools, itertools, operator, time, types
{inspect.getsource(interrupt_once_locked)}
flag = get_ipython().history_manager.save_flag
while flag.is_set() or not flag._cond._waiters:
    time.sleep(0.01)
lock = interrupt_once_locked(flag)
""")
        assert "KeyboardInterrupt" in kernel.start("ran = True").finish().error
        assert kernel.run("print('ran' in globals())") == "False"

"""Which errors of an `@offload` call go home with its reply, and which are for its task."""

import pytest
from distributed import Reschedule

from dask_offload import Requeue
from dask_offload.runtime.cells.sync.call import REPLY, Call, carry_out
from dask_offload.runtime.entry import Interrupted


def call_that_raises(kind):
    def fail(rows):
        rows.append(1)
        raise kind

    return Call(fail, [rows := []], {}), rows


@pytest.mark.parametrize("kind", [Requeue, Reschedule, Interrupted, SystemExit])
def test_an_error_that_steers_the_task_reaches_dask(kind):
    call, _ = call_that_raises(kind)
    with pytest.raises(kind):
        carry_out(call.request, call.shape, {}, None)


@pytest.mark.parametrize("kind", [KeyError, BaseException])
def test_any_other_error_goes_home_with_the_changes_before_it(kind):
    call, rows = call_that_raises(kind)
    with pytest.raises(RuntimeError, match=kind.__name__) as failure:
        carry_out(call.request, call.shape, {}, None)
    _, error, _ = call.finish(getattr(failure.value, REPLY))
    assert (type(error), rows) == (kind, [1])

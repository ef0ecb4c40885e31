"""Run slow scenarios at the same time, for tests that each look at one's outcome."""

import concurrent.futures

import pytest


def side_by_side(scenarios, jupyter, slurm, folder):
    """For a fixture to yield from. It gives a function that waits for a scenario's result."""
    with (
        pytest.MonkeyPatch.context() as patch,
        concurrent.futures.ThreadPoolExecutor(len(scenarios)) as pool,
    ):
        patch.setenv("JUPYTER_DATA_DIR", jupyter.env["JUPYTER_DATA_DIR"])
        futures = {each: pool.submit(each, jupyter, folder) for each in scenarios}
        yield lambda scenario: futures[scenario].result()
        jupyter.delete_clusters()
    slurm.clear()

"""Tests wait for conditions, never for a fixed time."""

import time


def wait_for(condition, what, timeout=150):
    """Poll until `condition()` is truthy and return that value, or fail naming `what`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what}; the last answer was {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value

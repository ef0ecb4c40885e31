"""A notebook's file, whose kernels come and go."""

import os
import signal

from support.cells import START
from support.kernel import Kernel
from support.waiting import wait_for

#: Lines for a cell, which stands there until the book's gate is opened.
PAUSE = """
print("begun", flush=True)
while not os.path.exists(gate):
    time.sleep(0.05)
os.remove(gate)
"""


class Book:
    """`greeting` is what loading the extension said in its latest kernel."""

    def __init__(self, jupyter, name):
        self.jupyter, self.name, self.gate = jupyter, name, jupyter.root / f"{name}.gate"
        (jupyter.root / name).write_text("{}")
        self._pids = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for kernel in list(self._pids):
            self.close(kernel)

    def open(self):
        kernel = Kernel(self.jupyter, notebook=self.name)
        cell = kernel.cell(f"{START}\ngate = '{self.gate}'; print(os.getpid())")
        self._pids[kernel], self.greeting = int(cell.stdout), cell.stderr
        return kernel

    def send_off(self, kernel, code):
        """Returns once the cell has reached its PAUSE."""
        cell = kernel.cell(f"%%offload gpu -b\n{code}")
        wait_for(lambda: "begun" in cell.stdout or cell.error, "the cell to begin")
        assert not cell.error
        return kernel

    def kill(self, kernel):
        os.kill(self._pids[kernel], signal.SIGKILL)
        self.close(kernel)

    def kill_with_jupyter(self, kernel):
        kernel.client.stop_channels()
        self.jupyter.crash()
        os.kill(self._pids.pop(kernel), signal.SIGKILL)

    def close(self, kernel):
        del self._pids[kernel]
        kernel.__exit__()

"""A real kernel whose cells are timed from outside, as a notebook's user waits for them."""

import time
from pathlib import Path

import common  # noqa: F401 (it puts the tests' helpers on the path)
import psutil

from support.kernel import Kernel


class TimedKernel(Kernel):
    def seconds(self, code):
        began = time.perf_counter()
        reply = self.client.execute_interactive(code, output_hook=lambda _: None, timeout=3600)
        assert reply["content"]["status"] == "ok", reply["content"]
        return time.perf_counter() - began

    def seconds_for_all(self, codes):
        """Sent at once, as by Run All."""
        began = time.perf_counter()
        awaited = {self.client.execute(code) for code in codes}
        while awaited:
            reply = self.client.get_shell_msg(timeout=3600)
            if (request := reply["parent_header"]["msg_id"]) in awaited:
                assert reply["content"]["status"] == "ok", reply["content"]
                awaited.remove(request)
        return time.perf_counter() - began

    def process(self):
        return psutil.Process(int(self.run("import os; print(os.getpid())")))


class Peak:
    """How far a process's memory rises above where it is now."""

    def __init__(self, process):
        self._folder, self._before = Path(f"/proc/{process.pid}"), process.memory_info().rss
        (self._folder / "clear_refs").write_text("5")

    def added(self):
        lines = (self._folder / "status").read_text().splitlines()
        kibibytes = next(line.split()[1] for line in lines if line.startswith("VmHWM"))
        return max(0, int(kibibytes) * 1024 - self._before)

"""A notebook of the chaos run: it sends cells without waiting, and has each judged as it ends."""

import collections
import contextlib
import json
import os
import queue
import re
import signal
import time

import common  # noqa: F401 (it puts the tests' helpers on the path)
import psutil
from chaos_cells import FIRST_CELL, NAMES, Author, Note
from chaos_oracle import Fault, Oracle

from support.kernel import Kernel

_OVERDUE_SECONDS = 4
_SHOWN_CELLS = 14


class Notebook:
    """`trace` is the file that its cells append to."""

    def __init__(self, jupyter, history, trace):
        self.name, self.author, self.oracle = trace.stem, Author(), Oracle(history)
        self.place = None  # where it last offloaded
        self.pending = collections.deque()
        self._cells, self._by_request, self._by_display = {}, {}, {}
        trace.touch()
        self._jupyter, self._trace, self._offset = jupyter, trace, 0
        self._remote_kernels = {}
        self.start_kernel()

    def start_kernel(self):
        self._kernel = Kernel(self._jupyter, notebook=f"{self.name}.ipynb")
        first = FIRST_CELL.format(trace=str(self._trace)) + "print(os.getpid())"
        self.process = psutil.Process(int(self._kernel.run(first)))
        self._requests, self._last_news, self._is_alive = [], time.time(), True

    def attach(self, cell):
        """In a new kernel, once the last was killed under that cell. Returns whether it goes on.

        Raises Fault.
        """
        self.start_kernel()
        attached = self._kernel.start("%offload attach --replace").finish()
        waited = self._kernel.start("%offload wait").finish()
        cell.ended, cell.output = time.time(), attached.stdout + attached.stderr
        cell.error = attached.error or waited.error
        self.read_trace()
        if (names := self.oracle.take_over(cell)) is None:
            return False
        if cell.error and "What it had done is kept" not in cell.error:
            raise Fault("unexplained errors", cell.error)
        if not cell.error and attached.stdout != "done\n":
            raise Fault("wrong results", f"the output that it had missed is {attached.stdout!r}")
        for name in {*NAMES} - names:  # which it may or may not have brought
            self._kernel.start(f"del {name}").finish()
        self.author.names = names
        self.send(self.author.status(), *self.author.audit())
        return True

    def send(self, *cells):
        for cell in cells:
            request = self._kernel.client.execute(cell.source, stop_on_error=False)
            self._cells[cell.number] = self._by_request[request] = cell
            self._requests.append(request)
            self.pending.append(cell)

    def interrupt(self):
        """With the signal that Jupyter sends, but timed better than a request could be."""
        self.oracle.interrupts.append(time.time())
        os.kill(self.process.pid, signal.SIGINT)
        # ipykernel may then fail to say that the cell has ended. Its next answer shows that.
        self._requests.append(self._kernel.client.kernel_info())

    @property
    def current(self):
        return self.pending[0] if self.pending else None

    @property
    def silence(self):
        """For how long the current cell has neither taken a step nor had reason to sleep."""
        if not (cell := self.current):
            return 0
        return time.time() - self._last_news - (cell.seconds if cell.notes else 0)

    @property
    def is_overdue(self):
        return self.silence > _OVERDUE_SECONDS

    def excuse_wait(self):
        self._last_news = time.time()

    def endings(self):
        """Judge the cells that have ended. Raises Fault."""
        self._receive()
        self.read_trace()
        while self.pending and self.pending[0].ended:
            self._last_news = time.time()
            yield self.oracle.judge(self.pending.popleft())
        if not self.pending:
            self.author.names = self.oracle.usable
            self._last_news = time.time()

    def _receive(self):
        with contextlib.suppress(queue.Empty):
            while self._is_alive:
                self._take(self._kernel.client.get_iopub_msg(timeout=0))

    def _take(self, message):
        request, content = message["parent_header"].get("msg_id"), message["content"]
        cell, at = self._by_request.get(request), message["header"]["date"].timestamp()
        if message["msg_type"] == "status" and request in self._requests:
            is_idle = content["execution_state"] == "idle"
            count = self._requests.index(request) + is_idle
            for over in filter(None, map(self._by_request.get, self._requests[:count])):
                over.began, over.ended = over.began or at, over.ended if over.display else at
            del self._requests[:count]
            if cell:
                cell.began = cell.began or at
        elif message["msg_type"].endswith("display_data"):
            text, display = content["data"]["text/plain"], content["transient"].get("display_id")
            if cell and text.startswith("In the background"):
                cell.display, self._by_display[display] = display, cell
            elif not text and display in self._by_display:
                self._by_display.pop(display).ended = at
        elif cell and message["msg_type"] == "stream":
            cell.output += content["text"]
        elif cell and message["msg_type"] == "error":
            cell.error = f"{content['ename']}: {content['evalue']}"
            cell.traceback += re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))

    def read_trace(self):
        """Raises Fault for a side effect that has happened twice."""
        with self._trace.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        for line in lines:
            self._offset += len(line)
            note, self._last_news = Note(*json.loads(line)), time.time()
            cell = self._cells[note.cell]
            cell.notes.append(note)
            if cell.place and note.pid not in self._remote_kernels:
                with contextlib.suppress(psutil.Error):
                    self._remote_kernels[note.pid] = psutil.Process(note.pid)
            if note.step == 0 and len(cell.starts) > 1 and not cell.again:
                raise Fault("cells that ran twice", f"cell {cell.number} began again")
            if note.step == 0 and cell.ended and note.time > cell.ended:
                raise Fault("cells that ran late", f"cell {cell.number} began after its end")

    def remote_kernels(self):
        """Those that still run."""
        living = []
        for process in self._remote_kernels.values():
            with contextlib.suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    living.append(process)
        return living

    def close(self):
        """As from JupyterLab's menu."""
        self._kernel.__exit__()

    def kill(self):
        self._is_alive = False
        self._kernel.client.stop_channels()
        with contextlib.suppress(psutil.Error):
            self.process.kill()
        self.pending.clear()
        with contextlib.suppress(OSError):  # Jupyter would start it again, if that still runs
            self._jupyter.request("DELETE", f"/api/kernels/{self._kernel.id}")

    def describe(self, clock):
        """Its latest cells, for whoever looks into a fault. `clock` words a time."""
        begun = [cell for cell in self._cells.values() if cell.began]
        for cell in begun[-_SHOWN_CELLS:]:
            yield f"--- {self.name}, cell {cell.number}: {clock(cell.began)} to {clock(cell.ended)}"
            yield cell.source
            for note in cell.notes:
                where = f"job {note.job}, process {note.pid}" if note.step == 0 else ""
                yield f"  step {note.step} at {clock(note.time)} {note.seen or where}"
            output = re.sub(r"here:.*", lambda row: " ".join(_ours(row[0])), cell.output)
            is_recent = cell in begun[-3:]
            shown = cell.traceback[-2500:] if is_recent else cell.error or ""
            yield from (f"  | {line}" for line in f"{output}{shown}".splitlines())
        yield f"--- interrupts: {[clock(at) for at in self.oracle.interrupts[-8:]]}"
        for run in self.oracle.describe():
            yield "--- a plain run has"
            for name, (value, remote) in sorted(run.items()):
                where = remote and (
                    f"on {remote.place}, job {remote.job}, changed at {clock(remote.changed)}, "
                    f"saved by {clock(remote.saved)}"
                )
                yield f"  {name} = {value}, {where or 'at home'}"


def _ours(row):
    return re.findall(r"here:|\bv\d\b", row)

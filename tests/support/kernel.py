"""A real kernel of a Jupyter server, driven as a notebook drives it."""

import contextlib
import queue
import re
from pathlib import Path

import nbclient
import nbformat
from jupyter_client import BlockingKernelClient
from traitlets.config import Config

from .jupyter import kernels_on_sockets, socket_folder
from .waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, folder):
    """All that one of the example notebooks prints."""
    book = nbformat.read(EXAMPLES / name, 4)
    with socket_folder() as sockets:
        config = Config(kernels_on_sockets(sockets))
        nbclient.execute(book, cwd=str(folder), timeout=300, config=config)
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    return "".join(output.get("text", "") for output in outputs)


class CellError(AssertionError):
    pass


class Cell:
    """What a notebook would show under one cell, including what comes after the cell has ended."""

    def __init__(self, kernel):
        self._kernel = kernel
        self._messages = []

    def of_kind(self, *kinds):
        self._kernel.receive()
        return [each["content"] for each in self._messages if each["msg_type"] in kinds]

    def _stream(self, name):
        return "".join(each["text"] for each in self.of_kind("stream") if each["name"] == name)

    @property
    def stdout(self):
        return self._stream("stdout")

    @property
    def stderr(self):
        return self._stream("stderr")

    @property
    def displays(self):
        return [each["data"] for each in self.of_kind("display_data")]

    @property
    def lines(self):
        """Each text that a live display has had."""
        drawn = self.of_kind("display_data", "update_display_data")
        return [each["data"]["text/plain"] for each in drawn if each.get("transient")]

    @property
    def value(self):
        return next((each["data"] for each in self.of_kind("execute_result")), None)

    @property
    def error(self):
        """The traceback as it is shown, or None."""
        shown = ("\n".join(each["traceback"]) for each in self.of_kind("error"))
        return next((re.sub(r"\x1b\[[\d;]*m", "", text) for text in shown), None)

    @property
    def has_ended(self):
        return any(each["execution_state"] == "idle" for each in self.of_kind("status"))

    def finish(self):
        wait_for(lambda: self.has_ended, "the cell to end", 120)
        return self


class Kernel(contextlib.AbstractContextManager):
    def __init__(self, jupyter, name="python3", path=None, notebook=None):
        """With a `notebook`, it has a session, as one that JupyterLab starts."""
        self._jupyter = jupyter
        self._cells = {}
        if notebook:
            body = {"path": notebook, "name": notebook, "type": "notebook"}
            for each in jupyter.call("GET", "/api/sessions"):  # or it would give that one again
                if each["path"] == notebook:
                    jupyter.call("PATCH", f"/api/sessions/{each['id']}", {"path": each["id"]})
            self.id = jupyter.call("POST", "/api/sessions", body)["kernel"]["id"]
        else:
            self.id = jupyter.call("POST", "/api/kernels", {"name": name, "path": path})["id"]
        self._connect()

    def _connect(self):
        file = self._jupyter.home / "runtime" / f"kernel-{self.id}.json"
        self.client = BlockingKernelClient(connection_file=str(file))
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(60)

    def __exit__(self, *_):
        self.client.stop_channels()

        def is_gone():  # Jupyter fails this request while it restarts a kernel that was killed
            return self._jupyter.request("DELETE", f"/api/kernels/{self.id}").status_code < 500

        wait_for(is_gone, "the kernel to be shut down")

    def restart(self):
        self.client.stop_channels()
        self._jupyter.call("POST", f"/api/kernels/{self.id}/restart")
        self._connect()

    def interrupt(self):
        self._jupyter.call("POST", f"/api/kernels/{self.id}/interrupt")

    def answer(self, text):
        """Type into the next prompt, such as a debugger's."""
        self.client.get_stdin_msg(timeout=60)
        self.client.input(text)

    def move_widget(self, model, **state):
        """As the browser does."""
        data = {"method": "update", "state": state, "buffer_paths": []}
        message = self.client.session.msg("comm_msg", {"comm_id": model, "data": data})
        self.client.shell_channel.send(message)

    def receive(self):
        with contextlib.suppress(queue.Empty):
            while True:
                message = self.client.get_iopub_msg(timeout=0)
                if cell := self._cells.get(message["parent_header"].get("msg_id")):
                    cell._messages.append(message)

    def start(self, code):
        cell = self._cells[self.client.execute(code, stop_on_error=False)] = Cell(self)
        return cell

    def cell(self, code):
        """The finished cell. Raises CellError where it raised."""
        cell = self.start(code).finish()
        if cell.error:
            raise CellError(cell.error)
        return cell

    def run(self, code):
        """What the cell printed to stdout. Raises CellError where it raised."""
        return self.cell(code).stdout.strip()

"""A real kernel of a Jupyter server, driven as a notebook drives it."""

import contextlib

from jupyter_client import BlockingKernelClient


class CellError(AssertionError):
    pass


class Kernel(contextlib.AbstractContextManager):
    def __init__(self, jupyter, name="python3", path=None):
        self._jupyter = jupyter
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
        self._jupyter.call("DELETE", f"/api/kernels/{self.id}")

    def restart(self):
        self.client.stop_channels()
        self._jupyter.call("POST", f"/api/kernels/{self.id}/restart")
        self._connect()

    def run(self, code):
        """What the cell printed to stdout. Raises CellError where it raised."""
        messages = []
        reply = self.client.execute_interactive(code, timeout=120, output_hook=messages.append)
        if reply["content"]["status"] != "ok":
            raise CellError("\n".join(reply["content"]["traceback"]))
        contents = [message["content"] for message in messages]
        return "".join(c["text"] for c in contents if c.get("name") == "stdout").strip()

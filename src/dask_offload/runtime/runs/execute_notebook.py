"""A run's own process, where the run is a notebook: execute it with this Python, into a copy.

It is started as `python execute_notebook.py <notebook> <copy> <spare> <params> <code>`. The copy
goes to the spare path where its own cannot be written, as in a home that is read-only in jobs.
`params` is JSON with each value in Python, and `code` is the folder with a snapshot's copies, or
empty.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# For the kernel, which would take `sys.exit` for an error like any other, and `exit` for its end.
_NOTE_EXITS = """
import json, pathlib, sys, warnings

def note(result):
    if isinstance(error := result.error_in_exec, SystemExit):
        is_status = error.code is None or isinstance(error.code, int)
        pathlib.Path(path).write_text(json.dumps(error.code if is_status else str(error.code)))
    else:
        pathlib.Path(path).unlink(missing_ok=True)

shell.events.register("post_run_cell", note)
shell.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)
warnings.filterwarnings("ignore", "To exit: use")
"""


def _show(output: Any) -> None:
    """The log is all that there is to watch while a notebook runs."""
    if output.output_type == "stream":
        print(output.text, end="", flush=True)
    elif output.output_type == "error":
        if output.ename != "SystemExit":
            print(_COLOURS.sub("", "\n".join(output.traceback)), flush=True)
    elif text := output.get("data", {}).get("text/plain"):
        print(text, flush=True)


def _inject(formats: Any, notebook: Any, params: dict[str, str]) -> None:
    """As papermill does, whose earlier cell of values gives way to ours."""

    def is_tagged(cell: Any, tag: str) -> bool:
        return tag in cell.metadata.get("tags", ())

    cells = [cell for cell in notebook.cells if not is_tagged(cell, "injected-parameters")]
    tagged = [index for index, cell in enumerate(cells) if is_tagged(cell, "parameters")]
    if not tagged:
        sys.exit("The notebook no longer has a cell that is tagged 'parameters'.")
    source = "\n".join(f"{name} = {ast.unparse(ast.parse(v))}" for name, v in params.items())
    values = formats.v4.new_code_cell(source, metadata={"tags": ["injected-parameters"]})
    if notebook.nbformat_minor < 5:  # cells have ids since then
        del values["id"]
    cells.insert(tagged[-1] + 1, values)
    notebook.cells = cells


def _kernel_arguments(code: str, exit_note: Path) -> list[str]:
    """Have it note a cell's exit, and put the folder `code` just ahead of its working folder."""
    path = "__import__('sys').path"
    insert = f"; {path}.insert({path}.index('') if '' in {path} else 0, {code!r})" if code else ""
    noting = f"exec({_NOTE_EXITS!r}, dict(shell=get_ipython(), path={str(exit_note)!r}))"
    return [f"--IPKernelApp.code_to_run={noting}{insert}"]


def main(source: str, copy: str, spare: str, params: str, code: str) -> Any:
    """Returns what to exit with, as `sys.exit` takes it."""
    if missing := [n for n in ("nbclient", "ipykernel") if not importlib.util.find_spec(n)]:
        python, names = shlex.quote(sys.executable), " ".join(missing)
        sys.exit(f"{python} cannot run notebooks yet. Do: {python} -m pip install {names}")
    import nbformat
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    class Echoing(NotebookClient):
        def output(self, *args: Any, **kwargs: Any) -> Any:
            if output := super().output(*args, **kwargs):
                _show(output)
            return output

    formats: Any = nbformat
    try:
        notebook = formats.read(source, as_version=4)
    except (OSError, ValueError, formats.ValidationError) as error:
        sys.exit(f"{source} cannot be read as a notebook: {error}")
    if values := json.loads(params):
        _inject(formats, notebook, values)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # or cells that are never reached would look as if they ran
            cell.outputs, cell.execution_count = [], None

    def save(**_: object) -> None:
        draft = Path(copy).with_name(f".{Path(copy).name}")
        formats.write(notebook, draft)
        draft.replace(copy)

    try:
        save()
    except OSError as error:
        print(f"This job cannot write to {Path(copy).parent}: {error.strerror}.")
        copy = spare
        save()
    print(f"Executing into {copy}", flush=True)
    # Unix sockets, since anyone on a shared node could listen in on a kernel's ports.
    with tempfile.TemporaryDirectory(prefix="kernel-") as sockets:
        exit_note = Path(sockets, "exit")

        def leave(number: int, _: object) -> None:
            """The kernel gets the signal too. nbclient's own handler would print a traceback."""
            save()
            shutil.rmtree(sockets, ignore_errors=True)
            os._exit(128 + number)

        kernel = AsyncKernelManager(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),  # leaves this Python's own
            transport="ipc",
            ip=f"{sockets}/k",
        )
        client = Echoing(
            notebook,
            km=kernel,
            extra_arguments=_kernel_arguments(code, exit_note),
            on_notebook_start=lambda **_: signal.signal(signal.SIGTERM, leave),
            on_cell_executed=save,
        )
        try:
            client.execute(cleanup_kc=True)
        except CellExecutionError:
            return json.loads(exit_note.read_text()) if exit_note.exists() else 1
        except DeadKernelError:
            sys.exit("The kernel died. It may have run out of memory.")
        finally:
            save()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

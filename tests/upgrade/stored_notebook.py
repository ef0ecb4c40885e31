"""A notebook's folder in the store, as it is kept once its kernel has died under a cell.

Never write `kept/` again: add a folder for a new format, with the Python of that release.

    export PYTHONPATH=tests:tests/cells
    <its Python> tests/upgrade/stored_notebook.py tests/upgrade/kept/format-1
"""

import dataclasses
import gzip
import os
import sys
import tempfile
from pathlib import Path

from dask_offload.runtime.cells.channel import pickled
from dask_offload.runtime.cells.dialogue import Display, Text
from dask_offload.runtime.cells.transcript import Writer
from dask_offload.runtime.store import kept, owners

OUTPUT = [Text("stdout", "epoch 1\n"), Display("display", {"text/plain": "a plot"})]
CLAIMS = [
    "log == [1, 2] and holder['log'] is log and big[1] is log",
    "big[0].tolist() == list(range(1000)) and small.tolist() == [2, 2]",
    "best == 0.25",
]


def write_all(folder):
    from left_alone import KeptNotebook

    with tempfile.TemporaryDirectory() as home:
        os.environ["JUPYTER_DATA_DIR"] = home
        notebook = KeptNotebook(Path(home, "store"), 2000)
        notebook.here("import numpy as np; log, small = [1], np.ones(2); holder = {'log': log}")
        notebook.offload("big = [np.arange(1000), log]")
        notebook.save()
        notebook.keep("holder")
        notebook.die_under("log.append(2); small += 1; best = 0.25")
        writer = Writer(notebook.folder / kept.OUTPUT)
        for message in OUTPUT:
            writer.add(pickled(message))
        writer.close()
        who = {"host": "login1", "notebook": owners.Notebook("/home/ada/night.ipynb", "k1", 7)}
        owners.write(notebook.folder, dataclasses.replace(owners.read(notebook.folder), **who))
        (note,) = Path(home).glob("*/kept/*.json")
        folder.mkdir(parents=True)
        (folder / "note.json").write_text(note.read_text().replace(str(notebook.folder), "FOLDER"))
        for path in notebook.folder.iterdir():
            (folder / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))

"""What a release has kept of a notebook can be attached."""

import gzip
import os
import types
from pathlib import Path

import pytest
from stored_notebook import CLAIMS, OUTPUT

from dask_offload.client.cells import predecessors
from dask_offload.client.cells.absent import Absent
from dask_offload.client.cells.carrying import Carrying
from dask_offload.client.cells.inventory import Inventory
from dask_offload.client.cells.left_behind import Brought, LeftBehind
from dask_offload.runtime.cells.sync.form import Side
from dask_offload.runtime.cells.sync.local_end import LocalEnd
from dask_offload.runtime.cells.transcript import Reader
from dask_offload.runtime.store import kept


@pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parent.glob("kept/*")), ids=os.path.basename
)
def test_a_kept_notebook_is_found_and_opens_whole(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(predecessors, "default_state_directory", lambda: tmp_path)
    for each in (tmp_path / "kept", tmp_path / "store", folder := tmp_path / "store" / "own"):
        each.mkdir(0o700)
    for path in sample.glob("*.gz"):
        (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    note = (sample / "note.json").read_text().replace("FOLDER", str(folder))
    (tmp_path / "kept" / "session.json").write_text(note)

    (found,) = predecessors.all_of_them()
    assert found.owner.notebook.path == "/home/ada/night.ipynb"
    assert Reader(found.find(kept.OUTPUT)).news() == OUTPUT

    local_end = LocalEnd(Side(namespace := {}))
    absent = Absent(local_end, "gpu", "next")
    session = types.SimpleNamespace(local_end=local_end, absent=absent, carrying=Carrying())
    session.inventory = Inventory(local_end, absent, lambda: None)
    session.inventory.write_soon = lambda: None
    LeftBehind(found).bring(session, (), Brought())
    for name in list(local_end.away):
        absent.read_from_store(name)
    assert [claim for claim in CLAIMS if not eval(claim, namespace)] == []

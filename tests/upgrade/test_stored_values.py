"""What a release put in the store opens whole, though its pickles name our own functions."""

import ast
import gzip
import sys
from pathlib import Path

import pytest
from stored_values import RESULT, VARIABLES, new_main

from dask_offload.runtime.cells.sync import saving
from dask_offload.runtime.cells.sync.form import Side
from dask_offload.runtime.store import results, saves

FORMATS = sorted((Path(__file__).parent / "stored").iterdir())
WRITTEN_BY = (3, 11)


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, tmp_path):
    """Gives the path of a value's file, in a private store."""

    def unpack(name):
        for folder in (tmp_path / "store", own := tmp_path / "store" / "own"):
            folder.mkdir(0o700)
        (own / name).write_bytes(gzip.decompress((request.param / f"{name}.gz").read_bytes()))
        return own / name

    return unpack


@pytest.mark.parametrize("kind", VARIABLES)
def test_saved_variables_open_whole(kind, stored, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", main := new_main())
    vars(main).update(saving.load(Side(vars(main)), saves.read(stored(kind)), []))
    if kind == "code" and sys.version_info[:2] != WRITTEN_BY:
        return  # only that Python can run its bytecode
    claims = [ast.unparse(each) for each in ast.parse(VARIABLES[kind][1]).body]
    assert [claim for claim in claims if not eval(claim, vars(main))] == []


def test_a_stored_result_opens_whole(stored):
    assert results.read(str(stored("result"))) == RESULT

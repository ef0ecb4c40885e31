"""Many small lists and dicts travel as one pickle, and every alias into them stays true."""

import random

import pytest
from two_sides import Notebook

from dask_offload.runtime.cells.sync import plain_data

ROWS = """
import copy, datetime, math
rows = [{'n': n, 'tags': [n], 'pair': (n, [])} for n in range(%d)]
class Copier:
    def __init__(self, rows): self.rows = rows
    def __getstate__(self): return {'rows': self.rows, 'first': self.rows[:1]}
class Index:
    def __getstate__(self): return {}
a, b, index = [], [], Index()
"""
STEPS = [
    *("a = rows[{n}]", "a = rows[{n}]['tags']", "b = rows[{n}]['pair']", "b = rows[:2]", "a = []"),
    *("for a in rows: pass", "rows.reverse()", "rows[{n}]['tags'].append({n})", "b = a"),
    *("rows[{n}]['x'] = a", "rows[{n}]['x'] = rows", "rows[{n}] = dict(rows[0])", "a.clear()"),
    *("rows[{n}]['pair'][1].append(1)", "rows[{n}]['x'] = math.nan", "rows.append(rows.pop(0))"),
    *("rows[{n}]['x'] = datetime.date(2000, 1, 1)", "rows = copy.deepcopy(rows)", "del b; b = []"),
    *("print(rows)", "print(a, b)", "print([r.get('x') is math.nan for r in rows])"),
    "print([(r is a, r.get('tags') is a, r.get('pair', [1, 1])[1] is a) for r in rows])",
]


def test_only_the_container_gets_a_token_and_nothing_is_sent_twice():
    notebook = Notebook()
    notebook.here(ROWS % 1000)
    for cell in ("len(rows)", "for row in rows: pass", "row['n'] = -1", "len(rows)"):
        assert notebook.offload(cell) == ""
    assert len(notebook.local_end.objects.by_token) < 10
    assert max(notebook.sent, notebook.received) < 2000
    assert notebook.here("print(rows[-1] is row, row['n'])") == "True -1"


@pytest.mark.parametrize(
    "cells",
    [
        ["c = Copier(rows)", "rows; print(c.first[0] is rows[0] if hasattr(c, 'first') else 0)"],
        ["index.row = rows[3]", "rows, index"],
    ],
)
def test_a_row_that_a_pickle_copies_or_drops_is_still_that_row(cells):
    notebook = Notebook()
    notebook.here(ROWS % 100 + cells[0])
    assert notebook.offload(cells[1]) in ("", "True")
    assert notebook.here("print(getattr(index, 'row', rows[3]) is rows[3])") == "True"


def test_a_row_that_comes_home_alone_is_the_notebooks_own():
    notebook = Notebook()
    notebook.here(ROWS % 100)
    notebook.offload("len(rows)")
    notebook.offload("row = rows[3]", bring=["row"])
    assert (notebook.here("print(row is rows[3])"), notebook.notes) == ("True", [])


def test_data_that_is_too_deep_for_pickle_travels():
    notebook = Notebook()
    notebook.here("deep = []\nfor _ in range(2000): deep = [deep]\nrows = [deep, *range(99)]")
    notebook.here("del deep")
    count = "n, at = 0, rows\nwhile at: n, at = n + 1, at[0]\nprint(n)"
    assert notebook.offload(count) == "2001"


@pytest.mark.parametrize("seed", range(12))
def test_generated_cells_give_what_a_plain_run_does(seed, monkeypatch):
    monkeypatch.setattr(plain_data, "LONG", 4)
    draw = random.Random(seed)
    lines = [draw.choice(STEPS).format(n=draw.randrange(5)) for _ in range(40)]
    cells = [ROWS % 5, *map("\n".join, zip(lines[::2], lines[1::2], strict=True)), *STEPS[-4:]]
    offloaded = {place for place in range(1, len(cells)) if draw.random() < 0.6}
    between = {place: draw.choice(["change_jobs", *[None] * 6]) for place in offloaded}
    mixed = Notebook(2**20 * (seed % 2))
    assert mixed.play(cells, offloaded, between) == Notebook().play(cells, ())

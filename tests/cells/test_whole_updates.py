"""An update applies whole or not at all, on either side, and `-o` names what it leaves out."""

import tracemalloc

import pytest
from test_kinds import NAMES, NOTEBOOKS
from two_sides import Notebook

from dask_offload.runtime.cells.sync.local_end import CannotTravel
from dask_offload.runtime.cells.sync.memory import CHUNK

PICKY = """
def check(state):
    if state == __side__:
        raise ValueError('not here')
class Picky:
    def __init__(self): self.state, self.rows = 'fine', [1]
    def __setstate__(self, own): check(own['state']); vars(self).update(own)
    def __repr__(self): return repr(vars(self))
"""
# How to make `it`, how to change it so that the notebook cannot follow, and how to show it.
FAILURES = {
    "__setstate__": ("it = Picky()", "it.state = 'home'; it.rows.append(2)", "it"),
    "a __setstate__ that exits": (
        "class It(Picky):\n def __setstate__(self, own):\n"
        "  if own['state'] == __side__: raise SystemExit('not here')\n  vars(self).update(own)\n"
        "it = It()",
        "it.state = 'home'",
        "it",
    ),
    "__hash__ in a dict": (
        "class Key(Picky):\n def __hash__(self): check(self.state); return 1\nit = {1: 2}",
        "key = Key(); key.__class__.__setstate__ = lambda s, own: vars(s).update(own)\n"
        "key.state = 'home'; it[key] = 3",
        "it",
    ),
    "__hash__ of a key that has changed": (
        "class Key:\n def __hash__(self): check(self.state); return len(self.state)\n"
        "key = Key(); key.state = 'a'; it = {key}",
        "it.clear(); key.state = 'home'; it.update([key, 5])",
        "key.state, key in it, len(it)",
    ),
    "__setitem__": (
        "class It(dict):\n def __reduce__(self): return It, (), None, None, iter(self.items())\n"
        " def __setitem__(self, k, v): check(v); super().__setitem__(k, v)\nit = It(a=1, b=2)",
        "it['a'] = 'home'",
        "it",
    ),
    "a property": (
        "class It:\n __slots__ = ('_state', 'n', 'pid')\n"
        " def __getstate__(self): return None, {'n': self.n, 'state': self._state}\n"
        " state = property(None, lambda s, v: check(v) or setattr(s, '_state', v))\n"
        "it = It(); it.n = it.state = it.pid = 1",
        "it.n, it.state, it.pid = 2, 'home', 2",
        "it.n, it._state",
    ),
    "a constructor": (
        "class It:\n def __init__(self, state): check(state); self.state = state\n"
        " def __reduce__(self): return make, (self.state,)\n"
        "def make(state): return It(state)\nit = It(1)",
        "it.state = 'home'",
        "it.state",
    ),
    "an extension's class": (
        "import random\nclass It(random.Random):\n state = 1\n"
        " def __reduce__(self): return It, (), (self.getstate(), self.state)\n"
        " def __setstate__(self, s): self.setstate(s[0]); self.state = s[1]; check(s[1])\n"
        "it = It(0)",
        "it.random(); it.state = 'home'",
        "it.state, hash(it.getstate()[1])",
    ),
    "a new part": ("it = [1]", "it.append([Picky()]); it[1][0].state = 'home'", "it"),
    "a new part that holds its holder": (
        "it = [1]",
        "p = Picky(); p.state, p.rows = 'home', it; it.append(p)",
        "it",
    ),
    "a missing module": (
        "class Far:\n def __reduce__(self): return __import__, ('only_in_jobs',)\nit = {'n': 1}",
        "it.update(n=2, part=Far())",
        "it",
    ),
    **{
        f"a read-only array {place}": (
            f"import mmap, numpy as np; it = np.{array}",
            "it.flags.writeable = True; it[1] = 1",
            "it, it.flags.writeable",
        )
        for place, array in {
            "in bytes": "frombuffer(bytes(4), 'u1')",
            "in a map": "frombuffer(mmap.mmap(-1, 4, prot=mmap.PROT_READ), 'u1')",
            "with gaps": "ndarray(2, 'u1', bytes(4), strides=2)",
        }.items()
    },
    "a buffer that cannot grow": (
        "it = bytearray(b'ab'); __view__ = memoryview(it)",
        "it += b'c'",
        "it",
    ),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_reply_that_cannot_be_applied_changes_nothing_and_names_the_variable(name):
    making, change, showing = FAILURES[name]
    notebook = Notebook()
    notebook.here(f"{PICKY}\n{making}\nimport numpy as np; a, n, gone = np.zeros(2), 1, 2")
    before = notebook.here(show := f"print({showing}, a, n, gone)")
    failure = notebook.offload(f"{change}\na += 1; n += 1; del gone")
    assert failure.startswith("OffloadError: it cannot be updated here")
    assert "put back" not in failure
    assert (notebook.here(show), notebook.offload(show), notebook.notes) == (before, before, [])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("making_offloaded", [False, True])
def test_every_kind_of_object_is_put_back(name, making_offloaded):
    cells = NOTEBOOKS[name]
    for place in range(1, len(cells)):
        notebook, offloaded = Notebook(), {*range(0 if making_offloaded else place, len(cells))}
        notebook.here(f"{PICKY}\npicky = Picky()")
        printed = notebook.play(cells[:place], offloaded)
        failure = notebook.offload(f"{cells[place]}\npicky.state = 'home'")
        assert ("picky cannot be" in failure, "put back" in failure) == (True, False)
        printed += notebook.play(cells[place:], ())
        assert printed == Notebook().play(cells, ())


def test_remote_variables_keep_what_the_cell_did_and_are_named():
    notebook = Notebook(limit=0)
    notebook.here(f"{PICKY}\nit, shared = Picky(), []")
    notebook.here("def keeps_them_at_home(both=(it, shared)): ...")
    notebook.offload("big = [shared]")
    failure = notebook.offload("big.append(1); shared.append(2); made = [3]; it.state = 'home'")
    assert "it and shared are as before" in failure
    assert "big and made are in the remote kernel, as the cell left them" in failure
    notebook.change_jobs()
    assert notebook.offload("print(big, made, big[0] is shared)") == "[[], 1] [3] True"
    assert notebook.here("print(big, made, big[0] is shared)") == "[[], 1] [3] True"


def test_a_new_array_at_a_freed_ones_address_is_not_put_back_with_it():
    notebook = Notebook()
    notebook.here(f"{PICKY}\nimport numpy as np; it, old = Picky(), np.zeros(3)")
    notebook.offload("len(old); del old; new = np.empty(3); new[:] = 1; it.state = 'home'")
    assert notebook.here("print(old, new)") == "[0. 0. 0.] [1. 1. 1.]"


def test_a_class_that_the_cell_defined_anew_keeps_its_name():
    notebook = Notebook()
    notebook.here(f"{PICKY}\nit = Picky()")
    notebook.offload("it.state = 'home'\nclass Picky: ...\ndef made(): ...")
    assert "made" not in notebook.namespace
    assert notebook.here("print(type(it) is Picky)") == "True"


def test_what_cannot_be_put_back_is_named():
    notebook = Notebook()
    notebook.here(
        "import random\nclass It(random.Random):\n"
        " def __reduce__(self): return It, (), self.getstate()\n"
        " def __setstate__(self, state):\n"
        "  if __side__ == 'home': self.seed(1); raise ValueError\n  self.setstate(state)\n"
        "it = It(0)"
    )
    assert "it could not be put back" in notebook.offload("it.random()")


def test_a_copy_that_is_thrown_away_is_not_finalized():
    notebook = Notebook()
    notebook.here(f"{PICKY}\nit = Picky(); __ended__ = []")
    notebook.here("class Owner:\n def __del__(self): __ended__.append(1)")
    notebook.offload("it.state, it.owner = 'home', Owner()")
    assert notebook.namespace["__ended__"] == []
    for side in (notebook.namespace, notebook.remote):
        del side["Owner"].__del__


def test_a_chain_of_circles_never_comes_home_around_a_part_that_did_not_load():
    notebook = Notebook()
    notebook.here(PICKY)
    notebook.offload(
        "def chain():\n first = last = []\n"
        " for _ in range(5): last.append(last := [last])\n"
        " first.append(Picky()); first[1].state = 'home'\n return first, last\n"
        "a, z = chain()"
    )
    assert set(notebook.local_end.away) == {"a", "z"}


def test_a_request_that_cannot_be_loaded_leaves_the_remote_kernels_objects_whole():
    notebook = Notebook(limit=0)
    notebook.here(f"{PICKY}\nit = Picky(); it.rows = bytearray(1)")
    notebook.offload("only = [it, (n for n in [1])]")
    notebook.here("it.state = 'there'; it.rows[0] = 1")
    with pytest.raises(CannotTravel, match=r"only \(ValueError: not here"):
        notebook.offload("only")
    assert vars(notebook.remote_end.held.own["only"].value[0]) == {"state": "fine", "rows": b"\0"}
    notebook.here("it.state = 'mended'")
    assert notebook.offload("print(only[0].state, only[0].rows[0])") == "mended 1"


def test_an_object_that_was_replaced_behind_another_variable_is_an_error():
    notebook = Notebook()
    notebook.here("import itertools; a = itertools.count(); b = [a]")
    assert "OffloadError: The count in a cannot be updated in place" in notebook.offload("next(a)")
    assert notebook.offload("print(next(a))") == "1"


def test_an_update_holds_one_copy_of_the_changed_memory():
    notebook = Notebook()
    notebook.here(f"import numpy as np; a = np.zeros({8 * CHUNK}, 'u1')")
    notebook.offload("len(a)")
    tracemalloc.start()
    try:
        notebook.offload("a += 1")
        assert tracemalloc.get_traced_memory()[1] < 11 * CHUNK
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("cell", "dropped"),
    [
        ("rows.append(1)", "rows (changed in place)"),
        ("rows.append(table['rows'].pop())", "rows and table (changed in place)"),
        ("n = 2", "n (bound anew)"),
        ("del n", "n (deleted)"),
        ("import json as np", "np (bound anew)"),
        ("n += 1; a += 1; del rows", "a (changed in place); n (bound anew); rows (deleted)"),
        ("new = 1; kept.append(len(rows)); kept = 2", "kept (changed in place)"),
        ("import numpy as np; from math import sin; kept += [n]; top = frame.head(1)", None),
        ("del kept", None),
    ],
)
def test_changes_that_are_not_brought_back_are_named(cell, dropped):
    notebook = Notebook()
    notebook.here(
        "import numpy as np, pandas as pd; from math import sin; frame = pd.DataFrame({'x': [1]})\n"
        "rows, n, a, kept = [], 1, np.zeros(1), []; table = {'rows': [1]}"
    )
    notebook.offload(cell, bring=["kept"])
    named = [note.split(": ")[1].split(".")[0] for note in notebook.notes]
    assert named == ([dropped] if dropped else [])
    assert ("kept" in notebook.namespace) == (cell != "del kept")

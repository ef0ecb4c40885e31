"""Finding what has changed in the user's modules, and the files that they and the store lie in."""

import importlib
import os
import stat
import sys

import pytest

from dask_offload.files import make_private_folder
from dask_offload.runtime import modules
from dask_offload.runtime.cells.state import own_modules
from dask_offload.runtime.protocol.store import Place
from dask_offload.runtime.store import folders

SOURCE = """
import logging, re, sqlite3, types
from sys import path
import numpy as np
log, pattern, db = logging.getLogger("m"), re.compile("a"), sqlite3.connect(":memory:")
a, b, table, array, args = [1], [], {"k": ([],)}, np.zeros(2), types.SimpleNamespace(n=1)
class Store:
    shared = set()
    def __init__(self):
        self.db, self.count = db, 0
store = Store()
def f(seen={}):
    pass
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, empty in (("_modules", {}), ("changed", set()), ("large", set())):
        monkeypatch.setattr(own_modules, name, empty)
    yield tmp_path
    for name in own_modules._modules:
        del sys.modules[name], own_modules.loads[name]
    own_modules.containers.cache_clear()
    own_modules._parts.cache_clear()


def imported(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    own_modules._note(name)
    return module


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ("db.execute('select 1'); log.debug(pattern.match('a')); path.append(''); a[0] = 1", ""),
        ("b.append(a.pop())", "a b"),
        ("table['other'] = table.pop('k')", "table"),
        ("table['k'][0].append(1)", "table"),
        ("array[1] = args.n = 2", "args array"),
        ("Store.shared.add(1); Store.__len__ = lambda _: 0", "Store.__len__ Store.shared"),
        ("store.count += 1", "store.count"),
        ("f.__defaults__[0][1] = 1; del b; new = 1", "b f.__defaults__ new"),
    ],
)
def test_it_finds_just_what_has_changed(folder, change, names):
    module = imported(folder, "mine", SOURCE)
    exec(change, vars(module))
    own_modules.look()
    assert sorted(own_modules.changed) == [f"mine.{name}" for name in names.split()]


def test_plain_data_is_never_pickled_for_a_cell(folder, monkeypatch):
    source = "RATE, names = 1, {'a': [1]}\nclass Net:\n    sizes = [1]\ndef f(): pass"
    for number in range(100):
        imported(folder, f"mine{number}", source)
    monkeypatch.setattr(own_modules, "Walk", None)
    sys.modules["mine99"].names["a"].append(2)
    own_modules.look()
    assert own_modules.changed == {"mine99.names"}


def test_an_edit_is_seen_where_stat_answers_from_a_cache_until_the_file_is_opened(
    folder, monkeypatch
):
    """As on NFS, which cannot be mounted here."""
    file = imported(folder, "mine", "").__file__
    known, real_stat, real_open = modules.Imported(), os.stat, os.open
    known.look()
    cache = {file: real_stat(file)}
    (folder / "mine.py").write_text("edited = True")
    monkeypatch.setattr(os, "stat", lambda p, **k: cache.get(str(p)) or real_stat(p, **k))
    monkeypatch.setattr(os, "open", lambda p, *a, **k: (cache.pop(p, 0), real_open(p, *a, **k))[1])
    assert modules.edited([("mine", known.sources["mine"])]) == ["mine"]
    assert (folder / "mine.py").stat().st_size == 0
    modules.revalidate(own_modules.loads)  # as before `%autoreload` looks
    assert (folder / "mine.py").stat().st_size > 0


def test_folders_under_a_projects_keep_its_setgid_bit(tmp_path):
    (store := tmp_path / "store").mkdir()
    for each in (tmp_path, store):
        each.chmod(0o2770)
    make_private_folder(tmp_path / "state")
    own = folders.OwnFolders("variables-1", folders.VARIABLES, "cluster")
    assert own.make([Place(str(store), 1)])[0].trouble is None
    made = (tmp_path / "state", store, store / "variables-1")
    assert [stat.S_IMODE(each.stat().st_mode) for each in made] == [0o2700] * 3
    own.remove()

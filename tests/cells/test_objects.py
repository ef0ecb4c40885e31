"""Objects with a pickle of their own, handles, and how a refusal names the part."""

import itertools

import pytest
from two_sides import Notebook

from dask_offload.runtime.cells.sync.local_end import CannotTravel

# An installed package, as far as anything can tell.
LIBRARY = """
import copy, pickle
class Packed:
    def __init__(self, *parts): self.parts = list(parts)
    def __reduce__(self): return unpack, (pickle.dumps(self.parts),)
def unpack(data): return Packed(*pickle.loads(data))
class Model:
    trainer = None
    def __getstate__(self): return {**vars(self), 'trainer': None}
class Copier:
    def __setstate__(self, state): vars(self).update({k: copy.copy(v) for k, v in state.items()})
class Database:
    def __init__(self, rows): self.rows, self.cursor = rows, (n for n in range(9))
    def __reduce__(self): return Database, (list(self.rows),)
class Index:
    def __init__(self, item): self.item, self.places = item, {id(item): 0}
    def __getstate__(self): return {'item': self.item}
    def __setstate__(self, state): self.__init__(state['item'])
"""
NOTEBOOKS = {
    "a library's pickle that copies a variable": [
        "import some_library; layer = []; model = some_library.Packed([layer])",
        "model.parts[0][0].append(1)",
        "model.parts.append(2)",
        "print(layer, model.parts, model.parts[0][0] is layer)",
    ],
    "a library's pickle that drops an object": [
        "import some_library; model = some_library.Model()",
        "model.trainer = {'epochs': 1}",
        "print(model.trainer); model.trainer = None",
        "print(model.trainer)",
    ],
    "a __setstate__ that copies": [
        "import some_library; it = some_library.Copier(); it.rows = rows = []",
        "it.rows.append(1); it.n = 1",
        "print(rows, it.rows is rows)",
    ],
    "a table by id that the pickle makes again": [
        "import some_library; item = []; index = some_library.Index(item)",
        "print(index.places[id(item)])",
    ],
    "your own pickle that forgets": [
        "class Counter:\n def __init__(self): self.calls, self.rows = 0, []\n"
        " def __reduce__(self): return Counter, ()\ncounter = Counter(); rows = counter.rows",
        "counter.calls += 1; counter.rows.append(1)",
        "print(counter.calls, rows)",
    ],
    "your own pickle that leaves out a connection": [
        "class Reader:\n def __init__(self): self.n, self.lines = 0, (n for n in range(9))\n"
        " def __getstate__(self): return {'n': self.n}\n"
        " def __setstate__(self, state): self.__init__(); self.n = state['n']\nreader = Reader()",
        "reader.n += 1",
        "print(reader.n, type(reader.lines).__name__)",
    ],
    "locks and a queue": [
        "import queue, threading; lock, again = threading.Lock(), threading.RLock()\n"
        "jobs, tools = queue.Queue(), {'lock': lock}",
        "with lock, again, again: jobs.put(1)",
        "with lock: print(tools['lock'].locked(), jobs.get_nowait())",
    ],
    "a named tuple whose class came from the other side": [
        "import collections; Pair = collections.namedtuple('Pair', 'a b')",
        "pairs = [Pair([], 2)]",
        "pairs[0].a.append(1); pairs.append(Pair(3, 4))",
        "print(pairs, hasattr(pairs[0], '__dict__'))",
    ],
    "what a frame's pickle copies or drops": [
        "import pandas as pd; df = pd.DataFrame({'a': [1]}); attrs, flags = df.attrs, df.flags",
        "df.attrs['k'] = 1; df.flags.allows_duplicate_labels = False; df.name = 'x'",
        "print(attrs, flags, df.flags is flags, df.name)",
    ],
    "an array that NumPy's pickle copies": [
        "import numpy as np; curve = np.polynomial.Polynomial([1, 2]); terms = curve.coef",
        "curve.coef[0] = 7",
        "print(terms, curve(0))",
    ],
    "what was added to one of Python's own objects": [
        "import random; dice = random.Random(0); dice.log = log = []",
        "dice.log.append(dice.random())",
        "print(log, dice.log is log)",
    ],
    "the order of sets": [
        "words = set(map(str, range(40))); words -= set(map(str, range(30)))\n"
        "class Tags(set): pass\ntags = Tags(range(99)); tags -= {*range(99)} - {1, 8, 64}\n"
        "frozen = frozenset(iter([7, 15, 0])); few = {8, 0, 16}; few.remove(8)",
        "print(words, tags, frozen, few); words.add('x'); few.add(24); print(words.pop())",
        "print(words, tags, frozen, few, words.pop(), frozenset(words))",
    ],
    "a set of what each side hashes by its address": [
        "class Key: pass\nkeys = [Key() for _ in range(50)]; both = set(keys), frozenset(keys)",
        "print([all(key in each for key in keys) for each in both]); both[0].remove(keys[0])",
        "print([sum(key in each for key in keys) for each in both])",
    ],
    "names with two underscores": [
        "__version__ = '1'",
        "__version__ += '.1'; __all__ = [__version__]",
        "print(__version__, __all__, __name__)",
    ],
}
LIBRARIES = {
    "numba": [
        "import numba, numpy as np; scale = np.ones(1)\n"
        "@numba.njit\ndef total(a): return np.sqrt(a)\n"
        "@numba.njit('f8(f8)')\ndef twice(a): return total(a) * 2 * scale[0]",
        "print(twice(4))",
    ],
    "a DMatrix": [
        "import numpy as np, xgboost as xgb; held = []\n"
        "data = xgb.DMatrix(np.eye(2), [0, 1], feature_names=['a', 'b']); held.append(data)",
        "data.set_weight([2, 3])",
        "print(held[0].get_weight(), data.get_label(), data.feature_names, data.get_data().sum())",
    ],
}


@pytest.fixture(scope="module", autouse=True)
def _library(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("library") / "site-packages").mkdir()
    (folder / "some_library.py").write_text(LIBRARY)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_every_choice_gives_the_plain_result(name):
    cells = NOTEBOOKS[name]
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    for choice in itertools.product([False, True], repeat=len(cells)):
        mixed, offloaded = Notebook(), {place for place, there in enumerate(choice) if there}
        assert (mixed.play(cells, offloaded), mixed.notes) == (plain, []), offloaded
    between = dict.fromkeys(range(len(cells)), "change_jobs")
    assert Notebook(0).play(cells, range(len(cells)), between) == plain


@pytest.mark.slow
@pytest.mark.parametrize("name", LIBRARIES)
def test_a_librarys_object_goes_either_way(name):
    cells = LIBRARIES[name]
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    assert [Notebook().play(cells, {place}) for place in (0, 1)] == [plain, plain]


@pytest.mark.parametrize(
    ("making", "refusal"),
    [
        ("it = threading.Lock(); it.acquire()", r"^it \(TypeError: it is a lock that is held\)$"),
        ("it = threading.current_thread()", "a thread that is running"),
        ("import concurrent.futures as f; it = f.Future()", "a future that is not done"),
        (
            "it = Box(callbacks=[1, Box(logs={'a': (0, (n for n in [1]))})])",
            r"^it\.callbacks\[1\]\.logs\['a'\]\[1\] \(.* generator",
        ),
        (
            "class Loud:\n def __reduce__(self): raise ValueError('word\\n' * 999)\nit = [Loud()]",
            r"^it\[0\] \(ValueError: (word ){1,50}\w*…\)$",
        ),
        ("import ctypes; it = ctypes.c_int.from_buffer(bytearray(4))", "another object's memory"),
        (
            "import io, numpy; it = [text := io.BytesIO(b'a')]\n"
            "it.append(numpy.frombuffer(text.getbuffer(), 'u1'))",
            r"^it\[1\] \(it shares a part of its memory",
        ),
        (
            "import some_library; rows = []; it = Box(db=some_library.Database(rows))",
            r"^it\.db \(it holds rows, but its class pickles a copy",
        ),
    ],
)
def test_a_refusal_gives_the_path_to_the_part(making, refusal):
    notebook = Notebook()
    notebook.here(f"import threading; from types import SimpleNamespace as Box\n{making}")
    notebook.here("def use(): return it")
    with pytest.raises(CannotTravel, match=refusal):
        notebook.offload("use()")
    assert notebook.offload("print(len('it is not sure to be read'))") == "25"


def test_a_result_whose_pickle_hides_a_variable_comes_home_and_raises():
    notebook = Notebook()
    failure = notebook.offload("import some_library; rows = [1]; db = some_library.Database(rows)")
    assert failure.startswith("OffloadError: db cannot come home as it is (it holds rows,")
    assert notebook.here("print(db.rows)") == "[1]"


def test_a_part_that_cannot_come_home_raises_by_its_path_and_still_works_there():
    notebook = Notebook()
    notebook.here("tools = {'n': 0}")
    notebook.offload("tools['rows'] = (n for n in [7]); tools['n'] += 1")
    assert notebook.notes[0].startswith("tools['rows'] cannot be pickled, so it stays")
    assert "tools['rows'] is only in the remote kernel" in notebook.here("next(tools['rows'])")
    assert notebook.offload("print(next(tools['rows']), tools['n'])") == "7 1"


def test_a_remote_variable_says_which_part_keeps_it_there():
    notebook = Notebook()
    notebook.offload("tools = {'rows': [(n for n in [7])]}")
    assert notebook.local_end.away["tools"].remote.broken.startswith("tools['rows'][0]: ")


def test_a_replaced_object_is_an_error_under_o_too():
    notebook = Notebook()
    notebook.here("import itertools; a, alone = itertools.count(), itertools.count(); b = [a]")
    assert notebook.offload("next(alone)", bring=["alone"]) == ""
    assert "The count in a cannot be updated in place" in notebook.offload("next(a)", bring=["a"])


def test_a_remote_variable_that_would_keep_an_old_state_is_refused():
    notebook = Notebook()
    notebook.here("import itertools; numbers = itertools.count()")
    notebook.offload("only = [numbers, (n for n in [1])]")
    notebook.here("next(numbers)")
    with pytest.raises(CannotTravel, match=r"^only \(.* the count in it has changed"):
        notebook.offload("next(only[0])")
    assert notebook.offload("only = 1; print(next(numbers))") == "1"


@pytest.mark.slow
def test_memory_that_is_shared_in_part_is_an_error_on_either_side():
    making = (
        "import numpy, torch\n"
        "def halves(a): return torch.from_numpy(a[:3]), torch.from_numpy(a[1:])\n"
        "left, right = halves(numpy.zeros(4))"
    )
    assert "right cannot come home as it is (it shares a part" in Notebook().offload(making)
    (notebook := Notebook()).here(making)
    with pytest.raises(CannotTravel, match=r"^right \(it shares a part of its memory"):
        notebook.offload("left += 1; print(right)")

"""What lives inside modules is as in a plain notebook, also once the remote kernel has gone."""

import re

import pytest

from support.cells import error_of
from support.kernel import Kernel

pytestmark = pytest.mark.xdist_group("module-state")

THERE, SETUP, GONE = "☁", "⚙", "the remote kernel ends"
MODULES = {
    "lab": """
import enum, os, sqlite3
import numpy as np
class Mode(enum.Enum):
    FAST, EXACT = 1, 2
class Log:
    lines, depth = [], 1
W, TABLE, MODE, DTYPE = np.zeros(3), np.zeros(2**18), Mode.FAST, np.dtype("f4")
REGISTRY, NAMES, NESTED, GONE = {}, [], {"inner": [0]}, 1
PID, connection, _lazy, ready = os.getpid(), None, None, False
def fit():
    global W
    W = np.full(3, 5.0)
def predict(x):
    return float((W * x).sum())
def answer():
    return 1
def ask():
    return answer()
def remember(x, seen=[]):
    seen.append(x)
    return seen
def _counter():
    count = 0
    def step():
        nonlocal count
        count += 1
        return count
    return step
step = _counter()
def connect():
    global connection, ready
    if not ready:
        connection, ready = sqlite3.connect(":memory:"), True
def query():
    return connection.execute("select 1").fetchone()
def lazy():
    global _lazy
    if _lazy is None:
        _lazy = sqlite3.connect(":memory:")
    return _lazy.execute("select 2").fetchone()
def load_plugin():
    import lab_plugin
""",
    "lab_plugin": "import lab\nlab.NAMES.append('plugin')\nprint('plugin loaded')",
    "lab_late": "CALLS = []\nRATE = 1",
    "lab_edited": "RATE = 1\nITEMS = []",
}
NOTEBOOKS = {
    "a module's globals": [
        "import lab, numpy as np\nlab.fit(); offset = 1",
        "lab.MODE, lab.DTYPE = lab.Mode.EXACT, np.dtype('f8'); lab.Log.lines.append('home')",
        "lab.REGISTRY['f'] = lambda x: x + offset; del lab.GONE",
        "☁print(lab.predict(1), lab.MODE, lab.DTYPE, lab.REGISTRY['f'](1), hasattr(lab, 'GONE'))",
        "☁lab.W += 1; lab.Log.lines.append('there'); lab.Log.depth = 2; lab.TABLE[0] = 7",
        "☁print(lab.remember(1), lab.step()); lab.NEW = np.arange(2); lab.load_plugin",
        "print(lab.predict(1), lab.Log.lines, lab.Log.depth, lab.remember(2), lab.step(), lab.NEW)",
        "from lab import NESTED, W; inner = NESTED['inner']; del NESTED; lab.TABLE[1] = 8",
        "☁inner.append(1); W *= 2; print(lab.NESTED, lab.predict(1))",
        "first = lab.answer; lab.answer = lambda: first() + 1; import lab_plugin",
        "☁import lab_late; lab_late.CALLS.append(1); lab_late.RATE = 2; del lab_late",
        GONE,
        "☁1 + 1",
        "☁import lab_plugin; print(lab.predict(1), lab.Log.lines, lab.TABLE[:2], lab.NAMES)",
        "☁print(lab.ask(), lab.remember(3), lab.step(), lab.lazy()); lab.answer = first",
        "import lab_late; print(lab.ask(), lab.lazy(), lab_late.CALLS, lab_late.RATE)",
        "☁print(lab.ask(), lab.lazy(), lab.PID == __import__('os').getpid())",
    ],
    "imports and patches": [
        "import email.mime.text, pandas as pd; from tqdm import tqdm; import textwrap",
        "☁print(getattr(email, 'mime').__name__); import xml.dom.minidom",
        "print(xml.dom.minidom.__name__); textwrap.TextWrapper.sentence_end_re = None",
        "@pd.api.extensions.register_series_accessor('twice')\n"
        "class Twice:\n    def __init__(self, s): self.sum = 2 * s.sum()",
        "☁tqdm.pandas(disable=True); s = pd.Series([1, 2]); print(s.twice.sum)",
        "print(s.progress_apply(abs).sum())",
        GONE,
        "☁print(s.progress_apply(abs).sum(), s.twice.sum, textwrap.TextWrapper.sentence_end_re)",
        "☁print(s.groupby([0, 0]).progress_apply(len).tolist()); textwrap.WIDTH = 3",
        "limit, wanted = 1, 'a > @limit'; print(textwrap.WIDTH)",
        "☁print(pd.DataFrame({'a': s}).query(wanted).a.tolist())",
    ],
    "setup": [
        "import sqlite3, lab, random; options, runs = {'file': ':memory:'}, []",
        "⚙db = sqlite3.connect(options['file']); runs.append(1); seed = random.seed(0); n = 1\n"
        "lab.connect(); print('set up'); lab.Log.depth += 1\n"
        "class Sink:\n    def add(self): self.rows += self.db.execute('select 3').fetchone()\n"
        "sink = Sink(); sink.rows = rows = []; sink.db = sqlite3.connect(':memory:')",
        "n += 1; options['file'] = '/no/such/file'; held = {'db': db}; print(random.random())",
        "☁sink.add(); print(n, runs, held['db'] is db, lab.query(), rows, random.random())",
        GONE,
        "☁sink.add(); print(n, runs, db.execute('select 4').fetchone(), options, lab.Log.depth)",
        "sink.add(); print(rows, lab.query(), random.random(), isinstance(sink, Sink))",
    ],
    "setup that can be done only once": [
        "import jax, multiprocessing, torch.utils._pytree as trees\n"
        "class Box:\n    def __init__(self, a): self.a = a",
        "☁print(Box(0).a)",
        "⚙first = Box(1); multiprocessing.set_start_method('spawn')",
        "⚙jax.tree_util.register_pytree_node(Box, lambda b: ([b.a], 0), lambda _, c: Box(*c))\n"
        "trees.register_pytree_node(Box, lambda b: ([b.a], 0), lambda c, _: Box(*c))",
        "☁print(jax.tree.leaves(first), trees.tree_leaves(first))",
        GONE,
        "☁print(jax.tree.leaves(first), trees.tree_leaves(first))",
        "☁print(multiprocessing.get_start_method())",
    ],
    "setup that wraps a library's code": [
        "⚙import math, string, textwrap; from calendar import setfirstweekday; setfirstweekday(6)\n"
        "root = math.sqrt; math.sqrt = lambda x: root(x) + 1\n"
        "def loud(function): return lambda *a: function(*a) + '!'\n"
        "def patch(cls): cls.fill = loud(cls.fill)\n"
        "patch(textwrap.TextWrapper)\n"
        "for cls in (string.Template, string.Formatter): cls.__str__ = loud(lambda _: 'a')\n"
        "for cls in (string.Formatter,): cls.format = loud(cls.format)",
        "☁print(math.sqrt(4), textwrap.fill('a'), string.Template(''), cls().format('b'))",
        "def freeze(model):\n    for part in model: part.x = len(model)",
        "☁print(math.sqrt(4), textwrap.fill('a'), string.Template(''), cls().format('b'))",
        GONE,
        "☁print(math.sqrt(4), textwrap.fill('a'), string.Template(''), cls().format('b'))",
        "print(math.sqrt(4), textwrap.fill('a'), string.Template(''), cls().format('b'))",
    ],
}


@pytest.fixture(scope="module")
def new_kernel(server):
    server.create("cpu", "local", cores=1, jobs=1)
    for name, source in MODULES.items():
        (server.root / f"{name}.py").write_text(source)
    return lambda: Kernel(server, path="")


@pytest.fixture(scope="module")
def notebook(new_kernel):
    with new_kernel() as kernel:
        kernel.run("%load_ext dask_offload\nimport os, sqlite3, threading, time")
        yield kernel


def play(kernel, cells, marks):
    shown = []
    for cell in cells:
        if cell == GONE:
            kernel.run("%offload restart cpu" if marks[THERE] else "")
        else:
            done = kernel.cell(cell.translate(str.maketrans(marks)))
            shown.append((cell, done.stdout, done.stderr, done.value))
    return shown


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_gives_what_a_plain_run_gives(new_kernel, name):
    with new_kernel() as kernel, new_kernel() as plain:
        kernel.run("%load_ext dask_offload")
        marks = {THERE: "%%offload cpu\n", SETUP: "%%offload --setup\n"}
        offloaded = play(kernel, NOTEBOOKS[name], marks)
        assert offloaded == play(plain, NOTEBOOKS[name], dict.fromkeys(marks, ""))


def there(kernel, code):
    return kernel.run(f"%%offload cpu\n{code}")


def test_a_global_that_cannot_travel_raises_by_name_only_where_it_is_used(notebook):
    notebook.run("import lab; lab.connect()")
    assert there(notebook, "print(lab.predict(1))") == "0.0"
    error = error_of(notebook, "%%offload cpu\nlab.query()")
    assert re.search(r"lab\.connection cannot travel .* %%offload --setup", error)
    assert notebook.run("print(lab.query())") == "(1,)"
    assert there(notebook, "lab.ready = False; lab.connect()") == ""
    assert there(notebook, "print(lab.query())") == "(1,)"
    assert "lab.connection cannot travel" in error_of(notebook, "lab.query()")


def test_a_reloaded_module_starts_afresh_on_both_sides(server, notebook):
    notebook.run("import importlib, lab_edited; lab_edited.RATE = 5; lab_edited.ITEMS.append(1)")
    shown = "print(lab_edited.RATE, lab_edited.ITEMS)"
    assert there(notebook, shown) == "5 [1]"
    (server.root / "lab_edited.py").write_text("RATE = 22\nITEMS = []")
    notebook.run("importlib.reload(lab_edited)")
    assert there(notebook, shown) == notebook.run(shown) == "22 []"


def test_a_refusal_suggests_setup_and_a_device_stays_each_sides_own(notebook):
    notebook.run("db = sqlite3.connect(':memory:'); home = os.getpid()")
    assert "%%offload --setup" in error_of(notebook, "%%offload cpu\nprint(db)")
    notebook.run("%%offload --setup\ndevice = 'cpu' if os.getpid() == home else 'cuda:0'")
    assert there(notebook, "print(device)") == "cuda:0"
    assert notebook.run("print(device); device = 'cpu'") == "cpu"
    assert there(notebook, "print(device)") == "cpu"
    assert "takes no other option" in notebook.cell("%%offload --setup -o x\nx = 1").stderr


def test_a_setup_cell_that_fails_there_stops_the_cell_until_it_is_mended(notebook):
    notebook.run("home, ran = os.getpid(), []")
    notebook.run("%%offload --setup\nassert os.getpid() == home, 'not here'")
    error = error_of(notebook, "%%offload cpu\nran.append(1)")
    assert re.search(r"setup cell \[\d+\] failed in the remote kernel \(AssertionError: not", error)
    notebook.run("%%offload --setup\npass")
    assert there(notebook, "print(ran)") == "[]"


def test_sets_that_are_built_alike_have_one_order(notebook):
    notebook.run("labels = [f'class {n}' for n in range(50)]")
    assert there(notebook, "print(list(set(labels)))") == notebook.run("print(list(set(labels)))")


def test_a_thread_that_goes_on_with_a_variable_is_an_error(notebook):
    notebook.run("results = []\ndef work():\n    time.sleep(60); results.append(1)")
    start = "%%offload cpu\nthreading.Thread(target={}, daemon=True).start(); kept = 1"
    assert "goes on in the remote kernel with results" in error_of(notebook, start.format("work"))
    assert notebook.run("print(kept)") == "1"
    assert notebook.cell(start.format("lambda: time.sleep(60)")).stderr == ""


def test_a_library_that_misses_a_remote_variable_says_where_it_is(notebook):
    notebook.run("%%offload cpu -o ''\nfar = 1")
    error = error_of(notebook, "raise KeyError('table ' + 'fa' + 'r does not exist')")
    assert "far is in the remote kernel on cpu" in error


def test_spawning_the_notebooks_function_says_what_works(notebook):
    code = "import multiprocessing\ndef job(): pass\nprocess = multiprocessing.get_context('{}')"
    code = (
        f"%%offload cpu\n{code}.Process(target=job)\nprocess.start(); process.join(); del process"
    )
    error = error_of(notebook, code.format("spawn"))
    assert "job is defined in the notebook" in error
    assert "start_method='fork'" in error
    notebook.run(code.format("fork"))


def test_tensorboard_runs_at_home(notebook):
    """The real magic would start a server, and look for it by this host's name."""
    notebook.run("""%load_ext tensorboard
get_ipython().register_magic_function(lambda l: print(l, os.getpid()), "line", "tensorboard")""")
    printed = there(notebook, "folder = 'logs'\n%tensorboard --logdir {folder}")
    assert printed == f"--logdir logs {notebook.run('print(os.getpid())')}"


def test_a_widgets_callbacks_are_never_passed_over(notebook):
    notebook.run("import ipywidgets; seen = []; near = ipywidgets.IntSlider()")
    notebook.run("near.observe(lambda change: seen.append(change.new), 'value')")
    assert "near has callbacks in the notebook" in error_of(
        notebook, "%%offload cpu\nnear.value = 2"
    )
    notebook.run("bare = ipywidgets.IntSlider(); bare.observe(seen.append, 'value')")
    assert "bare has callbacks" in error_of(notebook, "%%offload cpu\nbare.value = 2")
    there(
        notebook,
        "remote = ipywidgets.IntSlider()\n"
        "remote.observe(lambda change: seen.append((change.old, change.new)), 'value')",
    )
    assert notebook.run("remote.value = 3; print(seen, remote.value)") == "[(0, 3)] 3"


def test_a_new_remote_kernel_names_the_libraries_that_we_do_not_know(notebook):
    notebook.run("import yaml\n%offload restart cpu --force")
    first, second = (notebook.cell("%%offload cpu\npass").stderr for _ in range(2))
    assert re.search(r"remote kernel is new.* inside yaml,.* %%offload --setup", first)
    assert second == ""


def test_such_a_librarys_generator_and_assigned_settings_are_as_at_home(server, notebook):
    (site := server.root / "site" / "dice-1.dist-info").mkdir(parents=True)
    (site / "RECORD").write_text("dice.py,,")
    (site.parent / "dice.py").write_text(
        "import random, types\nshared, options = random.Random(), types.SimpleNamespace(top=6)\n"
        "class Die:\n    def __init__(self): self.source = shared\n"
        "    def roll(self): return self.source.randrange(options.top)"
    )
    notebook.run(f"import sys; sys.path.append({str(site.parent)!r}); import dice")
    start = "dice.shared.seed(0); dice.options.top = 1000; die = dice.Die()"
    rolls = "print(die.roll(), dice.Die().roll())"
    plain = notebook.run(f"{start}; {rolls}; {rolls}; {rolls}").splitlines()
    notebook.run(start)
    assert [there(notebook, rolls), notebook.run(rolls), there(notebook, rolls)] == plain

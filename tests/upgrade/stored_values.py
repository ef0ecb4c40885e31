"""Variables of each kind, and a task's result, as a release saves them.

Never write `stored/` again: add a folder for a new format, with the Python of that release.

    <its Python> tests/upgrade/stored_values.py tests/upgrade/stored/format-1
"""

import builtins
import gzip
import sys
import tempfile
import types
from pathlib import Path

#: By file: the code that makes the variables, and what must hold once they are loaded.
VARIABLES = {
    "containers": (
        "import array, collections, io, types, weakref\n"
        "shared = [1]; table = {'a': shared, 'b': (shared, frozenset({2})), 'c': {3}}\n"
        "queue = collections.deque([1, 2], 5); ordered = collections.OrderedDict(z=1, a=2)\n"
        "counts = collections.defaultdict(list, k=[1]); raw = bytearray(b'ab')\n"
        "keys = table.keys()\n"
        "numbers = array.array('i', [1, 2]); text = 'é' * 2**20; view = memoryview(b'cd')\n"
        "proxy = types.MappingProxyType(ordered); buffer = io.BytesIO(b'xy'); buffer.read(1)\n"
        "held = {4}; ref = weakref.ref(held); weak = weakref.WeakValueDictionary(h=held)\n"
        "dead = weakref.ref(set())",
        "table['a'] is table['b'][0] is shared; table['c'] == {3}; queue.maxlen == 5\n"
        "list(proxy) == ['z', 'a']; counts['new'] == []; raw == b'ab'; list(keys) == list('abc')\n"
        "numbers[1] == 2; text == 'é' * 2**20; bytes(view) == b'cd'; buffer.read() == b'y'\n"
        "ref() is weak['h'] is held; dead() is None",
    ),
    "iterators": (
        "d = dict(a=1, b=2); items, keys, members = iter(d.items()), iter(d), iter({7})\n"
        "values = iter(d.values()); next(items); next(keys); over = (n for n in ()); list(over)",
        "list(items) == [('b', 2)]; list(keys) == ['b']; list(values) == [1, 2]\n"
        "list(members) == [7]; list(over) == []",
    ),
    "instances": (
        "import argparse, random, sys, types\n"
        "space = argparse.Namespace(n=1); simple = types.SimpleNamespace(space=space)\n"
        "own = random.Random(0); error = ValueError('a'); error.__cause__ = KeyError('b')\n"
        "out = sys.stdout; closed = open('/dev/null'); closed.close()",
        "simple.space is space; space.n == 1; own.random() == random.Random(0).random()\n"
        "error.args == ('a',); type(error.__cause__) is KeyError; closed.closed",
    ),
    "code": (
        "import dataclasses, enum, functools, json, types\n"
        "def adder(n): return lambda m=1: n + m\nadd = adder(2); dumps = json.dumps\n"
        "class Mode(enum.Enum):\n A = 1\nclass Row(tuple): pass\nrow = Row([1]); row.n = 2\n"
        "@dataclasses.dataclass\nclass Config:\n mode: Mode\n"
        " @functools.cached_property\n def name(self): return self.mode.name\n"
        " @property\n def value(self): return self.mode.value\n"
        "class Slotted:\n __slots__ = ('x',)\nslotted = Slotted(); slotted.x = 3\n"
        "config = Config(Mode.A); made = types.ModuleType('made'); made.n = 4\n"
        "@functools.lru_cache(3)\ndef load(n): return [n]\nfirst = load(1)",
        "add() == 3; dumps(1) == '1'; config == Config(Mode.A)\n"
        "(config.name, config.value) == ('A', 1)\n"
        "(row, row.n) == ((1,), 2); slotted.x == 3; made.n == 4; load(1) is first",
    ),
    "arrays": (
        "import numpy as np; a = np.arange(6.0).reshape(2, 3); column = a[:, 1]; none = a[2:]\n"
        "records = np.zeros(2, dtype=[('x', 'i4')]); record = records[1]; scalar = np.float32(2)\n"
        "objects = np.array([[1], None], object); rng = np.random.default_rng(0)\n"
        "legacy = np.random.RandomState(0); masked = np.ma.array([1, 2], mask=[0, 1])",
        "column.tolist() == [1, 4]; np.shares_memory(a, column); none.shape == (0, 3)\n"
        "scalar == 2; np.shares_memory(record, records); objects[0] == [1]; masked.sum() == 1\n"
        "rng.random() == np.random.default_rng(0).random()\n"
        "legacy.rand() == np.random.RandomState(0).rand()",
    ),
    "frames": (
        "import pandas as pd; frame = pd.DataFrame({'n': [1, 2], 'x': [0.5, 1.5]})\nn = frame['n']",
        "frame.to_dict('list') == {'n': [1, 2], 'x': [0.5, 1.5]}; n.sum() == 3",
    ),
    "tensors": (
        "import torch; model = torch.nn.Linear(2, 1, bias=False); model.weight.data.fill_(1)\n"
        "opt = torch.optim.SGD(model.parameters(), 0.5, 0.9); loss = model(torch.ones(2)).sum()\n"
        "loss.backward(); opt.step(); row = model.weight.data[0]\n"
        "sparse = torch.eye(2).to_sparse()\n"
        "lent = torch.ones(2).numpy(); borrowed = torch.from_numpy(lent)\n"
        "generator = torch.Generator().manual_seed(1)",
        "row.tolist() == [0.5, 0.5]; row.data_ptr() == model.weight.data_ptr(); loss.item() == 2\n"
        "opt.state[model.weight]['momentum_buffer'].tolist() == model.weight.grad.tolist()\n"
        "sparse.to_dense().trace() == 2; borrowed.data_ptr() == lent.ctypes.data\n"
        "generator.initial_seed() == 1",
    ),
}
RESULT = {"loss": 0.25, "rows": [b"ab", None]}


def new_main():
    module = types.ModuleType("__main__")
    module.__builtins__ = vars(builtins)
    return module


def write_all(folder):
    """As commit 89a31c5 does in a remote kernel, which runs the package under another name."""
    from dask_offload.runtime.notebook import carried

    from dask_offload.runtime.store import files, results

    def write(name, pieces):
        with tempfile.TemporaryDirectory() as store:
            (own := Path(store, "own")).mkdir(0o700)
            path = files.publish(files.write_draft(own / name, pieces, 0))
            (folder / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))

    folder.mkdir(parents=True)
    write("result", results.pieces_of(RESULT)[1])
    for name, (source, _) in VARIABLES.items():
        sys.modules["__main__"] = main = new_main()
        exec(source, vars(main))
        values = {key: value for key, value in vars(main).items() if not key.startswith("__")}
        side = carried.entry("notebook.sync.form", "Side")(vars(main))
        picture = carried.entry("notebook.sync.saving", "Picture")(side, values, [])
        assert not picture.broken, picture.broken
        write(name, picture.pieces())


if __name__ == "__main__":
    this_module = sys.modules["__main__"]  # kept alive while others take its name
    write_all(Path(sys.argv[1]))

"""Libraries that nothing here has a rule for. Both sides are in one process."""

import itertools
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "cells"))
from two_sides import Notebook

pytestmark = pytest.mark.slow

NOTEBOOKS = {
    "SymPy": [
        "import sympy; x = sympy.Symbol('x', positive=True); m = sympy.Matrix([[x, 1]]); e = x**2",
        "m[0, 1] = sympy.sqrt(e); f = sympy.lambdify(x, e + 1)",
        "print(m, f(2), m[0, 1] == x, e.args[1] is sympy.Integer(2), (e / e) is sympy.S.One)",
    ],
    "NetworkX": [
        "import networkx as nx; g = nx.path_graph(3); nodes, part = g.nodes, g.subgraph([0, 2])",
        "g.add_edge(0, 2, weight=5); nodes[0]['seen'] = True",
        "print(nodes(data=True), part.edges(data=True), dict(g.degree))",
    ],
    "SciPy": [
        "import numpy as np, scipy.sparse, scipy.stats; rng = np.random.default_rng(0)\n"
        "law = scipy.stats.norm(); law.random_state = rng\n"
        "m = scipy.sparse.eye(2, format='csr'); values = m.data",
        "m.data *= law.rvs()",
        "print(values, law.rvs(), rng.random())",
    ],
    "pydantic": [
        "import pydantic\nclass Run(pydantic.BaseModel):\n rate: float = 1\n tags: list = []\n"
        "run = Run(); tags = run.tags",
        "run.rate = 2; run.tags.append('a'); other = Run(rate='3')",
        "print(run.model_dump(exclude_unset=True), tags, other, type(other) is Run)",
    ],
    "attrs": [
        "import attrs\n@attrs.define\nclass Run:\n tags: list = attrs.Factory(list)\n"
        "run = Run(); tags = run.tags",
        "run.tags.append(1); other = attrs.evolve(run)",
        "print(tags, other, other == run, other.tags is tags)",
    ],
    "Pillow": [
        "from PIL import Image; image = Image.new('L', (2, 1)); held = [image]",
        "image.putpixel((0, 0), 9); image.info['by'] = 'us'",
        "print(held[0].tobytes(), held[0].info)",
    ],
    "PyArrow": [
        "import pyarrow as pa, pyarrow.compute as pc; table = pa.table({'a': [1, 2, 3]})",
        "tail = table.slice(1); total = pc.sum(tail['a'])",
        "print(tail.to_pydict(), total)",
    ],
    "tokenizers": [
        "import tokenizers as t; words = t.Tokenizer(t.models.WordLevel(unk_token='?'))\n"
        "words.pre_tokenizer = t.pre_tokenizers.Whitespace()",
        "words.train_from_iterator(['a a b'], t.trainers.WordLevelTrainer(special_tokens=['?']))",
        "print(words.encode('b a c').ids)",
    ],
    "torchmetrics": [
        "import torch, torchmetrics; mean = torchmetrics.MeanMetric()\n"
        "both = torchmetrics.MetricCollection({'mean': mean, 'most': torchmetrics.MaxMetric()})",
        "both.update(torch.tensor([1.0, 3.0]))",
        "mean.update(5); print(both.compute())",
    ],
    "Rich": [
        "import io, rich.console, rich.table; text = io.StringIO(); table = rich.table.Table('a')",
        "table.add_row('1')",
        "rich.console.Console(file=text).print(table); print(text.getvalue())",
    ],
}


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_every_choice_gives_the_plain_result(name):
    cells = NOTEBOOKS[name]
    plain = Notebook().play(cells, ())
    assert "Error" not in "".join(plain)
    for offloaded in itertools.combinations(range(3), 2):
        assert Notebook().play(cells, offloaded, {1: "change_jobs"}) == plain, offloaded

"""Which of a cell's calls may set something inside a library that does not travel."""

import ast

import pytest

from dask_offload.runtime.cells.state import imports, setters

START = """
import email.charset, gc, logging, numbers, os, sqlite3, types
import matplotlib.pyplot as plt, numpy as np, torch, yaml
from mimetypes import add_type
from torch.distributions.kl import register_kl
class Mine:
    @classmethod
    def register(cls, other): pass
net, sizes, allowed = torch.nn.Linear(1, 1), np.ones(2), [Mine]
class Nameless(types.ModuleType):
    def __init__(self): pass
nameless = Nameless()
"""
NAMED = {
    "sqlite3.register_adapter(np.int64, int)": "sqlite3.register_adapter",
    "yaml.add_representer(tuple, print)": "yaml.add_representer",
    "add_type('a/b', '.ab')": "mimetypes.add_type",
    "def start(): logging.addLevelName(25, 'NOTE')": "logging.addLevelName",
    "numbers.Number.register(Mine)": "numbers.Number.register",
    "@register_kl(Mine, Mine)\ndef kl(p, q): pass": "torch.distributions.kl.register_kl",
    "torch.serialization.add_safe_globals([Mine])": "torch.serialization.add_safe_globals",
    "torch.utils._pytree.register_pytree_node(types.SimpleNamespace)": (
        "torch.utils._pytree.register_pytree_node"
    ),
    "plt.matplotlib.colormaps.register(sizes)": "matplotlib.pyplot.matplotlib.colormaps.register",
    "torch.serialization.add_safe_globals(allowed)": "torch.serialization.add_safe_globals",
    "email.charset.ALIASES.update(net)": "email.charset.ALIASES",
    "logging.getLogger('a').addFilter(print)": "logging.Logger.addFilter",
    "email.charset.ALIASES['a'] = 'b'": "email.charset.ALIASES",
    "email.charset.ALIASES.update(a='b')": "email.charset.ALIASES",
}
NOT_NAMED = [
    "torch.utils._pytree.register_pytree_node(Mine)",
    "torch.set_default_dtype(torch.float64); np.seterr(all='raise'); gc.disable()",
    "os.environ['A'] = 'b'; plt.rcParams['font.size'] = 1; plt.rcParams.update({})",
    "net.register_forward_hook(print); Mine.register(int); sizes[0] = 1",
    "torch.nn.utils.parametrize.register_parametrization(net, 'weight', net)",
    "def add(self): torch.nn.Module.register_buffer(self, 'a', None)",
    "np.setdiff1d([1], [2]); np.add(1, 2); np.show_config(); email.charset.ALIASES.get('a')",
    "@torch.compiler.disable\ndef f():\n with torch.enable_grad(): pass",
    "missing.register(1); np.missing.register(1); nameless.register(1)",
    "logging.root.setLevel(10); logging.root.addHandler(logging.StreamHandler())",
]


@pytest.fixture
def found(monkeypatch):
    exec(START, namespace := {"__name__": "__main__"})
    bound = {variable: name for name, variable in imports.named_in(ast.parse(START))}
    monkeypatch.setattr(imports, "bound_as", bound)
    return lambda source: list(setters.found_in(ast.parse(source), namespace))


@pytest.mark.parametrize("source", NAMED)
def test_a_setter_is_named(found, source):
    assert found(source) == [NAMED[source]]


@pytest.mark.parametrize("source", NOT_NAMED)
def test_what_travels_or_sets_nothing_is_not(found, source):
    assert found(source) == []

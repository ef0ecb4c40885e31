"""A class of the notebook's is to a library's registries what it is in a plain notebook."""

import pytest
from every_choice import try_every_choice
from two_sides import Notebook

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

JAX = (
    "import dataclasses, functools, typing, flax, jax, optax\n"
    "from flax import nnx, struct; from jax import tree_util as trees\n"
)
BOX = "class Box:\n def __init__(self, a): self.a = a\n"
PATHS = "print(jax.tree.leaves_with_path(jax.tree.map(lambda a: a + 1, box)))"
NOTEBOOKS = {
    "a train state with a field of its own": [
        JAX + "from flax.training import train_state\n"
        "class State(train_state.TrainState):\n batch_stats: typing.Any\n"
        "state = State.create(apply_fn=None, params=[1.0], tx=optax.sgd(0.5), batch_stats=2.0)",
        "state = jax.jit(lambda s: s.apply_gradients(grads=s.params))(state)",
        "print(jax.tree.leaves(state), flax.serialization.to_state_dict(state))",
    ],
    "Flax's dataclass": [
        JAX + "@struct.dataclass\nclass Box:\n a: int\n b: int = struct.field(False, default=7)",
        "box = flax.serialization.from_state_dict(Box(0), {'a': 1}); " + PATHS,
    ],
    "JAX's dataclass, with a field left out": [
        JAX + "@dataclasses.dataclass\nclass Box:\n a: int\n b: int = 0\n"
        "trees.register_dataclass(Box, ['a'], [], ['b'])",
        "box = Box(1, 2); " + PATHS,
    ],
    "a class that is registered later": [
        JAX + BOX + "box = Box(1)",
        "print(jax.tree.leaves(box) == [box])",
        "trees.register_pytree_node(Box, lambda b: ([b.a], None), lambda _, c: Box(*c))",
        PATHS,
    ],
    "names from a closure that two classes share": [
        JAX + BOX + "class Other(Box): pass\n"
        "def register(cls, name):\n"
        " named = lambda b: ([(trees.DictKey(name), b.a)], None)\n"
        " trees.register_pytree_with_keys(cls, named, lambda _, c: cls(*c))\n"
        "register(Box, 'x'); register(Other, 'y')",
        "box = [Box(1), Other(2)]; " + PATHS,
    ],
    "names from a partial": [
        JAX + BOX + "def flat(name, b, *, keys): return [(name, b.a) if keys else b.a], None\n"
        "named, plain = (functools.partial(flat, 'x', keys=keys) for keys in (True, False))\n"
        "trees.register_pytree_with_keys(Box, named, lambda _, c: Box(*c), plain)",
        "box = Box(1); " + PATHS,
    ],
    "a function that is not written in Python": [
        JAX + "import operator\nclass Box:\n def __init__(self, *a): self.a, self.b = a, None\n"
        "trees.register_pytree_node(Box, operator.attrgetter('a', 'b'), lambda _, c: Box(*c))",
        "box = Box(1); " + PATHS,
    ],
    "a static text": [
        JAX + "@trees.register_static\nclass Name(str): pass",
        "box = [Name('a'), 1]; " + PATHS,
    ],
    "a module that its base registers": [
        JAX + "class Net(nnx.Module):\n def __init__(self): self.w = nnx.Param(1.0)",
        "box = Net()",
        PATHS,
    ],
    "PyTorch's trees and batches": [
        "import torch.utils._pytree as trees; from torch.utils.data._utils import collate\n" + BOX,
        "trees.register_pytree_node(Box, lambda b: ([b.a], None), lambda c, _: Box(*c))\n"
        "collate.default_collate_fn_map[Box] = lambda batch, **_: [b.a for b in batch]",
        "print(trees.tree_map(abs, Box(-1)).a, collate.default_collate([Box(1), Box(2)]))",
    ],
    "a way to copy": [
        "import copy, copyreg\n" + BOX + "copyreg.pickle(Box, lambda box: (int, (box.a,)))",
        "print(copy.copy(Box(5)))",
    ],
}


@pytest.mark.parametrize("name", NOTEBOOKS)
@pytest.mark.parametrize("limit", [2**28, 0])
def test_every_choice_gives_the_plain_result(name, limit):
    try_every_choice(NOTEBOOKS[name], limit)


def test_a_saved_class_is_registered_in_the_next_job():
    cells = NOTEBOOKS["a train state with a field of its own"]
    mixed = Notebook(0).play(cells, {0, 1, 2}, {0: "change_jobs", 1: "change_jobs"})
    assert mixed == Notebook().play(cells, ())

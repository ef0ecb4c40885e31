"""Objects whose own pickle would start them afresh: compiled models, lazy layers, environments."""

import pytest
from every_choice import try_every_choice

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

NET = "import torch; torch.manual_seed(0); x = torch.ones(2); net = torch.nn.Linear(2, 1)\n"
STEP = "y = fast(x).sum(); y.backward(); print(y.item(), net.weight.grad)"
NOTEBOOKS = {
    "a compiled model": [NET + "fast = torch.compile(net, backend='eager')", STEP, STEP],
    "a model that is compiled in place": [
        NET + "fast = net; net.compile(backend='eager')",
        STEP,
        STEP + "; print(net._compiled_call_impl is not None)",
    ],
    "a compiled function": [
        NET + "@torch.compile(backend='eager')\ndef fast(x): return net(x) * 2",
        STEP,
        STEP,
    ],
    "a lazy layer": [
        "import torch; x = torch.ones(3); net = torch.nn.LazyLinear(1); weight = net.weight",
        "net(x); net.weight.data.fill_(2); print(type(net).__name__)",
        "print(weight is net.weight, weight)",
    ],
    "a layer that changes its class": [
        NET + "model = torch.nn.Sequential(net)",
        "torch.nn.utils.parametrize.register_parametrization(net, 'weight', torch.nn.Tanh())",
        "print(type(net).__name__, model[0] is net, model(x).item())",
    ],
    "an episode": [
        "import gymnasium\n"
        "class Walk(gymnasium.Env, gymnasium.utils.EzPickle):\n"
        " def __init__(self): gymnasium.utils.EzPickle.__init__(self); self.place = 0\n"
        "walk = Walk(); env = gymnasium.make('CartPole-v1'); env.reset(seed=0)",
        "walk.place += 1; print(env.step(0)[0])",
        "print(walk.place, env.step(1)[0], env.reset()[0])",
    ],
}


@pytest.mark.parametrize("name", NOTEBOOKS)
@pytest.mark.parametrize("limit", [2**28, 0])
def test_every_choice_gives_the_plain_result(name, limit):
    try_every_choice(NOTEBOOKS[name], limit)

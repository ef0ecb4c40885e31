"""Which cells wait for one in the background, and what each of the two then sees."""

import pytest
from in_background import BackgroundNotebook

SETUP = """
import math, pathlib, numpy as np, pandas as pd, torch
rate, folder, log, other = 0.1, pathlib.Path("data"), [], [1]
table = np.zeros((4, 4))
row, copied, holder = table[0], table.copy(), {"inner": log}
records = np.zeros(2, [("loss", "f4")])
record, flat = records[0], table.flat
boxed = np.array([log, None], dtype=object)
frames = [pd.DataFrame({"a": [n]}) for n in (1, 2)]
first, second = frames
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.tag = 1
net, spare = Net(), Net()
weights = net.weight.detach().numpy()
loss = net(torch.ones(2)).sum()
def square(x):
    return x * x
def count():
    global calls
    calls = 1
def ticker():
    ticks = 0
    def tick():
        nonlocal ticks
        ticks += 1
    return tick
tick = ticker()
def peek():
    return len(log)
"""


@pytest.mark.parametrize(
    ("behind", "later", "waits"),
    [
        ("log.append(rate)", "print(rate, other, math.pi)", False),
        ("log.append(rate)", "rate = 5", False),
        ("log.append(square(2))", "print(square(3))", False),
        ("log.append(folder / 'a')", "print(folder)", False),
        ("table += 1", "print(copied.sum(), np.ones(2))", False),
        ("first['b'] = 1", "second['b'] = 2", False),
        ("net.bias.data.add_(1)", "print(spare(torch.ones(2)).shape)", False),
        ("log.append(1)", "print(log)", True),
        ("log.append(1)", "print(holder)", True),
        ("log.append(1)", "print(boxed)", True),
        ("log.append(1)", "print(peek())", True),
        ("print(log)", "holder['inner'].append(1)", True),
        ("table += 1", "print(row)", True),
        ("row += 1", "print(table)", True),
        ("row[0] = 1", "print(flat[0])", True),
        ("records['loss'] = 1", "print(record)", True),
        ("net.weight.data += 1", "print(weights)", True),
        ("print(net.weight.grad)", "loss.backward()", True),
        ("tick()", "tick()", True),
        ("Net.size = 3", "print(Net.size)", True),
        ("result = 1", "print(result)", True),
        ("result = 1", "result = 2", True),
        ("del other", "print(other)", True),
        ("count()", "print(calls)", True),
        ("from math import *", "print(1 + tau)", True),
        ("result = 1", "print(sorted(globals())[:1])", True),
    ],
)
def test_a_cell_waits_only_where_the_order_could_matter(behind, later, waits):
    notebook = BackgroundNotebook()
    assert notebook.here(SETUP) == ""
    notebook.send_off(behind)
    notebook.run(later)
    assert notebook.waited == [waits]


def test_a_cell_that_has_not_begun_reads_the_values_from_when_it_was_sent():
    notebook = BackgroundNotebook(0)
    cells = [
        "rate, data, kept = 1, [1], None\nkept = data",
        "def step(): return rate",
        "seen = [step(), list(data)]; data.append(2)",
        "rate, data, late = 2, 'new', 0",
        "seen.append(rate)",
        "del rate",
        "print(seen, data, kept, 'rate' in dir())",
    ]
    printed = notebook.play(cells, {1, 2, 4}, behind={1, 2, 4})
    assert printed[-1] == "[1, [1], 2] new [1, 2] False"
    assert notebook.waited == [False, False, False, True]

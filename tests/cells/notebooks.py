"""Seeded notebooks that make, alias, slice, change, rebind, delete and move values.

Each statement is tried on a plain run as it is drawn, so that it fits what the names hold by then.
"""

import contextlib
import io
import random

import numpy
import pandas
import torch
from two_sides import as_main, new_main

from support.accelerator import COUNT, KIND

NAMES = "abcdefgh"

FIRST = '''
import collections, copy, numpy as np, pandas as pd, torch
from dask_offload.runtime.cells.sync.kinds.tensors import missing_device

class Box:
    count = 0
    def __init__(self, item):
        self.item = item
    def bump(self):
        Box.count += 1

class Slotted:
    __slots__ = ("item", "other")

def counter(items):
    calls = 0
    def call():
        nonlocal calls
        calls += 1
        return calls, items
    return call

def show(value, seen):
    """All of a value, with a number for each object, so that identities are compared too."""
    if isinstance(value, (int, float, str, type(None), np.generic)):
        return repr(value)
    if isinstance(value, tuple):
        return [show(each, seen) for each in value]
    if id(value) in seen:
        return f"#{seen[id(value)][0]}"
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        items = [show(each, seen) for each in value.flat]
        return type(value).__name__, str(value.dtype), value.shape, items, value.flags.writeable
    if isinstance(value, torch.Tensor):
        grad = show(value.grad, seen) if value.is_leaf else None
        kind = type(value).__name__, str(value.dtype), missing_device(value) or str(value.device)
        return kind, value.tolist(), value.requires_grad, grad
    if isinstance(value, (pd.DataFrame, pd.Series)):
        return type(value).__name__, value.to_csv(), value.attrs
    if isinstance(value, set):
        return sorted(value)
    if isinstance(value, dict):
        return type(value).__name__, [(key, show(each, seen)) for key, each in value.items()]
    if isinstance(value, (list, collections.deque, bytearray)):
        return type(value).__name__, [show(each, seen) for each in value]
    if isinstance(value, Box):
        return "Box", Box.count, [(key, show(each, seen)) for key, each in vars(value).items()]
    if isinstance(value, Slotted):
        return "Slotted", [show(getattr(value, name, "unset"), seen) for name in value.__slots__]
    return "function", [show(cell.cell_contents, seen) for cell in value.__closure__]
'''

# {x} is the value at hand, {y} any other, {new} any name, {n} a number, and {d} a device.
MAKE = [
    *("[{n}, {n}]", "[{y}, {n}]", "[[{n}], [{y}]]", "({y}, [{n}])", "{{{n}, 1}}", "{n}"),
    *("{{'k': {y}, 'n': {n}}}", "collections.OrderedDict(k={y})", "collections.deque([{y}], 3)"),
    *("collections.defaultdict(list)", "collections.Counter(k={n})", "bytearray(16)"),
    *("Box({y})", "Box([{n}])", "Slotted()", "counter({y})", "{y}", "{y}", "{y}"),
    *("np.arange(6.0) + {n}", "np.arange(6).reshape(2, 3) * {n}", "np.ones((2, 3), order='F')"),
    "np.array([None, [{n}], {{}}], dtype=object)",
    *(
        "pd.DataFrame({{'p': [1.0, {n}], 'q': [3.0, 4.0], 'r': ['u', 'v']}})",
        "pd.Series([{n}, 2.0])",
    ),
    *("torch.arange(6.0) + {n}", "torch.ones(2, 3) * {n}", "torch.nn.Parameter(torch.ones(3))"),
]
# Half the notebooks are mostly about these.
MAKE_ON_DEVICE = [
    *("torch.arange(6.0, device={d}) + {n}", "torch.ones(2, 3).to({d})", "[{y}]", "Box({y})"),
    *("torch.nn.Parameter(torch.ones(3, device={d}))", "torch.tensor([{n}, 1.0], device={d})"),
    *("torch.nn.Parameter(torch.ones(3))", "torch.as_tensor(np.ones(3), device={d})", "{y}"),
]
MOVE = [
    *("{new} = {x}.detach().to({d})", "{new} = {x}.detach().cpu()", "{x} = {x}.detach() / 2"),
    *("{x}.data = {x}.data.to({d})", "{x}.data = {x}.data.cpu()", "{new} = copy.deepcopy({x})"),
    *("{new} = {x}.detach().cpu().numpy()", "{new} = {x}.detach().to({t}.device)"),
    *("{new} = torch.ones(3, device={x}.device)", "{new} = {x}.new_ones(3)"),
    *("{new} = {x}.detach().to({t})", "{new} = {x}.detach() + {t}.detach().sum().to({x}.device)"),
    *("{x}.data.copy_({t}.detach().sum())", "({x}.to({d}) * {n}).sum().backward()"),
    *("{new} = {x}.detach().to({d}, torch.float64)", "{new} = torch.zeros_like({x}, device={d})"),
]
DEVICES = ["cpu", KIND, *(f"{KIND}:{index}" for index in range(min(COUNT, 2)))]
USE = {
    list: [
        *("{x}.append({y})", "{x}.append({n})", "{new} = {x}.pop()", "{x}.reverse()"),
        *("{x}[0] = {y}", "{new} = {x}[0]", "{new} = {x}[:1]", "{x}.clear()", "{x} += [{n}]"),
    ],
    tuple: ["{new} = {x}[0]", "{x}[-1].append({n})"],
    dict: [
        *("{x}['k'] = {y}", "{x}['m{n}'] = {n}", "{new} = {x}['k']", "del {x}['k']"),
        *("{x}['k'].append({n})", "{x}.move_to_end('k')", "{new} = {x}.copy()", "{x}.clear()"),
    ],
    set: ["{x}.add({n})", "{x}.discard(1)", "{x} |= {{{n}}}", "{new} = {x} - {{1}}"],
    "deque": ["{x}.append({y})", "{x}.rotate()", "{new} = {x}.popleft()"],
    bytearray: ["{x}[1] = {n}", "{new} = np.frombuffer({x}, np.uint8)"],
    "Box": [
        *("{x}.item = {y}", "{x}.other = {n}", "del {x}.other", "{new} = {x}.item", "{x}.bump()"),
        *("{new} = vars({x})", "{x}.me = {x}"),
    ],
    "Slotted": ["{x}.item = {y}", "{x}.other = {n}", "del {x}.item", "{new} = {x}.item"],
    "function": ["print({x}()[0])", "{new} = {x}()[1]"],
    numpy.ndarray: [
        *("{x} += {n}", "{x}[0] = {n}", "{x}[-1] = {n}", "{new} = {x}[1:]", "{new} = {x}[::-1]"),
        *(
            "{new} = {x}.T",
            "{new} = {x}.reshape(-1)",
            "{new} = {x}.copy()",
            "{new} = {x}[..., ::2]",
        ),
        *("{new} = torch.from_numpy({x})", "{x}[1].append({n})", "{new} = {x}[1]", "{x}.sort()"),
    ],
    torch.Tensor: [
        *("{x} += {n}", "{x}.data.mul_(2)", "{x}.data[0] = {n}", "{new} = {x}.detach()[1:]"),
        *("{new} = {x}.detach().t()", "{new} = {x}.detach().numpy()", "{new} = {x}.detach() * 2"),
        *("({x} * {n}).sum().backward()", "{new} = {x}.grad", "{x}.grad = None"),
        *("{x}.data = {x}.data.double()", "{x}.unsqueeze_(0)"),
    ],
    pandas.DataFrame: [
        *("{x}['s'] = {n}", "{x}.loc[{x}.index[0], 'p'] = {n}", "{new} = {x}['p']"),
        *("{new} = {x}[['p', 'q']]", "{new} = {x}.iloc[:1]", "{x}.index.name = 'i{n}'"),
        *("{x}.drop(columns='q', inplace=True)", "{x}.attrs['n'] = {n}", "{x}.iloc[-1, 0] = {n}"),
        "{new} = {x}.copy(deep=False)",
    ],
    pandas.Series: [
        "{x}.iloc[0] = {n}",
        "{x} += {n}",
        "{new} = {x}[:1]",
        "{new} = {x}.to_frame('p')",
    ],
}
ANY = ["del {x}", "print(show({x}, {{}}))", "print({x} is {y})"]


def _statement(draw, namespace, has_devices):
    have = [name for name in NAMES if name in namespace]
    tensors = [name for name in have if isinstance(namespace[name], torch.Tensor)]
    if len(have) < 2 or draw.random() < 0.25:
        form, x = "{new} = " + draw.choice(MAKE), None
        if has_devices and draw.random() < 0.7:
            form = "{new} = " + draw.choice(MAKE_ON_DEVICE)
    elif has_devices and tensors and draw.random() < 0.5:
        form, x = draw.choice(MOVE), draw.choice(tensors)
    else:
        value = namespace[x := draw.choice(have)]
        kinds = (
            k
            for k in USE
            if k == type(value).__name__ or (type(k) is not str and isinstance(value, k))
        )
        forms = USE.get(next(kinds, None), ANY)
        form = draw.choice(forms if draw.random() < 0.8 else ANY)
    y = draw.choice(have) if have else "0"
    if " is " in form and isinstance(namespace[x], int | float | str | tuple | numpy.generic):
        return "pass"  # Python itself promises nothing of these
    moves = {"t": draw.choice(tensors or [""]), "d": repr(draw.choice(DEVICES))}
    return form.format(x=x, y=y, new=draw.choice(NAMES), n=draw.randrange(2, 99), **moves)


def notebook(seed, cells=12):
    """The cells, which of them to offload, and what befalls the remote kernel after each."""
    draw, sources = random.Random(seed), [FIRST]
    with as_main(new_main(devices=COUNT)) as namespace, contextlib.redirect_stdout(io.StringIO()):
        exec(FIRST, namespace)
        for _ in range(cells):
            lines = []
            for _ in range(draw.randint(1, 5)):
                line = _statement(draw, namespace, has_devices=seed % 4 > 1)
                try:
                    exec(line, namespace)
                except Exception as error:
                    if "device" in str(error):  # such as mixing them, which a notebook allows
                        continue
                    line = (
                        f"try: {line}\nexcept {type(error).__mro__[-3].__name__}: print('raised')"
                    )
                lines.append(line)
            sources.append("\n".join(lines))
        names = [name for name in NAMES if name in namespace]
    sources += [f"print(show(({''.join(f'{name}, ' for name in names)}), {{}}))"] * 2
    offloaded = {index for index in range(len(sources) - 1) if draw.random() < 0.5}
    steps = ["save", "change_jobs", None, None] if seed % 2 else [None]
    return sources, offloaded, {index: draw.choice(steps) for index in range(len(sources))}

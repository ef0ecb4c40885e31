"""Have what has changed inside modules travel as variables do. For both sides.

Such a variable has a dotted name, as `model.weights`, which no other can have. The notebook sends
all that it has with each cell, so a new remote kernel lacks none.
"""

from __future__ import annotations

import functools
import itertools
import pkgutil
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ...importing import when_imported
from ..sync import returning
from ..sync.form import StandIn, Step, reason
from ..sync.kinds.code import module_attribute
from ..sync.walk import Node, Walk, reach
from . import generators, handlers, own_modules, patches, places

_waiting: dict[str, Any] = {}  # for their modules to be imported
_stand_ins: dict[str, tuple[int, StandIn]] = {}  # with the id of what each stands for
_unpatched: dict[str, Any] = {}


def names() -> set[str]:
    own_modules.look()
    return own_modules.changed | patches.changed()


def read(name: str) -> Any:
    return _waiting[name] if name in _waiting else places.read(name)


def step_for(value: Any) -> Step | None:
    """How the other side finds its own, for what a module has and pickle would copy."""
    if issubclass(type(value), places.Defined):
        return (_unpatched_code, name) if (name := _name_if_patched(value)) else None
    if type(value).__name__ in generators.CLASS_NAMES and (name := generators.name_of(value)):
        return module_attribute, *name.rsplit(".", 1)
    return None


def _name_if_patched(code: Any) -> str | None:
    """For a function or class whose name may lead to a patch, on this side or the other."""
    name = f"{getattr(code, '__module__', '')}.{getattr(code, '__qualname__', '')}"
    if name in patches.assigned and places.is_defined_as(name, code):
        _unpatched.setdefault(name, code)
        return name
    is_first = own_modules.first_value(name) is code
    return name if is_first and (name in own_modules.changed or read(name) is not code) else None


def _unpatched_code(name: str) -> Any:
    """What the module's source has defined under that name."""
    pkgutil.resolve_name(name.rpartition(".")[0])
    for value in (own_modules.first_value(name), _unpatched.get(name), places.read(name)):
        if places.is_defined_as(name, value):
            if not own_modules.holds(name):  # so that its holders are pictured as the sender's are
                patches.assigned.add(name)
            return value
    raise LookupError(f"{name} has been replaced here, and nothing has kept the original")


def unreached(walk: Walk) -> list[str]:
    """The large ones, unless the walk has met code of the user's modules, or a way to some."""
    if not own_modules.large or walk.uses.anything or walk.uses.unpickles:
        return []
    words = walk.uses.attributes | walk.uses.maybe
    if walk.modules_met() & own_modules.loads.keys() or any(
        name.partition(".")[0] in words for name in own_modules.loads
    ):
        return []
    return sorted(own_modules.large)


def gather(walk: Walk, left_out: Collection[str], refused: Mapping[Any, str]) -> dict[str, Node]:
    """Add them to a walk. One that cannot travel goes as a stand-in, which raises if it is used."""
    own_modules.look(left_out)
    own_modules.changed.update(list(own_modules.shared_with(walk)))
    roots = {}
    for name in sorted({*own_modules.changed, *patches.changed(), *_waiting}.difference(left_out)):
        value = read(name)
        roots[name] = walk.add(value, name)
        nodes = reach([roots[name]])
        is_large = returning.size(nodes) > own_modules.LARGE_BYTES and name in own_modules.changed
        (own_modules.large.add if is_large else own_modules.large.discard)(name)
        why = next(filter(None, (node.broken or refused.get(node.key) for node in nodes)), None)
        if why and own_modules.is_made_on_demand(name):
            own_modules.changed.discard(name)
            del roots[name]
        elif why:
            roots[name] = walk.add(_stand_in(name, value, why), name)
    if going := handlers.going(walk):
        roots[handlers.VARIABLE] = walk.add(going, handlers.VARIABLE)
    return roots


def _stand_in(name: str, value: Any, why: str) -> StandIn:
    if name not in _stand_ins or _stand_ins[name][0] != id(value):
        advice = "To give each side its own, make it in a cell that begins with %%offload --setup"
        _stand_ins[name] = id(value), StandIn(f"{name} cannot travel ({why}). {advice}")
    return _stand_ins[name][1]


def stands_for_one(stand_in: StandIn) -> bool:
    """Whether this process has the value, in a module. Others have nothing behind them."""
    return any(each is stand_in for _, each in _stand_ins.values())


def take(values: Mapping[str, Any]) -> None:
    """Bind those that have arrived, each once its module is imported."""
    for name, value in values.items():
        if name == handlers.VARIABLE:
            handlers.take(value)
            continue
        if name in _stand_ins and value is _stand_ins[name][1]:
            continue
        if name not in _waiting and places.owner_of(name) is places.Missing:
            for module in itertools.accumulate(name.split(".")[:-1], "{}.{}".format):
                when_imported(module, functools.partial(_bind, name))
        _waiting[name] = value
        _bind(name)


def keep_original(name: str) -> None:
    """Ahead of a patch, which may call the function or class whose place it takes."""
    if places.is_defined_as(name, old := places.read(name)):
        _unpatched[name] = old


def _bind(name: str) -> None:
    if name not in _waiting or places.owner_of(name) is places.Missing:
        return
    value = _waiting.pop(name)
    keep_original(name)
    try:
        places.bind(name, value)
    except Exception as error:  # neither the exchange nor the user's import must fail for it
        print(f"[dask-offload] {name} cannot be set here ({reason(error)}).", file=sys.stderr)
    (own_modules.changed if own_modules.holds(name) else patches.assigned).add(name)


def keep_only(wanted: Iterable[str]) -> None:
    """In the remote kernel: undo what the notebook has not taken, or no longer has."""
    handlers.begin_cell()
    for name in own_modules.changed.difference(wanted):
        own_modules.changed.remove(name)
        places.bind(name, own_modules.first_value(name))

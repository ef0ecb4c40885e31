"""Find the calls by which a cell may set something inside a library that does not travel.

For both sides. Only their names can tell, so they are reported, and never repeated.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...wording import names_in_words
from ..sync.walk import is_code
from . import patches, places

_REGISTERS = re.compile(r"(un)?register\w*")
_SETS = re.compile(r"(set|enable|disable)\w*|add[_A-Z]\w+|addfont|parallel_config")
_CHANGES = re.compile("update|append|extend|insert|add|setdefault|pop|remove|clear")
#: By package, those whose effect travels, or is meant for one process or machine.
_COVERED = {
    "accelerate": "set_seed",
    "decimal": "setcontext",
    "keras": r"set_\w+|register_keras_serializable|\w+able_(traceback|interactive|flash)_\w+",
    "locale": "setlocale",
    "logging": "disable|setLevel|addHandler",
    "multiprocessing": "set_start_method",
    "numba": "set_num_threads",
    "numpy": r"set_printoptions|seterr|set_state|set_bit_generator|set\w+1d",
    "optuna": "set_verbosity",
    "pandas": r"set_option|set_eng_float_format|register_\w+_accessor",
    "polars": r"set_(?!random)\w+|register_\w+_namespace",
    "pyro": "set_rng_seed",
    "random": "setstate",
    "seaborn": r"set\w*",
    "sklearn": "set_config",
    "torch": r"set_(default|autocast|rng|num|device|float32|deterministic|grad|anomaly)\w*"
    r"|set_(printoptions|detect_anomaly|start_method|sharing_strategy|dir|fastpath_enabled)"
    r"|set_\w+_on_conversion|enable_\w+_sdp|register_(module|optimizer)_\w+_hook",
    "transformers": r"set_seed|set_verbosity\w*|\w+able_progress_bar|enable_full_determinism",
    "xarray": r"set_options|register_\w+_accessor",
    "xgboost": "set_config",
    **dict.fromkeys(("matplotlib", "pylab"), "setp|set_cmap|set_loglevel|rcParams"),
    **dict.fromkeys(("atexit", "faulthandler", "gc", "os", "pdb", "resource", "signal"), ".*"),
}
#: Those that are covered for a class of the notebook's, by `sync/registries.py`.
_FOR_A_CLASS = re.compile(
    r"(jax\.tree_util|torch\.utils\._pytree|flax\.serialization)\.register_\w+"
)
_PLAIN = (bool, int, float, str, bytes, tuple, type(None))
_CONTAINERS = (dict, list, set)

called: set[str] = set()  # by the cells that have run here


def _candidates(tree: ast.AST) -> Iterator[tuple[ast.expr, ast.AST | None]]:
    """What is called or assigned into, each with its first argument."""
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Call(function, arguments)):
                yield function, next(iter(arguments), None)
            case ast.Assign(value=ast.Call(function, arguments)) if _registers(function):
                yield function, next(iter(arguments), None)
            case ast.FunctionDef(decorator_list=found) | ast.ClassDef(decorator_list=found):
                functions = (each.func if isinstance(each, ast.Call) else each for each in found)
                yield from ((each, node) for each in functions if _registers(each))
            case ast.Subscript(container, ctx=ast.Store() | ast.Del()):
                yield ast.Attribute(container, "update"), None


def _registers(function: ast.AST) -> bool:
    return any(map(_REGISTERS.fullmatch, patches.dotted(function)[-1:]))


def _works_on(argument: ast.AST | None, name: str, namespace: Mapping[str, Any]) -> bool:
    """Whether the call changes an object of the notebook's, or registers one of its classes."""
    if isinstance(argument, ast.ClassDef):
        return bool(_FOR_A_CLASS.fullmatch(name))
    while isinstance(argument, ast.Attribute | ast.Subscript):
        argument = argument.value
    if not isinstance(argument, ast.Name):
        return False
    # One that neither has is a function's own, and may be anything.
    value = namespace.get(argument.id, vars(builtins).get(argument.id, argument))
    if is_code(value):
        return bool(_FOR_A_CLASS.fullmatch(name)) and vars(value).get("__module__") == "__main__"
    takes_it_in = name.endswith(".register") or isinstance(places.resolve(name), _CONTAINERS)
    return not (takes_it_in or issubclass(type(value), _PLAIN + _CONTAINERS))


def _setter(name: str) -> str | None:
    """That name, or the name of the container whose method it is."""
    holder, _, word = name.rpartition(".")
    owner = places.resolve(holder)
    if issubclass(type(owner), _CONTAINERS):
        return holder if _CHANGES.fullmatch(word) and holder not in patches.assigned else None
    bases = owner.__mro__ if issubclass(type(owner), type) else ()
    if any(inspect.isfunction(vars(base).get(word)) for base in bases):
        return None  # an instance's method
    return name if _REGISTERS.fullmatch(word) or _SETS.fullmatch(word) else None


def _filters_a_logger(function: ast.AST, namespace: Mapping[str, Any]) -> bool:
    """A logger travels as its name, and a handler with its filters."""
    match function:
        case ast.Attribute(ast.Name(variable), "addFilter"):
            return issubclass(type(namespace.get(variable)), logging.Logger)
        case ast.Attribute(ast.Call(), "addFilter"):
            return True
    return False


def found_in(tree: ast.AST, namespace: Mapping[str, Any]) -> Iterator[str]:
    for function, argument in _candidates(tree):
        if _filters_a_logger(function, namespace):
            yield "logging.Logger.addFilter"
        name = patches.in_a_library(patches.dotted(function), namespace)
        if name and (name := _setter(name)):
            package, word = name.partition(".")[0], name.rpartition(".")[2]
            is_covered = re.fullmatch(_COVERED.get(package, ""), word)
            if not (is_covered or _works_on(argument, name, namespace)):
                yield name


def note(tree: ast.AST, namespace: Mapping[str, Any]) -> None:
    """Once a cell has run."""
    called.update(() if patches.in_setup else found_in(tree, namespace))


def warnings(known: set[str], side: str) -> list[str]:
    """For those that are not among the `known`, which they then join."""
    new = called - known
    known |= new
    advice = "To have it on both sides, move that to a cell which begins with %%offload --setup."
    return [f"What is set by {names_in_words(new)} stays in {side}. {advice}"] if new else []

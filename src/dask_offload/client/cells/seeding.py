"""Which random states a local cell sets. Runs in the user's kernel.

Only its words can tell, since a generator that is seeded anew may get the state that it had.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import re
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ...runtime.cells.sync.names import Uses, scan
from ...runtime.cells.sync.walk import is_code
from ...runtime.cells.sync.whereabouts import Whereabouts
from . import reads

_OF_PACKAGE = {
    "random": {"random's state"},
    "numpy": {"NumPy's random state"},
    "torch": {"PyTorch's random state", "CUDA's random state"},
}
_SETS_TORCHS = {"manual_seed", "manual_seed_all", "set_rng_state", "set_rng_state_all"}
_SEEDS_ALL = re.compile(r"(set|fix)_?\w*seeds?|seed_(all|everything)")
_SETS_ITS_OWN = {"seed", "setstate", "set_state"}
_FUNCTION = re.compile(r"((builtin|cython)_function_or_)?method|function")  # the name of its type
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

Transform = Callable[[str], str]


def seeded_by(
    source: str, where: Whereabouts, every: Collection[str], transform: Transform
) -> set[str]:
    """Those of `every` that a cell sets. `transform` makes Python of the code in magics."""
    running, uses = _what_runs(source, where, transform)
    values = {name: where.namespace[name] for name in uses.sure if name in where.namespace}
    codes, found = [*_compiled(running, transform)], set[str]()

    def note(value: Any) -> bool:
        if type(value) is types.FunctionType and value.__globals__ is where.namespace:
            codes.append(value.__code__)
        return False

    scan([[*filter(is_code, values.values())]], where.namespace, note, set())
    packages = {name: package for name, value in values.items() if (package := _package_of(value))}
    for package, word in (pair for code in codes for pair in _words(code, packages)):
        if _SEEDS_ALL.fullmatch(word) and (word not in values or callable(values[word])):
            return set(every)
        if package not in ("", "__main__") and word in _SETS_TORCHS:
            found |= _OF_PACKAGE["torch"]
        elif package not in ("", "__main__") and word in _SETS_ITS_OWN:
            found |= _OF_PACKAGE.get(package) or {*every}.difference(*_OF_PACKAGE.values())
    return found


def _what_runs(source: str, where: Whereabouts, transform: Transform) -> tuple[str, Uses]:
    """The cell without the functions and classes that it only defines, and what that uses."""
    body = ast.parse(source).body
    idle = {node.name for node in body if isinstance(node, _DEFINITIONS)}
    while True:
        rest = (node for node in body if getattr(node, "name", None) not in idle)
        running = "\n".join(map(ast.unparse, rest))
        uses = where.all_uses(reads.wanted_by(running, transform).uses, shallow=True)
        if not (used := idle & (uses.sure | uses.maybe)):
            return running, uses
        idle -= used


def _compiled(source: str, transform: Transform) -> Iterator[types.CodeType]:
    yield compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for method, texts in reads.ipython_calls(ast.parse(source)):
        if "magic" in method and texts[:1] and texts[0] in reads.CODE_MAGICS:
            with contextlib.suppress(SyntaxError):  # the magic's own options, or its error
                yield from _compiled(transform(texts[-1]), transform)


def _words(code: types.CodeType, packages: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each name that it reads, after the package that has it. Its imports join `packages`.

    What a call returns belongs to none, as in `torch.Generator().manual_seed`.
    """
    package = imported = ""
    for step in dis.get_instructions(code):
        kind = step.opname
        names = step.argval if kind.count("FAST") > 1 else (step.argval,)
        is_read = "LOAD_" in kind and "CONST" not in kind and isinstance(names[-1], str)
        if kind == "IMPORT_NAME":
            package = imported = step.argval.partition(".")[0]
        elif kind == "IMPORT_FROM":
            package = imported
        elif kind not in ("LOAD_ATTR", "LOAD_METHOD", "EXTENDED_ARG"):
            if package and kind.startswith("STORE_"):
                packages[names[0]] = package
            package = packages.get(names[-1], "") if is_read else ""
        if is_read:
            yield package, names[-1]
    for inner in (each for each in code.co_consts if isinstance(each, types.CodeType)):
        yield from _words(inner, packages)


def _package_of(value: Any) -> str:
    """Of a module, a class or a function. Any other object has none."""
    if issubclass(type(value), types.ModuleType):
        return str(value.__name__).partition(".")[0]
    if issubclass(type(value), type) or _FUNCTION.fullmatch(type(value).__name__):
        module = value.__module__ or type(getattr(value, "__self__", None)).__module__
        return str(module).partition(".")[0]
    return ""

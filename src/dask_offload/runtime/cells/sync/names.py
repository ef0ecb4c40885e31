"""Which of the notebook's variables some code may use. Pure, and for both sides.

A namespace cannot fetch a value when code misses it, so this must be known beforehand. Too many
names only cost time, while too few end in a `NameError`.
"""

from __future__ import annotations

import dis
import functools
import gc
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import registries

#: Code that names one of these may use any variable.
LOOKUPS = frozenset({"globals", "eval", "exec", "user_ns", "user_global_ns", "__main__"})
#: These find the notebook's classes and functions by name, or by their bases.
UNPICKLERS = frozenset(
    {"load", "loads", "read_pickle", "Unpickler", "load_from_checkpoint", "load_model"}
    | {"__subclasses__"}
)
_PLAIN_LOADERS = frozenset({"json", "yaml", "toml", "tomllib", "np", "numpy"})
# A function's strings count as names only where it calls something that evaluates text.
EVALUATORS = frozenset({"query", "eval", "evaluate", "sql", "execute", "get_ipython"})
#: Python and the shell keep these in a namespace for themselves. Each side has its own.
NOT_VARIABLES = frozenset(
    {"__", "___", "__name__", "__doc__", "__package__", "__loader__", "__spec__", "__cached__"}
    | {"__builtin__", "__builtins__", "__file__", "__session__", "__vsc_ipynb_file__"}
    | {"__annotations__", "__annotate__", "__conditional_annotations__", "__warningregistry__"}
    | {"__return__", "__exception__", "__pdb_convenience_variables"}
)
_COMPILERS = re.compile(
    r"__(compiled_fn|resume_at|builtins_dict|import|gen_rand_values|warnings_warn_wrapper"
    r"|comprehension|_unnamed_scope)_|\w*_\d{6,}_c\d+$"
)
_WORD = re.compile(r"[^\W\d]\w*")


def is_compilers(name: object) -> bool:
    """Whether `torch.compile` has put it among a function's globals, for the code that it made.

    It is no variable, and must stay for as long as that code does.
    """
    return isinstance(name, str) and _COMPILERS.match(name) is not None


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


@dataclass
class Uses:
    """What some code wants of the namespace."""

    sure: set[str] = field(default_factory=set)  # it reads these, if it gets that far
    maybe: set[str] = field(default_factory=set)  # such as the words in its strings
    attributes: set[str] = field(default_factory=set)  # among which are its submodules
    anything: bool = False
    unpickles: bool = False
    has_code: bool = False  # some function of the notebook's was met
    stores: set[str] = field(default_factory=set)  # its functions may bind or delete these

    def add(self, other: Uses) -> None:
        self.stores |= other.stores
        self.sure |= other.sure
        self.maybe |= other.maybe
        self.attributes |= other.attributes
        self.anything |= other.anything
        self.unpickles |= other.unpickles
        self.has_code |= other.has_code


@dataclass
class Wanted:
    """What a cell needs, and what the user has said of that."""

    uses: Uses
    assigned: set[str] = field(default_factory=set)  # it names them, but reads none before that
    only_deleted: set[str] = field(default_factory=set)  # it only deletes them
    only: set[str] | None = None  # `-i`
    bring: list[str] | None = None  # `-o`
    is_fetch: bool = False
    extras: dict[str, Any] = field(default_factory=dict)  # sent as if they were variables
    refused: dict[Any, str] = field(default_factory=dict)  # what the other side could not load
    left_out: set[str] = field(default_factory=set)  # module variables that are not to go


def is_in_module(name: str) -> bool:
    """Whether a variable is a module's, as `model.weights`."""
    return "." in name


def explain_absence(error: BaseException | None, absent: Mapping[str, str]) -> None:
    """Give an error the reason why the variable that it names is missing, where we know one."""
    if isinstance(error, NameError) and (why := absent.get(error.name or "")):
        error.args, error.name = (why,), None
    elif absent and error and error.args and isinstance(text := error.args[0], str):
        # A library that looks variables up has an error of its own.
        is_a_miss = re.search(r"not (defined|found|exist)|[Uu]ndefined|[Uu]nknown", text)
        named = [absent[name] for name in sorted(words_in(text) & absent.keys())]
        if is_a_miss and named and named[0] not in text:
            error.args = (" ".join([f"{text.rstrip('.')}.", *named]), *error.args[1:])


def loads_pickles(receiver: str | None, attribute: str) -> bool:
    return attribute in UNPICKLERS and receiver not in _PLAIN_LOADERS


def _strings(constants: Iterable[Any]) -> Iterator[str]:
    for each in constants:
        if isinstance(each, str):
            yield each
        elif isinstance(each, tuple | frozenset):
            yield from _strings(each)


@functools.lru_cache(maxsize=4096)
def of_code(code: types.CodeType) -> Uses:
    """For a function's code. Do not change what it returns."""
    uses, previous = Uses(attributes=set(code.co_names), has_code=True), None
    for step in dis.get_instructions(code):
        name = step.argval if isinstance(step.argval, str) else None
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL") and name:
            uses.sure.add(name)
        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") and name:
            uses.stores.add(name)
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if name and step.opcode in dis.hasname:
            uses.unpickles |= loads_pickles(previous if is_attribute else None, name)
            uses.anything |= name in LOOKUPS and not (is_attribute and name == "eval")
        previous = name
    evaluates = not EVALUATORS.isdisjoint(code.co_names)
    for text in _strings(code.co_consts):
        if evaluates or "~" in text or "@" in text:  # a formula, or a query
            uses.maybe |= words_in(text)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            uses.add(of_code(inner))
    return uses


def _is_shared_code(value: Any, namespace: dict[str, Any]) -> bool:
    """Modules, imported classes and globals lead everywhere, and belong to no variable."""
    if value is namespace or issubclass(type(value), types.ModuleType):
        return True
    if issubclass(type(value), type):  # not `isinstance`, which asks the object itself
        return bool(value.__module__ != "__main__")
    if type(value) is dict and isinstance(name := value.get("__name__"), str):
        return getattr(sys.modules.get(name), "__dict__", None) is value
    return str(type(value).__module__).startswith(
        ("IPython", "ipykernel", "distributed", "asyncio")
    )


def scan(
    roots: Iterable[Any], namespace: dict[str, Any], is_known: Callable[[Any], bool], seen: set[int]
) -> tuple[Uses, list[Any]]:
    """A quick look through all that these objects refer to, whether it can be pickled or not.

    Returns what the notebook's code among that uses, and the known objects at which it stopped.
    """
    uses, known = Uses(), []
    level = [
        each for each in roots if id(each) not in seen and not _is_shared_code(each, namespace)
    ]
    seen.update(map(id, level))
    while level:
        inner = []
        for value in level:
            if type(value) is types.FunctionType and value.__globals__ is namespace:
                uses.add(of_code(value.__code__))
            elif type(value) in (types.GeneratorType, types.CoroutineType):
                frame = getattr(value, "gi_frame", None) or getattr(value, "cr_frame", None)
                if frame and frame.f_globals is namespace:
                    uses.add(of_code(frame.f_code))
            elif type(value) is types.TracebackType:
                continue
            elif issubclass(type(value), type):
                inner.append(registries.parts(value))
            inner.append(value)
        level = []
        for value in gc.get_referents(*inner):
            if type(value) in _ATOMS or id(value) in seen:
                continue
            seen.add(id(value))
            if is_known(value):
                known.append(value)
            elif not _is_shared_code(value, namespace):
                level.append(value)
    return uses, known


_ATOMS = frozenset({int, float, str, bytes, bool, type(None)})

"""How one object is rebuilt on the other side, and how it is updated there. For both sides."""

from __future__ import annotations

import contextlib
import enum
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .memory import Memory

#: A function of ours and its arguments. Objects with an identity among those travel as tokens.
Step = tuple[Any, ...]


class Role(enum.IntEnum):
    """What the exchange must know of an object beyond its content."""

    DATA = 0
    CODE = 1  # a function or a class: sharing one does not tie two variables together
    OWN_PICKLING = 2  # its class restores it, and may copy what it is given
    REMADE = 3  # the same, and each update calls its constructor again
    BLOB = 4  # large, never changed, and known by its content. Its fill returns the real object
    FUTURE = 6  # the notebook must have it, or its result would go with the remote kernel
    INNER = 5  # a part of a library's object, which nobody misses when it is replaced


class Form(NamedTuple):
    """An object in two steps: `build` makes it, and `fill(obj, *arguments)` gives it its state."""

    build: Step
    fill: Step | None = None
    #: While this stays equal, its copy is updated in place. By default it is all of `build`.
    identity: Hashable | None = None
    memory: Callable[[Any], Memory] | None = None
    role: Role = Role.DATA
    #: What it can change or read though its state does not show it, as a graph does its leaves.
    links: Callable[[Any], Iterable[Any]] | None = None
    #: Gives the form to take instead, where a part of this one cannot travel.
    fallback: Callable[[Any], Form] | None = None
    hides: tuple[str, ...] = ()  # the variables that it holds, and that this form copies or drops


@dataclass
class Side:
    """What belongs to one side. A step that names `SIDE` is given the receiver's."""

    namespace: dict[str, Any]
    future: Callable[[Any], Any] | None = None  # gives what stands here for a Dask key
    client: Callable[[], Any] | None = None
    check_dask: Callable[[Any], None] | None = None  # given a future or a client that is to travel
    adopt_comm: Callable[[str], Any] | None = None  # joins the front end's model of a widget
    private_classes: bool = False  # cloudpickle is not to take them for those that it has loaded
    knows: Callable[[object], bool] = lambda _: False  # whether an object is on both sides
    why_broken: Callable[[Any], str | None] | None = None  # for what must not travel, but could
    module_containers: Callable[[], dict[int, tuple[Any, str]]] = dict
    module_variables: Any = None  # `state.module_variables`, where they travel
    #: The containers that each side has by itself: the module or class and the name, by id.
    residents: dict[int, tuple[Any, str]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # of cells with functions, by file name
    #: By id, the objects that have gone by their attributes in spite of their own pickles.
    taken_apart: weakref.WeakValueDictionary[int, Any] = field(
        default_factory=weakref.WeakValueDictionary
    )

    def note_taken_apart(self, value: object) -> None:
        with contextlib.suppress(TypeError):  # it cannot be referred to weakly
            self.taken_apart[id(value)] = value


SIDE = Side({})


class Unavailable(RuntimeError):
    """A value was used that is not on this side."""


def _refuse(self: StandIn, *_: object, **__: object) -> Any:
    raise Unavailable(self._why)


class StandIn:
    """Takes the place of an object that cannot travel. Any use of it raises, and says why."""

    __slots__ = ("__weakref__", "_why")

    def __init__(self, why: str) -> None:
        self._why = why

    def __repr__(self) -> str:
        return f"<{self._why}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_repr_", "_ipython_")):  # IPython and pickle look for hooks
            raise AttributeError(name)
        raise Unavailable(self._why)

    def __setattr__(self, name: str, value: object) -> None:
        if name != "_why":
            raise Unavailable(self._why)
        object.__setattr__(self, name, value)

    __hash__ = object.__hash__


for _operator in (
    *("call", "bool", "len", "iter", "next", "contains", "getitem", "setitem", "delitem"),
    *("enter", "exit", "await", "int", "float", "index", "array", "reduce_ex", "neg"),
    *("lt", "le", "gt", "ge", "add", "radd", "sub", "rsub", "mul", "rmul", "truediv", "matmul"),
):
    setattr(StandIn, f"__{_operator}__", _refuse)


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The `build` of an object whose constructor is not ours, and so travels as an argument."""
    return function(*arguments)


def type_name(value: object) -> str:
    return type(value).__name__


def reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"

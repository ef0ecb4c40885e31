"""Find the calls in pasted Python, and the values of their arguments. The code is never run."""

import ast
import re
import textwrap
from typing import Any

from ...model.errors import Invalid, Problem

MAX_CODE = 20_000

_NO_VALUE = (ValueError, TypeError, RecursionError, MemoryError, OverflowError)
_MOST_PARTS = 10_000  # of one value: names that each hold the last one twice soon make billions


def _parse(code: str) -> ast.Module:
    if len(code) > MAX_CODE:
        raise Invalid.at("code", f"It has {len(code)} characters, and the limit is {MAX_CODE}.")
    # As copied from a notebook, a prompt or a web page.
    code = code.lstrip("\ufeff").replace("\r\n", "\n").replace("\xa0", " ")
    code = re.sub(r"(?m)^[ \t]*(>>>|\.\.\.) |^[%!].*", "", code)
    try:
        return ast.parse(textwrap.dedent(code))
    except SyntaxError as error:
        raise Invalid.at(
            "code", f"It is not Python: {error.msg} (line {error.lineno or 1})."
        ) from None
    except (ValueError, RecursionError, MemoryError):
        raise Invalid.at("code", "It cannot be read as Python. Paste only the call.") from None


def _place(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _assignments(tree: ast.Module) -> dict[str, list[ast.expr]]:
    """The values that each name is given, in order. One that may change otherwise is left out."""
    plain: dict[ast.expr, ast.expr] = {}
    for line in tree.body:
        if isinstance(line, ast.Assign):
            plain |= dict.fromkeys(line.targets, line.value)
        elif isinstance(line, ast.AnnAssign) and line.value:
            plain[line.target] = line.value
    found: dict[str, list[ast.expr]] = {}
    for target, value in plain.items():
        if isinstance(target, ast.Name):
            found.setdefault(target.id, []).append(value)
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) if node not in plain:
                found.pop(name, None)  # in a loop, a branch or a `+=`
            case ast.arg(arg=name) | ast.Attribute(value=ast.Name(id=name)):
                found.pop(name, None)  # a function's own, or as in `extra.append(...)`
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del()):
                found.pop(name, None)
    return found


class Pasted:
    """A piece of code. Raises Invalid where it is not Python."""

    def __init__(self, code: str) -> None:
        self._tree = _parse(code)
        self._assignments = _assignments(self._tree)
        self._parts_left = _MOST_PARTS

    def calls(self, *names: str) -> list[tuple[str, ast.Call]]:
        """Each call whose dotted name ends in one of these, with that name, in written order."""
        calls = sorted((n for n in ast.walk(self._tree) if isinstance(n, ast.Call)), key=_place)
        named = [(getattr(call.func, "attr", getattr(call.func, "id", "")), call) for call in calls]
        return [(name, call) for name, call in named if name in names]

    def arguments(self, call: ast.Call, first: str) -> tuple[dict[str, Any], list[Problem]]:
        """A call's arguments by name, and a problem for each whose value only a run could tell."""
        given = [(first, node) for node in call.args[:1]]
        given += [(keyword.arg or "**", keyword.value) for keyword in call.keywords]
        arguments: dict[str, Any] = {}
        unknown = []
        for name, node in given:
            self._parts_left = _MOST_PARTS
            try:
                value = self._value(node)
                pairs = dict(value) if name == "**" else {name: value}
                arguments |= {str(key): each for key, each in pairs.items()}
            except _NO_VALUE:
                message = "It is not a literal or a name for one, and code is not run. Fill it in."
                unknown.append(Problem(name, message))
        return arguments, unknown

    def _value(self, node: ast.expr | None) -> Any:
        self._parts_left -= 1
        if node is None or self._parts_left < 0:
            raise ValueError
        match node:
            case ast.Name(id=name):
                ends = {
                    v: (v.end_lineno, v.end_col_offset) for v in self._assignments.get(name, ())
                }
                earlier = [value for value, end in ends.items() if end <= _place(node)]
                return self._value(earlier[-1] if earlier else None)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return [self._value(item) for item in items]
            case ast.Dict(keys=keys, values=values):
                return dict(zip(map(self._value, keys), map(self._value, values), strict=True))
            case ast.Call(func=ast.Name(id="dict"), args=[], keywords=pairs):
                return {pair.arg or self._value(None): self._value(pair.value) for pair in pairs}
        return ast.literal_eval(node)

"""Note what each cell imports, and sets on libraries. Runs on both sides."""

from __future__ import annotations

import ast
import contextlib
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ..sync import kinds
from . import imports, own_modules, patches, setters


class SideEffects:
    """A shell is to have it `visit` all the code that it runs, and to call `end` after a cell."""

    def __init__(self, namespace: Mapping[str, Any], earlier_cells: Iterable[str] = ()) -> None:
        self._namespace = namespace
        self._trees: list[ast.Module] = []
        own_modules.watch()
        kinds.watch_libraries()
        for source in earlier_cells:
            with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they have been shown
                self.visit(ast.parse(source))

    def visit(self, tree: ast.Module) -> ast.Module:
        match tree.body:
            case [] | [ast.Expr(ast.Call(ast.Attribute(ast.Call())))]:  # as a magic is
                pass
            case _:
                self._trees.append(tree)
        return tree

    def end(self, _: object = None) -> None:
        while self._trees:
            imports.note(tree := self._trees.pop(0))
            patches.note(tree, self._namespace)
            setters.note(tree, self._namespace)

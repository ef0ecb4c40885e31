"""Which of the notebook's variables a cell may read before it assigns them. Pure."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterable, Iterator

_SHELL_CALLS = ("system", "getoutput")


def _globals_used(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and (symbol.is_referenced() or symbol.is_declared_global()):
            yield symbol.get_name()
        elif table.get_type() == "class" and symbol.is_referenced():
            yield symbol.get_name()  # `size = size` in a class reads the global
    for child in table.get_children():
        yield from _globals_used(child)


def ipython_calls(tree: ast.AST) -> Iterator[tuple[str, str]]:
    """The method and its first argument, for each `%magic` and `!command` that IPython rewrote."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Attribute(ast.Call(ast.Name("get_ipython")), method),
                [ast.Constant(str(text)), *_],
            ):
                yield method, text


def magics(source: str) -> list[str]:
    return [text for method, text in ipython_calls(ast.parse(source)) if method not in _SHELL_CALLS]


class _Flow:
    def __init__(self) -> None:
        self.reads: set[str] = set()

    def simple(self, node: ast.AST | None, assigned: set[str]) -> None:
        if node is None:
            return
        table = symtable.symtable(ast.unparse(node), "<cell>", "exec")
        used = set(_globals_used(table))
        if isinstance(node, ast.AugAssign | ast.Delete):
            used.update(each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            used.discard(node.name)  # its body runs only once the name is bound
        for _, command in ipython_calls(node):
            used.update(re.findall(r"[{$]([A-Za-z_]\w*)", command))
        self.reads |= used - assigned
        if not (isinstance(node, ast.AnnAssign) and node.value is None):
            bound = (s for s in table.get_symbols() if s.is_assigned() or s.is_imported())
            assigned.update(symbol.get_name() for symbol in bound)

    def bind(self, target: ast.expr | None, assigned: set[str]) -> None:
        if target is not None:
            self.simple(ast.Assign([target], ast.Constant(None), lineno=0), assigned)

    def block(self, body: Iterable[ast.stmt], before: set[str]) -> set[str]:
        """Returns the names that are sure to be assigned after it."""
        assigned = set(before)
        for node in body:
            assigned = self.statement(node, assigned)
        return assigned

    def statement(self, node: ast.stmt, assigned: set[str]) -> set[str]:
        match node:
            case ast.If():
                self.simple(node.test, assigned)
                return self.block(node.body, assigned) & self.block(node.orelse, assigned)
            case ast.For() | ast.While():
                self.simple(node.iter if isinstance(node, ast.For) else node.test, assigned)
                self.bind(node.target if isinstance(node, ast.For) else None, inside := {*assigned})
                self.block(node.body, inside)
                self.block(node.orelse, assigned)
            case ast.With():
                for item in node.items:
                    self.simple(item.context_expr, assigned)
                    self.bind(item.optional_vars, assigned)
                return self.block(node.body, assigned)
            case ast.Try():
                sure = self.block([*node.body, *node.orelse], assigned)
                for handler in node.handlers:
                    self.simple(handler.type, assigned)
                    sure &= self.block(handler.body, {*assigned, handler.name or ""})
                return sure | self.block(node.finalbody, assigned)
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Expr() | ast.Import():
                self.simple(node, assigned)
            case ast.ImportFrom() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.simple(node, assigned)
            case _:  # such as `match`, whose assignments are not sure to happen
                self.simple(node, set(assigned))
        return assigned


def names_read(source: str) -> set[str]:
    flow = _Flow()
    flow.block(ast.parse(source).body, set())
    return flow.reads

"""Which of the notebook's variables a cell may use. Pure. Runs in the user's kernel."""

from __future__ import annotations

import ast
import contextlib
import copy
import re
import symtable
from collections.abc import Callable, Iterable, Iterator, Mapping

from ...runtime.cells.sync import names
from ...runtime.cells.sync.names import Wanted

_SHELL_CALLS = ("system", "getoutput")
_LISTING_MAGICS = {"who", "whos", "who_ls", "run", "debug", "pdb", "psearch", "macro", "rerun"}
_LISTING_CALLS = ("dir", "vars", "locals", "breakpoint", "set_trace", "embed")
_LONGEST_QUERY = 10_000
CODE_MAGICS = ("time", "timeit", "prun", "capture")


def _globals_used(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and (symbol.is_referenced() or symbol.is_declared_global()):
            yield symbol.get_name()
        elif table.get_type() == "class" and symbol.is_referenced():
            yield symbol.get_name()  # `size = size` in a class reads the global
    for child in table.get_children():
        yield from _globals_used(child)


def ipython_calls(tree: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """The method and its arguments, for each `%magic` and `!command` that IPython rewrote."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
                texts = (each.value for each in arguments if isinstance(each, ast.Constant))
                yield method, [text for text in texts if isinstance(text, str)]


def magics(tree: ast.AST) -> set[str]:
    return {texts[0] for method, texts in ipython_calls(tree) if "magic" in method and texts}


class _NoAwait(ast.NodeTransformer):
    """A cell may await at its top level, which `symtable` does not allow."""

    def visit_Await(self, node: ast.Await) -> ast.AST:
        return self.generic_visit(ast.UnaryOp(ast.Not(), node.value))

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.is_async = 0
        return self.generic_visit(node)

    def visit_AsyncWith(self, node: ast.AsyncWith) -> ast.AST:
        return self.generic_visit(ast.With(node.items, node.body, lineno=0))

    def visit_AsyncFor(self, node: ast.AsyncFor) -> ast.AST:
        return self.generic_visit(ast.For(node.target, node.iter, node.body, node.orelse, lineno=0))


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
        for method, texts in ipython_calls(node):
            if method in _SHELL_CALLS:
                used.update(re.findall(r"[{$]([A-Za-z_]\w*)", " ".join(texts)))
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
    """The names that a cell may read before it has assigned them."""
    flow = _Flow()
    flow.block(_NoAwait().visit(ast.parse(source)).body, set())
    return flow.reads


def _prose(tree: ast.AST) -> Iterator[ast.AST]:
    """Strings that nothing will evaluate: docstrings, keys, and what is printed."""
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value) | ast.Subscript(slice=value):
                yield value
            case ast.Dict(keys):
                yield from filter(None, keys)
            case ast.Call(ast.Name("print"), arguments):
                for each in arguments:
                    yield from each.values if isinstance(each, ast.JoinedStr) else [each]


def _looks_up_any(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), []) if name in _LISTING_CALLS:
            return True
        case ast.Attribute(attr="eval" | "exec"):  # such as `model.eval()`
            return False
        case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name) | ast.ImportFrom(name):
            return name in names.LOOKUPS
    return False


def wanted_by(source: str, transform: Callable[[str], str] | None = None) -> Wanted:
    """All that a cell may use. `transform` makes Python of the code in `%%time` and its like."""
    tree = ast.parse(source)
    has_magics = "get_ipython" in source  # which spares most cells two walks
    lists_all = has_magics and bool(magics(tree) & _LISTING_MAGICS)
    uses = names.Uses(sure=names_read(source), anything=lists_all)
    prose, mentioned, deleted = set(_prose(tree)), set(), set()
    for node in ast.walk(tree):
        uses.anything |= _looks_up_any(node)
        match node:
            case ast.Name(name, ast.Del()) | ast.ExceptHandler(name=str(name)):
                deleted.add(name)
            case ast.Name(name):
                mentioned.add(name)
                uses.unpickles |= names.loads_pickles(None, name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                mentioned.add(name)
            case ast.Attribute(receiver, name):
                uses.attributes.add(name)
                uses.unpickles |= names.loads_pickles(getattr(receiver, "id", None), name)
            case ast.alias(name) | ast.ImportFrom(str(name)):
                uses.attributes.add(name.partition(".")[0])
            case ast.Constant(str(text)) if node not in prose:
                uses.maybe |= names.words_in(text)
    for method, texts in ipython_calls(tree) if has_magics else ():
        uses.attributes |= names.words_in(" ".join(texts))
        if transform and "magic" in method and texts[:1] and texts[0] in CODE_MAGICS:
            with contextlib.suppress(SyntaxError):  # the magic's own options, or its error
                uses.add(wanted_by(transform(texts[-1]), transform).uses)
    at_top = (each for node in tree.body if isinstance(node, ast.Delete) for each in node.targets)
    only_deleted = {getattr(each, "id", "") for each in at_top} & deleted - mentioned - uses.maybe
    uses.sure -= only_deleted
    only_deleted |= (
        deleted - uses.sure - uses.maybe
    )  # it binds these first, and the old value goes too
    return Wanted(uses, mentioned - uses.sure, only_deleted)


def names_bound(tree: ast.AST) -> set[str]:
    """Those that a cell may assign or delete, but for in its functions."""
    with contextlib.suppress(SyntaxError):
        source = ast.unparse(_NoAwait().visit(copy.deepcopy(tree)))
        symbols = symtable.symtable(source, "<cell>", "exec").get_symbols()
        return {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    return set()


def words_in_variables(uses: names.Uses, namespace: Mapping[str, object]) -> set[str]:
    """A query or a formula that is kept in a variable names others, as one in the cell does."""
    values = (namespace.get(name) for name in uses.sure)
    texts = (each for each in values if type(each) is str and len(each) <= _LONGEST_QUERY)
    evaluates = not names.EVALUATORS.isdisjoint(uses.attributes)
    return {w for text in texts if evaluates or "~" in text for w in names.words_in(text)}

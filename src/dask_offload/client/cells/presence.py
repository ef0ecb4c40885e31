"""Tab, Shift+Tab, `name?` and `%whos` for remote variables. Runs in the user's kernel.

They go by each variable's outline, so nothing travels and no job is asked for.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import html
import inspect
import sys
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from IPython.core.page import page

from ...runtime.wording import describe_bytes
from . import reads, status

if TYPE_CHECKING:
    from ...runtime.cells.sync.outline import Outline
    from .session import Session

_LISTS = ("who", "whos", "who_ls")
_LOOKS = ("pinfo", "pinfo2")


class Presence:
    """`sessions` is a view, which follows the notebook's."""

    def __init__(self, shell: Any, sessions: Collection[Session]) -> None:
        self._shell, self._sessions = shell, sessions
        shell.Completer.custom_matchers.append(self.complete)
        shell.object_inspect_mime = functools.partial(self._inspect, shell.object_inspect_mime)
        ours: dict[str, Any] = {"who": self._who, "whos": self._whos, "who_ls": self._who_ls}
        for name in (*_LISTS, *_LOOKS):
            usual = shell.find_line_magic(name)
            magic = functools.partial(ours.get(name, self._pinfo), usual)
            shell.register_magic_function(functools.wraps(usual)(magic), "line", name)

    def _away(self) -> dict[str, Session]:
        here = self._shell.user_ns
        return {n: s for s in [*self._sessions] for n in [*s.local_end.away] if n not in here}

    def without_looks(self, tree: ast.Module) -> ast.Module:
        """A cell less the lines that only list variables or look one up."""

        def only_looks(statement: ast.stmt) -> bool:
            match isinstance(statement, ast.Expr) and list(reads.ipython_calls(statement)):
                case [("run_line_magic", [magic, line])] if magic in _LOOKS:
                    name = line.strip().partition(".")[0]
                    return name in self._shell.user_ns or name in self._away()
                case [("run_line_magic", [magic, _])]:
                    return magic in _LISTS
            return False

        return ast.Module([each for each in tree.body if not only_looks(each)], [])

    def _follow(self, path: str) -> tuple[Outline | None, list[str]]:
        """The last outline on a path such as `model.head.forward`, and what is left of the path."""
        name, *rest = path.split(".")
        session = self._away().get(name)
        outline = session.local_end.away[name].remote.outline if session else None
        while outline and rest and outline.parts.get(rest[0]):
            outline = outline.parts[rest.pop(0)]
        return outline, rest

    def complete(self, text: str) -> list[str]:
        path, dot, start = text.rpartition(".")
        outline, rest = self._follow(path)
        names = [*outline.parts, *outline.kind.attributes] if outline and not rest else []
        return sorted(
            f"{path}{dot}{name}"
            for name in {*(names if dot else self._away())}
            if name.startswith(start) and (start or not name.startswith("_"))
        )

    def _member(self, outline: Outline, name: str) -> Any:
        """Of its class, if the notebook has that. No module is imported for it."""
        module, (first, *inner) = outline.kind.module, outline.kind.name.split(".")
        own = getattr(sys.modules.get(module), "__dict__", {})
        with contextlib.suppress(Exception):
            cls = (self._shell.user_ns if module == "__main__" else own)[first]
            return functools.reduce(getattr, [*inner, name], cls)
        return None

    def _describe(self, path: str) -> str | None:
        outline, rest = self._follow(path)
        if outline is None:
            return None
        name = path.partition(".")[0]
        if rest:
            member = self._member(outline, rest[0]) if len(rest) == 1 else None
            fields = {"Signature": _signature(path, member), "Docstring": member and member.__doc__}
        else:
            call = self._member(outline, "forward") or self._member(outline, "__call__")
            fields = {
                "Type": outline.kind.name,
                "Data": outline.summary,
                "Signature": "__call__" in outline.kind.attributes and _signature(path, call),
                "Docstring": outline.doc or outline.kind.doc,
            }
        session = self._away()[name]
        size = describe_bytes(session.local_end.away[name].remote.size)
        fields = {"Remote": f"{name} has {size}, {status.place_of(session, name)}", **fields}
        if isinstance(doc := fields.pop("Docstring"), str) and doc:
            fields["Docstring"] = f"\n{inspect.cleandoc(doc)}"
        return "\n".join(f"{label + ':':<11}{text}" for label, text in fields.items() if text)

    def _inspect(self, usual: Callable[..., Any], oname: str, *args: Any, **kwargs: Any) -> Any:
        if not (text := self._describe(oname)):
            return usual(oname, *args, **kwargs)
        # ipykernel says "not found" of an answer that has no HTML for it to remove.
        return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}

    def _pinfo(self, usual: Callable[..., Any], line: str = "", **options: Any) -> None:
        if text := self._describe(line.strip()):
            page(text)
        else:
            usual(line, **options)

    def _listed(self, types: str) -> dict[str, Session]:
        return {
            name: session
            for name, session in sorted(self._away().items())
            if not name.startswith("_")
            and (not types.split() or session.local_end.away[name].remote.type in types.split())
        }

    def _who_ls(self, usual: Callable[[str], list[str]], types: str = "") -> list[str]:
        return sorted([*usual(types), *self._listed(types)])

    def _list_local(self, usual: Callable[[str], None], types: str) -> dict[str, Session]:
        """Returns the others. Where there are some, IPython must not say that there are none."""
        listed = self._listed(types)
        if not listed or len(self._shell.find_line_magic("who_ls")(types)) > len(listed):
            usual(types)
        return listed

    def _who(self, usual: Callable[[str], None], types: str = "") -> None:
        if listed := self._list_local(usual, types):
            print("\t ".join(listed))

    def _whos(self, usual: Callable[[str], None], types: str = "") -> None:
        rows = []
        for name, session in self._list_local(usual, types).items():
            remote = session.local_end.away[name].remote
            facts = remote.outline.summary if remote.outline else "", describe_bytes(remote.size)
            place = status.place_of(session, name)
            rows.append((name, remote.type, ", ".join(filter(None, [*facts, place]))))
        if rows:
            print("", *status.table([("Remote variable", "Type", "Data/Info"), *rows]), sep="\n")


def _signature(path: str, method: Any) -> str | None:
    with contextlib.suppress(TypeError, ValueError):
        signature = inspect.signature(method)
        given = [each for each in signature.parameters.values() if each.name != "self"]
        return f"{path}{signature.replace(parameters=given)}"
    return None

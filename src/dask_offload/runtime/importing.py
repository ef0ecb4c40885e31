"""Act on a library at the moment that the user imports it, and no sooner. For both sides."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .modules import is_own_file


class _Watcher:
    """A finder that finds nothing itself, but adds a step to the loading of what others find."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[], object]]] = {}
        self.always: list[Callable[[str], object]] = []
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (self.always or name in self.actions) or name in self._asking:
            return None
        self._asking.add(name)
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._asking.discard(name)
        if spec and spec.loader and (name in self.actions or is_own_file(spec.origin or "")):
            spec.loader = _Loader(spec.loader, lambda: self._act(name))  # type: ignore[assignment]
        return spec

    def _act(self, name: str) -> None:
        for watching in self.always:
            watching(name)
        for action in self.actions.pop(name, ()):
            action()


class _Loader:
    def __init__(self, real: Any, then: Callable[[], None]) -> None:
        self._real, self._then = real, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        self._then()


_watcher = _Watcher()


def when_imported(module: str, action: Callable[[], object]) -> None:
    """Call `action` now if the module is loaded, and else as its import ends."""
    if module in sys.modules:
        action()
        return
    _watcher.actions.setdefault(module, []).append(action)
    _begin_watching()


def after_each_import(action: Callable[[str], object]) -> None:
    """Call `action` with the name of each of the user's own modules, as its import ends."""
    _watcher.always.append(action)
    _begin_watching()


def _begin_watching() -> None:
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)

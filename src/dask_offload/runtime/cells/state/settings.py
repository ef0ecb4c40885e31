"""Keep random states and libraries' settings the same on both sides. Runs on both.

A setting of a library that this side has not imported waits for that import.
"""

from __future__ import annotations

import functools
import pickle
import sys
from collections.abc import Iterable, Mapping

import cloudpickle  # type: ignore[import-untyped]

from ...importing import when_imported
from ..sync.form import reason
from .table import Setting

_waiting: dict[str, bytes] = {}


def _write(setting: Setting, data: bytes) -> None:
    setting.write(sys.modules[setting.module], pickle.loads(data))


def _write_waiting(name: str, setting: Setting) -> None:
    if (data := _waiting.pop(name, None)) is not None:
        try:
            _write(setting, data)
        except Exception as error:  # the user's import must not fail for it
            print(f"[dask-offload] {_failure(name, error)}", file=sys.stderr)


def _failure(name: str, error: Exception) -> str:
    return f"The two sides may differ in {name} ({reason(error)})."


class Settings:
    """What this side and one other last agreed on."""

    def __init__(self, table: Mapping[str, Setting]) -> None:
        self._table = table
        self._agreed: dict[str, bytes] = {}
        self._failed: set[str] = set()
        self._notes: list[str] = []

    def _read(self, name: str) -> bytes | None:
        setting = self._table[name]
        if setting.module not in sys.modules:
            return _waiting.get(name)
        try:
            value = setting.read(sys.modules[setting.module])
            data: bytes = (cloudpickle if setting.has_code else pickle).dumps(value)
        except Exception as error:
            self._note(name, error)
            return None
        return data

    def _note(self, name: str, error: Exception) -> None:
        if name not in self._failed:
            self._failed.add(name)
            self._notes.append(_failure(name, error))

    def changes(self) -> dict[str, bytes]:
        """What differs here from what was agreed."""
        now = ((name, self._read(name)) for name in self._table)
        return {name: data for name, data in now if data and data != self._agreed.get(name)}

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def agree(self, changes: Mapping[str, bytes]) -> None:
        self._agreed.update(changes)

    def forget(self) -> None:
        """The other side may have taken some changes, or may not. So all go again."""
        self._agreed.clear()

    def before_loading(self, changes: Mapping[str, bytes]) -> None:
        """Apply what imports depend on."""
        self._apply(changes, (name for name in changes if self._table[name].is_early))

    def after_loading(self, changes: Mapping[str, bytes]) -> None:
        """Apply the rest. Random states are set in any case: loading may have drawn from them."""
        late = (name for name in changes if not self._table[name].is_early)
        random = (name for name in self._agreed if self._table[name].is_random)
        self._apply({**self._agreed, **changes}, dict.fromkeys([*late, *random]))

    def _apply(self, values: Mapping[str, bytes], names: Iterable[str]) -> None:
        for name in names:
            setting = self._table[name]
            if setting.module in sys.modules:
                try:
                    _write(setting, values[name])
                except Exception as error:
                    self._note(name, error)
            else:
                if name not in _waiting:
                    when_imported(setting.module, functools.partial(_write_waiting, name, setting))
                _waiting[name] = values[name]
            self._agreed[name] = self._read(name) or values[name]

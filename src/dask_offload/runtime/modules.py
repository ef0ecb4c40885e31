"""The user's own modules in this process: where to find them, and which have been edited.

Used by the scheduler and the workers, and by the kernel for its `sys.path`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path

from .protocol.jobs import Source

_OURS = ("__main__", "__mp_main__", "dask_offload", "dask_offload_runtime")


@functools.cache
def _site_folders() -> tuple[str, ...]:
    return (*site.getsitepackages(), site.getusersitepackages())


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    stdlib = Path(sysconfig.get_path("stdlib"))
    archive = stdlib.with_name("python{}{}.zip".format(*sys.version_info))
    return tuple(f"{folder}/" for folder in (stdlib, archive, *_site_folders()))


def _is_installed(path: str) -> bool:
    return f"{path}/".startswith(_installed_folders())


def _first_site_folder(path: list[str]) -> int:
    return next((i for i, entry in enumerate(path) if entry in _site_folders()), len(path))


def own_additions(folder: str) -> tuple[list[str], list[str]]:
    """What `sys.path` holds besides this Python's own folders: before its packages, and after."""
    split = _first_site_folder(sys.path)

    def added(entries: Iterable[object]) -> list[str]:
        paths = (os.path.normpath(Path(folder, e)) for e in entries if isinstance(e, str))
        return list(dict.fromkeys(path for path in paths if not _is_installed(path)))

    return added(sys.path[:split]), added([*sys.path[split:], folder])


def added_entries() -> tuple[list[str], list[str]]:
    """`own_additions`, with each entry as it stands, so that `""` follows the working folder."""
    split = _first_site_folder(sys.path)
    parts = sys.path[:split], sys.path[split:]
    before, after = ([e for e in p if isinstance(e, str) and not _is_installed(e)] for p in parts)
    return before, after


def extend_path(before: Iterable[str], after: Iterable[str]) -> None:
    """Add folders to `sys.path`, never ahead of the standard library, which is still in use."""
    before = list(before)
    kept = [entry for entry in sys.path if entry not in before]
    split = _first_site_folder(kept)
    path = [*kept[:split], *before, *kept[split:]]
    sys.path[:] = [*path, *(entry for entry in after if entry not in path)]
    importlib.invalidate_caches()


def _read_source(file: str) -> Source | None:
    """NFS answers `stat` from a cache for up to a minute, but asks its server at each `open`."""
    try:
        with open(file, "rb", buffering=0) as opened:  # noqa: PTH123
            status = os.fstat(opened.fileno())
    except OSError:
        return None
    return file, status.st_mtime_ns, status.st_size


def edited(sources: Iterable[tuple[str, Source]]) -> list[str]:
    """The names of those modules whose files have changed. It reads the disk."""
    read = functools.cache(_read_source)
    return sorted({name for name, then in sources if read(then[0]) not in (None, tuple(then))})


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The files that pip has put into a folder, as for a site's modules or with `--target`."""
    lines: list[str] = []
    for record in Path(folder).glob("*.dist-info/RECORD"):
        with contextlib.suppress(OSError):
            lines += record.read_text(errors="replace").splitlines()
    return frozenset(f"{folder}/{line.partition(',')[0]}" for line in lines)


@functools.lru_cache(maxsize=2**14)
def is_own_file(file: str) -> bool:
    folders = (each for each in sys.path if isinstance(each, str) and file.startswith(f"{each}/"))
    is_installed = _is_installed(file) or any(file in _installed_in(e) for e in folders if e)
    return file.endswith(".py") and not is_installed


def _own_file(name: str) -> str | None:
    with contextlib.suppress(AttributeError, KeyError):
        # Not getattr, which would set off a lazy module's import.
        file = object.__getattribute__(sys.modules[name], "__dict__")["__file__"]
        if isinstance(file, str) and is_own_file(file):
            return None if name.partition(".")[0] in _OURS else str(file)
    return None


def is_own_module(name: str) -> bool:
    """Whether an imported module is the user's, and not an installed one."""
    return _own_file(name) is not None


def revalidate(names: Iterable[str]) -> None:
    """Have NFS notice edits of these modules. Some editors put a new file into the folder."""
    files = list(filter(None, map(_own_file, names)))
    for path in (*{file.rpartition("/")[0] for file in files}, *files):
        with contextlib.suppress(OSError):
            os.close(os.open(path, os.O_RDONLY))


def reload(name: str) -> None:
    revalidate([name])
    # Python trusts a .pyc whose source has the same size and the same whole second.
    with contextlib.suppress(OSError, AttributeError, TypeError):
        Path(sys.modules[name].__cached__).unlink()
    importlib.reload(sys.modules[name])


class Imported:
    """The user's modules that this process has imported, each with its file as it was then."""

    def __init__(self) -> None:
        self.sources: Mapping[str, Source] = {}  # replaced, never changed: threads read it
        self._seen: set[str] = set()
        self._count = 0

    def look(self) -> bool:
        """Note the modules that are new. Returns whether any of them is the user's."""
        if len(sys.modules) == self._count:
            return False
        names = list(sys.modules)
        files = {name: _own_file(name) for name in names if name not in self._seen}
        self._seen, self._count = set(names), len(names)
        new = {name: s for name, file in files.items() if file and (s := _read_source(file))}
        kept = {name: source for name, source in self.sources.items() if name in self._seen}
        self.sources = {**kept, **new}
        return bool(new)

    def note(self, name: str) -> None:
        """That module's source has just run."""
        if (file := _own_file(name)) and (source := _read_source(file)):
            self.sources = {**self.sources, name: source}

    def reload(self, names: Iterable[str]) -> str | None:
        """Reload those modules, and any that may import from them. Returns what failed."""
        self.look()
        importlib.invalidate_caches()
        wanted, done = set(names), set[str]()
        # A module enters this order when its import ends, so it follows what it imported.
        for name in [name for name in list(sys.modules) if name in self.sources]:
            try:
                if name in wanted or self._mentions(name, done):
                    self._reload_one(name)
                    done.add(name.rpartition(".")[2])
            except (Exception, SystemExit) as error:
                said = traceback.format_exception_only(type(error), error)[-1].strip()
                line = f" (line {error.lineno})" if isinstance(error, SyntaxError) else ""
                return f"{name} cannot be loaded: {said}{line}"
        return None

    def _mentions(self, name: str, words: set[str]) -> bool:
        file = Path(self.sources[name][0])
        text = file.read_text(errors="replace") if words and file.exists() else ""
        return any(word in text for word in words)

    def _reload_one(self, name: str) -> None:
        source = _read_source(self.sources[name][0])
        reload(name)
        if source:
            self.sources = {**self.sources, name: source}

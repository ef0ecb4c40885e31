"""Read and write the settings of the process, and of the standard library. For both sides."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

# Not LC_CTYPE, which Python sets from each host's environment.
_LOCALES = ("LC_NUMERIC", "LC_TIME", "LC_COLLATE", "LC_MONETARY")


def set_umask(os: Any, digits: str | None) -> None:
    if digits:
        os.umask(int(digits, 8))


def time_zone(_: object) -> tuple[object, ...]:
    return time.tzname, time.timezone


def set_time_zone(_: object, zone: tuple[object, ...]) -> None:
    """`TZ` has come with the environment."""
    if zone != time_zone(None):
        time.tzset()


def locales(locale: Any) -> dict[str, str]:
    return {name: locale.setlocale(getattr(locale, name)) for name in _LOCALES}


def set_locales(locale: Any, values: Mapping[str, str]) -> None:
    for name, value in values.items():
        locale.setlocale(getattr(locale, name), value)


def start_method(multiprocessing: Any) -> str | None:
    """None also for the default, which any use of multiprocessing would choose."""
    method: str | None = multiprocessing.get_start_method(allow_none=True)
    return None if method == multiprocessing.get_all_start_methods()[0] else method


def set_start_method(multiprocessing: Any, method: str | None) -> None:
    if method != start_method(multiprocessing):
        multiprocessing.set_start_method(method, force=True)


def silenced(logging: Any) -> tuple[int, list[str]]:
    """The level that `logging.disable` was given, and the loggers that are disabled."""
    manager = logging.root.manager
    loggers = manager.loggerDict.copy().items()
    return manager.disable, sorted(name for name, each in loggers if vars(each).get("disabled"))


def silence(logging: Any, wanted: tuple[int, list[str]]) -> None:
    logging.disable(wanted[0])
    for name in {*wanted[1], *silenced(logging)[1]}:
        logging.getLogger(name).disabled = name in wanted[1]

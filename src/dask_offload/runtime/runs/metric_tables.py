"""Read rows of numbers under a heading, and boxes with a name and a value in each row. Pure."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

from . import metric_words as vocabulary
from .metric_words import AXES, NUMBER, Found, Row, is_measure, is_split, joined, to_value

_LONGEST_LINE = 1000
_NAME = r"[^\W\d][\w/.@%^()#+ -]{0,60}"

_RULE = re.compile(r"[\s|+:=_*~─-╿-]*")
_BOX_ROW = re.compile(rf"[|│] *(?P<name>{_NAME}?)(?<! ) *[|│](?: *(?P<value>{NUMBER})%?)? *[|│]")
_BAR = re.compile(r": +[0-9]+%.*")
_NO_HEADING = re.compile(r"[:=\[]")
_TITLE = re.compile(rf"{_NAME}|#?")
_VALUE = re.compile(rf"({NUMBER})%?")
_PLACE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?)(?:/[0-9]+)?")
_WORD = re.compile(r"(?!(?i:none|true|false|n/?a|no log)$)[^\W\d].*")
_DELIMITERS = [re.compile(each) for each in ("[|│┃]", "\t+", ";", ",")]
_NARROW = re.compile(r"\S+")
_WIDE = re.compile(r"\S+(?: \S+)*")
_ROW_CELL = re.compile(r"[A-Za-z]\S*(?: [A-Za-z]\S*)*(?= {2})|\S+")


class _Cell(NamedTuple):
    text: str
    start: int = -1
    end: int = -1


def _cells(line: str, heading: str, spaced: re.Pattern[str]) -> list[_Cell]:
    """A row is cut as its heading is, since a comma may also be part of a number."""
    for delimiter in _DELIMITERS:
        if delimiter.search(heading) and delimiter.search(line):
            texts = delimiter.split(line.strip().strip("|│┃"))
            return [_Cell(text.strip().strip('"')) for text in texts]
    return [_Cell(match[0], *match.span()) for match in spaced.finditer(line)]


def _axis(title: str) -> str | None:
    title = title.lower().removesuffix("s")
    return AXES.get(title) or ("round" if re.fullmatch(vocabulary.ROUND, title) else None)


@functools.lru_cache(16)
def _readings(heading: str) -> list[list[_Cell]]:
    """Its titles, where one may hold a space, and where none does. Empty for no heading."""
    readings = []
    for spaced in (_WIDE, _NARROW):
        cells = _cells(heading, heading, spaced)
        titles = [cell.text for cell in cells]
        if (
            len(titles) > 1
            and all(_TITLE.fullmatch(t) and not vocabulary.is_joining(t) for t in titles)
            and any(is_measure(t) or _axis(t) or t.lower().endswith("metric") for t in titles)
        ):
            readings.append(cells)
    return readings


def _under_titles(heading: str, cells: list[_Cell]) -> list[tuple[str, str]]:
    """Each cell's title and text, or nothing unless all have their place."""
    readings = _readings(heading)
    for titles in readings:
        if len(cells) == len(titles):
            return [(title.text, cell.text) for title, cell in zip(titles, cells, strict=True)]
    for titles in readings:
        if min(cells[0].start, titles[0].start) < 0:
            continue
        if len(cells) == len(titles) + 1 and titles[0].start >= cells[0].end:
            return [(t.text, c.text) for t, c in zip([_Cell(""), *titles], cells, strict=True)]
        for edge in ("end", "start"):  # some cells are empty
            at = {getattr(title, edge): title.text for title in titles}
            if all(getattr(cell, edge) in at for cell in cells):
                return [(at[getattr(cell, edge)], cell.text) for cell in cells]
    return []


def _row(heading: str, line: str) -> Row | None:
    if "=" in line or ": " in line or not (cells := _cells(line, heading, _ROW_CELL)):
        return None
    numbers: list[tuple[str, str]] = []
    labels: list[str] = []
    position: dict[str, float] = {}
    for title, text in _under_titles(heading, cells):
        if axis := _axis(title):
            if not (place := _PLACE.fullmatch(text)):
                return None
            position.setdefault(axis, float(place[1]))
        elif _WORD.fullmatch(text) and not _VALUE.fullmatch(text):
            labels.append(text)
        elif not title or vocabulary.is_member(f"{title}_{text}"):
            labels += [joined([title, text])] if text else []
        elif value := _VALUE.fullmatch(text):
            numbers.append((title, value[1]))
    if position:
        labels = [label for label in labels if not label.isdigit()]  # a data frame's index
    is_prose = cells[0].start >= 0 and len(numbers) + len(position) <= len(labels)
    if is_prose or not numbers:
        return None
    if any(map(is_measure, labels)):  # the rows are the metrics
        return Row([Found(joined([*labels, t]), to_value(v)) for t, v in numbers], position)
    hints = [label for label in labels if position and not is_split(label)]
    certain = [label for label in labels if label not in hints]
    hint = joined(hints).lower()
    return Row([Found(joined([*certain, t]), to_value(v), hint) for t, v in numbers], position)


@dataclass
class Tables:
    """Follows a log's tables. Other lines may stand between rows that count epochs or steps."""

    heading: str = ""  # of the rows so far
    offered: str = ""  # a later line that may turn out to be one
    is_broken: bool = False  # another line has come since either
    place: float | None = None  # of the latest row
    stride: float | None = None
    group: str = ""  # as `rollout/`, over a box's indented rows

    def read(self, line: str) -> Row | None:
        """The line as a row, if it is one. Else, tell `pass_over` what it was."""
        if len(line) > _LONGEST_LINE:
            return None
        if _RULE.fullmatch(line):
            return Row([], {})
        if box := _BOX_ROW.fullmatch(line.strip()):
            return self._box_row(box)
        self.group = ""
        if self.offered and (row := _row(self.offered, _BAR.sub("", line))):
            if self.is_broken and not row.position:
                return None
            self.heading, self.offered, self.place, self.stride = self.offered, "", None, None
        elif not (self.heading and (row := _row(self.heading, _BAR.sub("", line)))):
            return None
        if self.heading.startswith("  ") and len(line) == len(self.heading) and not row.position:
            self.is_broken, self.offered = False, ""  # it is aligned, as in scikit-learn's report
        return row if self._goes_on(max(row.position.values(), default=None)) else None

    def pass_over(self, line: str, has_values: bool) -> None:
        heading = "" if has_values or len(line) > _LONGEST_LINE else _BAR.sub("", line)
        self.is_broken = not heading or bool(_NO_HEADING.search(heading)) or not _readings(heading)
        if not self.is_broken:
            self.offered = heading
            if self.place is None:
                self.heading = ""

    def _goes_on(self, place: float | None) -> bool:
        rise = None if place is None or self.place is None else place - self.place
        is_first = place is not None and self.place is None
        is_next = rise is not None and 0 <= rise <= (self.stride or rise)
        if (self.is_broken or self.offered) and not (is_first or is_next):
            return False
        self.offered, self.is_broken, self.place = "", False, place
        self.stride = max(self.stride or 0, rise or 0) or None
        return True

    def _box_row(self, box: re.Match[str]) -> Row:
        name, is_indented = box["name"], box.start("name") > len("|  ")
        if not box["value"]:
            self.group = name if name.endswith("/") else ""
            return Row([], {})
        name = joined([self.group + name if is_indented else name])
        value = to_value(box["value"])
        is_place = name.lower() in AXES and not isinstance(value, str)
        return Row([Found(name, value)], {AXES[name.lower()]: float(value)} if is_place else {})

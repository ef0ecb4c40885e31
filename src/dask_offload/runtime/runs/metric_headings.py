"""Follow the lines that have no value, and say what the values below them are of. Pure."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from . import metric_words as vocabulary
from .metric_words import AXES, SPLIT, Found, Row, is_setting, split_in

_SECTION = re.compile(r"^\W*[*=#┃-]|:\s*$|\b(?:results?|metrics?)\b", re.IGNORECASE)
# As "Validating..." and "Running on the test set", also behind a logger's name.
_ANNOUNCEMENT = re.compile(
    rf"""(?:^|[\]:|-]\ ) \W* (?:(?:now|start(?:ing)?|begin(?:ning)?|run(?:ning)?|final|on|the)\ )*
    {SPLIT} (?:\ (?:on|the|best|final|model|set|data|dataset|phase|{SPLIT}))* \W*$""",
    re.VERBOSE | re.IGNORECASE,
)
_FOLD = re.compile(r"(?<!best )\bfold[ :#=\[]{0,3}([0-9]{1,4})\b(?: ?(?:/|of) ?[0-9]+)?\W*$", re.I)
_TITLE = re.compile(r"\s*(?:[*=#-]{2,} ?[A-Za-z][\w -]*[*=#-]*|[A-Z][\w-]*(?: [A-Z][\w-]*)*:?)\s*")
_OF_ALL_FOLDS = {"overall", "average", "mean", "summary", "cross", "cv", "oof", "folds"}
_WORD = re.compile(r"\w+")
_LONGEST = 100
_MOST_NAMES = 500


@dataclass
class Headings:
    """Each gives a hint, which joins a name only where the log has it with another hint too."""

    section: str = ""  # as after "Test results:"
    is_announced: bool = False  # that may be a test which prints nothing
    below: list[str] = field(default_factory=list)  # the names in that section so far
    fold: str = ""
    #: As "Random Forest". None once the log counts epochs or steps, where it would be chatter.
    title: str | None = ""
    titled: dict[str, str] = field(default_factory=dict)  # by a name that has always had one

    def note(self, line: str, row: Row) -> None:
        """A section lasts until the training goes on, and a fold until the next."""
        is_short = len(line) < _LONGEST
        if row.position:
            self.title = None
        if is_short and all(each.name.lower() == "fold" for each in row.values):
            if fold := _FOLD.search(line):
                self.fold = f"fold_{fold[1]}"
            elif self.fold and _OF_ALL_FOLDS.intersection(_WORD.findall(line.lower())):
                self.fold = ""
        if not row.values:
            self._begin(line if is_short else "")
        elif (self.is_announced and row.position) or (
            row.position.keys() - {"round"} and len(row.values) > len(row.position)
        ):
            self.section = ""

    def _begin(self, line: str) -> None:
        words = _WORD.findall(line.lower())
        telling = [word for word in words if word in ("best", "final") or split_in(word)]
        self.is_announced = not _SECTION.search(line)
        if self.is_announced:
            is_one = telling and _ANNOUNCEMENT.search(line) and "train" not in telling[-1]
            telling = telling[-1:] if is_one else []
        self.section, self.below = "_".join(dict.fromkeys(telling)), []
        if self.title is not None:
            is_title = _TITLE.fullmatch(line) and not any(map(vocabulary.is_joining, words))
            self.title = "_".join(words) if is_title and not (self.section or self.fold) else ""

    def qualify(self, values: list[Found], above: str, hints: dict[str, str | None]) -> list[Found]:
        """`above` stands in for a section. `hints` are the parser's, which a title may amend."""
        if self.section and "train" not in self.section:
            names = [each.name for each in values]
            is_over = set(names) & set(self.below) or len(self.below) > _MOST_NAMES
            self.section, self.below = "" if is_over else self.section, self.below + names
        values = [_within(self.fold, _within(self.section or above, each)) for each in values]
        if self.is_announced and any(split_in(each.name) for each in values):
            self.section = ""
        return [self._under_title(each, hints) for each in values]

    def _under_title(self, found: Found, hints: dict[str, str | None]) -> Found:
        """A title counts once a name has come under two of them, and never without one."""
        name, title = found.name, self.title
        if found.hint or not title:
            self.titled.pop(name, None)
        elif name not in hints and len(self.titled) < _MOST_NAMES:
            self.titled[name] = title
        elif name in self.titled and (self.titled[name] != title or hints.get(name) is None):
            if hints.get(name) == "":
                hints[name] = self.titled[name]
            return found._replace(hint=title)
        return found


def _within(section: str, found: Found) -> Found:
    name, hint = found.name, found.hint
    if not section or is_setting(name) or name.lower() in (*AXES, "fold"):
        return found
    if vocabulary.is_member(section):
        return (
            found if "fold" in name + hint else found._replace(hint=f"{section}_{hint}".strip("_"))
        )
    has_split = split_in(name) or split_in(hint)
    words = [w for w in section.split("_") if w not in name and not (has_split and split_in(w))]
    return found._replace(hint="_".join(filter(None, [*words, hint])))

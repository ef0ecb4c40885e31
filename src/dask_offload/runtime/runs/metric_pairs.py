"""Find the values of one line, name each, and tell where in the training the line stands. Pure."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from . import metric_words as vocabulary
from .metric_labels import Label, Words, read_gap
from .metric_words import AXES, NUMBER, SPLIT, Found, Row, is_measure, is_split, joined, split_in

_PAIR = re.compile(
    rf"""(?<![\w/.@`-])
    (?P<name> (?:[0-9]{{1,3}}[_-]?)? [^\W\d] (?:@0?\.[0-9]+:(?=0?\.)|[\w/.@%^+-]){{0,99}} )
    (?: \ ?[(\[] (?P<note>[\w%\ @-]{{1,30}}(?:\(\w\))?) [)\]] )?
    (?: \ (?:at|after|for|in|of|on)\ (?P<when>[A-Za-z]+\ [0-9]+)(?:/[0-9]+)? (?=\ ?[:=]) )?
    (?: (?P<sign>["']?[\ \t]*[:=][\ \t]*["']?) | [\ \t]+ )
    (?: (?P<hits>[0-9]{{1,15}})\ ?/\ ?(?P<of>[0-9]{{1,15}})
        \ ?\(\ *(?P<percent>[0-9]+\.?[0-9]*)\ ?%\)
      | (?:[0-9]{{1,15}}\ ?/\ ?[0-9]{{1,15}}\ ?=\ ?)?
        (?P<call>(?:tensor|tf\.Tensor|(?:np\.)?float[0-9]+|np\.int[0-9]+|[Aa]rray)\()?
        (?P<value>{NUMBER})
        (?! \w | \.\w | [:,/-][0-9] | %\ *[\[━█]  # a unit, version, time, date, fraction or bar
          | \ ?(?:-+>|→|/|to)\ ?[0-9]*\.[0-9]  # one of two values
          | \ ?[*\u00d7·]\ ?[0-9] | \ x\ ?[0-9]{{2}}[\^e] | \ \*\ \w+\ [+*/-]\  )  # a formula
        (?(call) [^()]{{0,80}}\)? )
        (?: (?:(?P<unit>%)|) \ ?\(\ *(?P<second>{NUMBER})(?(unit)%?)\) | \ ?% )? )
    (?: \ ?\((?P<behind>(?i:{SPLIT}))\) | \ on\ (?:the\ )?(?P<on>(?i:{SPLIT}))\b )?""",
    re.VERBOSE,
)
_POSITION = re.compile(
    rf"""(?<![\w-]) (?<!best\ ) (?<!per\ ) (?<!over\ ) (?<!after\ [0-9]\ )
    (?:(?:global_)?(?P<axis>step|epoch)|{vocabulary.ROUND}) ["']?\ *(?:[:=]\ *)?
    ["'\[\#(]?\ ? (?P<value>[0-9]{{1,15}}(?:\.[0-9]+)?) (?! \w | \.[0-9] | %\ *\| )""",
    re.VERBOSE | re.IGNORECASE,
)
# As XGBoost, LightGBM and CatBoost begin a line. `[0] loss=1` may as well name a process.
_BOOSTING = re.compile(r"\s*\[([0-9]{1,15})\](?:\t|\s+\w+(?:-[\w@.-]+:|'s ))|([0-9]{1,15}):\t")
_BEST = re.compile(r"\bbest[ :]", re.IGNORECASE)
_LEADS_BACK = re.compile(r"(?:\b(?:at|from|in) |@ ?|\()$")
_BATCHES = re.compile(
    r"(?:(epoch|fold|run|trial|seed|round)\W{0,4})?(?<![0-9])[0-9]+ ?/ ?[0-9]|averaged stats",
    re.IGNORECASE,
)
_SPLIT_FIELD = re.compile(
    rf"""\b(?:split|phase|mode|stage|subset)["']? ?[:=] ?["']?({SPLIT})\b""", re.IGNORECASE
)
_ABOUT = re.compile(
    r"(?<![^\s|])(?P<what>[\w@-]+) "
    r"(?P<rest>(?:on|of|for|over|per|before|after|with|without) [\w ]{0,50})$"
)
_ENDS_A_PAIR = re.compile(
    r"\s*(?:$|[,;|()\[\]*]|[-/]\s|\.(?:\s|$))"
    r"|\s+[^\W\d][\w@/.-]*(?: [^\W\d][\w@/.-]*)?[\s:=]+-?\.?\d"
)
_ANOTHER_DECIMAL = re.compile(r"\s+-?[0-9]*\.[0-9]")
_REST_OF_A_LIST = re.compile(
    r"(?: \(\w+\))?(?:, ?| | and )-?[0-9]*\.[0-9]+(?:e-?[0-9]+)?%?(?: ?(?:$|[,;|(])| [0-9])"
)
_OUT_OF = re.compile(r" ?/ ?[0-9]")
_NO_METRIC = re.compile(r"(?i:line(?:no)?)|.*\.py|DEBUG|INFO|WARNING|ERROR|CRITICAL")
_EXCEPTION = re.compile(r".+(?:Error|Exception|Exit)")
_MOST_DEPTH = 20

_ANY_DIGIT = "7"
_TO_ANY_DIGIT = str.maketrans("0123456789", _ANY_DIGIT * 10)
_DIGITS_IN_WORDS = re.compile(r"(?<=[A-Za-z_@])[0-9]+")
_LONGEST_SHAPE = 1000

#: Where a line has a number, or the two of a fraction.
_Place = tuple[slice, ...]


class _Layout(NamedTuple):
    """What a line's numbers are: each value's name, place and hint, and each axis's place."""

    values: list[tuple[str, _Place, str]]
    position: dict[str, slice]


class _Pair(NamedTuple):
    """`own` are the words that qualify this value alone, and `label` those that its line adds."""

    name: str
    place: _Place
    own: Words
    label: Label


def read_pairs(text: str) -> Row:
    """The values of one line, or of one state of a progress bar."""
    layout = None
    if len(text) <= _LONGEST_SHAPE and "%)" not in text:  # a fraction must match its percentage
        layout = _layout_of(text.translate(_TO_ANY_DIGIT), tuple(_DIGITS_IN_WORDS.findall(text)))
    values, position = layout or _Text(text).layout()
    found = []
    for name, (number, *whole), hint in values:
        if whole:
            found.append(Found(name, 100 * int(text[number]) / int(text[whole[0]]), hint))
        else:
            found.append(Found(name, vocabulary.to_value(text[number]), hint))
    return Row(found, {axis: float(text[place]) for axis, place in position.items()})


@functools.lru_cache(1024)
def _layout_of(shape: str, digits_in_words: tuple[str, ...]) -> _Layout | None:
    """Most lines differ only in their numbers. None where one is part of a name, as a fold's is."""
    digits = iter(digits_in_words)
    layout = _Text(_DIGITS_IN_WORDS.sub(lambda _: next(digits), shape)).layout()
    return None if any(_ANY_DIGIT in name + hint for name, _, hint in layout.values) else layout


class _Text:
    """Works out a line's layout."""

    def __init__(self, text: str) -> None:
        self._text = text
        best = _BEST.search(text)
        self._best_at = best.start() if best else len(text)
        first = _PAIR.search(text) if best else None
        self._is_about_best = bool(first and first.start() >= self._best_at)
        self._position: dict[str, slice] = {}
        if boosting := _BOOSTING.match(text):
            self._position["round"] = slice(*boosting.span(1 if boosting[1] else 2))
        for match in _POSITION.finditer(text):
            axis, value = (match["axis"] or "round").lower(), match["value"]
            if (axis == "epoch" or value.isdigit()) and not self._is_past(match.start()):
                self._position.setdefault(axis, slice(*match.span("value")))

    def layout(self) -> _Layout:
        pairs = list(self._pairs())
        names = Counter(pair.name for pair in pairs)
        splits = {word for pair in pairs for word in pair.label.certain if is_split(word)}
        found: list[tuple[str, _Place, str]] = []
        first: Words | None = None
        latest: Words = ()
        for name, place, own, label in pairs:
            if name.lower() in AXES:
                found.append((joined([*own, name]), place, ""))
                continue
            is_shared = vocabulary.is_setting(joined([*own, name])) or (
                len(splits) > 1 and names[name] == 1 and vocabulary.is_duration(name)
            )
            has_split = split_in(joined([*own, name]))
            certain = [w for w in label.certain if not (is_split(w) and (is_shared or has_split))]
            hints = label.hints
            # In `val_loss=0.3 acc=0.9`, the first name may or may not speak for the second.
            if lead := own or ((has_split,) if has_split else ()):
                latest = lead
            elif not (is_shared or certain):
                hints += latest if names[name] > 1 else first or ()
            if has_split and "best" in (first or ()) and "best" not in (*own, *certain):
                hints += ("best",)
            first = lead if first is None else first
            said = name.lower().split("_")
            words = [word for word in dict.fromkeys([*certain, *own]) if word not in said]
            words.sort(key=lambda word: word not in ("best", "final"))
            found.append((joined([*words, name]), place, "_".join(hints)))
        return _Layout(found, self._position)

    def _is_past(self, at: int) -> bool:
        """Whether a step or an epoch there is that of the best value so far."""
        if at <= self._best_at:
            return False
        return self._is_about_best or bool(_LEADS_BACK.search(self._text, max(at - 6, 0), at))

    def _pairs(self) -> Iterator[_Pair]:
        text, end, before = self._text, 0, ""
        field = _SPLIT_FIELD.search(text)
        label = Label((field[1].lower(),)) if field else Label()
        outer: list[Label] = []
        has_averages: bool | None = None
        for match in _PAIR.finditer(text):
            if not self._is_metric(match, is_report=bool(end or self._position)):
                continue
            between, name, about = _without_about(text[end : match.start()], match)
            gap = read_gap(between, not end)
            for bracket in gap.brackets:
                if bracket in ")}" and outer:
                    label = outer.pop()
                elif bracket == "{":
                    outer.append(label)
            label = label.then(gap.label)
            outer += [label] * gap.brackets.count("(")
            del outer[:-_MOST_DEPTH]
            own = (*gap.own, *about)
            if split := tuple(filter(is_split, gap.own))[-1:]:
                label = label.then(Label(split))
            if match["second"] and has_averages is None:
                has_averages = any(not each[1] for each in _BATCHES.finditer(text))
            place, value = _place(match, bool(has_averages)), match["value"] or ""

            if name.lower() in AXES:
                own = ("best",) if self._is_past(match.start()) else ()
            elif "(" in gap.brackets and before and not own and vocabulary.is_role(name):
                own, name = (name.lower(),), before  # as in `loss=0.5 (best: 0.3)`
            else:
                before = name
            if "_" in name or "/" in name:  # such a name is whole, and other words may be prose
                prose = tuple(w for w in own if not (is_split(w) or vocabulary.is_role(w)))
                own = tuple(word for word in own if word not in prose)
            else:
                prose = ()
            member = read_gap(f"{match['when']}:", True).label.hints if match["when"] else ()
            yield _Pair(name, place, own, Label(label.certain, (*label.hints, *prose, *member)))
            if value.isdigit() and name.lower() == "fold":
                label = label.then(Label(hints=(f"fold_{value}",)))
            elif value.isdigit() and is_split(name) and not end:  # as in `Train: 3 [1/9]`
                label = label.then(Label((name.lower(),)))
            end = match.end()

    def _is_metric(self, match: re.Match[str], is_report: bool) -> bool:
        """`is_report`: the line has named a step or a value before."""
        name, value = match["name"], match["value"] or ""
        if _NO_METRIC.fullmatch(name) or (value.isdigit() and _EXCEPTION.fullmatch(name)):
            return False
        if vocabulary.is_counter(name) and (match["note"] or match["hits"] or not match["sign"]):
            return False
        if match["hits"]:
            percent, whole = float(match["percent"]), int(match["of"])
            is_share = bool(whole) and abs(100 * int(match["hits"]) / whole - percent) <= 1
            return is_share and bool(is_measure(name))
        if _REST_OF_A_LIST.match(self._text, match.end()):  # as in `loss, acc = 0.1, 0.9`
            return False
        if value.isdigit() and _OUT_OF.match(self._text, match.end()) and is_measure(name):
            return False
        if match["sign"]:  # but not `train:12`, `cuda:0` or `localhost:8080`
            return not (match["sign"] == ":" and value.isdigit() and name.lower() not in AXES)
        # With only a space between them, most words and numbers are prose.
        if _ANOTHER_DECIMAL.match(self._text, match.end()):
            return False
        is_over = bool(_ENDS_A_PAIR.match(self._text, match.end()))
        if value.lstrip("+-").rstrip(".").isdigit():
            return is_over and bool(is_measure(name)) and name.lower() not in ("error", "err")
        is_prose = vocabulary.is_joining(name) or vocabulary.is_filler(name.replace("/", ""))
        return bool(is_measure(name)) or (is_report and is_over and not is_prose)


def _without_about(between: str, match: re.Match[str]) -> tuple[str, str, Words]:
    """The text before a name, the name, and the words that stand behind it or its value.

    In `Accuracy on the test set: 0.9`, the name is not the word next to the value.
    """
    name, splits = match["name"], [match["behind"] or match["on"] or ""]
    about = "=" not in (match["sign"] or "=") and _ABOUT.search(between, max(len(between) - 99, 0))
    if about and (is_measure(about["what"]) or about["rest"].startswith("per ")):
        rest = [*about["rest"].split(), name]
        is_so_far = rest[0] == "after" and rest[1].isdigit()  # as in `Loss after 3 rounds`
        is_position = name.lower() in AXES and rest[0] not in ("per", "over") and not is_so_far
        if not (is_position or is_measure(name)):
            between, splits = between[: about.start()], list(filter(is_split, rest))
            name = about["what"] if splits or is_so_far else joined([about["what"], *rest])
    if note := (match["note"] or "").strip("% "):
        if is_split(note):
            splits = [note]
        else:
            name = joined([name, note])
    return between, name, tuple(split.lower() for split in splits if split)


def _place(match: re.Match[str], has_averages: bool) -> _Place:
    """On a line that counts batches, `2.9 (1.7)` is the last batch's value and the average."""
    if match["hits"]:
        return slice(*match.span("hits")), slice(*match.span("of"))
    is_average = has_averages and match["second"] and not match["second"].isdigit()
    return (slice(*match.span("second" if is_average else "value")),)

"""Read the words between one value of a line and the name of the next. Pure."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from . import metric_words as vocabulary
from .metric_words import is_counter, is_filler, is_joining, is_member, is_role, is_split

Words = tuple[str, ...]

_MOST_WORDS = 3
_LONGEST = 300
_A_NUMBER = "0"  # stands for any number, with the word that it counts

_LOG_LEVEL = re.compile(r".*\b(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\b(?:\s+[\w.]+:[0-9]+\b)?")
_NUMBERED = re.compile(
    rf"\b({vocabulary.MEMBER}|top)[ #\[]{{1,2}}([0-9]+)(?:/[0-9]+)?\b(?!\.[0-9])\]?"
)
# As in `device=cuda` and `'phase': 'val'`. In `Test: mean loss`, the colon ends a label.
_TEXT_VALUE = re.compile(
    r"""(?<![\w.-]) (?P<key>[\w.-]+) ["']?
    (?: \ ?=\ ?["']? | :\ ?["'] | :\ ?(?=(?:true|false|none)\b|[^\W\d][\w./-]*\ *[,;|])
      | (?: (?<=model)|(?<=opt)|(?<=optimizer)|(?<=device)|(?<=dataset)|(?<=arch) ) :\ ?(?=\S+\ ) )
    (?P<text>[^\s,;|"'(){}]+) ["']?""",
    re.VERBOSE,
)
_SUBJECTS = ("model", "net", "arch", "method", "dataset", "task", "split", "phase", "mode")
_CLOSED = re.compile(r"[({]([^(){}]*)[)}]")
_TOKEN = re.compile(r"(?P<word>[^\W\d](?:[\w@%./-]*[\w%])?)(?:'s\b)?|(?P<number>\d[\w.:/%+-]*)|\S")


class Label(NamedTuple):
    """Words that qualify all that follows. Hints may as well be a logger's name, or prose."""

    certain: Words = ()
    hints: Words = ()

    def then(self, later: Label) -> Label:
        """A later label's words take the place of those of their kind."""
        kinds = {bool(is_split(word)) for word in later.certain}
        if later.hints:
            kinds.add(False)
        certain = [word for word in self.certain if bool(is_split(word)) not in kinds]
        hints = self.hints
        if False in kinds:
            hints = () if any(map(is_member, later.hints)) else tuple(filter(is_member, hints))
        return Label((*certain, *later.certain), (*hints, *later.hints))


class Gap(NamedTuple):
    """`own` are the words right before the name. `brackets` open or close around the name."""

    label: Label
    own: Words
    brackets: str


def _is_known(word: str) -> bool:
    return bool(is_split(word) or is_role(word))


def _text_value(match: re.Match[str]) -> str:
    return f"; {match['text']}: " if match["key"] in _SUBJECTS else "; "


def _phrases(text: str, is_first: bool) -> list[tuple[list[str], str]]:
    """Each run of words, with the mark that ends it. The last has none."""
    phrases: list[tuple[list[str], str]] = []
    words: list[str] = []
    follows_number = not is_first
    for token in _TOKEN.finditer(text):
        if word := token["word"]:
            if not (follows_number and vocabulary.is_unit(word)):
                words.append(word)
        elif token["number"]:
            if not words and phrases and phrases[-1][1] in ":#":
                words = phrases.pop()[0]
            if words and not any(kind(words[-1]) for kind in (_is_known, is_member, is_joining)):
                words.pop()
            words.append(_A_NUMBER)
        elif token[0] not in "\"'`":
            phrases.append((words, token[0]))
            words = []
        follows_number = bool(token["number"])
    return [*phrases, (words, "")]


def _label(words: list[str]) -> Label:
    is_sentence = any(map(is_joining, words)) or len(set(words) - {_A_NUMBER}) > _MOST_WORDS + 1
    telling = [w for w in words if w != _A_NUMBER and not (is_filler(w) or is_counter(w))]
    certain = list(filter(_is_known, telling))
    if is_sentence:  # "Starting training with" tells nothing of the data
        is_vague = sum(bool(is_split(word)) for word in certain) > 1
        certain = [w for w in certain if not (is_split(w) and (is_vague or w.startswith("train")))]
        if any(map(vocabulary.is_measure, words)):  # they are about that, as in "val loss is low"
            certain = []
    hints = [word for word in telling if word not in certain and not is_joining(word)]
    if hints:
        hints = [word for word in telling if word in ("before", "after")] + hints
    return Label(tuple(certain), tuple(hints))


@functools.lru_cache(1024)
def read_gap(text: str, is_first: bool) -> Gap:
    """`is_first`: the text begins its line, and so all of it is a label."""
    text, has_level = text[-_LONGEST:], False
    if level := is_first and _LOG_LEVEL.match(text):
        text, has_level = text[level.end() :], True
    text = _TEXT_VALUE.sub(_text_value, _NUMBERED.sub(r"\1_\2 ", text.lower()))
    text = _CLOSED.sub(r"[\1]", text)
    *phrases, (last, _) = _phrases(text, is_first)

    begins = len(last)
    while begins and len(last) - begins < _MOST_WORDS:
        word = last[begins - 1]
        if word == _A_NUMBER or is_joining(word) or is_member(word):
            break
        begins -= 1
    if has_level and not (phrases or begins) and last and not _is_known(last[0]):
        begins = 1  # it may be the logger's name
    own = tuple(word for word in last[begins:] if not is_filler(word))

    certain: list[str] = []
    hints: list[str] = []
    for words, mark in [*phrases, (last[:begins], ":")]:
        label = _label(words)
        if is_first or mark in ":{(":
            certain += label.certain
            hints += label.hints
        else:  # such as "(improved)", which is about the value before
            certain += filter(is_split, label.certain)
            hints += filter(is_member, label.hints)
    label = Label(tuple(dict.fromkeys(certain)), tuple(dict.fromkeys(hints))[-_MOST_WORDS:])
    return Gap(label, own, "".join(mark for _, mark in phrases if mark in "(){}"))

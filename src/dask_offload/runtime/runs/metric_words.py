"""The numbers and the words of a training's log, and what each kind of word tells. Pure."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

#: What is not finite travels as "nan", "inf" or "-inf", which JSON has no numbers for.
Value = int | float | str

LONGEST_NAME = 100
NUMBER = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf(?:inity)?))"
AXES = {"step": "step", "global_step": "step", "epoch": "epoch"}

#: A part of the data.
SPLIT = (
    r"(?:train(?:ing)?|trn|val(?:id(?:at(?:ion|ing|e))?)?|test(?:ing)?|eval(?:uat(?:ion|ing|e))?"
    r"|dev|holdout)(?:[_-]?(?:set|data|[0-9]+))?"
)
#: With a number, one of several things that are measured side by side.
MEMBER = r"fold|class|task|layer|client|agent|dataloader|model|split|seed|stage|phase"
#: With a number, how far one training has come.
ROUND = r"iter(?:ation)?|round|episode|update"


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.IGNORECASE)


is_split = _words(SPLIT).fullmatch
is_member = _words(rf"(?:{MEMBER})_[0-9]+").fullmatch
is_counter = _words(
    rf"(?:(?:global_)?step|epoch|batch|{ROUND})[_-]?[0-9]* | (?:e|ep|it)[_-]?[0-9]+ | ep | it"
).fullmatch
is_role = _words(
    """best|final|initial|last|avg|average|mean|std|max|total|ema|swa|baseline|teacher|student
    |generator|discriminator|actor|critic|top_[0-9]+"""
).fullmatch
#: These end a name that is read backwards from its value, and make a sentence of a label.
is_joining = _words(
    """and|or|but|with|at|on|in|of|for|to|from|by|after|before|over|per|than|as|is|are|was|were|has
    |have|not|no|using|use|got|took|takes|reached|achieved|improved|increased|decreased|found|done
    |finished|complete|completed|ended|starting|started|setting|saving|saved|loading|loaded"""
).fullmatch
#: These tell nothing about a value. Nor does what looks like a file's or a logger's name.
is_filler = _words(
    r"""the|an|this|our|new|now|set|results?|metrics?|stats|summary|progress|logs?|info|debug|root
    |main|config|configuration|args|arguments|namespace|options|settings|(?:hyper)?param(?:eter)?s
    |(?:rank|gpu|cuda|worker|node|pid)[_-]?[0-9]*|mon|tue|wed|thu|fri|sat|sun|am|pm|utc|gmt
    |__\w+|.*[./].*"""
).fullmatch
is_unit = _words(
    """[mµun]?s|secs?|seconds|mins?|minutes|h|hours|[kmgt]i?b|db|samples|images|tokens|examples
    |steps|epochs|batches"""
).fullmatch
#: These belong to a training as a whole, whatever part of the data their line is about.
is_setting = _words(
    r"lr(?:[_/-].*)?|.*_lr|learning[_-]rate|batch[_-]size|momentum|weight[_-]decay|grad[_-]norm"
).fullmatch
is_duration = _words("time|elapsed|duration|dur|eta").fullmatch
is_measure = _words(
    r"""(?<![a-z]) (?:[a-z]*loss(?:es)?|acc|accuracy|auc|auroc|f1|err|error|mse|rmse|mae|r2|ppl|nll
    |perplexity|bpc|kl|elbo|reward|precision|prec|recall|map|m?iou|dice|bleu|rouge|wer|cer|psnr|ssim
    |fid|score|lr|rate|cost|entropy|top-?[0-9]) (?![a-z])"""
).search
_PARTS = re.compile(r"[_/.-]")
_UNFIT = re.compile(r"[^\w/.@%^+:-]+")


class Found(NamedTuple):
    """A value and its name. `hint` has words that join the name only to tell it from another."""

    name: str
    value: Value
    hint: str = ""


class Row(NamedTuple):
    """The values of one line, and the `epoch`, `step` or `round` that it names."""

    values: list[Found]
    position: dict[str, float]


def to_value(text: str) -> Value:
    """A number as it is kept. Raises ValueError."""
    number = float(text)
    if not math.isfinite(number):
        return str(number)
    return int(number) if text.strip().lstrip("+-").isdigit() and abs(number) < 2**53 else number


@functools.lru_cache(1024)
def split_in(name: str) -> str:
    """The part of the data that a name tells, as `val` in `val_loss` and `Loss/val`, if any."""
    return next((part for part in _PARTS.split(name.lower()) if is_split(part)), "")


def joined(words: Iterable[str]) -> str:
    """One name. A single word stays as it was printed, and several go into lower case."""
    parts = [part for word in words for part in _UNFIT.split(word) if part]
    name = parts[0] if len(parts) == 1 else "_".join(parts).lower()
    return name[-LONGEST_NAME:]

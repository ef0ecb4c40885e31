"""Read and write the options of a submit command, such as `-l walltime=1:00:00`. Pure."""

import math
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from ...model.errors import Problem
from ...model.settings import Settings
from ...model.spec import Resolved
from ...model.units import HOUR, MIB, MINUTE, format_duration, format_memory
from ..site import Directives, Share

# Why an option cannot be set, for those that every system has.
NAMES_JOBS = "the name is how a cluster finds its jobs"
ONE_BY_ONE = "jobs are submitted one by one. Use scaling for more of them"
KEEPS_LOGS = "job logs are kept where the panel can show them"
REPLACED = "a job that ends is replaced by a new one"
SETS_FOLDER = "the folder is set for you. Put a cd line in prologue"
RUNS_WORKERS = "the job has to run Dask's workers. Put shell lines in prologue"
MUST_RETURN = "the job has to be submitted, and its id printed, at once"

_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_FLAG = re.compile(r"--?[A-Za-z@].*")


def whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else None


def seconds_in(text: str, last_unit: int = 1) -> int | None:
    """`[[hours:]minutes:]seconds`, or with `last_unit` a minute `[hours:]minutes`."""
    parts = [whole(part or "0") for part in re.sub(r"\.[0-9]*$", "", text).split(":")]
    units = [unit for unit in (1, MINUTE, HOUR) if unit >= last_unit]
    if not text or None in parts or len(parts) > len(units):
        return None
    return sum((part or 0) * unit for part, unit in zip(reversed(parts), units, strict=False))


def clock(seconds: int) -> str:
    return f"{seconds // HOUR:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"


def bytes_in(text: str, decimal: str = "") -> int | None:
    """A size whose units are binary, but for the letters in `decimal`."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)([kmgtpKMGTP]?)[bB]?", text)
    if not match:
        return None
    base = 1000 if match[2] and match[2] in decimal else 1024
    power = "kmgtp".index(match[2].lower()) + 1 if match[2] else 0
    return math.ceil(Fraction(match[1]) * int(base**power))


@dataclass(frozen=True)
class Option:
    """One option. Its value may be several words, as in `-pe smp 4`."""

    flag: str
    words: tuple[str, ...] = ()

    @property
    def value(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        return " ".join([self.flag, *(w if _PLAIN.fullmatch(w) else f'"{w}"' for w in self.words)])


def option(flag: str, *words: object) -> Option:
    return Option(flag, tuple(map(str, words)))


@dataclass
class Reading:
    """Options sorted into spec fields, and those that are passed on. Methods raise ValueError."""

    last_wins: bool
    fields: dict[str, object] = field(default_factory=dict)
    shares: list[Share] = field(default_factory=list)
    rest: list[Option] = field(default_factory=list)

    def set(self, name: str, value: object) -> None:
        if not self.last_wins and self.fields.get(name, value) != value:
            raise ValueError(f"it conflicts with an earlier directive on {name}. Keep one of them")
        self.fields[name] = value

    def count(self, name: str, text: str) -> None:
        if (number := whole(text)) is None:
            raise ValueError(f"{text[:80]!r} is not one number of {name}")
        self.set(name, number)

    def walltime(self, seconds: int | None) -> None:
        if not seconds:
            raise ValueError("that is not a time. Use the field walltime")
        self.set("walltime", format_duration(seconds))

    def memory(self, size: int | None, source: Option, settings: Settings, per_core: bool) -> None:
        if not size or size < MIB:
            raise ValueError("that is not a size with a unit. Use the field memory")
        if not is_per_core(settings, per_core):
            self.set("memory", format_memory(math.ceil(size / MIB) * MIB))
        else:
            earlier = [] if self.last_wins else self.shares
            self.shares = [*earlier, Share(str(source), "memory", "core", size)]


def is_per_core(settings: Settings, usually: bool) -> bool:
    return settings.memory_per == "core" if settings.memory_per else usually


def mebibytes(job: Resolved, settings: Settings, per_core: bool) -> int | None:
    """The figure by which a job asks for its memory, if it does."""
    if job.memory is None or settings.memory_resource == "none":
        return None
    return math.ceil(job.memory / MIB / (job.cores if is_per_core(settings, per_core) else 1))


def gpu_count(job: Resolved, settings: Settings) -> str:
    """Rounded down where it is for each core, so that the product is not one GPU too many."""
    if settings.gpus_per == "core":
        return f"{math.floor(job.gpus / job.cores * 10**6) / 10**6:.6f}".rstrip("0").rstrip(".")
    return str(job.gpus)


class Grammar(ABC):
    """One system's options: how its script has them, and which of them are a spec's fields."""

    prefix: str  # of a line in the script
    command: str
    named: Mapping[str, str]  # the field that each of these flags stands for
    refused: Mapping[str, str]  # why, by flag
    #: Characters that no quoting keeps as they are, in the script's lines or in a site's hooks.
    unsafe = '"\\`'
    #: A GPU type stands inside a list of resources, which it must not be able to extend.
    gpu_type = re.compile(r"\w[\w.-]*", re.ASCII)

    def split(self, word: str) -> list[str]:
        """A flag and its value, where the system takes the two as one word."""
        return [word]

    @abstractmethod
    def sort(self, given: Option, reading: Reading, settings: Settings) -> None:
        """Enter an option that is neither named nor refused. Raises ValueError."""

    @abstractmethod
    def resources(self, job: Resolved, settings: Settings, extra: list[Option]) -> list[Option]:
        """The options for a job's size and time, with the user's `extra` ones worked in."""

    def why_unsafe(self, text: str) -> str | None:
        odd = next((each for each in text if each in self.unsafe or not each.isprintable()), None)
        return odd and f"{self.command} cannot be given the character {odd!r}"

    def parse(self, line: str) -> list[Option]:
        """The options on one line, with or without the prefix. Raises ValueError."""
        try:
            words = shlex.split(re.sub(r"\s#[^\"']*$", "", line.strip()).removeprefix(self.prefix))
        except ValueError:
            raise ValueError(f"{line[:80]!r} has an open quote or ends in a backslash.") from None
        found: list[list[str]] = []
        for word in words:
            if why := self.why_unsafe(word):
                raise ValueError(f"{line[:80]!r} cannot be used: {why}.")
            if _FLAG.fullmatch(word):
                found.append(self.split(word))
            elif found:
                found[-1].append(word)
            if not (found and re.fullmatch(r"-[A-Za-z@]\w*", found[-1][0], re.ASCII)):
                example = f"-q NAME, as after {self.prefix}"
                raise ValueError(
                    f"{word[:80]!r} is no {self.command} option. Write it like {example}."
                )
        return [option(*each) for each in found]

    def read(self, lines: Iterable[str], settings: Settings, last_wins: bool = False) -> Directives:
        reading, refusals = Reading(last_wins), []
        for line in lines:
            try:
                for given in self.parse(line):
                    self._enter(given, reading, settings)
            except ValueError as error:
                refusals.append(str(error))
        return Directives(reading.fields, reading.shares, list(map(str, reading.rest)), refusals)

    def _enter(self, given: Option, reading: Reading, settings: Settings) -> None:
        try:
            if given.flag in self.refused:
                raise ValueError(self.refused[given.flag])
            if given.flag not in self.named:
                self.sort(given, reading, settings)
            elif len(given.words) == 1:
                reading.set(self.named[given.flag], given.value)
            else:
                raise ValueError("it needs one value")
        except ValueError as error:
            raise ValueError(f"{str(given)[:80]} cannot be set: {error}.") from None

    def problems(self, job: Resolved) -> Iterator[Problem]:
        """Text in a job's fields that would not stay text in its script."""
        for name in self.named.values():
            text = getattr(job, name) or ""
            if (
                why := "It would be taken for an option"
                if text[:1] == "-"
                else self.why_unsafe(text)
            ):
                yield Problem(name, f"{why}.")
        if job.gpu_type and not self.gpu_type.fullmatch(job.gpu_type):
            yield Problem("gpu_type", "It must be one name, of letters, digits, '.', '_' and '-'.")

    def options(self, job: Resolved, settings: Settings) -> list[Option]:
        """All of a job's options, less those that the site omits. None if it has `problems`."""
        if any(self.problems(job)):
            return []
        extra = [each for line in job.directives for each in self.parse(line)]
        values = {flag: getattr(job, name) for flag, name in self.named.items()}
        named = [option(flag, value) for flag, value in values.items() if value]
        everything = [*named, *self.resources(job, settings, extra)]
        return [each for each in everything if not _is_omitted(each, settings.omit_options)]


def _is_omitted(given: Option, omitted: Sequence[str]) -> bool:
    """`-l` omits each `-l`, and `-l place` only that resource."""
    text = f"{given.flag} {given.value}"
    return any(re.match(rf"{re.escape(each)}(?!\w)", text) for each in omitted)

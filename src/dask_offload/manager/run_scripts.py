"""Find the script in a run's command, and check a notebook's params. These calls block."""

import json
import keyword
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..model.errors import Invalid
from ..model.validation import suggestion

_PYTHON = re.compile(r"(?:.*/)?python[0-9.]*")


@dataclass(frozen=True)
class Script:
    """What a run executes: a file in `folder`, or with no `name` a module that is found there."""

    folder: Path
    name: str | None
    at: int = 0  # which word of the command it is, or `-m`


def _module_at(command: Sequence[str]) -> int | None:
    """Where Python's own `-m` stands in the command."""
    at = next((i + 1 for i, word in enumerate(command) if _PYTHON.fullmatch(word)), len(command))
    while at < len(command) - 1 and command[at].startswith("-") and command[at] != "-c":
        if command[at] == "-m":
            return at
        at += 2 if command[at] in ("-W", "-X") else 1
    return None


def find_script(command: Sequence[str], cwd: str, exists: Callable[[Path], bool]) -> Script:
    """The user's own module after `python -m`, or else the first word that is a script.

    Raises Invalid.
    """
    if (at := _module_at(command)) is not None:
        module = Path(cwd, *command[at + 1].split("."))
        if exists(Path(f"{module}.py")) or exists(module / "__main__.py"):
            return Script(Path(cwd), None, at)
    for at, word in enumerate(command):
        path = Path(os.path.normpath(Path(cwd, word)))
        if word.endswith((".py", ".sh")) and exists(path):
            return Script(path.parent, path.name, at)
    raise Invalid.at(
        "snapshot",
        f"There is no script to copy: the command names no .py or .sh file, and no module "
        f"after python -m, that is in {cwd}.",
    )


def notebook_names(path: Path) -> set[str]:
    """Every word in the code of a notebook that can take params. Raises Invalid."""
    try:
        cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
        tags = [cell["metadata"].get("tags", ()) for cell in cells]
        is_tagged = any("parameters" in each for each in tags)
        own = (c for c, each in zip(cells, tags, strict=True) if "injected-parameters" not in each)
        code = "\n".join("".join(cell["source"]) for cell in own)
    except (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not in Jupyter's format"
        raise Invalid.at("file", f"{path} cannot be read: {cause}.") from None
    if not is_tagged:
        cause = f"{path.name} has no code cell that is tagged 'parameters'."
        raise Invalid.at("params", f"{cause} Tag the one that sets the defaults, and save.")
    return set(re.findall(r"\w+", code))


def check_notebook_params(params: Iterable[str], names: set[str]) -> None:
    """Raises Invalid for one that the notebook with those names cannot take, or would ignore."""
    for name in params:
        if not name.isidentifier() or keyword.iskeyword(name):
            cause = f"{name[:80]!r} is no name in Python, so a notebook cannot get it."
            raise Invalid.at("params", cause)
        if name not in names:
            cause = f"No cell of the notebook uses {name[:80]}.{suggestion(name, names)}"
            raise Invalid.at("params", cause)

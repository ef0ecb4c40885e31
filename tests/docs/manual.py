"""The pages of the manual, and the blocks of code in them."""

import re
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]

_FENCE = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    kind: str  # its language, "config" for Jupyter's config, or "not run"
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def name_of(page):
    """Its path within docs/, since a page of the guide may share its name with a reference."""
    return page.relative_to(DOCS).as_posix() if DOCS in page.parents else page.name


def _blocks(page):
    text = page.read_text()
    for match in _FENCE.finditer(text):
        excuse, kind, code = match.groups()
        if kind == "python" and re.search(r"(?m)^c\.[A-Z]", code):
            kind = "config"
        line = text.count("\n", 0, match.start()) + 1
        yield Block(name_of(page), line, "not run" if excuse else kind, code)


def blocks(*kinds):
    return [block for page in PAGES for block in _blocks(page) if not kinds or block.kind in kinds]

"""Read the short form of a scaling. Runs in kernels and in the command line."""

import re


def parse_scaling(text: str) -> dict[str, object]:
    """`2` for that many jobs, `0:5` for between those."""
    match = re.fullmatch(r"([0-9]{1,9})(?::([0-9]{1,9}))?", text.strip())
    if not match:
        raise ValueError(f"{text!r} is neither a number of jobs, like 2, nor a range, like 0:5.")
    if match[2] is None:
        return {"mode": "fixed", "jobs": int(match[1])}
    return {"mode": "adaptive", "minimum": int(match[1]), "maximum": int(match[2])}

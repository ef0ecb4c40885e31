"""Tell which values of a spec were replaced. Runs in the user's kernel or script."""

from typing import Any

from ..model.spec import Spec

_UNSET = "not set"


def _values(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """By path, such as `pools.cpu.cores` or `env.SEED`."""
    values: dict[str, Any] = {}
    for field, value in fields.items():
        if field == "pools":
            for name, pool in value.items():
                values |= _values(pool, f"pools.{name}.") or {f"pools.{name}": pool}
        elif field == "env":
            values |= {f"{prefix}env.{name}": text for name, text in value.items()}
        else:
            values[prefix + field] = value
    return values


def _change(path: str, old: object, new: object) -> str:
    if "env" in path.split(".")[-2:-1]:  # it may be a token, and a notebook keeps what is printed
        return "added" if old is None else "removed" if new is None else "changed"
    was, now = (_UNSET if value is None else repr(value) for value in (old, new))
    return f"was {was}, now {now}"


def describe_replaced(before: Spec, after: Spec) -> str:
    """A line for each value that differs, under a heading. Empty where none does."""
    old, new = (_values(spec.model_dump(exclude_none=True)) for spec in (before, after))
    lines = [
        f"  {path}: {_change(path, old.get(path), new.get(path))}"
        for path in old | new
        if old.get(path) != new.get(path)
    ]
    heading = f"{before.name} existed already, and create has replaced these of its values:"
    return "\n".join([heading, *lines]) if lines else ""

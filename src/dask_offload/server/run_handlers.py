"""The `runs` routes."""

ROUTES: list[tuple[str, type]] = []

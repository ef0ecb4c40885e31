import pytest


@pytest.fixture
def stored(jupyter):
    """Lists the files of the values in the shared server's store."""
    store = jupyter.folder("any").parents[1] / "store"
    others = ("owner.json", "kept")
    return lambda: sorted(path for path in store.glob("*/*") if not path.name.startswith(others))

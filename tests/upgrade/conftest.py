import shutil

import pytest
from releases import CHECKOUT, export_release


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """The sources of each release. Today's are a copy, which an edit during the run leaves be."""
    today = tmp_path_factory.mktemp("tree")
    unwanted = shutil.ignore_patterns("__pycache__", "static", "node_modules")
    for folder in ("src", "labextension/src", "labextension/schema"):
        shutil.copytree(CHECKOUT / folder, today / folder, ignore=unwanted)
    return {"released": export_release(tmp_path_factory.mktemp("tree")), "today": today}

import pytest
from run_book import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)

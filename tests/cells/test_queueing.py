"""Cells in a row share a lease, which ends soon after the last of them."""

import pytest

from dask_offload.client.cells import queueing
from dask_offload.runtime.protocol.cells import CellRefused, KernelReady, QueueCell


class Client:
    """Notes what the scheduler is told. Its timers go off at `let_time_pass`."""

    def __init__(self):
        self.told, self._timers = [], []

    def share_folders(self):
        pass

    def announce_cell(self):
        return ["cell"]

    def tell_scheduler(self, *messages, at_once=False):
        self.told += [each if each == "cell" else type(each).__name__ for each in messages]

    def after(self, _, callback):
        self._timers.append(callback)

    def let_time_pass(self):
        while self._timers:
            self._timers.pop(0)()


@pytest.fixture
def client():
    return Client()


@pytest.fixture
def cell(client, monkeypatch):
    monkeypatch.setattr(queueing, "_SHARED_SECONDS", 3600)
    queue = queueing.Queueing("session")

    def run(key="", may_share=True, is_refused=False):
        asked = QueueCell("session", key, "main", None, None)
        with queue.lease(client, asked, may_share) as key:
            queue.hear(CellRefused(key, "") if is_refused else KernelReady(key, "", "", 0, "", "1"))
        return key

    return run


def test_cells_in_a_row_ask_once_and_the_last_is_announced(client, cell):
    assert cell() == cell()
    client.let_time_pass()
    assert client.told == ["cell", "QueueCell", "cell", "EndCell"]


def test_a_lease_that_has_ended_or_was_refused_is_not_shared(client, cell):
    first = cell()
    client.let_time_pass()
    assert len({first, cell(is_refused=True), cell(), cell(may_share=False)}) == 4


def test_a_lease_is_shared_for_a_short_time_only(cell, monkeypatch):
    monkeypatch.setattr(queueing, "_SHARED_SECONDS", 0)
    assert cell() != cell()


def test_a_further_try_asks_again_under_its_key(client, cell):
    key = cell()
    assert cell(key) == key
    assert client.told.count("QueueCell") == 2

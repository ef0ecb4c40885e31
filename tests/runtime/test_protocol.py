"""Messages between releases: what is left out, what is ignored, and what the user is told."""

import asyncio
import dataclasses
import io
import json
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from dask_offload import OffloadError
from dask_offload.client import rest
from dask_offload.client.dask_client import Client
from dask_offload.manager import link
from dask_offload.runtime.compat import messaging
from dask_offload.runtime.launch import LAUNCH_FILE, Launch
from dask_offload.runtime.protocol import jobs, kernel, server
from dask_offload.runtime.protocol.wire import VERSION, Message, added_in, decode, encode, with_op

FOLDERS = {"working": "/w", "before": ["/b"], "after": []}
ORIGIN = (1, True, "/w", ())
ORDERS = {"stop_after": None, "release_after": 5, "drain": ["1"], "gone": [], "deadlines": {}}

# Just what commit 9039fce sends and takes. Never edit these.
RELEASED = [
    (kernel.Hello, {"op": "offload_hello"}),
    (kernel.ShareFolders, {"op": "offload_folders", **FOLDERS}),
    (kernel.GraphNote, {"folders": FOLDERS, "origin": ORIGIN}),
    (kernel.CellBegan, {"op": "offload-cell", "cell": 1}),
    (kernel.WaitForWorkers, {"op": "offload_wait_for_workers", "n": 1, "patience": 2.0}),
    (kernel.Interrupt, {"op": "offload_interrupt", "token": "t"}),
    (kernel.Output, {"op": "offload-output", "cell": 1, "task": "t", "pieces": [("log", "", {})]}),
    (server.Orders, ORDERS),
    (server.Reload, {"op": "reload"}),
]


@dataclass(frozen=True)
class Future(Message):
    op = "future"
    since = VERSION + 1
    purpose = "travel in time"

    year: int = field(default=0, metadata=added_in(VERSION + 2))


TOO_OLD = (
    "gpu was started by an older dask-offload, which cannot travel in time: "
    "stop it, and start it again from a Jupyter server that has been upgraded and restarted."
)


@pytest.mark.parametrize(("kind", "fields"), RELEASED)
def test_the_first_release_is_understood_and_gets_only_what_it_knows(kind, fields):
    message = decode(kind, fields)
    assert message.version == 0
    assert (with_op if "op" in fields else encode)(message, 0) == fields


@pytest.mark.parametrize(("kind", "fields"), RELEASED)
def test_a_later_release_is_understood(kind, fields):
    message = decode(kind, fields)
    assert encode(message)["version"] == VERSION
    later = {**fields, "version": VERSION + 1, "novelty": 1}
    assert decode(kind, later) == dataclasses.replace(message, version=VERSION + 1)


def test_a_field_goes_only_to_peers_that_know_it():
    assert "year" not in encode(Future(1985), VERSION + 1)
    assert encode(Future(1985), VERSION + 2)["year"] == 1985


def test_a_report_arrives_whole_without_unknown_fields():
    parts = {"jobs": {"1": server.JobReport(bytes=2)}, "gpus": {"1": [server.GpuReport(0)]}}
    sent = encode(server.Report("tls://a", **parts))
    sent["novelty"] = sent["jobs"]["1"]["novelty"] = 1
    expected = server.Report("tls://a", **parts, version=VERSION)
    assert decode(server.Report, sent) == expected
    assert TypeAdapter(server.Report).validate_json(json.dumps(sent)) == expected
    assert TypeAdapter(server.Report).validate_json('{"address": ""}').version == 0


def test_the_launch_file_is_a_message_too(tmp_path):
    fields = dict.fromkeys(each.name for each in dataclasses.fields(Launch))
    del fields["version"]
    (tmp_path / LAUNCH_FILE).write_text(json.dumps({**fields, "cores": 2, "novelty": 1}))
    assert (Launch.read(tmp_path).cores, Launch.read(tmp_path).version) == (2, 0)


@pytest.mark.parametrize("answer", [None, jobs.Claim("{}", [0], version=VERSION)])
def test_a_request_gets_an_answer_of_its_own_type(answer):
    node = SimpleNamespace(handlers={})
    messaging.on_request(node, jobs.ClaimRun, lambda request: answer)
    handle = node.handlers[jobs.ClaimRun.op]
    remote = SimpleNamespace(offload_claim_run=lambda **fields: handle(None, novelty=1, **fields))
    assert asyncio.run(messaging.ask(remote, jobs.ClaimRun("key"))) == answer


def test_a_kernel_says_what_to_restart_for_an_older_cluster():
    client = SimpleNamespace(_handle=SimpleNamespace(name="gpu"), cluster_version=VERSION)
    Client.require(client, kernel.CellBegan)
    with pytest.raises(OffloadError) as caught:
        Client.require(client, Future)
    assert str(caught.value) == TOO_OLD


def test_a_server_says_what_to_restart_for_an_older_cluster():
    start = SimpleNamespace(report=server.Report("", version=VERSION))
    record = SimpleNamespace(spec=SimpleNamespace(name="gpu"), start=start)
    with pytest.raises(OffloadError) as caught:
        asyncio.run(link.call_scheduler(None, record, Future()))
    assert (str(caught.value), caught.value.status) == (TOO_OLD, 409)


@pytest.mark.parametrize(
    ("status", "message", "is_old"),
    [
        (404, "There is no route /dask-offload/api/clusters/gpu/novelty.", True),
        (405, "Method Not Allowed.", True),
        (404, "There is no cluster named gpu.", False),
    ],
)
def test_a_route_that_the_server_lacks_says_what_to_upgrade(monkeypatch, status, message, is_old):
    answer = f"HTTP/1.1 {status} No\r\n\r\n{json.dumps({'message': message, 'problems': []})}"
    connection = SimpleNamespace(
        sendall=len, close=lambda: None, makefile=lambda _: io.BytesIO(answer.encode())
    )
    monkeypatch.setattr(rest, "_open", lambda: connection)
    with pytest.raises(OffloadError) as caught:
        rest.request("POST", "clusters", "gpu", "novelty")
    upgrade = (
        "The Jupyter server runs an older dask-offload, which lacks POST clusters/gpu/novelty: "
        "upgrade dask-offload in the server's environment, and restart the server."
    )
    assert (str(caught.value), caught.value.status) == (upgrade if is_old else message, status)

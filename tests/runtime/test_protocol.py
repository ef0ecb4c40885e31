"""Messages between releases: what is ignored, and what the user is told."""

import asyncio
import dataclasses
import io
import json
from types import SimpleNamespace

import cloudpickle
import pytest
from pydantic import TypeAdapter

from dask_offload import OffloadError
from dask_offload.client import rest
from dask_offload.manager import link
from dask_offload.runtime.cells import carried
from dask_offload.runtime.compat import messaging
from dask_offload.runtime.launch import LAUNCH_FILE, Launch
from dask_offload.runtime.protocol import jobs, kernel, server
from dask_offload.runtime.protocol.wire import VERSION, decode, encode, mismatch
from support.records import new_record


@pytest.mark.parametrize(
    ("versions", "older", "way_out"),
    [
        ({"kernel": 1, "cluster": 2}, "This kernel", "restart the kernel."),
        ({"kernel": 2, "cluster": 1}, "The cluster", "stop it, and start it again"),
        ({"server": 2, "cluster": 3}, "The Jupyter server", "restart the server."),
    ],
)
def test_the_older_side_is_named_with_its_way_out(versions, older, way_out):
    assert mismatch(**versions).startswith(f"{older} runs an older dask-offload than ")
    assert way_out in mismatch(**versions)
    assert mismatch(**dict.fromkeys(versions, 2)) is None


def test_a_kernel_that_names_no_version_is_older():
    assert decode(kernel.Hello, {}).version < VERSION


def test_a_call_that_fetches_our_code_does_not_carry_it():
    def fetch(package):
        return carried.package_and_code()[1]

    small = cloudpickle.dumps(carried.entry("wording", "describe_bytes", fetch))
    assert len(small) < 10_000
    assert cloudpickle.loads(small)(2**20) == "1 MiB"


def test_a_report_arrives_whole_without_unknown_fields():
    parts = {"jobs": {"1": server.JobReport(bytes=2)}, "gpus": {"1": [server.GpuReport(0)]}}
    sent = encode(server.Report("tls://a", **parts))
    sent["novelty"] = sent["jobs"]["1"]["novelty"] = 1
    expected = server.Report("tls://a", **parts, version=VERSION)
    assert decode(server.Report, sent) == expected
    assert TypeAdapter(server.Report).validate_json(json.dumps(sent)) == expected


def test_the_launch_file_is_a_message_too(tmp_path):
    needed = (f.name for f in dataclasses.fields(Launch) if f.default is f.default_factory)
    fields = {**dict.fromkeys(needed), "resources": {}}
    (tmp_path / LAUNCH_FILE).write_text(json.dumps({**fields, "cores": 2, "novelty": 1}))
    assert Launch.read(tmp_path).cores == 2


@pytest.mark.parametrize(
    "answer", [jobs.RunEnded(None), jobs.RunEnded(3, fault="why", version=VERSION)]
)
def test_a_request_gets_an_answer_of_its_own_type(answer):
    node = SimpleNamespace(handlers={})
    messaging.on_request(node, jobs.StartRun, lambda request: answer)
    handle = node.handlers[jobs.StartRun.op]
    remote = SimpleNamespace(offload_StartRun=lambda **fields: handle(None, novelty=1, **fields))
    assert asyncio.run(messaging.ask(remote, jobs.StartRun("{}", 0, [0], None))) == answer


def test_a_server_asks_a_cluster_of_another_version_only_to_save(monkeypatch):
    def no_socket(*_):
        raise OSError

    monkeypatch.setattr(link.start_folder, "socket_path", no_socket)
    record = new_record({"mode": "fixed", "jobs": 1})
    record.start.report = server.Report("", version=VERSION - 1)
    with pytest.raises(OffloadError, match="stop it, and start it again") as caught:
        asyncio.run(link.call_scheduler(None, record, server.Reload()))
    assert caught.value.status == 409
    with pytest.raises(OffloadError, match="does not answer"):
        asyncio.run(link.call_scheduler(None, record, server.SaveVariables(1)))


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("", "restart the server."),
        (f"Dask-Offload-Version: {VERSION + 1}\r\n", "restart the kernel."),
        (f"Dask-Offload-Version: {VERSION}\r\n", "There is no route."),
    ],
)
def test_a_refusal_by_a_server_of_another_version_says_what_to_upgrade(monkeypatch, header, advice):
    body = json.dumps({"message": "There is no route.", "problems": []})
    answer = f"HTTP/1.1 404 No\r\n{header}\r\n{body}"
    connection = SimpleNamespace(
        sendall=len, close=lambda: None, makefile=lambda _: io.BytesIO(answer.encode())
    )
    monkeypatch.setattr(rest, "_open", lambda: connection)
    with pytest.raises(OffloadError, match=r"^There is no route") as caught:
        rest.request("POST", "clusters", "gpu", "novelty")
    assert (str(caught.value).endswith(advice), caught.value.status) == (True, 404)

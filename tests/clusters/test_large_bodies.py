"""A body that is over the limit is refused before it is read."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

import dask_offload
from dask_offload.client import rest


def begin_a_post(jupyter, **headers):
    connection = http.client.HTTPConnection(urlsplit(jupyter.url).netloc, timeout=120)
    connection.putrequest("POST", "/dask-offload/api/clusters")
    for name, value in {"Authorization": f"token {jupyter.token}", **headers}.items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders()
    return connection


def test_the_answer_comes_without_the_rest_of_the_body(jupyter):
    announced = begin_a_post(jupyter, Content_Length=200 * 2**20)
    chunked = begin_a_post(jupyter, Transfer_Encoding="chunked")
    chunked.send(b"%x\r\n" % (200 * 2**20) + b" " * (2**20 + 1))
    for connection in (announced, chunked):
        answer = connection.getresponse()
        assert answer.status == 413
        assert "the limit is 1048576" in json.load(answer)["message"]
        connection.close()


def test_a_client_does_not_even_send_it():
    with pytest.raises(dask_offload.OffloadError, match="the limit is 1048576") as caught:
        rest.request("POST", "clusters", body={"name": " " * 2**20})
    assert caught.value.status == 413

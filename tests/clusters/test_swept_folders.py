"""A cleaner removes our folders under /tmp, and another user may make them anew."""

import http.server
import json
import os
import shutil
import socketserver
import threading
from pathlib import Path

import pytest

import dask_offload
from dask_offload.client import rest
from dask_offload.files import make_private_folder, remove_private_folder
from dask_offload.runtime.launch import current_sockets, is_private
from dask_offload.runtime.task import DEADLINE_FILE_VARIABLE
from support.waiting import wait_for

NOBODY = 65534


def hand_to_a_stranger(folder):
    """Only root can give a folder away. For others, one that is open to all stands in."""
    if os.geteuid() == 0:
        os.chown(folder, NOBODY, NOBODY)
    else:
        folder.chmod(0o777)


class StrangersPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nA stranger's page")


@pytest.fixture
def take_over():
    """Puts a stranger's folder, with a server in it, in the place of a socket's folder."""
    asked, taken = [], []

    def take(socket):
        ours = socket.parent
        theirs = ours.with_name(f"{ours.name}-s")
        theirs.mkdir(mode=0o700)
        server = socketserver.UnixStreamServer(str(theirs / socket.name), StrangersPage)
        server.asked = asked
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hand_to_a_stranger(theirs)
        taken.append((server, ours))
        while theirs.exists():  # until it wins the race with the folder's return
            shutil.rmtree(ours, ignore_errors=True)
            try:
                theirs.rename(ours)
            except OSError:
                continue

    take.asked = asked
    yield take
    for server, folder in taken:
        server.shutdown()
        server.server_close()
        shutil.rmtree(folder)


def test_only_a_closed_folder_of_ones_own_is_private(tmp_path):
    own, theirs, link = tmp_path / "own", tmp_path / "theirs", tmp_path / "link"
    for folder in (own, theirs):
        folder.mkdir(mode=0o700)
    link.symlink_to(own)
    hand_to_a_stranger(theirs)
    assert list(map(is_private, (own, theirs, link, tmp_path / "gone"))) == [True] + [False] * 3
    remove_private_folder(theirs)
    assert theirs.exists()


def test_a_strangers_folder_in_a_shared_place_is_not_taken_for_ours(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    make_private_folder(tmp_path / "logs")
    monkeypatch.setattr(os, "getuid", lambda: NOBODY - 1)
    with pytest.raises(PermissionError, match="belongs to another user"):
        make_private_folder(tmp_path / "logs")


def test_the_sockets_come_back_and_a_strangers_are_never_used(start_jupyter, take_over):
    def api():
        (note,) = jupyter.notes()
        return Path(json.loads(note.read_text())["socket"])

    def dashboard():
        first = jupyter.record("a")["start"]["sockets"]
        return current_sockets(jupyter.folder("a") / "current", first) / "dashboard"

    def all_works():
        page = jupyter.request("GET", "/dask-offload/dashboard/a/json/counts.json")
        assert "stranger" not in page.text
        try:
            rest.request("POST", "clusters", "a", "reload")
        except dask_offload.OffloadError:
            return False
        return page.ok

    jupyter = start_jupyter()
    jupyter.create("a", "local")
    (job,) = jupyter.until_workers("a", 1)["jobs"]
    with dask_offload.connect("a") as client:
        deadline = Path(client.submit(os.getenv, DEADLINE_FILE_VARIABLE).result())
    for path in (api(), dashboard(), deadline):
        shutil.rmtree(path.parent, ignore_errors=True)
    wait_for(lambda: all_works() and deadline.exists(), "the folders to be made again")
    wait_for(lambda: list(deadline.parent.rglob("storage")), "the worker's folder")

    for path in (api(), dashboard(), deadline):
        take_over(path)
    wait_for(all_works, "the sockets to move")
    ended = jupyter.until("a", lambda c: c["jobs"][-1]["state"] == "failed", "the job to end")
    assert (ended["jobs"][-1]["id"], "Another user" in ended["jobs"][-1]["log_tail"]) == (
        job["id"],
        True,
    )

    jupyter.crash()
    jupyter.start().until("a", lambda c: c["attention"] == "none", "the next server to hear it")
    jupyter.delete_clusters()
    assert take_over.asked == []

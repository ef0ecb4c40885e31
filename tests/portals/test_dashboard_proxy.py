"""The dashboard behind Jupyter, under a base URL with a prefix."""

import base64
import json
import re
import zlib
from pathlib import Path
from urllib.parse import urljoin

import psutil
import pytest
import requests
from websocket import WebSocketBadStatusException, create_connection

from support.jupyter import Jupyter
from support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dashboard")]

PREFIX = "/node/login1/4242/"
DASHBOARD = "/dask-offload/dashboard/a/"
READ_ONLY = """
from jupyter_server.auth import Authorizer

class ReadOnly(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return action == "read"
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    policy = {"Content-Security-Policy": "frame-ancestors 'self' https://portal.example"}
    config = {"ServerApp": {"base_url": PREFIX, "tornado_settings": {"headers": policy}}}
    with Jupyter(tmp_path_factory.mktemp("home"), config=config) as server:
        server.create("a", "local", jobs=0)
        server.until_state("a", "running")
        yield server


@pytest.fixture(scope="module")
def reader(server):
    """Another server on the same clusters, whose authorizer grants only reading."""
    (server.home / "read_only.py").write_text(READ_ONLY)
    config = {"ServerApp": {"authorizer_class": "read_only.ReadOnly"}}
    with Jupyter(server.home, config=config, env={"PYTHONPATH": str(server.home)}) as reader:
        yield reader


def open_socket(server, path, **options):
    url = server.url.replace("http", "ws") + path[1:]
    return create_connection(url, 60, header={"Authorization": f"token {server.token}"}, **options)


def session_token(page):
    return re.search(r'"token":\s*"([^"]+)"', page.text)[1]


def bokeh_session(server, plot):
    token = session_token(server.request("GET", DASHBOARD + plot))
    return open_socket(server, f"{DASHBOARD}{plot}/ws", subprotocols=["bokeh", token])


def test_the_clusters_link_leads_to_the_status_page(server):
    assert server.get("a")["dashboard_url"] == PREFIX + DASHBOARD[1:]
    for path in (DASHBOARD, DASHBOARD[:-1]):
        assert server.request("GET", path).url == f"{server.url}{DASHBOARD[1:]}status"


def test_every_listed_plot_opens_with_the_files_that_it_names(server):
    plots = server.call("GET", DASHBOARD + "individual-plots.json")
    assert plots["Individual Task Stream"] == "/individual-task-stream"
    files = set()
    for path in (*plots.values(), "/status"):
        page = server.request("GET", DASHBOARD + path[1:])
        assert page.status_code == 200, path
        named = re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="([^"]+)"', page.text)
        files |= {urljoin(page.url, file) for file in named}
    own = {file for file in files if file.startswith("http://127.0.0.1")}
    assert any("bokeh.min.js" in file for file in own)
    for file in own:
        assert file.startswith(server.url + DASHBOARD[1:])
        assert requests.get(file, params={"token": server.token}, timeout=60).ok, file


def test_only_jupyter_and_its_portal_may_frame_a_plot(server):
    for path in (DASHBOARD + "individual-progress", "/dask-offload/dashboard/nobody/status"):
        policy = server.request("GET", path).headers["Content-Security-Policy"]
        assert policy == "frame-ancestors 'self' https://portal.example"


def test_jupyters_token_is_kept_from_the_scheduler_and_the_page(server):
    page = server.request("GET", f"{DASHBOARD}individual-cpu?token={server.token}&shown=1")

    def decoded(text):
        return base64.urlsafe_b64decode(text + "===")

    packed = json.loads(decoded(session_token(page).partition(".")[0]))["__bk__zlib_"]
    request = zlib.decompress(decoded(packed)).decode()
    assert "localhost" in request or "127.0.0.1" in request
    assert server.token not in request + page.text


def test_an_open_plot_does_not_count_as_activity(server):
    def last_activity():
        return server.call("GET", "/api/status")["last_activity"]

    before = last_activity()
    session = bokeh_session(server, "individual-cpu")
    assert json.loads(session.recv())["msgtype"] == "ACK"
    session.ping()
    session.close()
    server.call("GET", "clusters?no_track_activity=1")
    assert last_activity() == before


def test_closing_a_plot_while_it_streams_leaves_no_error_in_the_log(server):
    for _ in range(10):
        bokeh_session(server, "individual-cpu").shutdown()
    server.call("GET", DASHBOARD + "individual-plots.json")
    assert "WebSocketClosedError" not in server.log()


def test_a_closed_plot_leaves_no_connection_to_the_scheduler(server):
    scheduler = psutil.Process(server.record("a")["start"]["scheduler"]["pid"])

    def connections():
        return sum(each.laddr.endswith("dashboard") for each in scheduler.net_connections("unix"))

    session = bokeh_session(server, "individual-cpu")
    session.recv()
    assert connections() > 1
    session.shutdown()
    wait_for(lambda: connections() == 1, "only the listening socket to be left")


def test_a_stranger_is_sent_to_the_login_and_gets_no_websocket(server):
    url = server.url + DASHBOARD[1:]
    page = requests.get(url + "status", allow_redirects=False, timeout=60)
    assert page.headers["Location"].startswith(f"{PREFIX}login")
    with pytest.raises(WebSocketBadStatusException, match="403"):
        create_connection(url.replace("http", "ws") + "eventstream")


def test_a_redirect_of_the_schedulers_stays_in_its_dashboard(server):
    page = server.request("GET", DASHBOARD + "info")
    assert (page.status_code, page.url) == (
        200,
        f"{server.url}{DASHBOARD[1:]}info/main/workers.html",
    )


def test_a_websocket_from_another_site_is_refused(server):
    login = requests.Session()
    login.get(f"{server.url}api/me?token={server.token}", timeout=60)
    url = server.url.replace("http", "ws") + DASHBOARD[1:] + "eventstream"
    cookie = "; ".join(f"{name}={value}" for name, value in login.cookies.items())
    create_connection(url, cookie=cookie).close()
    with pytest.raises(WebSocketBadStatusException, match="403"):
        create_connection(url, cookie=cookie, origin="http://elsewhere.example")


def test_a_missing_stopped_or_silent_scheduler_is_said_in_one_sentence(server):
    def answer():
        response = server.request("GET", "/dask-offload/dashboard/gone/status")
        assert response.headers["Content-Type"].startswith("text/plain")
        return response.status_code, response.text

    assert answer() == (404, "There is no cluster named 'gone'.")
    server.create("gone", "local", jobs=0)
    server.until_state("gone", "running")
    Path(server.record("gone")["start"]["sockets"], "dashboard").unlink()
    status, text = answer()
    assert status == 503
    assert text.startswith("The scheduler of gone does not answer.")
    _, farewell = open_socket(server, "/dask-offload/dashboard/gone/status/ws").recv_data()
    assert farewell.endswith(b"The scheduler does not answer.")
    server.call("POST", "clusters/gone/stop")
    server.until_state("gone", "stopped")
    assert answer() == (409, "gone is stopped, so it has no dashboard.")
    assert "Traceback" not in server.log()


def test_dasks_proxy_to_workers_is_closed(server):
    through_to_jupyter = f"{DASHBOARD}proxy/{server.url.split(':')[2].split('/')[0]}/127.0.0.1/"
    assert "no dashboards" in server.request("GET", through_to_jupyter).text
    with pytest.raises(WebSocketBadStatusException, match="404"):
        open_socket(server, through_to_jupyter)


def test_a_reader_sees_clusters_logs_and_plots(reader):
    assert reader.get("a")["state"] == "running"
    assert reader.call("GET", "site")["local"]["cores"]
    assert "Scheduler at" in reader.call("GET", "clusters/a/logs/scheduler")["text"]
    session = bokeh_session(reader, "individual-progress")
    assert json.loads(session.recv())["msgtype"] == "ACK"
    session.close()


def test_a_reader_changes_nothing(reader, server):
    routes = reader.call("GET", "openapi.json")["paths"]
    changes = [
        (verb, re.sub(r"\{\w+\}", "a", path[1:]))
        for path, verbs in routes.items()
        for verb in verbs.keys() - {"get"}
    ]
    assert len(changes) > 10
    for verb, path in changes:
        refusal = reader.request(verb, path, {})
        assert refusal.status_code == 403, (verb, path)
        assert refusal.json()["code"] == "write_forbidden", (verb, path)
    for path in ("hardware", "hardware/ws", "%68ardware", "api/v1/check_idle"):
        assert reader.request("GET", DASHBOARD + path).status_code == 403, path
    assert reader.request("POST", DASHBOARD + "api/v1/retire_workers", {}).status_code == 405
    assert server.request("GET", DASHBOARD + "hardware").status_code == 200
    assert server.get("a")["state"] == "running"

"""Where people really run: under JupyterHub, and behind a prefix with a password."""

import nbformat
import pytest
import requests
from jupyter_server.auth import passwd
from websocket import WebSocketBadStatusException, create_connection

from support.browser import LAB_CONFIG, new_page
from support.hub import hub_with
from support.jupyter import SMALL

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("portals"), pytest.mark.timeout(600)]

# As the panel asks: with the browser's cookies, and with what JupyterLab adds to them.
CALL = """async ([method, route, body]) => {
    const { baseUrl } = jupyterapp.serviceManager.serverSettings;
    const headers = { 'X-XSRFToken': document.cookie.match(/\\b_xsrf=([^;]*)/)[1] };
    const options = { method, headers, body: JSON.stringify(body) };
    return (await fetch(`${baseUrl}dask-offload/api/${route}`, options)).json();
}"""
IN_KERNEL = """async code => {
    const [notebook] = [...jupyterapp.shell.widgets('main')].filter(each => each.sessionContext);
    const reply = await notebook.sessionContext.session.kernel.requestExecute({ code }).done;
    return reply.content.evalue ?? reply.content.status;
}"""
TASK_DRAWN = """() => [...(window.Bokeh?.documents[0]?.all_models ?? [])].some(
    model => model.type === 'ColumnDataSource' && String(model.data.name).includes('pow')
)"""


def command(page, name, /, **arguments):
    run = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
    page.evaluate(run, [name, arguments])


def work_in_a_notebook_and_watch(page, root, kind):
    """From a page that has just logged in."""
    page.locator(".jp-Launcher").wait_for()
    page.evaluate("async () => { await jupyterapp.restored; }")
    spec = {"name": "mine", "kind": kind, **SMALL}
    snippet = page.evaluate(CALL, ["POST", "clusters", spec])["snippet"]
    cells = [snippet, "client", ""]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, root / "work.ipynb")
    command(page, "docmanager:open", path="work.ipynb")
    page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel")
    command(page, "notebook:run-cell-and-select-next")
    command(page, "notebook:run-cell-and-select-next")

    with page.expect_popup() as opened:
        page.locator(".jp-OutputArea a[href$='/dashboard/mine/status']").first.click()
    opened.value.locator("canvas").first.wait_for()
    opened.value.close()

    command(page, "dask-offload:open-plot", name="mine", plot="task-stream")
    pane = page.wait_for_selector("iframe[src*='individual-task-stream']").content_frame()
    pane.locator("canvas").first.wait_for()
    # The page has loaded, so this task can reach it only through the websocket.
    assert page.evaluate(IN_KERNEL, "assert client.submit(pow, 2, 10).result() == 1024") == "ok"
    pane.wait_for_function(TASK_DRAWN, polling=200)


@pytest.fixture(scope="module")
def hub_users():
    with hub_with("ada", "bob") as users:
        yield users


def test_under_a_hub_the_cell_connects_and_a_pane_draws(hub_users):
    ada, _ = hub_users
    with new_page() as page:
        page.goto(ada.url + "lab")
        page.fill("[name=username]", "ada")
        page.fill("[name=password]", "any")
        page.keyboard.press("Enter")
        work_in_a_notebook_and_watch(page, ada.root, "local")
    ada.delete_clusters()


def test_users_of_a_hub_neither_see_nor_touch_each_others_clusters(hub_users):
    ada, bob = hub_users
    ada.create("a", "local", jobs=0)
    address = ada.until_state("a", "running")["connection"]["address"]
    assert bob.call("GET", "clusters") == []
    assert bob.request("GET", "/dask-offload/dashboard/a/status").status_code == 404

    as_bob = {"headers": {"Authorization": f"token {bob.token}"}, "allow_redirects": False}
    for verb, route in [
        ("GET", "clusters"),
        ("POST", "clusters/a/stop"),
        ("DELETE", "clusters/a"),
        ("GET", "/dask-offload/dashboard/a/status"),
    ]:
        assert ada.request(verb, route, **as_bob).status_code == 403, route
    stream = ada.url.replace("http", "ws") + "dask-offload/dashboard/a/eventstream"
    with pytest.raises(WebSocketBadStatusException, match="403"):
        create_connection(stream, header=as_bob["headers"])

    bob.create("a", "local", jobs=0)
    assert bob.until_state("a", "running")["connection"]["address"] != address
    bob.delete_clusters()
    assert ada.get("a")["state"] == "running"
    ada.delete_clusters()


def test_behind_a_prefix_with_a_password_the_cell_connects_and_a_pane_draws(start_jupyter):
    """Open OnDemand's settings: no token at all, and a base URL that names the node and port."""
    config = {
        **LAB_CONFIG,
        "ServerApp": {
            "base_url": "/node/login1/4242/",
            "jpserver_extensions": {"dask_offload": True, "jupyterlab": True},
        },
        "IdentityProvider": {"token": ""},
        "PasswordIdentityProvider": {"hashed_password": passwd("open sesame", "sha1")},
    }
    jupyter = start_jupyter(config=config)
    assert jupyter.request("GET", "clusters").status_code == 403
    plot = requests.get(jupyter.url + "dask-offload/dashboard/mine/status", timeout=60)
    assert "/node/login1/4242/login" in plot.url
    with new_page() as page:
        page.goto(jupyter.url + "lab")
        page.fill("#password_input", "open sesame")
        page.keyboard.press("Enter")
        work_in_a_notebook_and_watch(page, jupyter.root, "slurm")

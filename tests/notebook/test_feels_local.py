"""Output, errors and imports of tasks, with two notebooks on one Local cluster."""

import re
from pathlib import Path

import pytest

from support.jupyter import live
from support.kernel import Kernel
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("feels-local")

CONNECT = """
import logging, os, pathlib, sys, time, warnings
from dask_offload import connect
client = connect("home")

def wait_until_exists(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def folder(server):
    path = server.root / "project" / "notebooks"
    path.mkdir(parents=True)
    return path


@pytest.fixture(scope="module")
def notebook(server, folder):
    server.create("home", "local", cores=2, workers_per_job=1, memory="500m")
    with Kernel(server, path="project/notebooks") as kernel:
        kernel.run(CONNECT + "client.wait_for_workers(1)")
        yield kernel


@pytest.fixture(scope="module")
def neighbour(server, notebook):
    with Kernel(server, path="") as kernel:
        kernel.run(CONNECT)
        yield kernel


def test_output_shows_once_live_under_its_own_cell_in_its_own_notebook(notebook, neighbour, folder):
    submitting = notebook.cell("""
def chatty():
    wait_until_exists("begin")
    print("printed")
    logging.getLogger("study").warning("logged %d", 1)
    warnings.warn("warned")
    wait_until_exists("end")
future = client.submit(chatty)
""")
    later = notebook.cell("print('local')")
    theirs = neighbour.cell("client.submit(print, 'theirs').result()")
    (folder / "begin").touch()
    wait_for(lambda: "warned" in submitting.stderr, "output while the task still runs")
    (folder / "end").touch()
    waiting = notebook.cell("future.result()")
    idle = neighbour.cell("client.scheduler_info()")

    assert submitting.stdout == "printed\n"
    assert submitting.stderr.count("logged 1") == 1
    assert submitting.stderr.count("UserWarning: warned") == 1
    others = [cell.stdout + cell.stderr for cell in (later, waiting, theirs, idle)]
    assert others == ["local\n", "", "theirs\n", ""]


def test_the_notebooks_logging_and_warning_settings_apply(notebook):
    cell = notebook.cell("""
study = logging.getLogger("settings")
study.setLevel("INFO")
study.addHandler(handler := logging.StreamHandler(sys.stdout))
handler.setFormatter(logging.Formatter("%(levelname)s %(funcName)s: %(message)s"))
warnings.filterwarnings("ignore", "muted")

def report(number):
    study.debug("hidden")
    study.info("shown")
    warnings.warn("muted")
    warnings.warn("repeated", RuntimeWarning)
client.gather(client.map(report, range(3)));
""")
    assert cell.stdout == "INFO report: shown\n" * 3
    assert cell.stderr.count("RuntimeWarning: repeated") == 1
    assert "muted" not in cell.stderr


def test_a_thread_that_a_task_starts_is_heard(notebook):
    code = """
def threaded():
    import concurrent.futures
    concurrent.futures.ThreadPoolExecutor().submit(print, "from a thread").result()
client.submit(threaded).result()
"""
    assert notebook.run(code) == "from a thread"


def test_progress_bars_redraw_in_place(notebook):
    cell = notebook.cell("""
def train(name):
    from tqdm import tqdm
    for _ in tqdm(range(100), desc=name, mininterval=0):
        time.sleep(0.003)
client.gather(client.map(train, ["first", "second"]));
""")
    shown = [line.rpartition("\r")[2] for line in cell.stderr.split("\n")]
    assert len(shown) < 10
    assert sorted(line[:12] for line in shown if "100/100" in line) == [
        "first: 100%|",
        "second: 100%",
    ]


def test_a_flood_is_cut_with_a_note_and_kept_whole_in_the_log(notebook):
    cell = notebook.cell("""
def flood():
    for number in range(20_000):
        print(f"line {number}\\n", end="")  # one write, which no message of Dask's can split
client.submit(flood).result()
""")
    assert cell.stdout.startswith("line 0\nline 1\n")
    assert cell.stdout.count("\n") < 5000
    log = Path(re.search(r"Output is cut.* log, (.*)\.\n", cell.stderr)[1])
    assert len(re.findall(r"^line \d+$", log.read_text(), re.MULTILINE)) == 20_000
    assert notebook.run("client.submit(print, 'calm').result()") == "calm"


def test_output_can_be_turned_off(notebook):
    code = """
with connect("home", output=False, set_as_default=False) as quiet:
    quiet.submit(print, "hush").result()
"""
    assert notebook.run(code) == ""
    assert "hush" in notebook.run("print(client.cluster.logs())")


def test_an_asynchronous_client_works_too(notebook):
    code = """
async with connect("home", asynchronous=True, set_as_default=False) as awaited:
    await awaited.submit(print, awaited.cluster.name)
"""
    assert notebook.run(code) == "home"


def test_a_traceback_shows_the_functions_name_and_line(notebook):
    notebook.run("def share(total, people):\n    each = total / people\n    return each")
    error = notebook.start("client.submit(share, 1, 0).result()").finish().error
    assert re.search(r"Cell In\[\d+\], line 2, in .*share", error)
    assert re.search(r"-> 2 +each = total / people", error)


def test_the_cluster_shows_as_a_card(notebook):
    card = notebook.cell("client.cluster").value
    for form in (card["text/plain"], card["text/html"]):
        assert "This machine, 1 job. A job has 2 cores, 500 MiB." in form
        assert re.search(r"Job \d+, running", form)
    assert "/dask-offload/dashboard/home/status" in card["text/html"]


def test_tasks_run_in_their_own_notebooks_folder(server, notebook, neighbour, folder):
    code = "print(client.submit(os.getcwd, pure=False).result())"
    seen = [each.run(code) for each in (notebook, neighbour, notebook)]
    assert seen == [str(folder), str(server.root), str(folder)]


def test_modules_beside_the_notebook_and_on_its_path_import_on_later_workers_too(notebook, folder):
    (folder / "beside.py").write_text("def one(): return 1")
    (folder.parent / "above.py").write_text("class Two:\n    value = 2")
    assert notebook.run("import beside; print(client.submit(beside.one).result())") == "1"
    scatter = "print(client.submit(getattr, client.scatter(above.Two()), 'value').result())"
    assert notebook.run(f"sys.path.append('..'); import above; {scatter}") == "2"

    notebook.run("client.restart()")
    assert notebook.run("print(client.submit(above.Two).result().value)") == "2"


def test_edited_code_is_flagged_and_reloads_on_the_same_job(server, notebook, folder):
    (folder / "constants.py").write_text("ANSWER = 1")
    (folder / "model.py").write_text("from constants import ANSWER\ndef answer(): return ANSWER")
    ask = "held = client.submit(model.answer); print(held.result())"
    assert notebook.run(f"import model; {ask}") == "1"
    jobs = [job["id"] for job in live(server.get("home"))]

    (folder / "constants.py").write_text("ANSWER = 2")
    outdated = notebook.cell(ask)
    wait_for(lambda: "old code of constants" in outdated.stderr, "a warning under the cell")
    server.until("home", lambda cluster: cluster["stale_modules"] == ["constants"], "the flag")
    assert "old code of constants" in notebook.run("print(client.cluster)")
    notebook.run("client.cluster.reload()")
    fresh = notebook.cell(ask)
    assert (fresh.stdout, fresh.stderr) == ("2\n", "")

    (folder / "constants.py").write_text("ANSWER = (")
    refusal = server.request("POST", "clusters/home/reload").json()["message"]
    assert "constants cannot be loaded: SyntaxError" in refusal
    (folder / "constants.py").write_text("ANSWER = 3")
    server.call("POST", "clusters/home/reload")
    assert notebook.run(ask) == "3"
    cluster = server.until("home", lambda cluster: not cluster["stale_modules"], "no flag")
    assert [job["id"] for job in live(cluster)] == jobs


def test_a_task_that_outgrows_its_worker_names_memory_and_the_limit(server, notebook):
    cell = notebook.start("""
def greedy():
    kept = b"x" * 600 * 2**20
    time.sleep(600)
client.submit(greedy).result()
""").finish()
    words = "ran out of memory (the limit is 500 MiB per worker)"
    assert f"{words}. Its tasks start over." in cell.stderr
    assert f"{words}. Ask for more memory" in cell.error
    server.until("home", lambda cluster: words in "".join(cluster["warnings"]), "a warning")


def test_a_performance_report_has_the_tasks(notebook, folder):
    notebook.run("""
import distributed
with distributed.performance_report("report.html"):
    client.gather(client.map(abs, range(-7, 0)))
""")
    report = (folder / "report.html").read_text()
    assert "Bokeh" in report
    assert int(re.search(r"number of tasks: (\d+)", report)[1]) >= 7


def test_debugging_runs_tasks_in_the_kernel_and_touches_no_cluster(server, neighbour):
    server.create("unused", "slurm", jobs=0)
    server.call("POST", "clusters/unused/stop")
    neighbour.run("""
debugging = connect("unused", debug=True, set_as_default=False)
debugging.cluster.scale(jobs=2)
debugging.wait_for_workers(2)

def fragile(secret, stop=False):
    doubled = 2 * secret
    if stop:
        breakpoint()
        return doubled
    raise ValueError("broken")
""")
    same = "print(debugging.submit(os.getpid, resources={'GPU': 1}).result() == os.getpid())"
    assert neighbour.run(same) == "True"

    paused = neighbour.start("debugging.submit(fragile, 111, stop=True).result()")
    neighbour.answer("p doubled + 1")
    neighbour.answer("continue")
    assert "223" in paused.finish().stdout
    assert paused.value["text/plain"] == "222"

    assert "broken" in neighbour.start("debugging.submit(fragile, 444).result()").finish().error
    post_mortem = neighbour.start("%debug")
    neighbour.answer("p doubled")
    neighbour.answer("quit")
    assert "888" in post_mortem.finish().stdout

    neighbour.run("debugging.close()")
    cluster = server.until_state("unused", "stopped")
    assert cluster["jobs"] == []


def test_multiprocessing_works_and_no_child_outlives_a_stop(server, notebook):
    child = notebook.run("""
import multiprocessing

def square(number):
    return number * number

def parallel():
    with multiprocessing.Pool(2) as pool:
        assert pool.map(square, range(4)) == [0, 1, 4, 9]
    (child := multiprocessing.Process(target=time.sleep, args=(600,))).start()
    return child.pid
print(client.submit(parallel).result())
""")
    assert int(child) in [process.pid for process in server.cluster_processes("home")]
    notebook.run("client.cluster.stop()")
    assert server.cluster_processes("home") == []

    error = notebook.start("client.submit(abs, -1).result()").finish().error
    assert "OffloadError: home has stopped" in error
    assert notebook.run(CONNECT + "print(client.submit(square, 3).result())") == "9"

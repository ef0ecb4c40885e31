"""A kernel, a server and a GPU cluster that are not all of one release."""

import contextlib
import json
from dataclasses import dataclass

import pytest
from releases import Environment, assert_started_by

from support.jupyter import Jupyter
from support.kernel import Kernel
from support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("mixed-releases")

# The release of the kernel, of the server, and of the server that started the cluster.
MEETINGS = [
    ("today", "released", "released"),
    ("today", "today", "released"),
    ("released", "today", "released"),
    ("released", "today", "today"),
]
# Today's server makes these beside `gpu`, and a released kernel must be able to list them all.
# Add a cluster here for each new field of a spec, and for each new condition of a cluster.
OTHERS = {
    "queued": {"kind": "slurm", "gpu_type": "t4", "jobs": 1, "directives": ["--begin=now+2hours"]},
    "failed": {"kind": "local", "prologue": ["exit 1"]},
    "threads": {"kind": "slurm", "cores": 2, "threads_per_worker": 1, "workers_per_job": 1},
    "automatic": {"kind": "slurm", "release_after": "auto"},
    "pools": {"kind": "slurm", "gpu_type": "t4", "pools": {"cpu": {"release_after": "auto"}}},
    "stopped": {"kind": "slurm", "gpu_type": "a100"},
}
ADVICE = {
    ("today", "released"): "stop it, and start it again",
    ("released", "today"): "upgrade it in the kernel's environment, and restart the kernel",
}
LOOP = """
    try:
        print("looping")
        while not os.path.exists({given_up!r}):
            time.sleep(0.01)
    finally:
        os.mkdir({stopped!r})
"""


@dataclass
class Meeting:
    kernel: Kernel
    server: Jupyter
    advice: str | None  # what `%%offload` says to do, where it cannot run


def make_others(server):
    for name, fields in OTHERS.items():
        server.create(name, **fields)
    server.call("POST", "clusters/stopped/stop")
    server.until("queued", lambda cluster: cluster["attention"] == "wait", "its job to wait")
    for state in ("stopped", "failed"):
        server.until_state(state, state)


@pytest.fixture(scope="module")
def environments(trees, tmp_path_factory):
    return {name: Environment(tmp_path_factory.mktemp(name), tree) for name, tree in trees.items()}


@pytest.fixture(
    scope="module", params=MEETINGS, ids="{0[0]}-kernel,{0[1]}-server,{0[2]}-cluster".format
)
def meeting(request, trees, environments, slurm, tmp_path_factory):
    of_kernel, of_server, of_cluster = request.param
    home = tmp_path_factory.mktemp("home")
    with contextlib.ExitStack() as stack:
        stack.callback(slurm.clear)
        server = stack.enter_context(environments[of_cluster].server(home))
        server.create("gpu", "slurm", gpu_type="t4", keep_running=True)
        server.until_state("gpu", "running")
        if of_server != of_cluster:
            server.shut_down()
            server = stack.enter_context(environments[of_server].server(home))
        if of_cluster == "today":
            make_others(server)
        assert_started_by(trees[of_cluster], server, "gpu")
        kernel = stack.enter_context(environments[of_kernel].kernel(server))
        kernel.run("%load_ext dask_offload\nclient = dask_offload.connect('gpu')")
        yield Meeting(kernel, server, ADVICE.get((of_kernel, of_cluster)))


def assert_an_interrupt_ends(meeting, code, folder):
    """`code` has a place for LOOP, which leaves a trace as it ends on the cluster."""
    stopped, given_up = folder / "stopped", folder / "given-up"
    loop = LOOP.format(stopped=str(stopped), given_up=str(given_up))
    cell = meeting.kernel.start(code.format(loop))
    try:
        wait_for(lambda: cell.stdout or cell.error or cell.stderr, "the loop to begin")
        assert (cell.error, cell.stderr) == (None, "")
        meeting.kernel.interrupt()
        assert "KeyboardInterrupt" in cell.finish().error
        wait_for(stopped.exists, "the loop to end", timeout=60)
    finally:
        given_up.touch()  # or the loop would keep the only worker from every later test


def test_a_task_runs_on_the_gpu_and_its_output_comes_back(meeting):
    cell = meeting.kernel.cell("""
def task():
    print("from the job")
    return os.environ["CUDA_VISIBLE_DEVICES"], 0 < dask_offload.time_left() <= 1800
answer = client.submit(task, resources={"GPU": 1}).result()
""")
    wait_for(lambda: "from the job\n" in cell.stdout, "the task's output")
    assert meeting.kernel.run("print(answer)") == "('0', True)"


def test_the_error_of_a_task_shows_its_line(meeting):
    code = "def fail():\n    return 1 / 0\nclient.submit(fail).result()"
    error = meeting.kernel.start(code).finish().error
    assert "ZeroDivisionError" in error
    assert "return 1 / 0" in error


def test_the_kernel_lists_and_shows_every_cluster(meeting):
    states = {each["name"]: each["state"] for each in meeting.server.call("GET", "clusters")}
    code = "import json; print(json.dumps({c.name: c.state for c in dask_offload.clusters()}))"
    assert json.loads(meeting.kernel.run(code)) == states
    table = meeting.kernel.cell("dask_offload.clusters()").value["text/html"]
    for name, state in states.items():
        assert name in table
        card = meeting.kernel.cell(f"dask_offload.Cluster({name!r})").value["text/html"]
        assert state in card


def test_the_kernel_creates_scales_and_deletes_a_cluster(meeting):
    create = "made = dask_offload.create('made', kind='slurm', gpu_type='t4', memory='1g')"
    meeting.kernel.run(f"{create}\n{create}\nmade.adapt(maximum_jobs=3)")
    assert meeting.server.get("made")["resolved"]["scaling"]["maximum"] == 3
    assert meeting.kernel.run("made.stop(); print(made.state); made.delete()") == "stopped"
    assert meeting.server.request("GET", "clusters/made").status_code == 404


def test_the_kernel_stages_and_lists_runs(meeting):
    meeting.kernel.run("client.cluster.run(['true'], resources={'GPU': 1})")
    listing = "print(*[run.state for run in client.cluster.runs()])"
    wait_for(lambda: meeting.kernel.run(listing) == "completed", "the run to complete")


def test_a_refusal_names_its_field(meeting):
    fields = meeting.kernel.run("""
try:
    dask_offload.create("refused", kind="slurm", gpu_type="h100")
except dask_offload.OffloadError as error:
    print(error.status, *[problem.field for problem in error.problems])
""")
    assert fields == "422 gpu_type"


def test_an_offloaded_function_runs_there(meeting):
    cell = meeting.kernel.cell("""
@dask_offload.offload("gpu")
def double(number):
    print("doubling", number)
    return 2 * number * ("SLURM_JOB_ID" in os.environ)
doubled = [double(1), double.submit(2).result(), *client.gather(double.map([3, 4]))]
""")
    wait_for(lambda: "doubling 1\n" in cell.stdout, "the function's output")
    assert meeting.kernel.run("print(doubled)") == "[2, 4, 6, 8]"


def test_an_interrupt_ends_an_offloaded_function(meeting, tmp_path):
    code = "@dask_offload.offload('gpu')\ndef loop():{}loop()"
    assert_an_interrupt_ends(meeting, code, tmp_path)


def test_an_offloaded_cell_runs_there_or_says_what_to_upgrade(meeting):
    meeting.kernel.run("numbers = [1, 2]")
    cell = meeting.kernel.start("%%offload gpu\nnumbers.append(3)\nsum(numbers)").finish()
    if meeting.advice:
        assert meeting.advice in cell.error
        assert len(cell.error.splitlines()) == 1
    else:
        assert cell.value["text/plain"] == "6"

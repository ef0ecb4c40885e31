"""A real notebook that has no device, and real jobs that have one. `make test-gpu` runs it too."""

import html
import json
import re

import pytest

from support import accelerator
from support.accelerator import KIND
from support.cells import ON_DEMAND, error_of, there
from support.jupyter import Jupyter, live
from support.kernel import Kernel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("on-a-device")]

CHOOSE = f"device = '{KIND}' if torch.accelerator.is_available() else 'cpu'"


@pytest.fixture(scope="module")
def site(request, tmp_path_factory):
    options = {"cores": 1, "memory": "4g", "scaling": ON_DEMAND}
    if accelerator.IS_PRETEND:
        server = request.getfixturevalue("server")
        server.create("gpu", "slurm", gpu_type="t4", **{**options, "memory": "1500m"})
        yield server
    else:
        with Jupyter(tmp_path_factory.mktemp("home")) as server:
            server.create("gpu", "local", gpus=1, **options)
            yield server


@pytest.fixture(scope="module")
def notebook(site):
    with Kernel(site, path="") as kernel:
        kernel.run(f"{accelerator.PRELUDE}\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\nimport torch")
        kernel.run(CHOOSE)  # as it is before the panel adds the next cell
        kernel.run("%load_ext dask_offload")
        yield kernel


def test_a_device_that_was_chosen_at_home_is_refused_before_a_job_is_asked_for(site, notebook):
    refused = notebook.start("%%offload gpu\nprint(device)").finish()
    assert 'device holds the answer "no GPU": cell [2] chose it' in refused.error
    assert "Begin cell [2] with %%offload gpu" in refused.error
    assert site.get("gpu")["jobs"] == []
    assert "data" in refused.of_kind("error", "display_data")[-1]
    arguments = re.search(r'-args="(.*?)"', refused.displays[-1]["text/html"])[1]
    assert json.loads(html.unescape(arguments)) == {"number": 2, "id": None, "place": "gpu"}

    notebook.run("%%time\nidle = torch.nn.Linear(1, 1).to(device)")
    assert "idle is on the CPU, where cell [5]" in notebook.cell("%%offload gpu\nidle").stderr
    there(notebook, CHOOSE)
    assert there(notebook, "print(device)") == KIND
    assert error_of(notebook, "print(device)") == ""


def test_so_is_a_call_that_is_given_such_a_choice_or_reads_one(notebook):
    notebook.run(
        "import dask_offload\nbring = dask_offload.offload('gpu')\n"
        "given, reading = bring(lambda on: on), bring(lambda: on)"
    )
    number = notebook.cell("1").of_kind("execute_result")[0]["execution_count"] + 1
    refusal = f'on holds the answer "no GPU": cell [{number}] chose it'
    assert refusal in error_of(notebook, "on = torch.accelerator.is_available()\ngiven(on)")
    assert refusal in error_of(notebook, "reading.submit()")
    assert notebook.run("print(given(False))") == "False"


def test_a_model_and_the_random_state_outlive_the_job_and_no_device_starts_unasked(site, notebook):
    notebook.run("%config Offload.home_limit = 0\ntorch.manual_seed(1)")
    make = f"torch.manual_seed(1); net = torch.nn.Linear(2, 1, bias=False).to('{KIND}')"
    draw = f"print(torch.rand(2, device='{KIND}').tolist())"
    _, second = there(notebook, f"{make}; {draw}; {draw}").splitlines()
    there(notebook, f"{make}; torch.nn.init.ones_(net.weight); {draw}")

    (first,) = live(site.get("gpu"))
    site.call("PATCH", "clusters/gpu", {"release_after": "1s"})
    site.until("gpu", lambda cluster: not live(cluster), "the job to be given back")
    site.call("PATCH", "clusters/gpu", {"release_after": "5m"})

    forks = f"""
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=lambda: torch.ones(1, device="{KIND}"))
child.start(); child.join(); print(child.exitcode, torch.{KIND}.is_initialized())
"""
    assert there(notebook, forks) == "0 False"
    assert there(notebook, draw) == second
    assert live(site.get("gpu"))[0]["id"] != first["id"]

    assert there(notebook, "net.weight.data.mul_(3); print(net.weight.device)") == f"{KIND}:0"
    at_home = f"best = net.weight.detach().cpu(); x = torch.ones(2).to('{KIND}') * 2"
    assert notebook.run(f"{at_home}; print(x.device)") == "cpu"
    look = "net.weight.data.mul_(2); print(net(x).item(), best)"
    assert there(notebook, look) == "24.0 tensor([[3., 3.]])"
    assert notebook.run("print(torch._C._len_torch_function_stack())") == "0"


@pytest.mark.skipif(accelerator.COUNT < 2, reason="it needs two GPUs")
def test_what_is_on_the_first_gpu_arrives_on_each_ranks_own(site, tmp_path):
    site.delete_clusters()
    where = {"partition": "BigCats"} if accelerator.IS_PRETEND else {}
    site.create("two", "slurm" if where else "local", gpus=2, cores=2, memory="4g", **where)
    with Kernel(site, path="") as kernel:
        kernel.run(f"{accelerator.PRELUDE}\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\nimport torch")
        kernel.run("%load_ext dask_offload")
        draw = f"torch.rand(1, device='{KIND}').item()"
        start = f"torch.manual_seed(1); w = torch.ones(2).to('{KIND}'); {draw}"
        expected = there(kernel, f"{start}; print({draw}); {start};", "two")
        note = f"open(f'{tmp_path}/{{os.environ[\"RANK\"]}}', 'w')"
        code = f"w += 1\nwith {note} as file: print(w.device, {draw}, end='', file=file)"
        there(kernel, code, "two --ranks 2")
        for rank in "01":
            assert (tmp_path / rank).read_text() == f"{KIND}:{rank} {expected}"
        assert there(kernel, "print(w.device, w.tolist())", "two") == f"{KIND}:0 [2.0, 2.0]"

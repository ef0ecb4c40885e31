"""A notebook prints the same, whichever of its cells are offloaded to a Slurm GPU job."""

import pytest

from support.kernel import Kernel

pytestmark = pytest.mark.xdist_group("same-results")

THERE = "☁"
IMPORTS = "import os, pickle, random, numpy as np, pandas as pd, torch; from torch import nn"
MODEL = """
torch.manual_seed(0)
x, y = torch.randn(32, 4), torch.randn(32, 1)
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
opt = torch.optim.Adam(model.parameters(), lr=0.05)
def loss():
    return nn.functional.mse_loss(model(x), y)
def train():
    model.train()
    for _ in range(5):
        opt.zero_grad(); (value := loss()).backward(); opt.step()
    print(value.item())
"""
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 1)
    def forward(self, x):
        return self.layer(x)
"""
NOTEBOOKS = {
    "training goes on after an evaluation": [
        MODEL,
        "☁train()",
        "☁model.eval(); print(loss().item())",
        "☁train()",
        "print(loss().item())",
    ],
    "gradients and schedulers": [
        MODEL + "scheduler = torch.optim.lr_scheduler.StepLR(opt, 1, 0.1)",
        "☁loss().backward()",
        "opt.step(); opt.zero_grad(); print(model[0].weight.sum().item()); loss().backward()",
        "☁opt.step(); print(model[0].weight.sum().item())",
        "☁train()",
        "scheduler.step()",
        "☁print(opt.param_groups[0]['lr']); train()",
    ],
    "aliases, views and hooks": [
        MODEL + "hist = {'loss': []}; losses = hist['loss']; a = np.zeros(4); v = a[:2]",
        "seen = []; hook = model.register_forward_hook(lambda *_: seen.append(1))",
        "☁losses.append(1); a += 1; print(v); model(x);",
        "hook.remove(); print(hist, v, seen)",
        "☁model(x); print(seen)",
    ],
    "classes and deletions": [
        "class CFG:\n    extra = 1\nbig = [1]",
        "☁CFG.best = 0.93; del big",
        "del CFG.extra; print(CFG.best, 'big' in globals())",
        "☁print(hasattr(CFG, 'extra'))",
    ],
    "random states": [
        "random.seed(0); np.random.seed(0); torch.manual_seed(0);",
        *[
            f"{side}print(random.random(), np.random.rand(), torch.rand(1))"
            for side in ("☁", "", "☁")
        ],
    ],
    "settings": [
        "import matplotlib, sklearn\n%env HF_HOME=/models",
        "torch.set_default_dtype(torch.float64); matplotlib.rcParams['font.size'] = 21",
        "sklearn.set_config(assume_finite=True); pd.options.display.max_rows = 7",
        "☁print(os.environ['HF_HOME'], torch.ones(1).dtype, matplotlib.rcParams['font.size'])",
        "☁print(sklearn.get_config()['assume_finite'], pd.options.display.max_rows)",
        "☁del os.environ['HF_HOME']; torch.set_default_dtype(torch.float32)",
        "☁matplotlib.rcdefaults()",
        "☁sklearn.set_config(assume_finite=False); pd.reset_option('display.max_rows')",
        "print('HF_HOME' in os.environ, torch.ones(1).dtype, matplotlib.rcParams['font.size'])",
        "print(sklearn.get_config()['assume_finite'], pd.options.display.max_rows)",
    ],
    "flags for attention and bfloat16": [
        "cuda = torch.backends.cuda; cuda.enable_flash_sdp(False)",
        "☁print(cuda.flash_sdp_enabled()); cuda.enable_flash_sdp(True)",
        "☁cuda.matmul.allow_bf16_reduced_precision_reduction = False",
        "print(cuda.flash_sdp_enabled(), cuda.matmul.allow_bf16_reduced_precision_reduction)",
        "cuda.matmul.allow_bf16_reduced_precision_reduction = True",
    ],
    "log handlers": [
        "import logging, sys; log = logging.getLogger('study'); log.setLevel('INFO')\n"
        "class Keeper(logging.Handler):\n def emit(self, record): self.seen.append(record.msg)\n"
        "log.addHandler(keeper := Keeper('WARNING')); keeper.seen = []",
        "☁log.addHandler(file := logging.FileHandler('study.log', 'w')); log.warning('one')",
        "log.addHandler(logging.StreamHandler(sys.stdout)); log.info('two')",
        "☁log.warning('three'); print(keeper.seen, len(log.handlers), file in log.handlers)",
        "☁log.removeHandler(file); log.warning('four')",
        "log.info('five'); print(open('study.log').read(), keeper.seen); log.handlers.clear()",
        "☁print(log.handlers)",
    ],
    "log handlers that no variable names": [
        "import io, logging; diary = logging.getLogger('diary'); heard, text = [], io.StringIO()\n"
        "diary.addHandler(logging.StreamHandler(text))",
        "☁class Hearer(logging.Handler):\n def emit(self, record): heard.append(record.msg)\n"
        "diary.addHandler(Hearer()); diary.warning('one')",
        "diary.warning('two'); print(heard)",
        "☁diary.warning('three')",
        "☁diary.warning('four'); print(heard, text.getvalue().split(), len(diary.handlers))",
        "print(heard, text.getvalue().split()); diary.handlers.clear()",
    ],
    "a SummaryWriter": [
        "import glob, tempfile; from torch.utils.tensorboard import SummaryWriter\n"
        "writer = SummaryWriter(tempfile.mkdtemp(dir='.')); writer.add_text('at-home', '')",
        "☁writer.add_text('there', '')",
        "writer.add_text('at-home', ''); writer.close()\n"
        "events = b''.join(open(f, 'rb').read() for f in glob.glob(f'{writer.log_dir}/*'))\n"
        "print(events.count(b'at-home'), events.count(b'there'))",
    ],
    "pickles of the notebook's classes": [
        NET + "torch.manual_seed(0); net = Net()",
        "☁torch.save(net, 'net.pt'); print(type(pickle.loads(pickle.dumps(net))) is Net)",
        "print(torch.load('net.pt', weights_only=False).layer.bias)",
        "☁print(type(torch.load('net.pt', weights_only=False)))",
    ],
    "skorch": [
        NET + "import skorch; torch.manual_seed(0); x, y = torch.randn(32, 4), torch.randn(32, 1)",
        "net = skorch.NeuralNetRegressor(Net, max_epochs=2, verbose=0)",
        "☁net.fit(x, y);",
        "net.partial_fit(x, y); print(net.predict(x[:2]), len(net.history))",
        "☁net.partial_fit(x, y); print(net.predict(x[:2]), len(net.history))",
    ],
    "names in strings": [
        "df, limit = pd.DataFrame({'a': [1, 2, 3]}), 1",
        "☁print(df.query('a > @limit').a.tolist(), eval('limit + 1'))",
    ],
    "magics, await and children": [
        "import asyncio, ctypes, subprocess; word = 'typed'",
        "☁%%capture kept\nprint('quiet')",
        "☁print(await asyncio.sleep(0, 'awaited'), kept.stdout)",
        "☁!echo {word}\nlines = !echo caught",
        "print(lines)",
    ],
}


@pytest.fixture(scope="module")
def notebook(server):
    server.create("gpu", "slurm", gpu_type="t4", cores=2, memory="3g", jobs=1)
    with Kernel(server, path="") as kernel:
        kernel.run("%load_ext dask_offload\nimport dask_offload")
        yield kernel


def play(kernel, cells, mark):
    kernel.run("%reset -f")
    kernel.run(IMPORTS)
    shown = [kernel.cell(cell.replace(THERE, mark)) for cell in cells]
    return [(cell.stdout, cell.stderr, cell.value) for cell in shown]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_gives_what_a_plain_run_gives(notebook, name):
    offloaded = play(notebook, NOTEBOOKS[name], "%%offload gpu\n")
    assert offloaded == play(notebook, NOTEBOOKS[name], "")
    assert any(stdout for stdout, _, _ in offloaded)


def test_it_does_so_when_every_new_variable_stays_there(notebook):
    cells = ["☁" + MODEL, "☁train()", "train()", "☁train()"]
    notebook.run("%config Offload.home_limit = 0")
    offloaded = play(notebook, cells, "%%offload gpu\n")
    notebook.run("%config Offload.home_limit = '256 MiB'")
    assert offloaded == play(notebook, cells, "")


def test_the_jobs_own_variables_stay_the_jobs(notebook):
    notebook.run("import os; os.environ.update(CUDA_VISIBLE_DEVICES='', JUPYTERHUB_API_TOKEN='x')")
    there = "print(os.environ['CUDA_VISIBLE_DEVICES'], 'JUPYTERHUB_API_TOKEN' in os.environ)"
    assert notebook.run(f"%%offload gpu\n{there}") == "0 False"
    assert notebook.run("%%offload gpu\nprint(os.environ['SLURM_JOB_NAME'])") == "bash"  # Lightning
    assert notebook.run("print('SLURM_JOB_ID' in os.environ)") == "False"


def test_notebooks_share_nothing(server, notebook):
    notebook.run("%%offload gpu\nimport torch; torch.set_grad_enabled(False); secret = 1")
    with Kernel(server, path="") as other:
        other.run("%load_ext dask_offload")
        there = "import torch; print(torch.is_grad_enabled(), 'secret' in globals())"
        assert other.run(f"%%offload gpu\n{there}") == "True False"
    notebook.run("torch.set_grad_enabled(True);")


def test_a_cell_has_its_workers_cores_and_a_task_one(notebook):
    threads = "import torch; print(torch.get_num_threads())"
    assert notebook.run(f"%%offload gpu\n{threads}") == "2"
    task = "dask_offload.connect('gpu').submit(lambda: __import__('torch').get_num_threads())"
    assert notebook.run(f"import dask_offload; print({task}.result())") == "1"


def test_a_call_changes_its_arguments_in_place(notebook):
    cells = [
        MODEL + "import dask_offload",
        """
def fit(model, opt, trial):
    model.eval()
    opt.zero_grad(); (value := nn.functional.mse_loss(model(x), y)).backward(); opt.step()
    trial["seen"].append(value.item())
    if len(trial["seen"]) == 4:
        raise ValueError("pruned")
    return model
fit = ☁(fit)
trial = {"seen": []}
""",
        "print([fit(model, opt, trial=trial) is model for _ in range(3)], trial)",
        "try:\n    fit(model, opt, trial)\nexcept ValueError as error:\n    print(error, trial)",
    ]
    offloaded = play(notebook, cells, "dask_offload.offload('gpu')")
    assert offloaded == play(notebook, cells, "")
    assert notebook.run("print(len({*trial['seen']}))") == "4"


def test_an_argument_that_changed_on_both_sides_is_an_error(notebook):
    cell = notebook.start("""
import dask_offload, os, threading, time
@dask_offload.offload("gpu")
def slow(items):
    os.mkdir("begun")
    while not os.path.exists("changed"):
        time.sleep(0.01)
    items.append("there")
def meddle():
    while not os.path.exists("begun"):
        time.sleep(0.01)
    items.append("here")
    os.mkdir("changed")
items = []
threading.Thread(target=meddle).start()
slow(items)
""")
    assert "Argument 1 was changed here while the call changed it" in cell.finish().error
    assert notebook.run("print(items)") == "['here']"


def test_mapped_calls_draw_anew_and_have_a_gpu_each(notebook):
    printed = notebook.run("""
import dask_offload, time
from random import randint
from numpy.random import rand
def draw(_):
    began = time.time()
    time.sleep(0.3)
    return randint(0, 2**60), rand(), began, time.time()
def calls(**options):
    return [each.result() for each in dask_offload.offload("gpu", **options)(draw).map(range(3))]
def overlap(results):
    spans = sorted(result[2:] for result in results)
    return any(later[0] < earlier[1] for earlier, later in zip(spans, spans[1:]))
results = calls()
print(len({r[0] for r in results}), len({r[1] for r in results}), overlap(results))
""")
    assert printed == "3 3 False"
    side_by_side = """
def meet(name):
    os.mkdir(f"call-{name}")
    while not (os.path.exists("call-0") and os.path.exists("call-1")):
        time.sleep(0.01)
print([f.result(60) for f in dask_offload.offload("gpu", resources={})(meet).map(range(2))])
"""
    assert notebook.run(f"import os\n{side_by_side}") == "[None, None]"

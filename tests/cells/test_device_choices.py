"""What a notebook chose for want of a GPU is refused, or chosen again in the job."""

import sys

import pytest
import torch
from two_sides import Notebook

from dask_offload.client.cells.choices import Cell, Choices
from dask_offload.client.cells.reads import wanted_by
from dask_offload.runtime.cells.sync import device_choices
from support import accelerator
from support.accelerator import KIND

ASK = "torch.cuda.is_available()"
DEVICE = f"device = 'cuda' if {ASK} else 'cpu'"
# Only the text is read, and these libraries take seconds to import.
JAX = """
Box = argparse.Namespace
jax = Box(default_backend=lambda: 'cpu', devices=lambda: [Box(platform='cpu')])
keras = Box(distribution=Box(list_devices=lambda kind: []))
"""
CONFIG = "@dataclasses.dataclass\nclass Config:\n    rate: float = 0.1\n    device: str = {}"


def in_the_way(cells, offloaded, notebook=None):
    notebook = notebook or Notebook()
    choices = Choices(notebook.namespace)
    for number, cell in enumerate(["import argparse, dataclasses, torch", *cells]):
        assert notebook.here(cell) == ""
        if choices.is_worth_reading(cell):
            choices.read_local_cell(cell, Cell(number))
    uses = wanted_by(offloaded).uses
    found = choices.in_the_way(offloaded, uses.sure, notebook.local_end.all_uses(uses).sure)
    return " ".join(f"{'.'.join(each.path)}@{each.cell.number}" for each in found)


@pytest.mark.parametrize(
    ("cells", "offloaded", "found"),
    [
        ([DEVICE], "x.to(device)", "device@1"),
        ([DEVICE, "def train(): return device"], "train()", "device@1"),
        ([f"use = {ASK}", "d = torch.device('cuda' if use else 'cpu')"], "d", "d@2"),
        ([f"d = 'cpu'\nif {ASK}:\n d = 'cuda'"], "d", "d@1"),
        ([f"d = torch.device('cuda' if {ASK} else 'cpu'); amp = d.type == 'cuda'"], "amp", "amp@1"),
        ([f"size, rate = 64 if {ASK} else 8, 0.1"], "size, rate", "size@1"),
        ([f"kind = torch.half if {ASK} else torch.float"], "kind", "kind@1"),
        ([f"more = {{'pin_memory': True}} if {ASK} else {{}}"], "more", "more@1"),
        (["n = torch.accelerator.device_count()"], "n", "n@1"),
        (["d = torch.accelerator.current_accelerator(True) or 'cpu'"], "d", "d@1"),
        ([f"def pick():\n if {ASK}: return 'cuda'\n return 'cpu'", "d = pick()"], "d", "d@2"),
        ([f"def has(): return {ASK}", "use = has()"], "use", "use@2"),
        ([f"args = argparse.Namespace(); args.gpu = {ASK}"], "args", "args.gpu@1"),
        ([f"args = argparse.Namespace(gpu={ASK}, n=0)"], "args", "args.gpu@1"),
        ([DEVICE, "c = {'on': {'device': device}, 'load': 'cpu'}"], "c", "c.on.device@2"),
        ([f"class C:\n gpu = {ASK}"], "C", "C.gpu@1"),
        ([DEVICE, CONFIG.format("device"), "c = Config()"], "c", "c.device@3"),
        (
            [
                f"p = argparse.ArgumentParser(); p.add_argument('-d', default='cuda' if {ASK} else 'cpu')",  # noqa: E501
                "args = p.parse_args([])",
            ],
            "args",
            "args.d@2",
        ),
        ([f"s = torch.amp.GradScaler(enabled={ASK})"], "s", "s@1"),
        ([DEVICE], "device = torch.device(device)", "device@1"),
        (["x = torch.ones(1).cuda(); kind = x.device.type"], "x, kind", "kind@1"),
        (["net = torch.nn.Linear(1, 1).cuda(); on = next(net.parameters()).is_cuda"], "on", "on@1"),
        ([JAX, "size = 64 if jax.default_backend() == 'gpu' else 8"], "size", "size@2"),
        ([JAX, "n, kind = len(jax.devices()), jax.devices()[0].platform"], "kind", "kind@2"),
        ([JAX, "n = len(keras.distribution.list_devices('gpu'))"], "n", "n@2"),
        # Nothing holds the answer, or the cell does not read it.
        (["device = 'cpu'"], "device", ""),
        (["x = torch.ones(1); kind = x.device.type"], "kind", ""),
        ([DEVICE, "device = 'cpu'"], "device", ""),
        ([DEVICE, "globals()['device'] = 'cuda'"], "device", ""),
        ([DEVICE, "other = 1"], "other", ""),
        ([DEVICE, "def train(): return device"], f"{DEVICE}; train()", ""),
        ([f"args = argparse.Namespace(gpu={ASK})"], f"args.gpu = {ASK}", ""),
        ([DEVICE, "net = torch.nn.Linear(1, 1).to(device); net.device = 'cpu'"], "net", ""),
        ([DEVICE, "x = torch.ones(1, device=device); n = x.shape[0]; s = float(x)"], "x, n, s", ""),
        ([f"data = torch.utils.data.DataLoader([1], pin_memory={ASK})"], "data", ""),
        ([f"def score():\n if {ASK}: pass\n return 0", "best = score()"], "best, score", ""),
        (["ready = torch.distributed.is_available()"], "ready", ""),
    ],
)
def test_a_variable_that_holds_the_answer_is_found(cells, offloaded, found):
    assert in_the_way(cells, offloaded) == found


def test_a_choice_that_was_imported_from_your_module_is_found(tmp_path, monkeypatch):
    (tmp_path / "my_choices.py").write_text(f"import torch\n{DEVICE}\nrate = 0")
    monkeypatch.syspath_prepend(tmp_path)
    cell = "import my_choices; from my_choices import device, rate"
    assert in_the_way([cell], "my_choices, device, rate") == "device@1"
    del sys.modules["my_choices"]


def test_a_notebook_with_a_gpu_has_chosen_freely():
    with accelerator.seeing():
        choices = Choices({"size": 8})
        choices.read_local_cell(f"size = 8 if {ASK} else 1", Cell(1))
    assert not choices


@pytest.fixture
def notebook(monkeypatch):
    """These libraries look for CUDA alone. Choosing it starts nothing, so its answers will do."""
    monkeypatch.setattr(torch.cuda, "is_available", accelerator.backend.is_available)
    monkeypatch.setattr(torch.cuda, "device_count", accelerator.backend.device_count)
    device_choices.watch()
    notebook = Notebook()
    notebook.change_jobs(devices=1)
    return notebook


@pytest.mark.filterwarnings("ignore")
def test_a_scaler_is_turned_on_with_the_values_that_it_was_given(notebook):
    made = "on, off = torch.amp.GradScaler(init_scale=8), torch.amp.GradScaler(enabled=False)"
    assert in_the_way([made], "on, off", notebook) == ""
    look = "print(on.is_enabled(), on.get_scale(), off.is_enabled())"
    assert notebook.here(look) == "False 1.0 False"
    assert notebook.offload(look) == notebook.here(look) == "True 8 False"


@pytest.mark.slow
def test_lightnings_trainer_chooses_again_unless_it_was_told_or_used(notebook):
    made = """
import lightning
quiet = dict(logger=False, enable_checkpointing=False, max_epochs=3)
free, used = lightning.Trainer(**quiet), lightning.Trainer(**quiet)
told = lightning.Trainer(accelerator="cpu", **quiet)
used.strategy.connect(lightning.LightningModule())
"""
    assert in_the_way([made], "free, told, used", notebook) == "used@1"
    look = "print(free.strategy.root_device, free.max_epochs, told.strategy.root_device)"
    assert notebook.offload(look) == "cuda:0 3 cpu"


@pytest.mark.slow
def test_so_does_its_fabric_and_a_used_one_never_works_alone_in_ranks(notebook):
    made = """
import lightning
free, used, told = lightning.Fabric(), lightning.Fabric(), lightning.Fabric(accelerator="cpu")
used.setup(torch.nn.Linear(1, 1))
"""
    assert in_the_way([made], "free, told, used", notebook) == "used@1"
    assert notebook.offload("print(free.device, told.device)") == "cuda:0 cpu"
    arrived = {1: notebook.namespace["used"], 2: notebook.namespace["told"]}
    refused = device_choices.choose_for_ranks(arrived, {*map(id, arrived.values())})
    assert list(refused) == [1]
    assert "it has been used" in refused[1]


@pytest.mark.slow
def test_transformers_and_accelerate_choose_again(notebook, monkeypatch, tmp_path):
    from accelerate.state import AcceleratorState

    made = f"""
import accelerate, transformers
told = transformers.TrainingArguments("{tmp_path}", use_cpu=True)
args = transformers.TrainingArguments("{tmp_path}", report_to=[], per_device_train_batch_size=3)
trainer = transformers.Trainer(torch.nn.Linear(1, 1), args)
fresh, used = accelerate.Accelerator(gradient_accumulation_steps=2), accelerate.Accelerator()
used.prepare(torch.nn.Linear(1, 1))
"""
    try:
        assert in_the_way([made], "told, args, trainer, fresh, used", notebook) == "used@1"
        if accelerator.IS_PRETEND:  # their own way to name another kind of device
            monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
            monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", KIND)
        look = "print(*(each.device.type for each in ({})))"
        assert notebook.offload(look.format("fresh, told")) == f"{KIND} cpu"
        assert notebook.offload("print(fresh.gradient_accumulation_steps)") == "2"
        parts = "args, trainer.accelerator, trainer.model.weight"
        assert notebook.offload(look.format(parts)) == f"{KIND} {KIND} {KIND}"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)

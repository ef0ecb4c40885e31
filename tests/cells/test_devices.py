"""Tensors on a device that only the job has go where they would on a machine that has it."""

import pytest
import torch
from two_sides import Notebook

from dask_offload.runtime.cells.sync.memory import CHUNK
from support import accelerator
from support.accelerator import COUNT, KIND

pretend_only = pytest.mark.skipif(not accelerator.IS_PRETEND, reason="CUDA cannot show it")
GPU, LAST = f"{KIND}:0", f"{KIND}:{COUNT - 1}"

START = """
import copy, io, torch
from torch import nn
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
x, y = torch.randn(8, 3), torch.randn(8, 1)
def step():
    optimizer.zero_grad()
    (net(x) - y).square().mean().backward()
    optimizer.step()
def show(*tensors):
    for each in tensors:
        dense = each.detach().cpu().to_dense().double()
        print(each.device, each.dtype, each.requires_grad, round(dense.sum().item(), 3))
"""
TO_DEVICE = f"""
device = torch.device("{KIND}")
net.to(device); x, y = x.to(device), y.to(device)
optimizer = torch.optim.Adam(net.parameters(), 0.1)
step()
"""
LOOK = "step(); show(x, net[0].weight, net[0].weight.grad, net[1].running_var)"


def as_plain(*cells, limit=2**28, between=None):
    """After `TO_DEVICE`, the cells run here and there in turn. Returns what the last one prints."""
    cells = [START, TO_DEVICE, *cells]
    plain = Notebook(devices_at_home=COUNT).play(cells, ())
    assert "Error" not in "".join(plain)
    notebook = Notebook(limit)
    assert notebook.play(cells, range(1, len(cells), 2), between) == plain
    assert notebook.notes == []
    return plain[-1]


def test_weights_that_were_copied_to_the_cpu_are_not_trained_on():
    keep = "best = {k: v.cpu() for k, v in net.state_dict().items()}"
    printed = as_plain(keep, "step(); show(best['0.weight'], net[0].weight)")
    kept, trained = (line.split() for line in printed.splitlines())
    assert (kept[0], trained[0]) == ("cpu", GPU)
    assert kept[-1] != trained[-1]


def test_what_is_computed_from_a_tensor_arrives_on_its_device():
    assert as_plain("x = x / 2", LOOK).startswith(GPU)


@pytest.mark.parametrize("limit", [2**28, 0])
def test_training_goes_on_at_home_and_then_in_the_next_job(limit):
    anew = "optimizer = torch.optim.Adam(net.parameters(), 0.1); step()"
    as_plain("step()", LOOK, anew, LOOK, limit=limit, between={1: "change_jobs", 3: "change_jobs"})


def test_a_model_that_is_moved_at_home_moves_in_place():
    look = "show(weight, weight.grad, optimizer.state[weight]['exp_avg'])"
    cells = "weight = net[0].weight; net.cpu()", f"print(weight is net[0].weight); {look}"
    places = [line.split()[0] for line in as_plain(*cells).splitlines()]
    assert places == ["True", "cpu", "cpu", GPU]
    as_plain(*cells, f"net.to('{KIND}')", LOOK)


MADE_AT_HOME = f"""
cpu = torch.ones(8, 3)
made = [
    cpu.to(device), cpu.to("{LAST}"), cpu.to(0), cpu.to(x), cpu.type_as(x), cpu.{KIND}(),
    cpu.to(x.device), cpu.to(device=x.device, dtype=torch.half), cpu.to(torch.device(x.device)),
    x.to("cpu"), x.to(cpu), x.to(torch.double), x.type(torch.FloatTensor), x.to("{LAST}") + 1,
    torch.ones(2, device=x.device), torch.tensor([1.0], device=device, requires_grad=True),
    torch.as_tensor(cpu.numpy(), device=device), torch.tensor([x.sum(), x.max()]),
    torch.zeros_like(x), torch.ones_like(x, device="cpu"), x.new_ones(2), x.new_tensor([1]),
    nn.functional.one_hot(x.argmax(1)), torch.cat([x, x]), x * cpu.sum(), cpu.clone().copy_(x),
    copy.deepcopy(x), copy.deepcopy(net)[1].running_var, nn.Linear(2, 2).to(x.device).bias * 0,
    nn.Linear(2, 2).to(x).bias * 0, nn.LazyLinear(2).to(device)(x) * 0,
    torch.from_numpy(x.cpu().numpy()), torch.vmap(torch.sum)(x), torch.vmap(torch.Tensor.cpu)(x),
    torch.func.grad(lambda t: t.square().sum())(x),
]
with torch.device(device):
    made += [torch.ones(2), torch.ones(2, device="cpu")]
leaf, seen = cpu.clone().requires_grad_(), []
out = leaf.to(device) * 2
out.register_hook(lambda grad: seen.extend([grad + 0, grad.cpu()]))
out.sum().backward()
net.zero_grad()
net(x).cpu().sum().backward()
made += [leaf.grad, net[3].bias.grad, *seen, *torch.autograd.grad(net(x).cpu().sum(), net[3].bias)]
torch.save(cpu, file := io.BytesIO()); file.seek(0)
made.append(torch.load(file, map_location=device))
del out, file
"""


def test_each_way_to_make_or_move_a_tensor_at_home_is_followed():
    as_plain(MADE_AT_HOME, "cpu += 1; x += 1; show(*made)")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_compiled_and_traced_code_is_followed():
    compiled = "torch.compile(lambda a: a.cos(), backend='eager', fullgraph=True)(x)"
    as_plain(f"made = {compiled}, torch.jit.trace(lambda a: a * 2, x)(x)", "show(*made)")


def test_cuda_takes_effect_later_though_the_notebook_has_none():
    notebook = Notebook()
    notebook.here("import torch; a = torch.ones(2)")
    moved = "b, c = a.cuda(), a.type(torch.cuda.FloatTensor); m = torch.nn.Linear(1, 1).cuda(1)"
    assert notebook.here(f"{moved}; b += 1; print(a.tolist(), b.device)") == "[1.0, 1.0] cpu"
    tensors = notebook.namespace["b"], notebook.namespace["c"], notebook.namespace["m"].bias
    homes = [each.untyped_storage()._offload_device for each in tensors]
    assert homes == ["cuda:0", "cuda:0", "cuda:1"]


def test_a_device_that_was_read_off_a_tensor_travels_as_that_one():
    assert as_plain("where = x.device", "print(where)") == GPU


def test_a_default_device_that_is_missing_lasts_beyond_its_cell():
    notebook = Notebook()
    try:
        assert notebook.here(f"import torch; torch.set_default_device('{KIND}')") == ""
        assert torch.ones(1).is_cpu
        notebook.here("a = torch.ones(2)")
    finally:
        notebook.here("torch.set_default_device(None)")
    assert notebook.offload("print(a.device, torch.ones(1).device)") == f"{GPU} cpu"
    notebook.here("b = torch.ones(2)")
    assert not notebook.was_followed


def test_following_changes_no_value():
    cell = """
layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
encoder, lstm = torch.nn.TransformerEncoder(layer, 1).eval().to(to), torch.nn.LSTM(8, 2).to(to)
words, mask = torch.randn(2, 3, 8).to(to), torch.tensor([[False] * 3, [False, True, True]]).to(to)
with torch.no_grad():
    print(encoder(words, src_key_padding_mask=mask).tolist())
packed = torch.nn.utils.rnn.pack_padded_sequence(words, [3, 1], batch_first=True)
out, lengths = torch.nn.utils.rnn.pad_packed_sequence(lstm(packed)[0])
print(torch.autograd.grad(out.sum(), lstm.weight_ih_l0)[0].tolist())
print(torch.func.jacrev(torch.sin)(words[0, 0]).tolist())
"""
    followed, plain = Notebook(), Notebook()
    start = "import torch; torch.manual_seed(0); to = '{}'"
    printed = followed.here(start.format(KIND) + cell)
    assert "Error" not in printed
    assert printed == plain.here(start.format("cpu") + cell)
    assert (followed.was_followed, plain.was_followed) == (True, False)
    assert followed.offload("print(out.device, lengths.device)") == f"{GPU} cpu"


def test_only_a_cell_that_reaches_a_device_is_followed():
    notebook = Notebook()
    notebook.here(START)
    notebook.offload(TO_DEVICE)
    notebook.here("own = {'a': [torch.ones(2)]}\nclass Holder:\n def get(self): return x")
    cells = {"own['a'][0] + 1": False, "torch.cuda.is_available()": False, "step": True}
    for cell, is_followed in {**cells, "Holder()": True, "device": True}.items():
        assert (notebook.here(cell), notebook.was_followed) == ("", is_followed), cell


def test_a_sparse_tensor_keeps_its_device():
    make = "edges = torch.eye(3).to_sparse().to(device); net.register_buffer('edges', edges)"
    at_home = "edges._values().mul_(2); copied = edges.cpu(); other = copied.to(device)"
    look = "print(edges is net.edges); show(edges, copied, other)"
    printed = as_plain("", make, at_home, look, limit=0, between={3: "change_jobs"})
    assert [line.split()[0] for line in printed.splitlines()] == ["True", GPU, "cpu", GPU]


def test_a_compressed_tensor_keeps_its_device():
    notebook = Notebook()
    notebook.here("import torch; rows = torch.eye(2).to_sparse_csr().to('cuda:9')")
    notebook.change_jobs(devices=0)
    notebook.offload("rows.values().mul_(3); twice = rows * 2")
    twice = notebook.namespace["twice"]
    assert twice.to_dense().tolist() == [[6, 0], [0, 6]]
    assert twice.values().untyped_storage()._offload_device == "cuda:9"


def test_the_step_of_a_fused_optimizer_is_beside_its_parameter():
    fused = "optimizer = torch.optim.Adam(net.parameters(), 0.1, fused=True); step()"
    assert as_plain(fused, "step(); show(optimizer.state[net[0].bias]['step'])").startswith(GPU)


@pytest.mark.skipif(COUNT < 2, reason="it needs two GPUs")
def test_a_job_with_fewer_devices_uses_one_that_it_has():
    notebook = Notebook(0)
    notebook.offload(f"import torch; far = torch.ones(2, device='{LAST}')")
    notebook.change_jobs(devices=1)
    assert notebook.offload("far += 1; print(far.device)") == GPU
    notebook.change_jobs()
    assert notebook.offload("print(far.device, far.tolist())") == f"{LAST} [2.0, 2.0]"


def test_a_job_with_no_device_follows_them_as_the_notebook_does_and_says_so():
    notebook = Notebook()
    notebook.offload(f"import torch; a = torch.ones(2, device='{KIND}')")
    notebook.change_jobs(devices=0)
    notebook.offload("half, kept = a / 2, a.cpu()")
    notebook.offload("a += 1")
    (note,) = notebook.notes
    assert "PyTorch finds none in this job" in note
    notebook.change_jobs()
    assert notebook.offload("print(half.device, kept)") == f"{GPU} tensor([1., 1.])"


@pretend_only
def test_a_gradient_that_a_cuda_graph_has_overwritten_does_not_hold_its_model():
    notebook = Notebook(0)
    notebook.offload(START + TO_DEVICE)
    stale = f"torch.{KIND}.overwrite"
    notebook.offload(f"{stale}(net[0].weight.grad)")
    notebook.change_jobs()
    assert notebook.offload("print(net[0].weight.grad, net[0].bias.grad.device)") == f"None {GPU}"
    notebook.offload(f"output = net(x).detach(); {stale}(output)")
    assert "overwritten" in notebook.local_end.away["output"].remote.broken


@pretend_only
def test_only_chunks_that_changed_leave_the_device():
    notebook = Notebook()
    notebook.offload(f"import torch; big = torch.zeros({3 * CHUNK // 4}, device='{KIND}')")
    before = accelerator.bytes_copied()
    notebook.offload("big[0] = 1")
    to_device, to_host = (a - b for a, b in zip(accelerator.bytes_copied(), before, strict=True))
    assert to_device < 1000
    assert CHUNK <= to_host < CHUNK + 1000


def test_a_full_device_still_gives_up_its_tensors_and_refuses_more_by_name():
    notebook = Notebook()
    notebook.offload(f"import torch; big = torch.zeros({CHUNK // 4}, device='{KIND}')")
    notebook.here(f"more = torch.zeros({8 * CHUNK}, device='{KIND}')")
    with accelerator.room_for(CHUNK // 2):
        notebook.offload("big[-1] = 5")
        with pytest.raises(Exception, match=r"more.*out of memory"):
            notebook.offload("more[0] = 1")
    assert notebook.here("print(big[-1].item())") == "5.0"


def test_backward_through_the_other_sides_graph_names_the_variable():
    notebook = Notebook()
    notebook.offload(START + TO_DEVICE + "loss = net(x).sum(); outs = {'a': [net(x)]}")
    assert "through loss, which" in notebook.here("(loss * 2).backward()")
    assert "through a tensor in outs," in notebook.here("outs['a'][0].sum().backward()")


def test_a_thread_that_a_local_cell_starts_is_followed():
    work = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(2) as threads:
    half, kept = threads.map(lambda make: make(), [lambda: x / 2, x.cpu])
"""
    as_plain(work, "x += 1; show(half, kept)")


def test_random_numbers_that_the_cpu_draws_for_a_gpu_are_told_of_once(monkeypatch, capsys):
    monkeypatch.setattr("dask_offload.runtime.cells.following.modes._has_told_of_draws", False)
    notebook = Notebook()
    notebook.here(f"import torch; x = torch.rand(2).to('{KIND}'); torch.dropout(x, 0.5, False)")
    assert capsys.readouterr().err == ""
    notebook.here("torch.rand_like(x); torch.rand_like(x)")
    assert capsys.readouterr().err.count(f"has drawn random numbers in place of {GPU}") == 1

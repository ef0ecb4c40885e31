"""What a cell sets inside a library, by calling it, is on both sides or is named."""

import re

import pytest

from support.kernel import Kernel

pytestmark = pytest.mark.xdist_group("library-state")

THERE = "%%offload cpu\n"
IMPORTS = (
    "import csv, datetime, locale, logging, multiprocessing, os, time\n"
    "import matplotlib.colors, numpy as np, torch; from torch import nn"
)
# A change, what shows it, and how to undo it.
CHANGES = {
    "the umask": ("os.umask(0o007)", "os.popen('umask').read()", "os.umask(0o022)"),
    "the time zone": (
        "os.environ['TZ'] = 'EST5'; time.tzset()",
        "datetime.datetime.fromtimestamp(0)",
        "os.environ['TZ'] = 'UTC'; time.tzset()",
    ),
    "the locale": (
        "locale.setlocale(locale.LC_TIME, 'C.UTF-8')",
        "locale.setlocale(locale.LC_TIME)",
        "locale.setlocale(locale.LC_TIME, 'C')",
    ),
    "csv's limit": ("csv.field_size_limit(9)", "csv.field_size_limit()", "csv.field_size_limit(8)"),
    "the start method": (
        "multiprocessing.set_start_method('spawn', force=True)",
        "multiprocessing.get_start_method()",
        "multiprocessing.set_start_method('fork', force=True)",
    ),
    "silenced logs": (
        "logging.disable(40); logging.getLogger('a').disabled = True",
        "logging.root.isEnabledFor(40), logging.getLogger('a').isEnabledFor(50)",
        "logging.disable(0); logging.getLogger('a').disabled = False",
    ),
    "NumPy's kind of generator": (
        "np.random.set_bit_generator(np.random.PCG64(1))",
        "np.random.rand()",
        "np.random.set_bit_generator(np.random.MT19937(1))",
    ),
    "colour codes": (
        "getattr(matplotlib.colors.colorConverter, 'colors')['b'] = (0.5, 0.5, 1)",
        "matplotlib.colors.to_hex('b')",
        "getattr(matplotlib.colors.colorConverter, 'colors')['b'] = (0, 0, 1)",
    ),
    "autocast": (
        "torch.set_autocast_enabled('cpu', True)",
        "(torch.eye(2) @ torch.eye(2)).dtype",
        "torch.set_autocast_enabled('cpu', False)",
    ),
    "PyTorch's switches": (
        "torch.hub.set_dir('a'); torch.multiprocessing.set_sharing_strategy('file_system')\n"
        "torch.distributions.Distribution.set_default_validate_args(False)",
        "torch.hub.get_dir(), torch.multiprocessing.get_sharing_strategy(), "
        "torch.distributions.Normal(0.0, 1.0)._validate_args",
        "torch.hub.set_dir('b'); torch.multiprocessing.set_sharing_strategy('file_descriptor')\n"
        "torch.distributions.Distribution.set_default_validate_args(True)",
    ),
    "a config that is no plain module": (
        "import torch.compiler.config; torch.compiler.config.job_id = 'a'\n"
        "import torch._inductor.config as inductor; inductor.triton.cudagraphs = True",
        "torch.compiler.config.job_id, inductor.triton.cudagraphs",
        "torch.compiler.config.job_id = 'b'; inductor.triton.cudagraphs = False",
    ),
    "a wrapper around a built-in function": (
        "import builtins, functools; plain = print; builtins.print = functools.partial(plain, '#')",
        "1",
        "builtins.print = plain",
    ),
    "a class that takes the place of its base": (
        "class Mine(nn.modules.activation.ELU): pass\nnn.modules.activation.ELU = Mine",
        "nn.modules.activation.ELU()",
        "nn.modules.activation.ELU = Mine.__base__",
    ),
    "a hook on all modules": (
        "hook = nn.modules.module.register_module_forward_hook(lambda m, i, out: out * 0)",
        "nn.Identity()(torch.ones(1))",
        "hook.remove()",
    ),
    "methods that are set in a loop": (
        "for cls in (nn.Tanh, nn.GELU): cls.extra_repr = lambda self: 'mine'",
        "nn.Tanh(), nn.GELU()",
        "for name in ('Tanh', 'GELU'): setattr(getattr(nn, name), 'extra_repr', lambda self: '')",
    ),
}


@pytest.fixture(scope="module")
def notebook(server):
    server.create("cpu", "local", cores=1, jobs=1)
    with Kernel(server, path="") as kernel:
        kernel.run(f"%load_ext dask_offload\n{IMPORTS}")
        kernel.run(THERE + "pass")
        yield kernel


@pytest.mark.parametrize("name", CHANGES)
def test_it_goes_there_and_comes_back(notebook, name):
    change, show, undo = CHANGES[name]

    def play(*sides):
        cells = zip(sides, (change, f"print({show})", undo, f"print({show})"), strict=True)
        return [(each.stdout, each.stderr) for each in (notebook.cell(s + c) for s, c in cells)]

    plain = play("", "", "", "")
    assert plain[1] != plain[3]
    assert play("", THERE, THERE, "") == plain
    assert play(THERE, "", "", THERE) == plain


def named(cell):
    return re.findall(r"What is set by (.*) stays in (.*?)\. .* %%offload --setup", cell.stderr)


def test_a_call_whose_effect_stays_is_named_once_for_each_remote_kernel(notebook):
    notebook.run("import calendar, mimetypes")
    notebook.run("calendar.setfirstweekday(6)")
    at_home = [("calendar.setfirstweekday", "the notebook")]
    assert [named(notebook.cell(THERE + "pass")) for _ in range(2)] == [at_home, []]
    there = [named(notebook.cell(THERE + "mimetypes.add_type('a/b', '.ab')")) for _ in range(2)]
    assert there == [[("mimetypes.add_type", "this remote kernel")], []]
    notebook.run("%offload restart cpu")
    assert named(notebook.cell(THERE + "pass")) == at_home


def test_a_setup_cells_call_is_not_named_but_a_later_one_is(server, notebook):
    with Kernel(server, path="") as kernel:
        kernel.run("%load_ext dask_offload")
        kernel.run("%%offload --setup\nimport calendar\ncalendar.setfirstweekday(6)")
        cell = kernel.cell(THERE + "print(calendar.firstweekday())")
        assert (cell.stdout, cell.stderr) == ("6\n", "")
        kernel.run("calendar.setfirstweekday(2)")
        assert named(kernel.cell(THERE + "pass")) == [("calendar.setfirstweekday", "the notebook")]

"""A remote kernel as the notebook's own: displays, widgets, prompts, magics and reloads."""

import os

import pytest

from support.remote_kernel import there

pytestmark = pytest.mark.xdist_group("remote-shell")


def test_displays_updates_and_the_last_value_arrive_as_at_home(notebook):
    cell = notebook.cell("""%%offload gpu
import ctypes
from IPython.display import HTML, clear_output, display
handle = display(HTML("<i>a</i>"), display_id=True)
handle.update("b")
clear_output()
ctypes.CDLL(None).puts(b"from C")
%time [6, 7]
""")
    assert cell.displays[0]["text/html"] == "<i>a</i>"
    assert (cell.lines[-1], len(cell.of_kind("clear_output"))) == ("'b'", 1)
    assert "from C\n" in cell.stdout
    assert "Wall time" in cell.stdout
    assert cell.value == {"text/plain": "[6, 7]"}
    assert there(notebook, "print(_)") == "[6, 7]"


def test_a_notebooks_progress_bar_fills(notebook):
    cell = notebook.cell("%%offload gpu\nfrom tqdm.auto import tqdm\nfor _ in tqdm(range(3)): pass")
    assert "application/vnd.jupyter.widget-view+json" in cell.displays[0]
    states = [each["data"].get("state", {}) for each in cell.of_kind("comm_msg")]
    assert {"value": 3.0} in states
    assert cell.stderr == ""


def test_a_widget_moves_on_both_sides(notebook):
    notebook.run("import ipywidgets; seen = []; label = ipywidgets.Label('old')")
    cell = notebook.cell("""%%offload gpu
label.value = "new"
slider = ipywidgets.IntSlider()
slider.observe(lambda change: seen.append((change.new, "SLURM_JOB_ID" in os.environ)), "value")
""")
    assert {"value": "new"} in [each["data"].get("state") for each in cell.of_kind("comm_msg")]
    notebook.move_widget(notebook.run("print(slider.model_id)"), value=7)
    assert notebook.run("print(label.value, slider.value, seen)") == "new 7 [(7, True)]"


def test_prompts_and_debuggers_work(notebook):
    cell = notebook.start("%%offload gpu\nname = input('Who? ')\nbreakpoint()\nprint('on')")
    for line in ("Ada", "p name * 2", "c"):
        notebook.answer(line)
    assert "'AdaAda'\non" in cell.finish().stdout
    notebook.start("%%offload gpu\ndef fail(inner):\n    1 / 0\nfail(41)").finish()
    cell = notebook.start("%debug")
    for line in ("p inner + 1", "q"):
        notebook.answer(line)
    assert "42\n" in cell.finish().stdout


def test_later_cells_are_offloaded_but_for_those_that_belong_at_home(notebook):
    where = "print('SLURM_JOB_ID' in os.environ)"
    notebook.run("%offload on")
    assert notebook.run(where) == "True"
    assert notebook.run(f"%%time\n{where}").startswith("True")
    assert notebook.run(f"%%here\nawait __import__('asyncio').sleep(0)\n{where}") == "False"
    assert notebook.run(f"client = dask_offload.connect('gpu'); {where}") == "False"
    assert notebook.run(f"client.nthreads(); {where}") == "False"
    assert notebook.run(f"%load_ext autoreload\n{where}") == "False"
    assert "-> 2 1 / 0" in notebook.start("pass\n1 / 0").finish().error
    notebook.run("%offload off")
    assert notebook.run(where) == "False"


def test_edited_modules_are_reloaded_there(server, notebook):
    module = server.root / "edited_for_cells.py"
    module.write_text("def answer(): return 1")
    notebook.run("import edited_for_cells")
    assert there(notebook, "print(edited_for_cells.answer())") == "1"
    module.write_text("def answer(): return 22")
    server.until("gpu", lambda cluster: cluster["stale_modules"], "the note on stale code")
    notebook.run("dask_offload.Cluster('gpu').reload()")
    assert there(notebook, "print(edited_for_cells.answer())") == "22"
    notebook.run("%load_ext autoreload\n%autoreload 2")
    there(notebook, "pass")
    module.write_text("def answer(): return 333")
    os.utime(module, (module.stat().st_atime, module.stat().st_mtime + 5))
    assert there(notebook, "print(edited_for_cells.answer())") == "333"
    notebook.run("%autoreload 0")

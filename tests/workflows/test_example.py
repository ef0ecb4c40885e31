"""The fine-tuning examples. They download a small model."""

import shutil

from support.kernel import run_example


def test_fine_tuning_gives_the_same_on_slurm_and_on_this_machine(
    start_jupyter, tmp_path, monkeypatch
):
    def results():
        lines = run_example("fine-tuning.ipynb", tmp_path).splitlines()
        return [line for line in lines if "loss:" in line or line.startswith("Sum of")]

    on_slurm = start_jupyter()
    expected = results()
    on_slurm.shut_down()
    start_jupyter(
        env={"PATH": str(tmp_path / "no-slurm")}, settings={"shell": shutil.which("bash")}
    )
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path / "no-slurm"))
        assert (results(), len(expected)) == (expected, 5)


def test_fine_tuning_in_ranks(start_jupyter, tmp_path):
    start_jupyter()
    printed = run_example("many-gpus.ipynb", tmp_path)
    assert "Trained in 2 ranks" in printed
    assert "Did you paint the fence: a question\nGo and paint the fence: an order" in printed

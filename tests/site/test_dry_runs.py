import asyncio
from functools import partial

from dask_offload.batch.dry_runs import DryRuns
from dask_offload.batch.host import Host
from dask_offload.batch.site import DryRun
from dask_offload.batch.slurm.commands import Slurm
from dask_offload.batch.slurm.dry_run import try_script
from dask_offload.model.settings import Settings


def ask_all(sbatch, questions):
    async def ask():
        settings = Settings(commands={"sbatch": sbatch})
        dry_runs = DryRuns(partial(try_script, Slurm(settings, Host(settings))))
        return await asyncio.gather(*map(dry_runs.ask, questions))

    return asyncio.run(ask())


def test_different_questions_go_one_at_a_time_and_a_flood_is_not_passed_on(command, tmp_path):
    calls = tmp_path / "calls"
    sbatch = command("sbatch", f"echo in >>{calls}; cat >/dev/null; echo out >>{calls}")
    assert len(ask_all(sbatch, [[f"--mem={n}"] for n in range(200)])) == 200
    assert calls.read_text().split() == ["in", "out"] * 8


def test_a_wrapper_that_knows_no_test_only_refuses_nothing(command):
    sbatch = command("sbatch", "echo 'unknown option --test-only' >&2; exit 1")
    assert ask_all(sbatch, [["--mem=1"]]) == [DryRun()]


def test_one_call_that_gets_no_answer_answers_all_who_queued_behind_it(command, tmp_path):
    calls = tmp_path / "calls"
    sbatch = command("sbatch", f"echo in >>{calls}; echo 'Socket timed out' >&2; exit 1")
    verdicts = ask_all(sbatch, [[f"--mem={n}"] for n in range(5)])
    assert all("timed out" in verdict.out_of_reach for verdict in verdicts)
    assert calls.read_text().split() == ["in"]

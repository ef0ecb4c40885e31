"""Reading logs as they grow, and keeping them from growing for ever."""

import os

from dask_offload.manager import logs


def test_following_a_log_never_splits_a_character(tmp_path):
    path, text, offset = tmp_path / "1.log", "", 0
    for byte in "é € 🐈\n".encode():
        with path.open("ab") as file:
            file.write(bytes([byte]))
        part = logs.read(path, offset)
        text, offset = text + part.text, part.end
    assert text == "é € 🐈\n"


def test_a_log_that_began_anew_is_read_from_its_start(tmp_path):
    (tmp_path / "1.log").write_text("new")
    assert logs.read(tmp_path / "1.log", 1000).model_dump() == {"text": "new", "start": 0, "end": 3}


def test_old_logs_go_but_not_those_of_live_jobs_or_other_files(tmp_path):
    for job in range(110):
        (tmp_path / f"{job}.log").touch()
    for name in ("notes", "4242"):  # the user's own
        (tmp_path / f"{name}.log").touch()
        os.utime(tmp_path / f"{name}.log", (0, 0))
    (tmp_path / "scheduler.log").write_text("".join(f"line {n}\n" for n in range(50_000)))
    logs.prune(str(tmp_path), list(map(str, range(110))), ())
    logs.prune(str(tmp_path), ["110"], {"0"})
    kept = {path.stem for path in tmp_path.glob("*.log")}
    assert kept == {"notes", "4242", "scheduler", "0", *map(str, range(10, 110))}
    heading, *lines = (tmp_path / "scheduler.log").read_text().splitlines()
    assert "left out" in heading
    assert len(lines) < 15_000
    assert (lines[0].split()[0], lines[-1]) == ("line", "line 49999")

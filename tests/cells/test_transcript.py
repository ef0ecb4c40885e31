"""A background cell's output, as a kernel that attaches later is shown it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.runtime.cells import transcript
from dask_offload.runtime.cells.channel import pickled
from dask_offload.runtime.cells.dialogue import Clear, CommMessage, Display, Note, Prompt, Text
from dask_offload.runtime.cells.transcript import Reader, Writer, shortened


def out(text):
    return Text("stdout", text)


def shown(kind, text, name="a"):
    return Display(kind, {"text/plain": text}, None, {"display_id": name})


def moved(**state):
    return CommMessage("comm_msg", "bar", {"data": {"method": "update", "state": state}})


def write(path, *messages):
    writer = Writer(path)
    for each in messages:
        writer.add(pickled(each))
    return writer


OPENED = CommMessage("comm_open", "bar", {})


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([out("a\n"), out("b\n"), Text("stderr", "c")], [out("a\nb\n"), Text("stderr", "c")]),
        ([out("go\n"), out("\r1/3"), out("\r2/3"), out("\r3/3\r\n")], [out("go\n\r3/3\r\n")]),
        ([out("a"), Clear(True), out("b"), Clear(True)], [Clear(True), out("b"), Clear(True)]),
        ([OPENED, out("a"), Clear(False)], [OPENED, Clear(False)]),
        ([OPENED, moved(value=1, max=3), moved(value=2)], [OPENED, moved(value=2, max=3)]),
        (
            [shown("display", "0"), shown("update", "1"), out("a"), shown("update", "2")],
            [shown("display", "0"), out("a"), shown("update", "2")],
        ),
        ([Prompt("Name?", False)], []),
    ],
)
def test_what_was_drawn_over_is_left_out(messages, expected):
    assert shortened(messages) == expected


def test_of_much_output_the_end_is_shown_with_a_note_and_its_widgets():
    *head, text = shortened([OPENED, *(out(f"step {n}\n") for n in range(10**5))])
    assert head == [OPENED, Note("Earlier output is left out.")]
    assert len(text.text) == 2**19
    assert text.text.endswith("step 99998\nstep 99999\n")


@given(st.lists(st.text("ab\n", min_size=1), max_size=5), st.integers(0, 400))
def test_a_reader_that_comes_at_any_byte_gets_each_message_once(tmp_path_factory, texts, cut):
    path = tmp_path_factory.getbasetemp() / "output"
    write(path, *map(out, texts)).close()
    whole, reader = path.read_bytes(), Reader(path)
    path.write_bytes(whole[:cut])
    early = reader.news()
    path.write_bytes(whole)
    assert "".join(each.text for each in early + reader.news()) == "".join(texts)
    assert reader.news() == []


def test_a_long_file_is_shortened_and_its_reader_begins_anew(tmp_path, monkeypatch):
    monkeypatch.setattr(transcript, "_LARGEST_FILE", 2000)
    writer, reader = write(tmp_path / "output", out("go\n")), Reader(tmp_path / "output")
    assert reader.news() == [out("go\n")]
    for step in range(500):
        writer.add(pickled(out(f"\r{step}")))
    writer.close()
    assert (tmp_path / "output").stat().st_size < 4000
    assert reader.news() == [Clear(False), out("go\n\r499")]


def test_each_cell_has_a_private_file_of_its_own(tmp_path):
    write(tmp_path / "output", out("first")).close()
    write(tmp_path / "output", out("second")).close()
    assert Reader(tmp_path / "output").news() == [out("second")]
    assert [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()] == [0o600]


def test_a_message_that_does_not_load_and_a_missing_folder_cost_only_output(tmp_path):
    writer = write(tmp_path / "output")
    for data in (b"no pickle", pickled(out("next"))):
        writer.add(data)
    writer.close()
    assert Reader(tmp_path / "output").news() == [out("next")]
    write(tmp_path / "gone" / "output", out("a")).close()
    assert Reader(tmp_path / "gone" / "output").news() == []

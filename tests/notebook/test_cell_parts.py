"""The pure parts: what a cell reads, and how much output passes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dask_offload.client.cells.reads import names_read
from dask_offload.runtime.tasks.origin import Origin
from dask_offload.runtime.tasks.output_relay import Allowance
from dask_offload.runtime.tasks.task_output import TaskOutput


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("a = b; c = a", "b"),
        ("a = f(a)", "a f"),
        ("a += 1; b[i] = 0; del c", "a b c i"),
        ("import a.b; from c import d; a, d", ""),
        ("for a in b:\n c = a; f(c)\nc", "b c f"),
        ("while a:\n b = 1; f(b)", "a f"),
        ("if a: b = c = 1\nelse: b = 2\nb, c", "a c"),
        ("with f() as (a, b): a.read()\nb", "f"),
        ("try: a = b = 1\nexcept E as e: a = e\na, b", "E b"),
        ("[a * b for a in c]", "b c"),
        ("def f(a, b=c):\n d = a; return d + e + f()", "c e"),
        ("class A(B):\n c = c\n def m(self): return A, d", "B c d"),
        ("(a := b); a", "b"),
        ("a: T\na", "T a"),
        ("match a:\n case 1: b = c\nb", "a b c"),
        ("get_ipython().system('ls {a} $b')", "a b get_ipython"),
    ],
)
def test_a_cell_needs_what_it_may_read_before_assigning(source, read):
    assert sorted(names_read(source)) == read.split()


@given(st.lists(st.tuples(st.text("ab\né"), st.booleans())))
def test_text_arrives_whole_however_writes_and_sends_interleave(writes):
    output, pieces = TaskOutput(Origin("client")), []
    for text, then_send in writes:
        output.add("stdout", text)
        pieces += output.take(finished=False)[0] if then_send else []
    pieces += output.take(finished=True)[0]
    assert "".join(text for _, text, _ in pieces) == "".join(text for text, _ in writes)


def test_a_cut_is_announced_once_and_ends_after_a_quiet_spell():
    allowance = Allowance()

    def kinds(text):
        return [kind for kind, _, _ in allowance.admit([("stdout", text, None)], False, "cut")]

    assert kinds("x" * 10**6) == ["stdout", "note"]
    assert kinds("more\n") == []
    allowance.at -= 60
    assert kinds("calm\n") == ["stdout"]

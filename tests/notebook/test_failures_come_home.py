"""On a real kernel: updates that cannot be applied, what `-o` drops, and errors' classes."""

import pytest

from support.cells import HELD_LOCK
from support.kernel import Kernel

pytestmark = pytest.mark.xdist_group("failures-come-home")

START = """
%load_ext dask_offload
import dask_offload, dataclasses, os, threading, numpy as np
offload, HOME = dask_offload.offload("here"), os.getpid()
class Picky:
    def __init__(self):
        self.n, self.fails_at_home = 0, None
    def __setstate__(self, own):
        if own["fails_at_home"] is (os.getpid() == HOME):
            raise ValueError("not here")
        vars(self).update(own)
class MyError(Exception): ...
class Sub(MyError): ...
class Coded(MyError):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code
@dataclasses.dataclass(frozen=True, slots=True)
class Frozen(MyError):
    code: int
class Several(ExceptionGroup):
    def __new__(cls, errors):
        return super().__new__(cls, "several", errors)
def caught(call):
    try:
        call()
    except MyError as error:
        return error
    except ExceptionGroup as group:
        return group.subgroup(MyError) and group
def holding(error, value):
    error.held = value
    return error
def picky():
    (made := Picky()).fails_at_home = True
    return made
"""
# What is raised, and what holds for it as `e` once it is caught.
ERRORS = {
    "MyError('a', 1)": "type(e) is MyError and e.args == ('a', 1)",
    "Sub()": "type(e) is Sub",
    "Coded(code=3)": "(type(e), e.code, str(e)) == (Coded, 3, 'code 3')",
    "Sub() from Coded(code=3)": "type(e.__cause__) is Coded",
    "ExceptionGroup('g', [Sub(), KeyError()])": "type(e.exceptions[0]) is Sub",
}
# Those that Dask's own pickle of an error does not carry.
HARD_ERRORS = {
    "Frozen(3)": "(type(e), e.code) == (Frozen, 3)",
    "Several([Coded(code=3)])": "(type(e), e.exceptions[0].code) == (Several, 3)",
    "MyError('a' * 100_000)": "len(str(e)) == 100_000",
    "holding(Coded(code=3), held_lock())": "(type(e), e.code) == (Coded, 3)",
    "Sub() from holding(Coded(code=3), picky())": "(type(e), e.__cause__.code) == (Sub, 3)",
}
WAYS = {
    "a call": "offload(fail)()",
    "a cell": "get_ipython().run_cell_magic('offload', 'here', 'fail()')",
    "submit": "offload(fail).submit().result()",
    "map": "offload(fail).map([1])[0].result()",
}


@pytest.fixture(scope="module")
def _kernel(server):
    server.create("here", "local", cores=1, jobs=1)
    with Kernel(server, path="") as kernel:
        yield kernel


@pytest.fixture
def notebook(_kernel):
    _kernel.run(START + HELD_LOCK)
    yield _kernel
    _kernel.run("%config Offload.home_limit = '256 MiB'\n%reset -f")


def there(kernel, code, options=""):
    return kernel.start(f"%%offload here {options}\n{code}").finish()


def test_a_cell_whose_changes_cannot_be_applied_raises_and_changes_nothing(notebook):
    notebook.run("%config Offload.home_limit = 0\nit, a, n = Picky(), np.zeros(2), 1")
    there(notebook, "big = [a]")
    notebook.run("%config Offload.home_limit = '1 MiB'")
    error = there(notebook, "a += 1; n += 1; big.append(2); it.n, it.fails_at_home = 1, True").error
    assert "it cannot be updated here (ValueError: not here)" in error
    assert "a, it and n are as before. big is in the remote kernel" in error
    show, expected = "print(it.n, a, n, big[0] is a, big[1:])", "0 [0. 0.] 1 True [2]"
    assert there(notebook, show).stdout.strip() == notebook.run(show) == expected


def test_a_call_whose_changes_cannot_be_applied_raises_and_changes_nothing(notebook):
    cell = notebook.start("""
@offload
def change(rows, it):
    rows.append(1)
    it.fails_at_home = True
change(rows := [], it := Picky())
""")
    assert "change: Argument 2 cannot be updated here (ValueError" in cell.finish().error
    assert notebook.run("print(rows, vars(it))") == "[] {'n': 0, 'fails_at_home': None}"


def test_a_cell_names_what_it_dropped(notebook):
    notebook.run("rows, n, gone = [], 1, 2")
    note = there(notebook, "import os; rows.append(1); n = new = 3; del gone", "-o ''").stderr
    assert "to: rows (changed in place); n (bound anew); gone (deleted)." in note
    assert there(notebook, "print(rows, n, gone, new)").stdout == "[] 1 2 3\n"


@pytest.mark.parametrize("way", WAYS)
def test_the_notebooks_error_is_caught_as_its_own_class(notebook, way):
    notebook.run("%config Offload.home_limit = 0")
    errors = ERRORS | (HARD_ERRORS if way in ("a call", "a cell") else {})
    for raised, check in errors.items():
        notebook.run(f"def fail(*_): raise {raised}")
        cell = notebook.start(f"e = caught(lambda: {WAYS[way]}); print({check})").finish()
        assert cell.stdout == "True\n", (raised, cell.error)


def test_a_calls_error_has_its_context_its_lines_and_the_changes_before_it(notebook):
    cell = notebook.start("""
@offload
def look_up(rows):
    rows.append(1)
    try:
        return {}["missing"]
    except KeyError:
        raise holding(Sub("no such row"), rows)
look_up(rows := [])
""")
    shown = cell.finish().error
    assert all(part in shown for part in ("in look_up", '["missing"]', "During handling"))
    assert "RuntimeError" not in shown
    assert notebook.run("import sys; print(rows, sys.last_value.held is rows)") == "[1] True"

"""What may follow `%offload`."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.core.error import UsageError

from dask_offload.client.cells.magic import _VERBS, _parse


@pytest.mark.parametrize(
    ("line", "verb", "options"),
    [
        ("wait  # for the night", "wait", {}),
        ("ON gpu --pool=load", "on", {None: "gpu", "--pool": "load"}),
        ("restart --force gpu", "restart", {None: "gpu", "--force": ""}),
        ("attach --replace --from 'a b'", "attach", {"--replace": "", "--from": "a b"}),
        ("forget gpu --from=a=b.ipynb", "forget", {None: "gpu", "--from": "a=b.ipynb"}),
    ],
)
def test_a_line_is_a_verb_with_a_name_and_flags(line, verb, options):
    assert _parse(line) == (verb, options)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("", "wait, cancel, attach or forget"),
        ("atach", "wait, cancel, attach or forget"),
        ("gpu -b", "two percent signs"),
        ("wait gpu", "%offload wait takes nothing more"),
        ("attach gpu cpu", r"Write %offload attach \[NAME\] \[--from NOTEBOOK\] \[--replace\]"),
        ("attach --replce", r"\[--replace\]"),
        ("attach --replace=no", r"\[--replace\]"),
        ("forget --replace", r"Write %offload forget \[NAME\] \[--from NOTEBOOK\]\.$"),
        ("forget --from", "--from needs a name"),
        ("attach --from --replace", "--from needs a name"),
        ("attach --from 'night", "quote is not closed"),
    ],
)
def test_a_mistake_says_what_to_write(line, advice):
    with pytest.raises(UsageError, match=advice):
        _parse(line)


WORDS = st.sampled_from([*_VERBS, "--pool", "--from", "--force", "--replace", "--from=a", "gpu"])


@given(st.lists(WORDS | st.text(max_size=4), max_size=4))
def test_any_line_is_refused_or_has_only_its_verbs_options(words):
    with contextlib.suppress(UsageError):
        verb, options = _parse(" ".join(words))
        assert options.keys() <= {*_VERBS[verb]}
        assert all(options.get(flag, True) for flag in ("--pool", "--from"))

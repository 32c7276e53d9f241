import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypha_core.jsontext import clean, content_hash, dumps, loads

any_text = st.text(st.characters() | st.sampled_from("\x00\ud83d\udc00"))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
)


@given(values)
def test_anything_cleaned_is_storable_and_reads_back_the_same(value):
    cleaned = clean(value)
    text = dumps(cleaned)
    assert b"\x00" not in text.encode()
    assert json.loads(text) == cleaned == loads(text)


def test_keys_keep_their_order_in_text_and_do_not_matter_to_the_hash():
    assert dumps({"b": 10**25, "a": 1}) == '{"b":10000000000000000000000000,"a":1}'
    assert content_hash({"b": 10**25, "a": 1}) == content_hash({"a": 1, "b": 10**25}) != content_hash({"a": 1})


@pytest.mark.parametrize("depth", [65, 100_000])
def test_deep_nesting_is_refused_by_name(depth):
    with pytest.raises(ValueError, match="at most 64 levels"):
        loads("[" * depth + "]" * depth)

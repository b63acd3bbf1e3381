import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verbfleet.errors import NotFound
from verbfleet.interfaces.mcp.bounds import Truncator, select
from verbfleet.schemas.canonical import compact

texts = st.builds(str.__mul__, st.text(max_size=3), st.integers(0, 300))
values = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=12,
)


def is_start_of(part, whole):
    if isinstance(whole, dict):
        return list(part) == list(whole)[: len(part)] and all(is_start_of(part[k], whole[k]) for k in part)
    if isinstance(whole, list):
        return len(part) <= len(whole) and all(map(is_start_of, part, whole))
    return whole.startswith(part) if isinstance(whole, str) else part == whole


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(values, st.integers(200, 2000))
def test_what_is_left_fits_is_true_and_says_that_it_was_cut(value, room):
    cutter = Truncator()
    left = cutter.fit(value, room)
    assert len(compact(left)) <= room
    assert is_start_of(left, value)
    assert bool(cutter.notes) == (left != value)
    for pointer, note in cutter.notes.items():
        assert note.startswith(f"{len(select(left, pointer, 0)):,} of {len(select(value, pointer, 0)):,} ")


def test_small_members_stay_whole_beside_a_large_one():
    left = Truncator().fit({"rows": list(range(10_000)), "error": "e" * 300, "id": 1}, 1000)
    assert (left["error"], left["id"], left["rows"][-1]) == ("e" * 300, 1, len(left["rows"]) - 1)


@pytest.mark.parametrize("pointer", ["/b", "/a/1", "/a/-1", "/a/0/x", "/a/²"])
def test_a_pointer_to_nothing_is_refused(pointer):
    with pytest.raises(NotFound):
        select({"a": [1]}, pointer, 0)

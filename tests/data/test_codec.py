import pytest

from verbfleet.data.codec import Storing, identical, restore
from verbfleet.data.records.values import records_from_rows


@pytest.mark.parametrize("length", [1, 500])
@pytest.mark.parametrize(("left", "right"), [(0.0, -0.0), (1, 1.0), (1, True), (None, ""), ([1], [1.0])])
@pytest.mark.parametrize("beside", [[], [7], ["text"]])
def test_the_proof_tells_apart_what_would_render_differently(left, right, beside, length):
    a, b, again = (
        records_from_rows([{"x": c} for c in [cell, *beside] * length]) for cell in (left, right, left)
    )
    assert identical(a, again, "records")
    assert not identical(a, b, "records")


@pytest.mark.parametrize("change", [{"type": "series"}, {"rows": 3}, {"names": []}])
def test_a_description_that_does_not_fit_its_bytes_or_port_is_refused(change):
    storing = Storing({}, {})
    stored = storing.describe(records_from_rows([{"x": 1}]), "records")
    assert restore(stored, "records", {}, storing.new).columns["x"].to_list() == [1]
    with pytest.raises(ValueError, match=r"expected records|wrong length|longer"):
        restore(stored | change, "records", {}, storing.new)

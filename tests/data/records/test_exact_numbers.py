"""Where Polars' own arithmetic departs from Python's, the runtime must not."""

import math
import random
import statistics

import polars as pl
import pytest

from tests.support.node_calls import call, cells
from verbfleet.data.records.groups import per_group
from verbfleet.data.records.lookups import is_repeat
from verbfleet.data.records.rounding import rounded
from verbfleet.data.records.sums import exact_sum, median_of, ranked_values, row_sums
from verbfleet.data.steps import StepFailure


def spread(r, count, low=-12, high=18):
    return [r.uniform(-1, 1) * 10.0 ** r.randint(low, high) for _ in range(count)]


def divide(value, divisor):
    rows = [{"x": value, "by": divisor}] * 2
    return call("feature.ratio_column", rows, numerator="x", denominator="by")["values"][0]


def test_a_near_tie_rounds_as_in_python():
    assert divide(0.248407, 2) == 0.124203


def test_division_by_a_constant_is_no_multiplication_by_its_reciprocal():
    assert divide(989222, 1e6) == 0.989222
    assert divide(3e15, 49) == 3e15 / 49 != 3e15 * (1 / 49)


def test_rounding_never_gives_negative_zero():
    assert [repr(x) for x in rounded(pl.Series([-0.0, -1e-9, -5e-7, 1e300]))] == [
        "0.0",
        "0.0",
        "0.0",
        "1e+300",
    ]


def test_rounding_agrees_with_python_at_every_size():
    r = random.Random(1)
    ties = [(r.randrange(-(10**size), 10**size) + 0.5) / 1e6 for size in range(1, 18) for _ in range(500)]
    values = [*ties, *(math.nextafter(tie, side) for tie in ties for side in (-math.inf, math.inf))]
    values += spread(r, 20_000)
    assert rounded(pl.Series(values)).to_list() == [round(value, 6) for value in values]


@pytest.mark.parametrize(("low", "high"), [(0, 0), (-12, 18), (-320, 280)])
def test_sums_are_those_of_fsum(low, high):
    r = random.Random(low)
    values, keys = spread(r, 6000, low, high), [r.randrange(7) for _ in range(6000)]
    assert exact_sum(pl.Series(values)) == math.fsum(values)
    groups = per_group([pl.Series(keys)], {"sum": (pl.Series(values), "sum")})
    assert groups["sum"].to_list() == [
        math.fsum(value for value, key in zip(values, keys, strict=True) if key == group)
        for group in dict.fromkeys(keys)
    ]
    thirds = [values[start::3] for start in range(3)]
    assert row_sums(list(map(pl.Series, thirds))).to_list() == list(map(math.fsum, zip(*thirds, strict=True)))


def test_ranks_and_medians_are_those_of_sorting():
    for count in (1, 2, 49, 50, 333):
        values = spread(random.Random(count), count)
        assert ranked_values(pl.Series(values), *range(count)) == sorted(values)
        assert median_of(pl.Series(values)) == statistics.median(values)


def test_a_spike_leaves_no_trace_once_it_is_out_of_the_window():
    calm = [0.1 * (index % 7) for index in range(200)]
    spiked = call("feature.rolling_zscore", cells(1e15, *calm), field="x", window=4)["zscores"]
    assert spiked[4:] == call("feature.rolling_zscore", cells(*calm), field="x", window=4)["zscores"][3:]


def test_a_flat_series_scores_zero_at_any_size():
    assert call("feature.rolling_zscore", cells(*[1e17 / 3] * 9), field="x", window=3)["zscores"] == [0.0] * 9


def test_a_window_spans_the_blocks_of_a_long_series():
    scores = call("feature.rolling_zscore", cells(*[1, 5, 2] * 22_000), field="x", window=3)["zscores"]
    assert scores[3:] == [-0.980581, 1.372813, -0.392232] * 21_999


def test_features_that_cancel_leave_the_small_one():
    rows = [{"a": 1e17, "b": 1.0, "c": -1e17}]
    assert call("model.linear_risk_score", rows, feature_fields=["a", "b", "c"])["scores"] == [0.731059]


@pytest.mark.parametrize(
    ("node_id", "params"),
    [
        ("feature.ratio_column", {"numerator": "x", "denominator": "y"}),
        ("feature.arithmetic", {"fields": ["x", "x"], "op": "multiply", "output_field": "z"}),
        ("feature.arithmetic", {"fields": ["x", "x"], "op": "add", "output_field": "z"}),
        ("feature.rolling_zscore", {"field": "x"}),
        ("feature.arithmetic", {"fields": ["y", "y", "x"], "op": "add", "output_field": "z"}),
        ("agg.group_summary", {"group_field": "y", "value_field": "x"}),
        ("agg.totals", {"mean_fields": ["x"]}),
        ("model.linear_risk_score", {"feature_fields": ["x"], "weights_csv": "10"}),
        ("eval.binary_metrics", {"score_field": "x", "label_field": "y"}),
    ],
)
def test_an_overflow_fails_and_names_the_row(node_id, params):
    with pytest.raises(StepFailure, match=r"too large.* row 2\b"):
        call(node_id, [{"x": 1.0, "y": 1}, {"x": 1.5e308, "y": 0}], **params)


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("distinct", [10, 500_000])
def test_repeats_are_found_among_many_keys(keep, distinct):
    r = random.Random(distinct)
    keys = [None if r.random() < 0.01 else f"k{r.randrange(distinct)}" for _ in range(30_000)]
    places = list(enumerate(keys))
    kept = {key: place for place, key in (places if keep == "last" else reversed(places))}
    assert is_repeat(pl.Series(keys), keep).to_list() == [
        key is not None and kept[key] != place for place, key in places
    ]

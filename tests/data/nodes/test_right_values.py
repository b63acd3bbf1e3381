"""Cells that tools commonly get wrong in silence, or refuse though they are ordinary."""

import random
from decimal import Decimal

import polars as pl
import pytest

from tests.support.node_calls import cells, run_node
from tests.support.reading import call, column, read_csv
from verbfleet.data.formats.tables import TableOptions, read_delimited
from verbfleet.data.records.columns import slice_rows
from verbfleet.data.records.precision import significant
from verbfleet.data.steps import GateFailure, StepFailure, UnknownColumn

ID = 1234567890123456789


def on(node_id, rows, **params):
    return call(node_id, {"rows": rows}, **params)


def total(rows, measure="sum", field="x"):
    return on("agg.totals", rows, **{f"{measure}_fields": [field]})[0]["totals"][f"{field}_{measure}"]


def computed(op, *operands, **params):
    row = {str(place): cell for place, cell in enumerate(operands)}
    return on("feature.arithmetic", [row], fields=list(row), op=op, output_field="y", **params)[0]["rows"][0][
        "y"
    ]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$1,200.50", "$3.25", "7", "NA"], 1210.75),
        (["(200.25)", "($1.00)", "$(1.00)", "-$1", "$-1", "1-", "\u22121", "\u20131"], -207.25),
        (["1.200,50 €", "€3,25", "EUR 1.000", "120,- €", "-\u00a00,75\u00a0€"], 2323.0),
        (["CHF 1'200.50", "CHF 3.-"], 1203.5),
        (["₹1,20,000", "₹ 5"], 120005.0),
        (["$ -", "$ 5.00 ", "+$1"], 6.0),
        (["12.5%", "7 %", "(1%)", "0"], 0.185),
        (["12,5 %"], 0.125),
        (["$5", 2.5, True], 8.5),
    ],
)
def test_amounts_are_read_as_numbers(texts, expected):
    assert total(cells(*texts)) == expected


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["$1", "$2", "€3"], "mixes currencies: row 3 holds '€3', but row 1 holds '\\$1'"),
        (["5%", "6%", "7"], "mixes percentages with other numbers: row 3"),
        (["$1,200.50", "($3)", "pending"], "'pending' in row 3"),
        (["1.200,50", "3,25", "n.a."], "'n.a.' in row 3"),
        (["1,50", "2,25", "3.5"], "'3.5' in row 3, which does not fit the decimal mark"),
        (["--5"], "not a number"),
        (["(5"], "not a number"),
        (["CAD100"], "not a number"),
        (["2026-01-31"], "is a date"),
    ],
)
def test_the_cell_that_is_at_fault_is_blamed(texts, cause):
    with pytest.raises(StepFailure, match=cause):
        total(cells(*texts))


def test_amounts_stay_as_written_and_sort_by_value():
    rows, _ = read_csv('x,p\n$9.50,9%\n"$1,300.00",100%\n($120.00),12.5%\n')
    assert column(on("shape.sort", rows, fields=["x"])[0]["rows"], "x") == ["($120.00)", "$9.50", "$1,300.00"]
    assert column(on("shape.sort", rows, fields=["p"])[0]["rows"], "p") == ["9%", "12.5%", "100%"]


@pytest.mark.parametrize(
    ("text", "params", "expected"),
    [
        ("k;x\na;1.200\nb;-\nc;800\n", {"decimal_mark": ","}, 2000),
        ("k;x\na;1,5\nb;-\nc;2\nd;3\n", {"decimal_mark": ","}, 6.5),
        ("k;x\n0,5;1.200\n1,5;-\n2;800\n", {}, 2000),
        ("k;x\n0,5;1.200 €\n1,5;-\n2;800 €\n", {}, 2000),
        ('k,x\na,"1,200"\nb,-\nc,800\n', {}, 2000),
    ],
)
def test_a_word_in_a_column_does_not_switch_its_marks_off(text, params, expected):
    assert total([row for row in read_csv(text, **params)[0] if row["x"] != "-"]) == expected


def test_a_word_in_a_column_does_not_switch_the_ambiguity_check_off():
    with pytest.raises(StepFailure, match=r"row 1: '1.200' could be 1.200 or 1200"):
        read_csv("k;x\na;1.200\nb;-\nc;800\n")


def test_arithmetic_keeps_fifteen_digits():
    assert computed("multiply", 1e9, computed("divide", 1, 16250)) == 61538.4615384615
    assert computed("min", 1.2e-7, 3.4e-7) == total(cells(1.2e-7, 3.4e-7), "min") == 1.2e-7
    assert total(cells(1.2e-7, 3.4e-7), "mean") == 2.3e-7


def test_a_sum_of_decimals_shows_no_float_noise():
    assert computed("subtract", 1000000.1, 1000000) == 0.1
    assert total(cells(0.1, 0.2, -0.3)) == total(cells(0.1, 0.2, -0.3), "mean") == 0
    assert total(cells(12345678901234.56, 0.01)) == 12345678901234.57
    r = random.Random(4)
    amounts = [Decimal(r.randint(-(10**11), 10**11)) / 100 for _ in range(2000)]
    assert total(cells(*map(float, amounts))) == float(sum(amounts))


def test_significant_digits_are_those_of_python():
    r = random.Random(4)
    values = [r.uniform(-10, 10) * 10.0 ** r.randint(-30, 13) for _ in range(20_000)]
    assert significant(pl.Series(values)).to_list() == [float(f"{value:.15g}") for value in values]


def test_a_small_rate_keeps_six_digits():
    outputs, _ = on("filter.by_value", cells(1, *[2] * 2999), field="x", values=["1"])
    assert outputs["gate_stats"]["pass_rate"] == 0.000333333


@pytest.mark.parametrize(
    ("node_id", "params"),
    [
        ("feature.ratio_column", {"numerator": "x", "denominator": "k"}),
        ("agg.group_summary", {"group_field": "k", "value_field": "x"}),
        ("clean.winsorize_outliers", {"field": "x"}),
    ],
)
def test_a_node_that_rounds_to_six_decimals_says_when_digits_are_lost(node_id, params):
    assert "under four significant digits" in on(node_id, [{"x": 1.2e-7, "k": 1}], **params)[1]
    assert not on(node_id, [{"x": x, "k": 1} for x in (0.1, 0.2, -0.3)], **params)[1]


@pytest.mark.parametrize(("low", "spell"), [(ID, int), (ID, str), (2**64 - 2, int)])
def test_integers_past_2_to_the_53_are_exact(low, spell):
    rows = cells(spell(low + 1), None, spell(low))
    assert [total(rows, measure) for measure in ("min", "max", "sum")] == [low, low + 1, 2 * low + 1]
    assert computed("subtract", spell(low + 1), spell(low)) == 1
    assert computed("max", spell(low + 1), spell(low)) == computed("add", spell(low), constant=1) == low + 1


@pytest.mark.parametrize(
    ("node_id", "params", "port"),
    [
        ("filter.threshold_gate", {"op": "gt", "threshold": 2**53}, "passed"),
        ("filter.by_range", {"max_value": 2**53}, "rejected"),
        ("validate.range", {"max_value": 2**53, "on_violation": "drop"}, "offending"),
    ],
)
def test_long_integers_are_compared_exactly(node_id, params, port):
    assert column(on(node_id, cells(2**53, 2**53 + 1), field="x", **params)[0][port], "x") == [2**53 + 1]


@pytest.mark.parametrize("twin", ["Ma\u0301laga", "Málaga\u200b", "\ufeffMá\u00adlaga"])
def test_keys_that_look_the_same_match_everywhere(twin):
    rows = cells(twin, "Málaga")
    joined, notes = call("join.on_keys", {"left_rows": rows, "right_rows": rows[1:]}, left_fields=["x"])
    assert joined["join_stats"]["matched_count"] == 2 and "as they look" in notes
    assert on("agg.group_by", rows, group_fields=["x"])[0]["rows"] == [{"x": twin, "count": 2}]
    assert on("clean.dedupe_by_key", rows, key_field="x")[0]["rows"] == rows[:1]
    assert on("filter.by_value", rows, field="x", values=["Málaga"])[0]["passed"] == rows
    assert on("filter.by_value", rows, field="x", values=[twin])[0]["passed"] == rows
    assert on("filter.by_text", rows, field="x", text="Mála")[0]["passed"] == rows
    matched, notes = on("filter.by_pattern", rows, field="x", pattern="^Málaga$")
    assert matched["passed"] == rows or "invisible" in notes


def test_a_filter_notes_a_value_that_only_looks_alike():
    assert "look alike" in on("filter.by_value", cells("New\u00a0York"), field="x", values=["New York"])[1]


def test_a_path_reaches_into_objects_and_lists():
    rows = [{"Order": {"total": 7, "lines": [{"n": 2}]}}, {"Order": {"total": 3.5}}, {"Order": None}]
    assert (total(rows, field="order.total"), total(rows, field="order.lines.0.n")) == (10.5, 2)
    with pytest.raises(UnknownColumn, match=r"did you mean 'Order\.total'"):
        total(rows, field="order.totl")


def test_known_columns_are_checked_with_no_rows():
    empty = slice_rows(read_delimited("region\nnorth\n", TableOptions()), 0, 0)
    with pytest.raises(UnknownColumn, match="did you mean 'region'"):
        run_node("agg.group_by", {"rows": empty}, {"group_fields": ["regoin"]})


def test_no_data_at_all_is_said_and_passes_no_rule():
    assert "no data at all" in on("agg.totals", [], sum_fields=["x"])[1]
    with pytest.raises(GateFailure, match="no data at all"):
        on("validate.unique", [], fields=["x"])


def test_the_first_and_last_days_are_dates():
    rows = cells("0001-01-01", "9999-12-31", "9999-12-31T23:59:59-05:00")
    parsed = on("date.parse", rows, field="x")[0]["rows"]
    assert [text[:10] for text in column(parsed, "x")] == ["0001-01-01", "9999-12-31", "9999-12-31"]
    assert (
        on("filter.by_date", rows, field="x", first_day="2026-01-01", time_zone="Asia/Tokyo")[0]["passed"]
        == rows[1:]
    )
    ends = cells("0001-01-01 00:00", "9999-12-31 23:59")
    years = on("date.bucket", ends, field="x", unit="year", source_time_zone="America/New_York")[0]["rows"]
    assert column(years, "year") == ["0001", "9999"]


@pytest.mark.parametrize("text", ["26-Mar-14", "26 March 14", "2026 Mar 14", "26/mar/14 10:00"])
def test_year_first_holds_with_month_names(text):
    assert (
        on("date.parse", cells(text), field="x", layout="year_first")[0]["rows"][0]["x"][:10] == "2026-03-14"
    )


def test_a_zone_that_has_nothing_to_convert_says_so():
    rows, zone = cells("2025-08-10 01:21:52"), {"field": "x", "time_zone": "America/New_York"}
    assert "source_time_zone converts" in on("date.bucket", rows, **zone)[1]
    assert not on("date.bucket", rows, source_time_zone="UTC", **zone)[1]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("202601", "date_format to %Y%m$"),
        ("45000", "layout to excel_serial$"),
        ("1767225600", "layout to unix_seconds$"),
        ("1767225600000", "layout to unix_milliseconds$"),
        ("2026-02-30", "correct the cell, or set null_if_invalid$"),
        ("2026-03-08 02:30", "never happened in America/New_York: the clocks skipped it"),
    ],
)
def test_advice_on_a_date_fits_the_cause(text, advice):
    with pytest.raises(StepFailure, match=advice):
        on("date.parse", cells(text), field="x", source_time_zone="America/New_York")


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)+$", r"^(\w+\s?)*$", "a*a*a*a*a*a*a*a*b"])
def test_a_pattern_that_backtracks_is_answered_or_stopped(monkeypatch, pattern):
    monkeypatch.setattr("verbfleet.data.records.patterns.PATTERN_SECONDS", 0.05)
    text = "a" * 200 + "!"
    for attempt in (
        lambda: on("filter.by_pattern", cells(text), field="x", pattern=pattern)[0]["passed"],
        lambda: call("text.regex_extract", {"clean_text": text}, pattern=pattern)[0]["rows"],
    ):
        try:
            result = attempt()
        except StepFailure as failure:
            result = str(failure)
        assert result == [] or "backtracks too much" in result

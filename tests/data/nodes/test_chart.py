"""Charts, reports and profiles of datasets, computed in this process."""

import csv
import json
import statistics
from collections import Counter

import pytest

from tests.support.datasets import engine
from tests.support.node_calls import call, run_node
from tests.support.reference import ROOT
from verbfleet.data.number_formats import number_format
from verbfleet.data.steps import StepFailure, collecting_notes
from verbfleet.interfaces.client.charts import is_chart

WEATHER = ROOT / "examples/rainfall/seattle-weather.csv"
DAYS = list(csv.DictReader(WEATHER.read_text().splitlines()))


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with engine(tmp_path_factory.mktemp("charts"), {"weather": WEATHER}) as found:
        yield found


@pytest.fixture
def chart(database):
    def of(query, **params):
        rows = database.run(query)
        with collecting_notes() as of.notes:
            of.spec = run_node("format.chart", {"rows": rows}, params)["chart"]
        assert is_chart(of.spec)
        return [tuple(point.values()) for point in of.spec["data"]["values"]]

    return of


def test_bars_keep_the_order_of_the_rows_and_lie_down_under_long_labels(chart):
    counts = Counter(day["weather"] for day in DAYS).most_common()
    assert chart("select weather, count(*) n from weather group by 1 order by n desc") == counts
    assert chart.spec["encoding"]["x"]["title"] == "weather"
    chart("select repeat(weather, 9) as kind, count(*) n from weather group by 1")
    assert chart.spec["encoding"]["y"]["title"] == "kind"


def test_a_bar_is_labelled_with_no_more_of_a_date_than_differs(chart):
    for part, first in (("year", "2012"), ("month", "2012-01"), ("week", "2011-12-26")):
        assert chart(f"select date_trunc('{part}', date), count(*) from weather group by 1")[0][0] == first


def test_a_line_has_a_series_per_column_or_colour_and_a_gap_at_a_null(chart):
    rows = "from (values ('2024-01-01 10:00', 1, 2), ('2024-01-02T10:00', null, 4)) t(\"a.b\", lo, hi)"
    assert chart(rows, kind="line", y=["LO", "hi"]) == [
        ("2024-01-01T10:00Z", 1, "lo"),
        ("2024-01-01T10:00Z", 2, "hi"),
        ("2024-01-02T10:00Z", None, "lo"),
        ("2024-01-02T10:00Z", 4, "hi"),
    ]
    assert chart.spec["encoding"]["x"]["type"] == "temporal" and "leaves out 1 point" in chart.notes[0]
    by_year = "select weather, year(date) as year, count(*) from weather group by all"
    assert (2012, sum(d["date"] < "2013" and d["weather"] == "rain" for d in DAYS), "rain") in chart(
        by_year, kind="line", color="weather"
    )


@pytest.mark.parametrize("column", ["temp_max", "wind", "precipitation"])
def test_a_histogram_counts_every_row_in_the_bin_of_its_lower_edge(chart, column):
    bins = chart("from weather", kind="histogram", x=column, bins=100)
    values = [float(day[column]) for day in DAYS]
    assert 20 < len(bins) <= 100 and sum(count for *_, count in bins) == len(values)
    assert [count for *_, count in bins] == [sum(low <= v < high for v in values) for low, high, _ in bins]


def test_a_histogram_of_one_value_or_none(chart):
    assert chart("select 7", kind="histogram") == [(7, 8, 1)]
    assert chart("select 0.0::double", kind="histogram") == [(0, 0.01, 1)]
    assert chart("select 'nan'::double", kind="histogram") == [] and "is empty" in chart.notes[-1]


def test_a_large_scatter_chart_says_that_it_is_a_sample(chart):
    points = chart("select n, 2 * n from range(20000) t(n)", kind="scatter")
    assert len(points) == 5000 and all(y == 2 * x for x, y in points) and points[-1][0] > 19_900
    assert chart.spec["title"]["text"] == "5,000 of 20,000 points"


@pytest.mark.parametrize(
    ("query", "params", "cause"),
    [
        ("from weather", {"x": "wether"}, "did you mean 'weather'"),
        ("from weather", {}, "at most 1,000 rows, and the input has 1,461; group them"),
        ("from weather limit 9", {"x": "weather"}, "rows have 'rain' in 'weather'"),
        ("from weather", {"y": ["weather"]}, "'weather' is VARCHAR"),
        ("select weather from weather", {}, "needs a column of numbers"),
        ("from weather", {"kind": "line", "color": "date"}, "more than 20 values"),
        ("from weather", {"kind": "histogram", "color": "date"}, "more than 20 values"),
        ("select 1, 2", {"y_format": ",.2f"}, "is not a number format"),
    ],
)
def test_what_cannot_be_drawn_truly_is_refused_with_the_cause(chart, query, params, cause):
    with pytest.raises(StepFailure, match=cause):
        chart(query, **params)


@pytest.mark.parametrize(
    ("pattern", "value", "text"),
    [
        ("#,##0.00", 1234567.125, "1,234,567.13"),
        ("0.00", 2.675, "2.68"),
        ("$#,##0", -1999.5, "-$2,000"),
        ("0.0%", 0.0005, "0.1%"),
        ("0.0 kg", -0.04, "0.0 kg"),
        ("#,##0.0", "12345678901234567890.25", "12,345,678,901,234,567,890.3"),
        ("0", "n/a", "n/a"),
        ("0", True, True),
    ],
)
def test_a_number_is_formatted_as_a_spreadsheet_would(pattern, value, text):
    assert number_format(pattern).apply(value) == text


def test_a_report_formats_its_columns_and_metrics_and_knows_a_wrong_name():
    table = {"columns": ["shop", "sold"], "rows": [{"shop": "a", "sold": 1234.5}, {"shop": "b"}]}
    formats = {"sold": "€#,##0.00", "rate": "0%"}
    made = call("format.markdown_report", table, {"rate": 0.25}, number_formats=formats)
    assert "|---|--:|\n| a | €1,234.50 |\n| b |  |" in made["report_md"] and "rate=25%" in made["digest_line"]
    with pytest.raises(StepFailure, match="did you mean 'sold'"):
        call("format.markdown_report", table, {}, number_formats={"sould": "0"})


def test_a_profile_agrees_with_pythons_own_figures(database):
    profile = run_node("agg.profile", {"rows": database.run("from weather")}, {})["profile"]
    columns = {column["name"]: column for column in profile["columns"]}
    wind, speeds = columns["wind"], [float(day["wind"]) for day in DAYS]
    assert (float(wind["min"]), float(wind["max"])) == (min(speeds), max(speeds))
    assert wind["mean"] == pytest.approx(statistics.mean(speeds), abs=1e-9)
    assert wind["distinct"] == len(set(speeds)) and sum(wind["histogram"]) == profile["rows"] == len(DAYS)
    assert dict(columns["weather"]["common"]) == Counter(day["weather"] for day in DAYS)
    days = run_node("agg.profile", {"rows": database.run("select n % 31 from range(62) t(n)")}, {})["profile"]
    assert days["columns"][0]["histogram"] == [2] * 31
    assert (columns["date"]["type"], columns["date"]["max"]) == ("DATE", "2015-12-31")


@pytest.mark.parametrize("limit", [0, 1, 40])
def test_any_type_can_be_profiled(database, limit):
    rows = database.run(
        "select [n] l, {a: n} s, n % 2 = 0 b, to_days(n::int) i, 'x'::blob bl, null::int z, time '10:00' t, "
        "if(n = 3, 'inf'::double, n * 1e306) f, if(n = 3, 'infinity', date '2020-01-01' + n::int) d, "
        f"to_timestamp(n) tz, n::hugeint << 100 h, n::varchar::json j from range({limit}) t(n)"
    )
    profile = run_node("agg.profile", {"rows": rows}, {})["profile"]
    assert [column["nulls"] for column in profile["columns"]] == [0] * 5 + [limit] + [0] * 6
    json.dumps(profile, allow_nan=False)

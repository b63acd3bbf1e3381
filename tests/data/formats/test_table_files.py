"""Parquet files and workbooks at a records port."""

import io
import random
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.reading import column, parquet_of, read_file, sheet_of, workbook
from verbfleet.data.steps import StepFailure


@pytest.mark.parametrize(
    ("cells", "dtype", "expected", "assumed"),
    [
        (["007", "", "NA"], pl.String, ["007", "", "NA"], ""),
        ([True], pl.Boolean, [True], ""),
        ([3], pl.Int8, [3], ""),
        ([2**64 - 1], pl.UInt64, [2**64 - 1], ""),
        ([0.1], pl.Float32, [0.1], ""),
        ([2.0, float("nan")], pl.Float64, [2.0, None], "NaN"),
        ([Decimal("19.90")], pl.Decimal(10, 2), [19.9], ""),
        ([Decimal(7)], pl.Decimal(10, 0), [7], ""),
        ([Decimal("0.12345678901234567890")], pl.Decimal(30, 20), [0.12345678901234568], "rounded"),
        ([date(2024, 1, 5)], pl.Date, ["2024-01-05"], ""),
        ([datetime(2024, 1, 5, 3, 4, 5, 120_000)], pl.Datetime, ["2024-01-05T03:04:05.120"], ""),
        (
            [datetime(2024, 1, 5, tzinfo=UTC)],
            pl.Datetime("us", "Asia/Tokyo"),
            ["2024-01-05T09:00:00+09:00"],
            "",
        ),
        ([time(3, 4)], pl.Time, ["03:04:00"], ""),
        ([timedelta(minutes=1.5)], pl.Duration, [90.0], "seconds"),
        (["a"], pl.Categorical, ["a"], ""),
        ([b"abc"], pl.Binary, ["abc"], ""),
        ([], pl.Null, [], ""),
        ([{"on": [date(2024, 1, 5)], "x": float("nan")}], None, [{"on": ["2024-01-05"], "x": None}], "NaN"),
    ],
)
def test_each_parquet_type_becomes_a_json_one(cells, dtype, expected, assumed):
    rows, notes = read_file(parquet_of(pl.Series("v", [*cells, None], dtype).to_frame()))
    assert repr(column(rows, "v")) == repr([*expected, None])
    assert assumed in notes if assumed else not notes


def test_parquet_rows_keep_their_order():
    assert column(read_file(parquet_of(pl.DataFrame({"*": range(50_000)})))[0], "*") == list(range(50_000))


@pytest.mark.parametrize(
    ("value", "cell", "assumed"),
    [
        ("uuid '00000000-0000-0000-0000-000000000041'", "00000000-0000-0000-0000-000000000041", ""),
        ("interval '1 day 2 seconds'", 86402.0, "seconds"),
        (
            "{id: uuid '00112233-4455-6677-8899-aabbccddeeff', took: interval 1 hour}",
            {"id": "00112233-4455-6677-8899-aabbccddeeff", "took": 3600.0},
            "seconds",
        ),
        ("{a: [1]}::variant", {"a": [1]}, ""),
        ("'POINT(1 2)'::geometry", "POINT (1 2)", ""),
        ("time '24:00:00'", "24:00:00", ""),
        ("'infinity'::date", "infinity", ""),
        ("'-inf'::double", "-Infinity", "infinite"),
        ("'\\xff'::blob", "ff", "hexadecimal"),
    ],
)
def test_no_type_that_duckdb_writes_blocks_a_file(tmp_path, value, cell, assumed):
    stamp = "timestamptz '2026-01-31 10:00:00.12+00'"
    duckdb.connect().execute(
        f"COPY (SELECT {stamp} AS at, {value} AS v, 1.5 AS n) TO '{tmp_path}/file' (FORMAT parquet)"
    )
    rows, notes = read_file((tmp_path / "file").read_bytes())
    assert repr(rows) == repr([{"at": "2026-01-31T10:00:00.120+00:00", "v": cell, "n": 1.5}])
    assert assumed in notes if assumed else not notes


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"])
def test_a_pandas_period_reads_as_pandas_prints_it(frequency):
    periods = [pd.Period(day, frequency) for day in ("2026-01-02", "1969-11-05")]
    rows, _ = read_file(pd.DataFrame({"v": [*periods, None]}).to_parquet())
    assert column(rows, "v") == [*map(str, periods), None]


def test_an_offset_that_is_no_named_zone_is_kept():
    rows, _ = read_file(pd.DataFrame({"v": pd.to_datetime(["2026-01-01T10:00+05:30"])}).to_parquet())
    assert rows == [{"v": "2026-01-01T10:00:00+05:30"}]


def test_sparks_timestamps_are_not_clamped():
    file, far = io.BytesIO(), [datetime(1, 1, 1), datetime(9999, 12, 31)]
    table = pa.table({"v": far, "all": [far, []]})
    pq.write_table(table, file, use_deprecated_int96_timestamps=True, store_schema=False)
    texts = ["0001-01-01T00:00:00", "9999-12-31T00:00:00"]
    assert read_file(file.getvalue())[0] == [{"v": texts[0], "all": texts}, {"v": texts[1], "all": []}]


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize(
    ("cell_format", "days", "expected"),
    [
        ("[h]:mm", [1.5625, 0.25, -0.25], [135000, 21600, -21600]),
        (46, [0.25], [21600]),
        ("h:mm", [0.25, 0], ["06:00:00", "00:00:00"]),
        ("h:mm", [0.25, 1.25], [21600, 108000]),
        ('0.0 "hours"', [1.5], [1.5]),
    ],
)
def test_durations_are_seconds_and_times_stay_times(from_1904, cell_format, days, expected):
    def fill(book):
        book.date_1904 = from_1904
        sheet = book.add_worksheet()
        sheet.write("B2", "v")
        sheet.write_column("B3", days, book.add_format({"num_format": cell_format}))

    assert column(read_file(workbook(fill))[0], "v") == expected


def test_a_merged_label_is_repeated_but_a_merged_figure_is_not():
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row("B1", ["order", "region", "shipping", "item"])
        for cells, value in (("B2:B3", 7), ("C2:C3", "north"), ("D2:D3", 4.5)):
            sheet.merge_range(cells, "")
            sheet.write(cells[:2], value)
        sheet.write_column("E2", ["pen", "ink"])

    rows, notes = read_file(workbook(fill))
    assert [list(row.values()) for row in rows] == [[7, "north", 4.5, "pen"], [7, "north", None, "ink"]]
    assert "repeated the merged cells of 'order', 'region'" in notes and "'shipping' stands only" in notes


def test_a_sheets_text_follows_the_decimal_mark_of_its_other_text_but_its_numbers_do_not():
    rows, notes = read_file(sheet_of(["v", "w"], ["1.200", "3,50"], [1.255, "4,25"], ["-", "1,00"]))
    assert column(rows, "v") == ["1200", "1.255", "-"] and "as 1200" in notes
    assert "could be 1.200 or 1200" in read_file(sheet_of(["v"], ["1.200"]))[1]


def test_a_sheet_is_tidied_and_typed_like_a_csv_file():
    data = sheet_of(
        ["Stock report"],
        [],
        ["depot", "kg", "jars", "open", "day"],
        ["0042", 0.1234567890123456, 3, True, date(2024, 1, 5)],
        [],
        ["NA", 1e-12, "4", False, date(2024, 1, 6)],
        ["Total", None, 7],
    )
    rows, notes = read_file(data)
    assert repr(rows) == repr(
        [
            {"depot": "0042", "kg": 0.1234567890123456, "jars": 3, "open": True, "day": "2024-01-05"},
            {"depot": "NA", "kg": 1e-12, "jars": 4, "open": False, "day": "2024-01-06"},
        ]
    )
    assert all(assumed in notes for assumed in ("line 3 as the header", "empty rows", "totals"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([datetime(2024, 1, 5), datetime(2024, 1, 5, 3, 4)], ["2024-01-05 00:00:00", "2024-01-05 03:04:00"]),
        ([time(3, 4)], ["03:04:00"]),
        ([1234567890.12, "n.a.", "3.10"], ["1234567890.12", "n.a.", "3.10"]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["Cafe\u0301", "Café"], ["Café", "Café"]),
        ([1.255, 2], [1.255, 2.0]),
        ([1e20, 1], [1e20, 1.0]),
    ],
)
def test_a_sheets_cells_keep_their_values(cells, expected):
    rows, _ = read_file(sheet_of(["v", "other"], *([cell, "1,5"] for cell in cells)))
    assert repr(column(rows, "v")) == repr(expected)


def test_the_first_visible_sheet_with_cells_is_read_and_the_others_named():
    def fill(book):
        hidden, empty, data, later = map(book.add_worksheet, ["Hidden", "Empty", "Data", "Later"])
        for sheet in (hidden, data, later):
            sheet.write_column(2, 1, ["sheet", sheet.name])
        empty.activate()
        hidden.hide()

    rows, notes = read_file(workbook(fill))
    assert rows == [{"sheet": "Data"}]
    assert "read the sheet 'Data' and not 'Hidden', 'Empty', 'Later'" in notes


@pytest.mark.parametrize(
    ("result", "cell", "assumed"), [(2, 2, ""), ("#DIV/0!", None, "#DIV/0!"), ("", None, "no saved")]
)
def test_a_formula_gives_its_saved_result(result, cell, assumed):
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["k", "v"])
        sheet.write(1, 0, "a")
        sheet.write_formula(1, 1, "=1+1", None, result)

    rows, notes = read_file(workbook(fill))
    assert rows == [{"k": "a", "v": cell}]
    assert assumed in notes if assumed else not notes


def far_corner(book):
    sheet = book.add_worksheet()
    sheet.write("A1", "a")
    sheet.write("XFD1048576", 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: parquet_of(pl.select(v=pl.repeat(0, 2_000_000))),
        lambda: parquet_of(pl.select(v=pl.repeat("x" * 10_000, 1000))),
        lambda: sheet_of(*([f"{n}" + "x" * 30_000] for n in range(40))),
        lambda: workbook(far_corner),
        lambda: parquet_of(pl.select(v=pl.repeat("x" * 10_000, 1000).cast(pl.Categorical))),
        lambda: parquet_of(pl.select(v=pl.repeat("x" * 10_000, 1000).cast(pl.Categorical).implode())),
        lambda: parquet_of(pl.select(v=pl.repeat(b"x" * 10_000, 1000))),
        lambda: sheet_of(*[["x" * 30_000]] * 40),
    ],
    ids=[
        "parquet rows",
        "parquet text",
        "xlsx text",
        "xlsx far cell",
        "categories",
        "lists",
        "bytes",
        "shared strings",
    ],
)
def test_a_small_file_that_unpacks_past_the_limit_is_refused(make):
    data = make()
    assert len(data) < 100_000
    with pytest.raises(StepFailure, match="limit of 1,000,000 bytes"):
        read_file(data, max_bytes=1_000_000)


def test_a_zip_that_is_no_workbook_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("rows.csv", "a\n1\n")
    for file_format in ("auto", "xlsx"):
        with pytest.raises(StepFailure, match="zip archive"):
            read_file(file.getvalue(), file_format)


@pytest.mark.parametrize("file_format", ["parquet", "xlsx"])
def test_a_file_cut_short_is_refused(file_format):
    data = parquet_of(pl.DataFrame({"a": range(99)})) if file_format == "parquet" else sheet_of(["a"], [1])
    for length in random.Random(7).sample(range(4, len(data)), 10):
        with pytest.raises(StepFailure, match="cannot be read"):
            read_file(data[:length], file_format)

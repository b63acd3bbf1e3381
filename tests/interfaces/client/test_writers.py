import csv
import json

import polars as pl
import pytest

from verbfleet.interfaces.client.writers import write_records


@pytest.fixture
def written(tmp_path):
    def write(file_format, columns, *parts):
        path = tmp_path / f"rows[1].{file_format}"
        write_records(lambda: (json.dumps(part).encode() for part in parts), columns, path, file_format)
        assert list(tmp_path.iterdir()) == [path]
        return path

    return write


def csv_cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv_keeps_the_column_order_and_every_cell(written):
    first, second = {"a": 'é, "x"\r\ny', "b": 1e-06}, {"a": None, "b": True, "c": {"k": [1]}}
    cells = csv_cells(written("csv", ["b", "a", "c"], [first], [], [second]))
    assert cells == [["b", "a", "c"], ["1e-06", 'é, "x"\r\ny', ""], ["true", "", '{"k":[1]}']]


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "-5\n=1"]
)
def test_text_that_a_spreadsheet_would_run_stays_text(written, text):
    assert csv_cells(written("csv", [text], [{text: text}])) == [[f"'{text}"], [f"'{text}"]]


def test_negative_numbers_stay_numbers(written):
    cells = csv_cells(written("csv", ["v"], [{"v": -5}, {"v": -1.5e-07}, {"v": "-2.50"}, {"v": "a=b"}]))
    assert cells == [["v"], ["-5"], ["-1.5e-07"], ["-2.50"], ["a=b"]]


def test_a_null_in_a_single_column_is_not_a_blank_line(written):
    assert written("csv", ["v"], [{"v": None}]).read_bytes() == b'v\r\n""\r\n'


def test_json_lines_keep_rows_exactly(written):
    path = written("jsonl", ["b", "a"], [{"a": "=é", "b": 2.0}], [{"a": 2**70}])
    assert path.read_text(encoding="utf-8") == f'{{"b":2.0,"a":"=é"}}\n{{"a":{2**70}}}\n'


@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        ([None, -(2**63)], pl.Int64, [None, -(2**63)]),
        ([1, 2.5], pl.Float64, [1.0, 2.5]),
        ([True, None], pl.Boolean, [True, None]),
        ([None, None], pl.String, [None, None]),
        (["=a", 1], pl.String, ["=a", "1"]),
        ([1, True], pl.String, ["1", "true"]),
        ([[1], {"k": 2}], pl.String, ["[1]", '{"k":2}']),
        ([1, 2**63], pl.String, ["1", str(2**63)]),
        ([0.5, 2**53 + 1], pl.String, ["0.5", str(2**53 + 1)]),
    ],
)
def test_a_parquet_column_has_the_type_that_holds_all_its_parts(written, cells, dtype, expected):
    path = written("parquet", ["*"], *([{"*": cell}] for cell in cells))
    (found,) = pl.read_parquet(path.read_bytes())
    assert (found.name, found.dtype, found.to_list()) == ("*", dtype, expected)


def test_no_rows_still_give_the_columns(written):
    assert pl.read_parquet(written("parquet", ["b", "a"]).read_bytes()).columns == ["b", "a"]


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_records_with_no_columns_are_written(written, file_format):
    assert written(file_format, [], []).exists()


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "parquet"])
def test_a_failure_midway_leaves_the_earlier_file(tmp_path, file_format):
    def parts():
        yield b'[{"a":1}]'
        raise OSError("the store went away")

    path = tmp_path / "rows"
    path.write_text("earlier")
    with pytest.raises(OSError, match="went away"):
        write_records(parts, ["a"], path, file_format)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]

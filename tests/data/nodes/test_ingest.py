"""The plain rules of `ingest.csv_rows`, and public files read with it."""

import csv
import io
import json
import random

import polars as pl
import pytest

from tests.support.reading import call, column, model_typing, read_csv
from tests.support.reference import shared
from verbfleet.data.steps import StepFailure

CELLS = [
    ["1", "-7", "0", "", "NA"],
    ["1.5", "2", "1e3", "", "null"],
    ["007", "12", "+4"],
    ["ann", "é", " padded\u00a0", "NA", ""],
    ["a,b", "a;b|c\td", 'say "hi"', "two\nlines", "two\r\nlines", '"', "x"],
    ['3/4"', "bolt", 'a"b"c'],
]


def generated_table(generator, height):
    """Text and the cells that it holds. Half the tables have blank lines, short rows and any line ends."""
    delimiter, irregular = generator.choice(",;|\t"), generator.random() < 0.5
    pools = generator.choices(CELLS, k=generator.randint(1, 5))
    ends = ["\n", "\r\n", "\r", "\n\n"] if irregular else [generator.choice(["\n", "\r\n"])]
    rows = [[f"c{place}" for place in range(len(pools))]]
    for _ in range(height):
        row = [generator.choice(pool) for pool in pools]
        rows.append(row[: generator.randint(1, len(row))] if irregular else row)

    def spell(cell, alone):
        must = (
            cell.startswith('"') or (alone and not cell) or any(mark in cell for mark in delimiter + "\r\n")
        )
        return '"' + cell.replace('"', '""') + '"' if must or generator.random() < 0.1 else cell

    lines = [
        delimiter.join(spell(cell, len(row) == 1) for cell in row) + generator.choice(ends) for row in rows
    ]
    return "".join(lines), delimiter, rows


def model_rows(header, rows, strip=True):
    cells = [[row[place] if place < len(row) else "" for row in rows] for place in range(len(header))]
    typed = [model_typing([cell.strip() if strip else cell for cell in texts]) for texts in cells]
    return [dict(zip(header, row, strict=True)) for row in zip(*typed, strict=True)]


@pytest.mark.parametrize(("heights", "tables"), [(range(8), 400), ([3000], 16)], ids=["small", "large"])
def test_generated_tables_agree_with_a_cell_by_cell_model(heights, tables):
    generator = random.Random(2)
    for _ in range(tables):
        text, delimiter, (header, *rows) = generated_table(generator, generator.choice(heights))
        strip, detect = generator.random() < 0.5, generator.random() < 0.5
        if detect:
            rows = [row for row in rows if len(row) == 1 or any(row)]
        params = {"delimiter": delimiter, "strip_values": strip, "detect": detect}
        outputs, _ = call("ingest.csv_rows", {"raw_csv": text}, **params)
        assert repr(outputs["rows"]) == repr(model_rows(header, rows, strip)), text[:300]
        assert outputs["ingest_stats"] == {"row_count": len(rows), "column_count": len(header)}


def test_any_text_is_read_or_refused_with_a_message():
    generator = random.Random(3)
    pieces = [
        *'",,;;\n\n\r\t #',
        "1",
        "2,5",
        "1.200",
        "a",
        "b",
        "Total",
        "kg",
        "sep=;\n",
        "\ufeff",
        "e\u0301",
        "\0",
    ]
    refused = 0
    for _ in range(1000):
        try:
            read_csv("".join(generator.choices(pieces, k=generator.randint(0, 25))))
        except StepFailure:
            refused += 1
    assert 0 < refused < 1000


@pytest.mark.parametrize("line", ["{0},x,{0}.5\n", '{0},"a, ""b""\nc",\r\n', "{0}, é ,NA\n"])
def test_a_regular_file_goes_through_polars_alone(line, monkeypatch):
    frames = []
    read = pl.read_csv
    monkeypatch.setattr(
        pl, "read_csv", lambda *args, **kwargs: frames.append(read(*args, **kwargs)) or frames[0]
    )
    monkeypatch.setattr("verbfleet.data.formats.csv_split.text_columns", None)
    rows, _ = read_csv("Title\n\nid,name,value\n" + "".join(map(line.format, range(3000))) + "\n")
    assert len(rows) == frames[0].height == 3000


@pytest.mark.parametrize("odd", ["", '7,"two\nlines"\n', "\n", "7\n", '7,3/4"\n'])
def test_where_a_stretch_ends_changes_no_cell_and_no_note(odd, monkeypatch):
    text = "a,b\n" + "".join(f"{n},row {n}\r\n" + (odd if n % 2500 > 2300 else "") for n in range(9000))
    whole = read_csv(text)
    monkeypatch.setattr("verbfleet.data.formats.csv_split.SPLIT_BLOCK_CHARS", 17_000)
    for size in (30_000, 34_001, 35_002, 70_003):
        monkeypatch.setattr("verbfleet.data.formats.csv_split.SPLIT_STRETCH_CHARS", size)
        assert read_csv(text) == whole


@pytest.mark.parametrize("height", [3, 5000, 40_000], ids=["small", "large", "several blocks"])
class TestAtAnySize:
    def test_extra_cells_are_refused_with_their_line(self, height):
        with pytest.raises(StepFailure, match=f"line {height + 4} has 3 cells.*'low'"):
            read_csv('a,b\n"two\nlines",1\n' + "row,1\n" * height + "x,2,low\n")

    def test_a_quote_that_never_closes_is_refused_with_its_line(self, height):
        with pytest.raises(StepFailure, match="line 2: the quote"):
            read_csv('a,b\n"open,1\n' + "row,1\n" * height + '"shut",2\n')

    def test_two_stray_quotes_do_not_swallow_the_rows_between(self, height):
        rows, _ = read_csv('a,b\n1,2"\n' + "2,row\n" * height + '3,4"\n')
        assert column(rows, "b") == ['2"', *["row"] * height, '4"']

    def test_a_file_cut_short_is_noted(self, height):
        rows, notes = read_csv("a,b\n" + "row,1\n" * height + "ro")
        assert rows[-1] == {"a": "ro", "b": None}
        assert f"fewer than 2 cells with nulls (line {height + 2})" in notes

    def test_text_that_begins_like_a_compressed_stream_is_text(self, height):
        assert read_csv("x^2,y\n" + "x^2,1\n" * height)[0] == [{"x^2": "x^2", "y": 1}] * height

    def test_one_late_cell_decides_the_type_of_its_column(self, height):
        rows, _ = read_csv("a,b\n" + "100,1\n" * height + "007,0.5\n")
        assert repr(rows[0]) == repr({"a": "100", "b": 1.0})


def test_blocks_join_up_around_odd_lines_and_cells_that_span_lines():
    lines = [f'{n},"{"line" * 20}\r\n{n}"\r\n' for n in range(12_000)]
    lines[5000] += "\r\n"
    lines[11_000] += ",\r\n"
    rows, notes = read_csv("n,text\r\n" + "".join(lines))
    assert rows == [{"n": n, "text": f"{'line' * 20}\r\n{n}"} for n in range(12_000)]
    assert notes == "skipped blank lines (line 10004) | skipped rows that hold only separators (line 22005)"


def test_quotes_that_only_begin_a_cell_are_text():
    rows, notes = read_csv('name,size\n"Big" Joe, "a, b" \n')
    assert rows == [{"name": '"Big" Joe', "size": "a, b"}]
    assert "kept as text" in notes


def test_a_column_with_no_name_is_dropped_only_if_empty():
    assert read_csv(",a,,b\n0,x,,y\n")[0] == [{"column_1": 0, "a": "x", "b": "y"}]


def test_names_that_polars_takes_for_patterns_are_names():
    assert read_csv("*,^a$\n1,2\n")[0] == [{"*": 1, "^a$": 2}]


def test_a_vast_header_over_short_rows_is_refused_before_it_fills_the_memory():
    with pytest.raises(StepFailure, match="5000 columns"):
        read_csv(",".join(f"c{n}" for n in range(5000)) + "\nx" * 20_000)


def test_empty_text_has_no_rows_and_says_so():
    assert read_csv(" \n") == ([], "the text is empty, so there are no rows")


def shared_text(name):
    return shared(f"data/{name}").read_bytes().decode()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("01-leading-zeros", {"depot": ["0042", "42", "00420"]}),
        ("02-na-is-a-value", {"market": ["NA", "ZA", None, "NA"]}),
        ("03-id-like-exponent", {"lot": ["12e3", "12000", "7E999", "8E999"]}),
        ("05-bom", {"shelf": ["north", "south"], "jars": [8, 9]}),
        ("06-sep-line", {"pump": ["P1", "P2"], "litres": [30, 45]}),
        ("08-stray-quote", {"size": ['3/4"', "small", '2"', "large"]}),
        ("11-decimal-comma", {"price": [1.25, 0.8, 12.5]}),
        ("16-null-keys", {"van": ["V1", None, None], "load": [10, 20, 30]}),
    ],
)
def test_awkward_files_give_their_stated_cells(name, expected):
    rows, _ = read_csv(shared_text(f"awkward/{name}.csv"))
    assert {name: column(rows, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("name", "cause"), [("10-duplicate-headers", "'temp'"), ("17-ragged-rows", "line 4 ")]
)
def test_awkward_files_that_have_no_right_reading_are_refused(name, cause):
    with pytest.raises(StepFailure, match=cause):
        read_csv(shared_text(f"awkward/{name}.csv"))


def test_all_of_csv_spectrum_passes():
    paths = sorted(shared("data/csv-spectrum/csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads(shared_text(f"csv-spectrum/json/{path.stem}.json"))
        rows, notes = read_csv(path.read_bytes().decode(), text_columns=list(expected[0]))
        assert [{name: cell or "" for name, cell in row.items()} for row in rows] == expected, path.name
        assert not notes


@pytest.mark.parametrize(
    ("name", "height", "titles"),
    [
        ("penguins.csv", 344, 0),
        ("nyc_planes.csv", 3322, 0),
        ("nyc_weather.csv", 26115, 0),
        ("nab_ec2_disk_write_bytes_1ef3de.csv", 4730, 0),
        ("country-codes.csv", 249, 0),
        ("worldbank_gdp.csv", 264, 4),
        ("SOURCES.tsv", 7, 0),
    ],
)
def test_real_files_are_read_cell_for_cell_with_no_parameters(name, height, titles):
    text = shared_text(f"real/{name}")
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    header, *cells = list(csv.reader(lines, delimiter="\t" if name.endswith(".tsv") else ","))[titles:]
    rows, _ = read_csv(text)
    assert len(rows) == height
    assert repr(rows) == repr(model_rows(list(filter(None, header)), cells))

"""Text files and workbooks as typed datasets, by each of the paths that their size may send them down."""

import csv
import gzip
import io
import json
import random
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from tests.support.reading import sheet_of, workbook
from verbfleet.data.formats import typed_files
from verbfleet.data.formats.tables import TableOptions
from verbfleet.data.formats.typed import csv_stream, plain_csv, table_reader
from verbfleet.data.steps import StepFailure, collecting_notes

PATHS = ("whole", "plain", "streamed", "in blocks")


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


@pytest.fixture
def read(connection, tmp_path):
    """The columns' types, the rows and the notes."""

    def read(data, path="whole", file_format="auto", types=None, head=None, max_bytes=10**8, **options):
        sample_chars = options.pop("sample_chars", 30)
        file = tmp_path / "input[1]*"
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        with pytest.MonkeyPatch.context() as patch, collecting_notes() as notes:
            if path != "whole":
                patch.setattr(typed_files, "IN_MEMORY_BYTES", 0)
                patch.setattr(csv_stream, "SAMPLE_CHARS", sample_chars)
                patch.setattr(plain_csv, "BLOCK_BYTES", 200)
            if path in ("streamed", "in blocks"):
                patch.setattr(table_reader, "convert_plain_csv", lambda *_: False)
            if path == "in blocks":
                patch.setattr(table_reader, "stream_regular_csv", lambda *_: None)
                patch.setattr(table_reader, "BLOCK_BYTES", 400)
                patch.setattr(table_reader, "MAX_ROW_CHARS", 200)
            query = typed_files.typed_query(
                connection,
                file,
                file_format,
                TableOptions(**options),
                types=types or {},
                scratch=tmp_path,
                max_bytes=max_bytes,
                head=head,
            )
        read.was_plain = isinstance(query, Path)
        query = f"FROM read_parquet('{query}')" if read.was_plain else query
        columns = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {query}").fetchall()}
        return columns, connection.execute(query).fetchall(), " | ".join(notes)

    return read


def csv_of(cells, delimiter=","):
    quoted = (f'"{cell}"' if delimiter in cell else cell for cell in cells)
    return f"k{delimiter}v\n" + "".join(f"key{delimiter}{cell}\n" for cell in quoted)


def decimals(*texts):
    return [text and Decimal(text) for text in texts]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("cells", "type_name", "values"),
    [
        (["1", "-7", "NA", ""], "BIGINT", [1, -7, None, None]),
        (["9223372036854775807", " 2 "], "BIGINT", [2**63 - 1, 2]),
        (["1"] * 9 + ["2.125", "0.5"], "DECIMAL(38,3)", decimals(*"1" * 9, "2.125", "0.5")),
        (
            ["1.5"] * 9 + ["12345678901234567890.25"],
            "DECIMAL(38,2)",
            decimals(*["1.5"] * 9, "12345678901234567890.25"),
        ),
        (["1.5"] * 9 + ["1e3", "NaN"], "DOUBLE", [1.5] * 9 + [1000.0, None]),
        (["0.30000000000000004", "2"], "DOUBLE", [0.30000000000000004, 2.0]),
        (["1"] * 9 + ["0042"], "VARCHAR", None),
        (["1"] * 9 + ["9223372036854775808"], "VARCHAR", None),
        (["+14155550100", "+4420794600"], "VARCHAR", None),
        (["NA", "ZA"], "VARCHAR", None),
        (["TRUE", "false", "null"], "BOOLEAN", [True, False, None]),
        (["0001-01-01", "9999-12-31"], "DATE", [date.min, date.max]),
        (["2026-01-31"] * 5 + ["2026-02-30", "2026-03-01"], "VARCHAR", None),
        (
            ["2026-01-31"] * 3 + ["2026-01-31T10:05"],
            "TIMESTAMP",
            [datetime(2026, 1, 31)] * 3 + [datetime(2026, 1, 31, 10, 5)],
        ),
        (["2026-01-31 10:05", "2026-01-31 10:05Z"], "VARCHAR", None),
        (["2026-01-31 10:05:00"] * 3 + ["2026-01-31 10:05+01", "2026-01-31 10:06:00"], "VARCHAR", None),
        (["03:04:05"], "TIME", [time(3, 4, 5)]),
        (
            ["01/02/2026"] * 4 + ["31/01/2026", "NA"],
            "DATE",
            [date(2026, 2, 1)] * 4 + [date(2026, 1, 31), None],
        ),
        (["01/02/2026"], "VARCHAR", None),
        (
            ["5 Jan 2026 3:04 PM", "6 Jan 2026"],
            "TIMESTAMP",
            [datetime(2026, 1, 5, 15, 4), datetime(2026, 1, 6)],
        ),
        (["1"] * 9 + ["1,200"], "BIGINT", [1] * 9 + [1200]),
        (
            ["$1,200.50", "($3.25)", "-$1", "7-", "$ -", "n/a"],
            "DECIMAL(38,2)",
            decimals("1200.5", "-3.25", "-1", "-7", "0", None),
        ),
        (["\u22121 200,50 €", "EUR 3,25", "120,- €"], "DECIMAL(38,2)", decimals("-1200.5", "3.25", "120")),
        (["12.5%", "-7 %"], "DECIMAL(38,3)", decimals("0.125", "-0.07")),
        (["$1"] * 9 + ["€2"], "VARCHAR", None),
    ],
)
def test_a_column_is_typed_by_all_its_cells(read, path, cells, type_name, values):
    columns, rows, _ = read(csv_of(cells), path)
    assert (columns["v"], [row[1] for row in rows]) == (type_name, values or cells)


@pytest.mark.parametrize("path", PATHS)
def test_times_with_an_offset_are_instants(read, path):
    for cells in (["2026-01-31T10:00+01:00", "2026-01-31 09:00:00Z"], ["31/Jan/2026:10:00:00 +0100"] * 2):
        columns, rows, _ = read(csv_of(cells), path)
        assert columns["v"] == "TIMESTAMP WITH TIME ZONE"
        assert [row[1].isoformat() for row in rows] == ["2026-01-31T09:00:00+00:00"] * 2


HEADER, BODY = "site,kg,jars\n", "Café,1250.5,1200\nmill,0.25,3\nquay,-7.75,15000\n" * 20
ROWS = [
    ("Café", Decimal("1250.5"), 1200),
    ("mill", Decimal("0.25"), 3),
    ("quay", Decimal("-7.75"), 15000),
] * 20


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("data", "assumed"),
    [
        (HEADER + BODY, ""),
        ((HEADER + BODY).replace("\n", "\r\n").replace(",", " , "), ""),
        ((HEADER + BODY).replace("\n", "\r"), ""),
        (HEADER + BODY[:-17] + '  "quay",-7.75,15000', ""),
        ('Stock "report\n\n' + HEADER + BODY, "line 3 as the header"),
        (HEADER + ",kg,pcs\n" + BODY, "units"),
        (HEADER + BODY + "Total,24860,324060\n,,\nSource: till\n", "totals of 'kg', 'jars'"),
        (HEADER + BODY[:-17] + HEADER + BODY[-17:], "repeat the header"),
        ((HEADER + BODY).replace("\n", ",\n"), "1 empty column"),
        ((HEADER + BODY).replace("é", "e\u0301"), "accents"),
        ((HEADER + BODY).replace(",", ";").replace(".", ",").replace("1200", "1.200"), "as 1200"),
        ((HEADER + BODY).encode("cp1252"), "Windows-1252"),
        ((HEADER + BODY).encode("utf-8-sig"), "byte-order mark"),
        (gzip.compress((HEADER + BODY).encode("utf-16"), mtime=0), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_resaved_file_gives_the_clean_rows(read, path, data, assumed):
    columns, rows, notes = read(data, path)
    assert (columns, rows) == ({"site": "VARCHAR", "kg": "DECIMAL(38,2)", "jars": "BIGINT"}, ROWS)
    assert assumed in notes if assumed else not notes


def test_a_regular_large_file_is_read_by_duckdb_itself(read, monkeypatch):
    monkeypatch.setattr(table_reader, "_split_blocks", None)
    assert read(("Stock\n\n" + HEADER + BODY).replace("\n", "\r\n"), "streamed")[1] == ROWS


PLAIN_COLUMNS = {
    "integer": lambda r: str(r.randint(-(10 ** r.randint(1, 17)), 10**6)),
    "decimal": lambda r: r.choice([f"{r.uniform(-9999, 9999):.2f}", "-0.00", "12.50"]),
    "float": lambda r: repr(r.uniform(1, 10 ** r.randint(1, 5))),
    "tiny": lambda r: repr(r.uniform(-1e-7, 1e-7)),
    "flag": lambda r: r.choice(["true", "False", "TRUE"]),
    "day": lambda r: str(date.fromordinal(r.randint(400_000, 3_000_000))),
    "time": lambda r: f"1969-12-31 23:{r.randint(10, 59)}:07{r.choice(['', '.5', '.123', '.000001'])}",
    "instant": lambda r: (
        f"2026-03-29T0{r.randint(0, 9)}:30:00{r.choice(['Z', '.25+02:00', '-05', '+05:45'])}"
    ),
    "text": lambda r: r.choice(["ann", "Zoë", "東京", 'a "b"', "x, y; z|", "NA", "x^", "#1", "'"]),
    "empty": lambda r: "",
}
NOT_PLAIN = [
    *("NA", "nan", "-", "007", "-0", "+1", "1.", ".5", "1.255", "1,200", "1e3", "1e999", "9" * 19, "tRue"),
    *("0.123456789012345678", "2026-02-30", "0000-01-01", "2026-1-5", "2026-01-31", "2026-01-31 10:05"),
    *("2026-02-30 10:05:00", "2026-01-31T10:05:00", "2026-01-31 10:05:60", "2026-01-31T10:05:00+16:00"),
    *(" a", "a\u00a0", "e\u0301", "\u212b", "a\u200b", "a\nb", "\ufeffa", "Total", "c0"),
]


def plain_file(r, kinds, stray=None):
    rows = [[PLAIN_COLUMNS[kind](r) for kind in kinds] for _ in range(40)]
    for place in range(len(kinds)):
        rows[r.randrange(5, 38)][place] = ""
        rows[1][place] = r.choice([rows[1][place], "N/A"]) if kinds[place] != "empty" else ""
    if stray is not None:
        rows[30][0] = stray
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=r.choice(",;\t|"),
        quoting=r.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=r.choice(["\n", "\r\n"]),
    )
    writer.writerows([[f"c{n}" for n in range(len(kinds) + 1)], *([*row, n] for n, row in enumerate(rows))])
    return text.getvalue()


def by_path(read, text, path):
    try:
        columns, rows, notes = read(text, path, "csv", sample_chars=len(text) // 2)
        return columns, repr(rows), notes
    except StepFailure as failure:
        return str(failure)


def test_a_plain_file_is_read_in_one_pass_and_gives_the_same(read):
    r = random.Random(5)
    for _ in range(12):
        text = plain_file(r, ["integer", *r.sample(list(PLAIN_COLUMNS), 7)]).replace('"N/A"', "N/A")
        found = by_path(read, text + r.choice(["", "\n\n"]), "plain")
        assert read.was_plain and found == by_path(read, text, "streamed"), text


@pytest.mark.parametrize("kind", PLAIN_COLUMNS)
def test_one_pass_admits_no_late_cell_that_would_be_read_otherwise(read, kind, monkeypatch):
    def give_up(*_):
        raise StepFailure("not plain")

    r = random.Random(kind)
    for stray in NOT_PLAIN:
        read.was_plain = False
        with monkeypatch.context() as patch:
            patch.setattr(table_reader, "stream_regular_csv", give_up)
            found = by_path(read, text := plain_file(r, [kind], stray), "plain")
        assert not read.was_plain or found == by_path(read, text, "streamed"), (stray, text)


def test_generated_files_give_the_same_by_every_path(read):
    pools = [
        ["1", "-7", "0"],
        ["1.5", "2.25"],
        ["1.200", "3.450"],
        ["1,200", "15"],
        ["0,5", "12,25"],
        ["$5", "$1,200.50"],
        ["5%", "0.5%"],
        ["2026-01-31", "1999-12-01"],
        ["ann", " é ", 'a "b"', "two\nlines"],
        ["true", "false"],
        ["1e5", "0.5"],
    ]
    strays = [
        "",
        "NA",
        "-",
        "007",
        "1.255",
        "0.0001",
        "2026-02-30",
        "31/01/2026",
        "(5)",
        "€3",
        "1e3",
        "\u00a0",
    ]
    r = random.Random(3)
    for _ in range(30):
        delimiter, columns = r.choice(",;\t"), r.choices(pools, k=3)
        rows = [[r.choice(strays if r.random() < 0.04 else pool) for pool in columns] for _ in range(15)]
        lines = [
            delimiter.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in ["abc", *rows]
        ]
        results = []
        for path in PATHS:
            try:
                results.append(read("\n".join(lines), path, "csv")[:2])
            except StepFailure as failure:
                results.append(str(failure).partition(",")[0])
        assert all(result == results[0] for result in results), lines


@pytest.mark.parametrize("path", PATHS)
def test_a_word_in_a_column_does_not_switch_its_marks_off(read, path):
    text = csv_of(["800", "-", "800", "800", "1.200", "2.500"], ";")
    _, rows, notes = read(text, path, decimal_mark=",")
    assert [row[1] for row in rows] == [
        "800",
        "-",
        "800",
        "800",
        "1200",
        "2500",
    ] and "`missing_markers`" in notes
    assert sum(row[1] or 0 for row in read(text, path, decimal_mark=",", missing_markers=["-"])[1]) == 6100
    with pytest.raises(StepFailure, match=r"'v', line 6: '1.200' could be 1.200 or 1200.*`decimal_mark`"):
        read(text, path)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("data", "types", "cause"),
    [
        (HEADER + BODY + "a,1,2,3\n" + BODY, {}, "line 62 has 4 cells"),
        (HEADER + BODY + '"a,1,2\n' + BODY, {}, "line 62: the quote"),
        ((HEADER + BODY).encode() + b"\xff,1,2\n", {}, "line 62 is not valid UTF-8"),
        ("a,a\n1,2\n", {}, "'a' twice"),
        ("\n", {}, "no data"),
        (
            HEADER + "\n" + BODY,
            {"kg": "INTEGER"},
            "'kg', line 3: '1250.5' does not fit the declared type INTEGER",
        ),
        (HEADER + BODY, {"site": "DATE"}, "'site', line 2: 'Café'"),
        (HEADER + BODY, {"jar": "INT"}, "did you mean 'jars'"),
        (HEADER + BODY, {"jars": "INT) FROM read_text('x') --"}, "is no type"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_fault_is_named_before_the_query_runs(read, path, data, types, cause):
    with pytest.raises(StepFailure, match=cause):
        read(data, path, types=types)


@pytest.mark.parametrize("path", PATHS)
def test_declared_types_and_odd_names(read, path):
    text = 'id,ID,"a ""b""\'",on\n007,"$1,200",1.50,20260131\n'
    columns, rows, _ = read(text, path, types={"id": "smallint", "ID": "double"}, text_columns=['a "b"\''])
    assert columns == {"id": "SMALLINT", "ID_1": "DOUBLE", 'a "b"\'': "VARCHAR", "on": "BIGINT"}
    assert rows == [(7, 1200.0, "1.50", 20260131)]


@pytest.mark.parametrize("text", ["k\nnorth\nNORTH\n", '{"k": "north"}\n{"k": " north"}\n'])
def test_categories_that_look_alike_are_noted(read, text):
    assert "look alike" in read(text)[2]


def test_a_header_alone_gives_columns_and_no_rows(read):
    assert read("a,b\n")[:2] == ({"a": "VARCHAR", "b": "VARCHAR"}, [])


def test_a_declared_encoding_is_used(read):
    assert read("都市,n\n東京,1\n".encode("shift_jis"), encoding="shift_jis")[1] == [("東京", 1)]


def test_gzip_is_bounded(read):
    with pytest.raises(StepFailure, match="limit of 1,000 bytes"):
        read(gzip.compress(b"a\n" * 1000), max_bytes=1000)


ORDERS = [
    {
        "id": 1,
        "zip": "42",
        "on": "2026-01-31",
        "paid": "$5.50",
        "buyer": {"tags": [], "vip": True},
        "lines": [{"price": 19.99}],
    },
    {
        "id": 2,
        "zip": None,
        "on": "2026-02-01",
        "buyer": {"tags": ["a"]},
        "lines": [{"price": 5, "sent": "2026-02-02"}],
    },
]


@pytest.mark.parametrize("path", PATHS[:2])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ORDERS, indent=1),
        "\n".join(map(json.dumps, ORDERS)),
        json.dumps({"next": None, "data": ORDERS}),
    ],
    ids=["array", "lines", "answer"],
)
def test_json_keeps_its_nesting_and_gets_types(read, path, text):
    columns, rows, _ = read(text, path)
    assert list(columns.values()) == [
        *("BIGINT", "VARCHAR", "DATE", "DECIMAL(38,2)", "STRUCT(tags VARCHAR[], vip BOOLEAN)"),
        "STRUCT(price DECIMAL(38,2), sent DATE)[]",
    ]
    assert rows[0] == (
        1,
        "42",
        date(2026, 1, 31),
        Decimal("5.5"),
        {"tags": [], "vip": True},
        [{"price": Decimal("19.99"), "sent": None}],
    )
    assert rows[1][5] == [{"price": 5, "sent": date(2026, 2, 2)}]


@pytest.mark.parametrize("path", PATHS[:2])
def test_awkward_json_loses_nothing(read, path):
    text = '{"a": 1, "A": "x", "n": NaN, "m": 1, "big": 123456789012345678901234}\n{"n": 1e-30, "m": "one"}\n'
    columns, rows, notes = read(text, path)
    assert columns == {"a": "BIGINT", "A_1": "VARCHAR", "n": "DOUBLE", "m": "JSON", "big": "DECIMAL(38,0)"}
    assert rows == [(1, "x", None, "1", 123456789012345678901234), (None, None, 1e-30, '"one"', None)]
    assert "stays JSON" in notes and "NaN" in notes


@pytest.mark.parametrize("path", PATHS[:2])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1}\n{"a": 1}\n{"a": }\n', "not valid JSON.* (line|record/value) [34]"),
        ('{"a": 1}\n{"a": 1, "a": 2}\n', "(?i)twice|duplicate"),
        ('{"a": 1}\n{"a": Infinity}\n', "infinite"),
        ('[{"a": 1}, 2]', "list of objects"),
        ("[]", "no data"),
    ],
)
def test_json_that_is_no_table_is_refused(read, path, text, cause):
    with pytest.raises(StepFailure, match=cause):
        read(text, path)


def test_a_chosen_sheet_is_typed(read):
    def fill(book):
        book.add_worksheet("Read me").write(0, 0, "See Data")
        sheet = book.add_worksheet("Data")
        for place, row in enumerate(
            [["code", "on", "kg", "net"], ["0042", date(2026, 1, 5), 1.255, "1.200,50 €"]]
        ):
            sheet.write_row(place, 0, row)

    for sheet in ("Data", "data", "2"):
        assert read(workbook(fill), sheet=sheet)[1] == [
            ("0042", date(2026, 1, 5), Decimal("1.255"), Decimal("1200.5"))
        ]
    with pytest.raises(StepFailure, match="no sheet 'Dta' \\(did you mean 'Data'"):
        read(workbook(fill), sheet="Dta")


@pytest.mark.parametrize("path", PATHS[:2])
@pytest.mark.parametrize(
    "data",
    [
        b"n\n" + b"".join(b"%d\n" % n for n in range(500)) + b'"broken',
        b"".join(b'{"n": %d}\n' % n for n in range(500)) + b"broken",
        json.dumps([{"n": n} for n in range(500)]),
        sheet_of(["n"], *([n] for n in range(500))),
    ],
    ids=["csv", "jsonl", "json", "xlsx"],
)
def test_head_reads_only_the_first_rows(read, path, data):
    assert read(data, path, head=100)[1] == [(n,) for n in range(100)]

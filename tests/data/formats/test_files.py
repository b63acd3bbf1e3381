"""Text, gzip and JSON files at each type of port."""

import bz2
import codecs
import gzip
import json
import random

import polars as pl
import pytest

from tests.support.reading import parquet_of, read_file, sheet_of
from verbfleet.data.steps import StepFailure

TEXT = "site,price\r\nCafé Müller,€5\r\n"
ROWS = [{"n": 1, "tags": ["a"]}, {"n": 2.5}]


def read_text(data, **options):
    return read_file(data, port_type="text", **options)


@pytest.mark.parametrize("text", [TEXT, "", "a\rb\n\n", "PAR1,x\n", "BZh,1\n", "fixed\0\0 width\n", "柴,😀"])
def test_plain_utf8_comes_out_unchanged(text):
    assert read_text(text.encode()) == (text, "")


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (TEXT.encode("utf-8-sig"), "UTF-8"),
        (codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"), "UTF-16"),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), "UTF-16"),
        (codecs.BOM_UTF32_LE + TEXT.encode("utf-32-le"), "UTF-32"),
        (TEXT.encode("utf-16-le"), "UTF-16-LE"),
        (TEXT.encode("utf-16-be"), "UTF-16-BE"),
        (TEXT.encode("cp1252"), "Windows-1252, which gives 'Café'"),
        (gzip.compress(TEXT.encode("cp1252"), mtime=0), "Windows-1252"),
    ],
)
def test_another_encoding_is_read_and_noted(data, encoding):
    text, notes = read_text(data)
    assert text == TEXT
    assert encoding in notes


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a\n шлюз флюгель".encode("cp1251"), "line 2 is not valid UTF-8"),
        ("a\n東京都の天気".encode("shift_jis"), "line 2 is not valid UTF-8"),
        ("a\n北京\n上海".encode("gbk"), "line 2 is not valid UTF-8"),
        ("Café\n".encode() + "Café\n".encode("cp1252"), "line 2 is not valid UTF-8"),
        (TEXT.encode("utf-16")[:-1], "damaged UTF-16"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\x89PNG\r\n\x1a\n", "an image"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as CSV"),
        (bz2.compress(b"a,b"), "bzip2"),
        (random.Random(6).randbytes(2000), "binary data"),
        (bytes(100), "binary data"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-6], "cut short"),
        (sheet_of(["a"], [1]), "an Excel workbook.*save it as CSV, or bind it to a records port"),
        (parquet_of(pl.DataFrame({"a": [1]})), "a Parquet file.*save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_refused_by_name(data, cause):
    with pytest.raises(StepFailure, match=cause):
        read_text(data)


def test_gzip_unpacks_every_member_up_to_the_limit():
    data = gzip.compress(b"a" * 600) + gzip.compress(b"b" * 400)
    assert read_text(data, max_bytes=1000)[0] == "a" * 600 + "b" * 400
    with pytest.raises(StepFailure, match="limit of 999 bytes"):
        read_text(data, max_bytes=999)


@pytest.mark.parametrize(
    ("text", "file_format", "assumed"),
    [
        (json.dumps(ROWS, indent=2), "json", ""),
        (json.dumps(ROWS), "auto", ""),
        (json.dumps(ROWS), "jsonl", ""),
        ("\r\n\r\n".join(map(json.dumps, ROWS)), "jsonl", ""),
        ("\n".join(map(json.dumps, ROWS)), "auto", "JSON Lines"),
        ("\n".join(map(json.dumps, ROWS)), "json", "JSON Lines"),
        (json.dumps({"count": 2, "data": ROWS}), "auto", "under 'data'"),
    ],
)
def test_a_records_port_takes_json_in_its_usual_shapes(text, file_format, assumed):
    rows, notes = read_file(text.encode(), file_format)
    assert repr(rows) == repr(ROWS)
    assert assumed in notes if assumed else not notes


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        (b"a;b\n1;x\n", [{"a": 1, "b": "x"}]),
        (b"[id],[name]\n1,x\n", [{"[id]": 1, "[name]": "x"}]),
        (b'{"a": 1}\n', [{"a": 1}]),
        (b'{"a": 1, "tags": ["x"]}\n', [{"a": 1, "tags": ["x"]}]),
        (b"[]", []),
        (b'{"count": 0, "data": []}', []),
    ],
)
def test_a_file_with_no_name_is_known_by_its_content(data, rows):
    assert read_file(data)[0] == rows


@pytest.mark.parametrize(
    ("port_type", "value"), [("metrics", {"f1": 0.5}), ("series", [1, 2.5]), ("json", [{"a": [None, 2**70]}])]
)
def test_other_ports_take_json(port_type, value):
    assert repr(read_file(json.dumps(value).encode(), port_type=port_type)) == repr((value, ""))


def test_nan_is_a_missing_number():
    assert read_file(b'[{"a": NaN}]') == ([{"a": None}], "read NaN as null")


@pytest.mark.parametrize(
    ("text", "file_format", "port_type", "cause"),
    [
        ('[{"a": 1, "a": 2}]', "json", "records", "'a' twice"),
        ('[{"a": -Infinity}]', "json", "records", "infinite"),
        ('[{"a": 1e999}]', "json", "records", "infinite"),
        ('[{"a": "\\ud800"}]', "json", "records", "surrogate"),
        ('[{"a": ' + "9" * 5000 + "}]", "json", "records", "digits"),
        ('{"a": 1}\n{"a": }\n', "jsonl", "records", "line 2, column 7"),
        ('[{"a": 1}, 2]', "json", "records", "item 2 is a number"),
        ('{"a": [{}], "b": [{}]}', "json", "records", "keys 'a', 'b'"),
        ('{"a": [1, 2], "b": [3, 4]}', "json", "records", "an object each"),
        ("[" * 65 + "]" * 65, "json", "json", "64 levels"),
        ("[" * 100_000, "json", "json", "64 levels"),
        ("", "json", "records", "empty"),
        ("", "xlsx", "records", "empty"),
        ('[{"a": 1},\n]', "json", "records", "a comma stands before"),
        ("// rows\n[]", "json", "records", "no comments"),
        ("```json\n[]", "json", "records", "at '```json"),
        ('[{"a": 1}', "json", "records", "ends too soon"),
        ("[1]", "json", "metrics", "takes an object"),
        ("a,b\n1,2", "csv", "metrics", "not CSV"),
        ("a,b\n1,2", "xlsx", "records", "holds text"),
        ("a;b\nx;1.200", "csv", "records", "`decimal_mark`.*`ingest.dataset` step"),
        ("a", "yaml", "records", "not a file format"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(text, file_format, port_type, cause):
    with pytest.raises(StepFailure, match=cause):
        read_file(text.encode(), file_format, port_type)


def test_the_deepest_nesting_and_whole_surrogate_pairs_are_read():
    text = "[" * 64 + '"\\ud83d\\ude00"' + "]" * 64
    assert read_file(text.encode(), "json", "json")[0] == json.loads(text)


@pytest.mark.parametrize(
    "data",
    [
        b"n\n" + b"".join(b"%d\n" % n for n in range(500)) + b'"broken',
        b"".join(b'{"n": %d}\n' % n for n in range(500)) + b"broken",
        b"[" + b"".join(b'{"n": %d}, ' % n for n in range(500)) + b"broken",
        parquet_of(pl.DataFrame({"n": range(500)})),
        sheet_of(["n"], *([n] for n in range(500))),
    ],
    ids=["csv", "jsonl", "json", "parquet", "xlsx"],
)
def test_head_reads_only_the_first_rows(data):
    assert read_file(data, head=100)[0] == [{"n": n} for n in range(100)]


def test_head_of_a_short_file_is_all_of_it():
    assert read_file(json.dumps(ROWS).encode() + b"\n", head=100)[0] == ROWS


def test_head_never_cuts_inside_a_quoted_cell():
    kept = 'a,b\r\n3/4",x\r\n"one\ntwo ""2""\nthree",y\r\n'
    assert read_text((kept + "z,z\r\n").encode(), head=2)[0] == kept

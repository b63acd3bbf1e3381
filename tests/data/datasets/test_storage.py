from decimal import Decimal

import duckdb
import pytest

from tests.support.datasets import engine, parquet
from verbfleet.data.datasets.pages import read_page

PARQUET_TYPES = """select true as yes, 1::tinyint as tiny, 18446744073709551615::ubigint as big,
    0.1::float as single, 9007199254740993 as id, 1234567890123456789012.345::decimal(38, 3) as money,
    'é' as text, '\\x00'::blob as bytes, date '9999-12-31' as day, time '01:02:03.456789' as clock,
    timestamp '0001-01-01 01:02:03.456789' as moment, timestamp_ns '2026-01-01 01:02:03.123456789' as fine,
    timestamptz '2026-03-29 01:30:00+02' as zoned, interval '1 month 2 days 3 seconds' as span,
    uuid '550e8400-e29b-41d4-a716-446655440000' as key, '{"a": 1}'::json as document, [1, null] as list,
    {'a': [{'b': 1.50}]} as struct, map {'k': 1} as map"""
OTHER_TYPES = """select 170141183460469231731687303715884105727::hugeint as huge,
    sum(9223372036854775807) as wide, {'n': sum(1)} as nested, -interval 3 day as negative,
    [interval 1 microsecond] as fine, [1, 2]::int[2] as pair, 'b'::enum('b', 'a') as grade,
    '101'::bit as bits, timestamp_s '2026-01-01 01:02:03' as second, null as nothing,
    row(1, 'a') as tuple from range(2)"""


def described(source):
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("set timezone = 'UTC'")
    types = [row[:2] for row in connection.execute(f"describe {source}").fetchall()]
    return types, connection.execute(f"select columns(*)::text from ({source})").fetchall()


@pytest.mark.parametrize("condition", ["true", "false"])
def test_parquet_in_and_out_keeps_every_type_with_or_without_rows(tmp_path, condition):
    path = parquet(tmp_path / "in.parquet", PARQUET_TYPES)
    with engine(tmp_path / "scratch", {"t": path}) as found:
        result = found.run(f"select * from t where {condition} order by 1")
    assert described(f"from read_parquet('{result.paths[0]}')") == described(
        f"from '{path}' where {condition}"
    )
    assert list(result.columns) == described(f"from '{path}'")[0]


def test_types_that_parquet_lacks_reach_the_next_step_unchanged(tmp_path):
    with engine(tmp_path / "scratch") as found:
        found.tables["t"] = found.run(OTHER_TYPES)
        assert [note.split("holds ")[1][:10] for note in found.notes] == ["'negative'", "'fine' as "]
        types, cells = described(OTHER_TYPES)
        assert list(found.run("from t").columns) == types
        assert found.rows("select columns(*)::text from t") == cells
        found.database.schema_only, found.tables["t"] = True, found.tables["t"]._replace(paths=())
        assert list(found.run("from t").columns) == types


def test_a_sum_of_integers_is_not_stored_as_a_float(tmp_path):
    with engine(tmp_path / "scratch") as found:
        result = found.run("select sum(9007199254740993) as n from range(3)")
    assert described(f"from read_parquet('{result.paths[0]}')") == (
        [("n", "BIGINT")],
        [("27021597764222979",)],
    )


def test_money_adds_up_to_the_cent_with_a_parameter_too(tmp_path):
    (tmp_path / "t.csv").write_text("amount\n" + "0.10\n" * 30_000 + "90071992547409.91\n")
    with engine(tmp_path / "scratch", {"t": tmp_path / "t.csv"}) as found:
        rows = found.rows("select sum(amount), sum(amount * $tax) from t", tax=0.19)
    assert rows == [(Decimal("90071992550409.91"), Decimal("90071992550409.91") * Decimal("0.19"))]


def test_a_page_changes_no_number(tmp_path):
    query = "select 12.50 as a, 1234567890123456.789 as b, 9007199254740993 as c, 'nan'::double as d, 1 as a"
    with engine(tmp_path / "scratch") as found:
        page = read_page(found.database, found.run(query), 0, 5)
    assert page == [{"a": 12.5, "b": "1234567890123456.789", "c": 9007199254740993, "d": "nan", "a_1": 1}]
    assert "Two columns are called 'a'" in found.notes[0]

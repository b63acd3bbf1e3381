"""Databases as sources and sinks, checked through their own drivers."""

import pytest

from tests.support.connections import UserDatabase, copy, query, source, write
from tests.support.datasets import sql
from tests.support.recipes import recipe, step

ORDERS = "create table orders (id integer primary key, item text not null, price decimal(10,2))"
TEXTS = ["", None, r"\N", 'a "b",\r\nc\\', "\\.", " é\t😀 ", "NULL", "\ufeff\r"]


@pytest.fixture
def shop(client, database):
    database(ORDERS, "insert into orders values (1, 'tea', 2.5), (2, 'jam', null)")
    client.add_connection("shop", database.url, writable=True)
    return database


def types_of(job):
    return [column["type"] for column in job.details["sources"][0]["columns"]]


def test_postgresql_types_go_out_and_come_back_unchanged(client, tmp_path):
    columns = {
        "BOOLEAN": ("boolean", "true", "false"),
        "BIGINT": ("bigint", "9223372036854775807", "-9223372036854775808"),
        "FLOAT": ("real", "0.1", "NaN"),
        "DOUBLE": ("float8", "0.30000000000000004", "-Infinity"),
        "DECIMAL(30,10)": ("numeric(30,10)", "12345678901234567890.0123456789", "-0.5"),
        "DECIMAL(18,3)": ("numeric", "1.125", "-100"),
        "DATE": ("date", "0044-03-15 BC", "infinity"),
        "TIME": ("time", "24:00", "01:02:03.000004"),
        "TIMESTAMP": ("timestamp", "2026-03-29 02:30:00.123456", "-infinity"),
        "TIMESTAMP WITH TIME ZONE": ("timestamptz", "2026-10-25 02:30+05:45", "0001-01-01 12:00+00 BC"),
        "INTERVAL": ("interval", "1 year 2 mons 3 days 04:05:06.007", "0"),
        "UUID": ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"),
        "BLOB": ("bytea", r"\x00ff5c", ""),
        "JSON": ("jsonb", '{"a": [1.10, "\\"x"]}', "null"),
        "VARCHAR[]": ("text[]", r'{"a,b",NULL,"NULL","\"\\",""}', "{}"),
        "DECIMAL(18,2)[]": ("numeric[]", "{1.25,NULL}", "{3}"),
        "DATE[]": ("date[]", "{2026-01-01}", "{}"),
    }
    shop = UserDatabase("postgresql", tmp_path)
    rows = [", ".join(f"'{each[row]}'" for each in columns.values()) for row in (1, 2)]
    shop(f"create table t ({', '.join(f'c{n} {each[0]}' for n, each in enumerate(columns.values()))})")
    shop(f"insert into t values ({rows[0]}), ({rows[1]})", "insert into t default values")
    shop("create table same (like t)", f"alter database {shop.url.rpartition('/')[2]} set datestyle = german")
    client.add_connection("shop", shop.url, writable=True)

    job = client.run(query(), source("shop", "table t"), write=[write("shop", "new"), write("shop", "same")])

    assert job.succeeded and not job.warnings, job.error
    assert types_of(job) == list(columns)
    for table in ("new", "same"):
        assert shop(f"select count(*) from (table t intersect table {table}) as alike") == [(3,)]
    empty = client.run(query(), source("shop", "select * from t where false"))
    assert [kind.split("(")[0] for kind in types_of(empty)] == [kind.split("(")[0] for kind in columns]


def test_sqlite_columns_are_typed_by_all_their_cells(client, tmp_path):
    shop = UserDatabase("sqlite", tmp_path)
    shop(
        "create table t (a int, b decimal(8,2), c date, d datetime, e boolean, f blob, g, h date, i text)",
        "insert into t values (1, 19.99, '2026-01-31', "
        "'2026-01-31T10:00:00+01:00', 1, x'00ff', 7, '31/1', '007')",
        "insert into t values (2, 5, null, '2026-01-31 10:00:00Z', 0, null, 'n/a', '2026-01-31', null)",
    )
    client.add_connection("shop", shop.url, writable=True)

    job = client.run(query(), source("shop", "select * from t; -- all; of it"), write=[write("shop", "new")])

    zoned = "TIMESTAMP WITH TIME ZONE"
    assert types_of(job) == ["BIGINT", "DECIMAL(8,2)", "DATE", zoned, "BOOLEAN", "BLOB", *["VARCHAR"] * 3]
    assert [("'g'" in w.message, "'h'" in w.message) for w in job.warnings] == [(True, False), (False, True)]
    assert shop("select a, b, c, datetime(d), e, f, g, i from new") == [
        (1, 19.99, "2026-01-31", "2026-01-31 09:00:00", 1, b"\0\xff", "7", "007"),
        (2, 5, None, "2026-01-31 10:00:00", 0, None, "n/a", None),
    ]


def test_text_names_and_long_numbers_survive_both_ways(client, shop):
    table, column = 'a"; drop table orders; --', 'x"%s :y $1'
    rows = [{column: text} for text in [*TEXTS, "long" * 700_000]]
    long = "select 1234567890123456789.25::decimal(30,2) as n"
    steps = recipe(sql("query", "from t"), sql("long", long))
    job = client.run(steps, {"t": rows}, write=[write("shop", table), write("shop", "n", output="long")])
    assert job.succeeded, job.error

    select = 'select * from "a""; drop table orders; --"'
    assert [{column: text} for (text,) in shop(select)] == rows
    assert client.to_polars(client.run(query(), source("shop", select))).to_dicts() == rows
    back = client.to_polars(client.run(query(), source("shop", "select n from n")))
    assert str(back["n"][0]) == "1234567890123456789.25"


def test_parameters_are_values_and_the_receipt_covers_the_rows(client, shop):
    text = "select id, '$item' as t from orders where item = $item and id > -$least -- $none"
    first, again, odd = (
        client.run(query(), source("shop", text, item=item, least=-0)) for item in ("tea", "tea", "' or ''='")
    )
    shop("insert into orders values (3, 'tea', 1)")
    changed = client.run(query(), source("shop", text, item="tea", least=0))

    assert [client.to_polars(job).rows() for job in (first, odd)] == [[(1, "$item")], []]
    assert again.receipt.memo_hits == ["query"] and changed.receipt.input_sha256 != first.receipt.input_sha256
    shop("drop table orders")
    replayed = client.run(first.result["recipe_ref"], first.result["inputs_ref"], use_cache=False)
    assert replayed.receipt.output_sha256 == first.receipt.output_sha256


def test_each_mode(client, shop):
    shop("create view priced as select * from orders where price is not null")

    def rows_after(values, mode, *keys):
        job = copy(client, f"from (values {values}) t(ITEM, id)", write("shop", "orders", mode, *keys))
        assert job.succeeded, job.error
        return [(*row[:2], row[2] and float(row[2])) for row in shop("select * from orders order by id")]

    assert rows_after("('pie', 3)", "append") == [(1, "tea", 2.5), (2, "jam", None), (3, "pie", None)]
    merged = [(1, "chai", 2.5), (2, "jam", None), (3, "pie", None), (4, "bun", None)]
    assert rows_after("('chai', 1), ('bun', 4)", "merge", "id") == merged
    assert rows_after("('egg', 9)", "replace") == [(9, "egg", None)]
    assert shop("select * from priced") == []
    assert copy(client, "select 1 as k, 2 as v", write("shop", "made", "merge", "k")).succeeded
    assert shop("select * from made") == [(1, 2)]


def test_records_can_be_written(client, shop):
    steps = recipe(step("top", "shape.limit", limit=1))
    job = client.run(steps, {"rows": [{"b": "x", "a": 1}] * 2}, write=[write("shop", "top", output="top")])
    assert job.succeeded, job.error
    assert shop("select * from top") == [("x", 1)]


def test_what_does_not_fit_is_refused_and_changes_nothing(client, shop):
    shop("create table lines (order_id integer references orders on delete cascade)")
    for select, mode, why in [
        ("select 5 as id, 'a' as item, 1 as colour", ["append"], "no column 'colour'"),
        ("select 5 as id", ["append"], "needs a value for 'item'"),
        ("select 5.5 as id, 'a' as item", ["append"], "cannot hold the DECIMAL(2,1) '5.5' exactly"),
        ("select '007' as id, 'a' as item", ["append"], "cannot hold the VARCHAR '007'"),
        ("select 5 as id, 'a' as item from range(2)", ["merge", "id"], "2 rows have (5) as their keys"),
        ("select null as id, 'a' as item", ["merge", "id"], "'id' is null"),
        ("select 5 as id, 'a' as item", ["merge", "sku"], "the key 'sku' is none of"),
        ("select 5 as id, 'a' as item", ["replace"], "would change those of 'lines'"),
        ("from (values (5, 'a'), (1, 'b')) t(id, item)", ["append"], "nique"),
    ]:
        job = copy(client, select, write("shop", "fine"), write("shop", "orders", *mode))
        assert job.outcome == "blocked" and why.lower() in job.error.message.lower(), job.error
        assert job.error.message.endswith("Nothing was written") and job.details["writes"] == []
        assert shop("select id from orders order by id") == [(1,), (2,)] and "fine" not in shop.tables()


def test_a_refusal_by_one_connection_keeps_the_others_from_being_written(client, shop, tmp_path):
    client.add_connection("out", tmp_path / "out", writable=True)
    client.add_connection("other", f"sqlite:///{tmp_path}/a.db", writable=True)
    writes = write("out", "a.csv", "replace"), write("other", "t"), write("shop", "orders")
    assert copy(client, "select 1 as id, 'twice' as item", *writes).error.code == "statement_failed"
    assert list((tmp_path / "out").iterdir()) == []
    assert "no such table" in client.run(query(), source("other", "select * from t")).error.message


def test_a_failed_gate_writes_nothing(client, shop):
    gate = step("gate", "validate.query", sql="from query where price is null")
    steps = recipe(sql("query", "from t"), gate, outputs=["query.rows"])
    job = client.run(steps, source("shop", "select * from orders"), write=[write("shop", "checked")])
    assert job.error.code == "gate_failed" and shop.tables() == ["orders"]


def test_a_source_is_one_select(client, shop, tmp_path):
    for text in (
        "delete from orders returning *",
        "with gone as (delete from orders returning *) select * from gone",
        "select 1; delete from orders",
        "select 1) as a) to stdout; commit; delete from orders; copy (select * from (select 1",
        "select * into copied from orders",
        f"vacuum into '{tmp_path}/copy.db'",
        f"attach '{tmp_path}/copy.db' as other",
    ):
        job = client.run(query(), source("shop", text))
        assert job.outcome == "blocked" and "one SELECT" in job.error.message, job.error
    assert shop("select count(*) from orders") == [(2,)] and shop.tables() == ["orders"]
    assert not (tmp_path / "copy.db").exists()
    missing = client.run(query(), source("shop", "select * from ordres")).error
    assert missing.code == "source_not_found" and "ordres" in missing.message and "'shop'" in missing.message


def test_a_function_cannot_write_through_a_source(client, tmp_path):
    shop = UserDatabase("postgresql", tmp_path)
    shop(
        "create table t (a int)",
        "create function f() returns int as 'insert into t values (1) returning a' language sql",
    )
    client.add_connection("shop", shop.url, writable=True)
    assert client.run(query(), source("shop", "select f()")).error.code == "connection_read_only"
    assert shop("table t") == []


def test_a_write_that_cannot_succeed_is_refused_before_the_run(client, shop):
    client.add_connection("view", shop.url)
    for given, code in [
        (write("view", "orders"), "connection_read_only"),
        (write("nowhere", "orders"), "connection_not_found"),
        (write("shop", "orders", output="other.rows"), "output_not_found"),
        (write("shop", "orders", "merge"), "request_invalid"),
    ]:
        job = copy(client, "select 1 as id", given)
        assert (job.error.code, job.steps) == (code, [])

"""One result on any number of threads and in any memory; and still the result that the query asks for."""

import random
import re
from collections import Counter

import duckdb
import pytest

from tests.support.datasets import engine, parquet
from verbfleet.data.datasets import functions
from verbfleet.data.datasets.database import OutOfDisk
from verbfleet.data.datasets.guard import read_query

ROWS = 130_000
SOURCES = [
    "t",
    "(select t.*, w from t join u using (k)) j",
    "t left join u using (k)",
    "(select * from t order by g desc) o",
    "(select * from t where k in (1, 2, 3, 5, 8, 13, 21) union all select * from t where g = 2) b",
]
SHAPES = [
    "select g, sum(x), avg(x), stddev(x) from {} group by g",
    "select k, first(s), last(x), any_value(s), arg_max(s, g) from {} group by all",
    "select g, md5(string_agg(s, ',')), list(k order by g)[:9], mode(s) from {} group by 1",
    "select k, s, row_number() over (partition by g order by k) n from {} qualify n < 50",
    "select s, lag(s) over (order by g), ntile(7) over (partition by g order by k) from {} limit 900",
    "select last_value(s) over (partition by k order by g), x / sum(x) over (partition by g) from {}",
    "select s, sum(k) over (partition by g order by k rows 2 preceding) from {} order by g limit 900",
    "select k, s from {} order by g limit 500 offset 7",
    "select k, s, x from {} where g <> 1",
    "select distinct on (k) k, s from {}",
    "select distinct g, k from {}",
    "select sum(x), count(*) from (select * from {} limit 5000)",
    "select k, count(*), row_number() over (order by count(*) // 40) from {} group by k",
    "with c as (select * from {}) pivot (select k, g, x from c) on g in (0, 1) using sum(x) group by k",
    "select k, (select s from {} where g = u0.k % 5 limit 1) from u u0 where k < 3",
]
SETUPS = [{"threads": 1}, {"threads": 2, "memory_bytes": 48 << 20}, {"threads": 4}]
DRAWN = [
    shape.format(random.Random(f"{shape} {seed}").choice(SOURCES)) for seed in (0, 1) for shape in SHAPES
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    columns = "hash(i) % 997 as k, hash(i, 1) % 5 as g, sqrt(hash(i, 2) % 10000019) * 10 ** (i % 9) as x"
    rows = f"select {columns}, 's' || hash(i, 3) % 5003 as s from range({ROWS}) r(i)"
    return {
        "t": parquet(folder / "t.parquet", rows, row_group_size=4096),
        "u": parquet(folder / "u.parquet", "select i::ubigint as k, i % 3 as w from range(900) r(i)"),
    }


@pytest.mark.parametrize("query", dict.fromkeys(DRAWN))
def test_a_query_gives_the_same_bytes_on_any_threads_and_in_any_memory(query, files, tmp_path):
    digests = set()
    for setup in SETUPS:
        with engine(tmp_path / "scratch", files, **setup) as found:
            digests.add(found.digest(query))
            assert not [note for note in found.notes if "one thread" in note]
    assert len(digests) == 1


def test_plain_duckdb_does_vary_on_these_tables(files):
    """Or the test above could not fail."""
    query = f"select sum(x), first(s) from '{files['t']}' join '{files['u']}' using (k) group by g"
    results = {
        str(duckdb.connect(config={"threads": n}).execute(query).fetchall()) for n in (1, 2, 3, 4, 4, 4)
    }
    assert len(results) > 1


def test_a_join_that_spills_gives_the_bytes_of_one_that_does_not(tmp_path):
    rows = "select i, md5(i::text) || md5((-i)::text) as s, sqrt(i) as x from range(600000) r(i)"
    files = {"t": parquet(tmp_path / "t.parquet", rows, row_group_size=8192)}
    query = "select a.i % 7, sum(b.x), first(b.s), count(distinct a.s) from t a join t b using (s) group by 1"
    with engine(tmp_path / "roomy", files, threads=1) as roomy:
        expected = roomy.digest(query)
    with engine(tmp_path / "tight", files, threads=2, memory_bytes=90 << 20) as tight:
        assert tight.digest(query) == expected
    no_disk = engine(tmp_path / "no-disk", files, threads=2, memory_bytes=90 << 20, disk_bytes=1 << 20)
    with no_disk as unable_to_spill, pytest.raises(OutOfDisk):
        unable_to_spill.run(query)


def test_a_sort_that_fits_only_on_one_thread_ends_there(tmp_path):
    rows = "select i, md5(i::text) as s from range(1000000) r(i)"
    files = {"t": parquet(tmp_path / "t.parquet", rows)}
    with engine(tmp_path / "roomy", files, threads=1) as roomy:
        expected = roomy.digest("from t order by s")
    with engine(tmp_path / "tight", files, threads=4, memory_bytes=48 << 20) as tight:
        assert tight.digest("from t order by s") == expected
        assert tight.database.fetch("select current_setting('threads')") == [(4,)]


SMALL = "from (values (3, 'a', 1.5), (1, 'b', 2.5), (3, 'c', 4.0), (2, 'd', null), (1, 'e', 2.5)) v(k, s, n)"


@pytest.fixture
def small(tmp_path):
    files = {
        "t": parquet(tmp_path / "t.parquet", SMALL),
        "revenue": parquet(tmp_path / "r.parquet", "select 1 revenue"),
    }
    with engine(tmp_path / "scratch", files, threads=2) as found:
        yield found


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select s from t limit 2", ["a", "b"]),
        ("select s from t order by k", ["b", "e", "d", "a", "c"]),
        ("select s from t order by k desc limit 1", ["a"]),
        ("select string_agg(s, '') from t group by k = 3", ["ac", "bde"]),
        ("select string_agg(s, '') from (select * from t order by k desc)", ["acdbe"]),
        ("with o as (select * from t order by s desc) select first(s) from o", ["e"]),
        ("select s from (select * from t order by s desc) where k = 1", ["e", "b"]),
        ("select arg_max(s, k) from t", ["a"]),
        ("select distinct on (k) s from t", ["a", "b", "d"]),
        ("select row_number() over (order by k) from t", [4, 1, 5, 3, 2]),
        ("select rank() over (order by k) from t", [4, 1, 4, 3, 1]),
        ("select sum(k) over (order by k) from t", [10, 2, 10, 4, 2]),
        ("select last_value(s) over (order by k) from t", ["c", "e", "c", "d", "e"]),
        ("select first_value(s) over (order by k desc) from t", ["a"] * 5),
        ("select unnest([k, -k]) from t where s > 'c'", [2, -2, 1, -1]),
        ("select k from t group by k", [1, 2, 3]),
        ("select lag(revenue) over (order by revenue) from revenue", [None]),
        ("select to_json(t)::text from t order by k limit 1", ['{"k":1,"s":"b","n":2.5}']),
    ],
)
def test_ties_follow_the_order_of_a_single_table(small, query, expected):
    assert [row[0] for row in small.rows(query)] == expected
    assert small.notes == []


@pytest.mark.parametrize(
    "query",
    [
        "select * exclude (n), count(*) over (partition by k), lead(s) over (order by s) from t",
        "select a.*, b.s as other, row_number() over (order by a.s, b.s) from t a join t b using (k)",
        "select columns('k|n') from t order by s",
        "select k, s, sum(n) from t group by rollup (k, s)",
        "select k, avg(n::double), sum(sum(n)) over (order by k) from t group by 1 having count(*) > 0",
        "select * from t semi join t o on t.k = o.k + 1 qualify row_number() over (order by t.s) > 1",
        "with recursive r(a) as (select 1 union all select a + 1 from r where a < 4) from r, unnest([7, 8])",
        "select array(select s from t order by s desc limit 3), [x * 2 for x in list(k order by s)] from t",
        "unpivot (select s, k, k + 1 as j from t) on k, j",
        "select k from t union by name select 9 as k except select 2",
        "select -(-k), not k between 1 and 2, s || e'\\n''', {'a': k}.a, 1.5e0 from t order by s",
        "select sum(k) filter (where s <> 'a'), count(distinct n), quantile_cont(k, 0.5) from t",
    ],
)
def test_a_rewritten_query_has_the_rows_and_columns_of_the_original(small, query):
    plain = duckdb.connect()
    plain.execute(f"create table t as {SMALL}")
    original = plain.sql(query)
    result = small.run(query)
    assert [name.lower() for name in result.names[:2]] == [name.lower() for name in original.columns[:2]]
    assert [kind for _, kind in result.columns] == list(map(str, original.types))
    assert Counter(map(repr, small.rows(query))) == Counter(map(repr, original.fetchall()))
    assert small.notes == []


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("select a.s, b.n from t a asof join t b on a.k >= b.k", "ASOF"),
        ("select avg(n::double) over (order by k rows 1 preceding) from t", "moving frame"),
        ("select s from t group by s collate nocase, s", "COLLATE"),
        ("select geomean(k) from t", "geomean"),
        ("select distinct k from t order by s", "DISTINCT"),
        ("select * from t using sample reservoir(2 rows) repeatable (7)", "SAMPLE"),
        ("summarize t", "SUMMARIZE"),
    ],
)
def test_what_cannot_be_settled_runs_on_one_thread_and_says_why(small, query, reason):
    assert small.rows(query)
    [note] = small.notes
    assert "one thread" in note and reason in note


def test_an_aggregate_that_shows_an_order_which_its_rows_lack_says_so(small):
    assert small.rows("select string_agg(a.s, '') from t a join t b using (s)") == [("abcde",)]
    assert "string_agg() has no ORDER BY" in small.notes[0]


def test_every_aggregate_and_window_function_of_this_duckdb_is_classified():
    connection = duckdb.connect()
    listed = connection.execute(
        "select function_name, function_type, macro_definition from duckdb_functions()"
    )
    rows = listed.fetchall()
    assert {name for name, kind, _ in rows if kind == "aggregate"} - functions.AGGREGATES == {
        "reservoir_quantile"
    }
    windows = functions.RANKING | functions.COUNTING | functions.FRAME_VALUES
    assert {name for name, kind, _ in rows if kind == "window"} - windows == {"fill"}
    dependent = functions.AGGREGATES - functions.ORDER_FREE
    for name, kind, body in rows:
        if (
            kind == "macro"
            and name not in dependent
            and "error" not in read_query(connection, f"select {name}()")
        ):
            assert not [call for call in dependent if re.search(rf'(?<![\w])"?{call}"?\(', body)], name

"""Folders and globs as inputs, and steps with `each`, through the real sandbox."""

import os
import subprocess
import sys
from decimal import Decimal

import duckdb
import pytest
import yaml

from tests.docs.test_manual import blocks
from tests.support.bundles import exported
from tests.support.datasets import parquet, sql
from tests.support.recipes import recipe, step
from verbfleet.data.formats.folders import files_at
from verbfleet.errors import Refusal
from verbfleet.interfaces.client.replay import replay_bundle
from verbfleet.schemas.canonical import pin_of

GUIDE = yaml.safe_load(blocks("docs/guides/many-files.md", "yaml")[0])
ALL = recipe(sql("all", "from events"))


def each(step_id, table, text):
    return {**sql(step_id, text), "each": table}


def folder_of(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.csv").write_text(text)
    return folder


def day(number, extra=""):
    return "day,service\n" + f"2026-01-{number:02},search\n" * number + f"2026-01-{number:02},login\n{extra}"


def counts(job, step_id):
    assert job.succeeded, job.error
    return next(s for s in job.steps if s.step_id == step_id).partitions.to_json()


def rows(client, job, name="rows"):
    assert job.succeeded, job.error
    return client.to_polars(job, name).rows()


def test_only_a_new_or_changed_file_is_computed_and_the_bytes_are_a_fresh_runs(client, tmp_path):
    given = {"events": folder_of(tmp_path, **{f"{n:02}": day(n) for n in range(1, 31)})}
    assert counts(client.run(GUIDE, given), "daily") == {"run": 30, "reused": 0}
    assert counts(client.run(GUIDE, given), "daily") == {"run": 0, "reused": 30}
    folder_of(tmp_path, **{"31": day(31)})
    job = client.run(GUIDE, given)
    assert counts(job, "daily") == {"run": 1, "reused": 30}
    assert (job.receipt.executed_steps, job.receipt.proof) == (["daily", "total"], "incremental")
    assert rows(client, job) == [("login", 31), ("search", 496)]
    fresh = client.run(GUIDE, given, use_cache=False).receipt
    assert (fresh.input_sha256, fresh.output_sha256) == (job.receipt.input_sha256, job.receipt.output_sha256)
    assert fresh.proof == "full"

    folder_of(tmp_path, **{"07": day(7, "2026-01-07,mail\n")})
    (tmp_path / "30.csv").unlink()
    job = client.run(GUIDE, given)
    assert counts(job, "daily") == {"run": 1, "reused": 29}
    plain = duckdb.sql(f"select service, count(*) from '{tmp_path}/*.csv' group by 1 order by 1").fetchall()
    assert rows(client, job) == plain


def test_columns_match_by_name_and_types_widen_without_loss(client, tmp_path):
    folder_of(
        tmp_path,
        a="id,amount\n9007199254740993,5\n",
        b="AMOUNT,id\n0.125,2\n",
        c="id,amount\n3,\n",
        d="id,amount\n",
    )
    job = client.run(ALL, {"events": tmp_path})
    assert rows(client, job) == [(9007199254740993, 5), (2, Decimal("0.125")), (3, None)]
    summed = recipe(each("sums", "events", "select sum(amount) as total from events"))
    job = client.run(summed, {"events": tmp_path})
    assert rows(client, job) == [(5,), (Decimal("0.125"),), (None,), (None,)]
    assert [w.message for w in job.warnings if "column" in w.message and "no rows" not in w.message] == []

    folder_of(tmp_path, e="id,amount,note\nA-7,1,late\n")
    job = client.run(summed, {"events": tmp_path})
    assert counts(job, "sums") == {"run": 2, "reused": 3}  # The file with no rows follows the type of `id`.
    messages = "\n".join(warning.message for warning in job.warnings)
    assert "'id' is BIGINT in a.csv, and VARCHAR in e.csv; so it is VARCHAR" in messages
    assert "'note' is not in every file, such as a.csv" in messages
    notes = client.run(recipe(each("notes", "events", "select note from events")), {"events": tmp_path})
    assert rows(client, notes) == [(None,), (None,), (None,), ("late",)]


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        ("12345678901234567890123::decimal(38, 0)", "0.25", "DECIMAL(38,2)"),
        ("0.5::float", "16777217", "DOUBLE"),
        ("date '2026-01-01'", "timestamp '2026-01-01 10:00'", "TIMESTAMP"),
        ("date '2026-01-01'", "7", "VARCHAR"),
        ("true", "7", "VARCHAR"),
        ("[{a: 1}]", "[{b: 'x', a: 0.5}]", "STRUCT(a DECIMAL(11,1), b VARCHAR)[]"),
    ],
)
def test_the_merged_type_holds_both_values(client, tmp_path, first, second, merged):
    for name, value in (("a", first), ("b", second)):
        parquet(tmp_path / f"{name}.parquet", f"select {value} as x")
    job = client.run(recipe(sql("all", "select typeof(x), x::varchar from events")), {"events": tmp_path})
    expected = [
        (merged, duckdb.sql(f"select ({v})::{merged}::varchar").fetchall()[0][0]) for v in (first, second)
    ]
    assert rows(client, job) == expected


def test_partitions_carry_through_steps_outputs_the_emitted_module_and_a_replay(client, tmp_path):
    events = folder_of(
        tmp_path / "events", a="k;n\n01;1\n02;2\n", b="k;n\n01;0,5\n", c="k;n\n" + "02;4\n" * 30
    )
    (names := tmp_path / "names.csv").write_text("k,name\n01,one\n02,two\n")
    document = recipe(
        step("events", "ingest.dataset", types={"k": "VARCHAR"}),
        each("named", "events", "select name, n from events join names using (k)"),
        each("first", "named", "select *, row_number() over (order by n) as place from named"),
        step("top", "shape.limit", {"rows": "first.rows"}, limit=1),
        outputs=["first.rows", "top.rows"],
    )
    job = client.run(document, {"events": events, "names": names})
    expected = [
        ("one", 1, 1),
        ("two", 2, 2),
        ("one", Decimal("0.5"), 1),
        *(("two", 4, n) for n in range(1, 31)),
    ]
    assert rows(client, job, "first.rows") == expected
    assert [part["rows"] for part in job.outputs["first"]["rows"]["parts"]] == [2, 1, 30]
    assert [row["place"] for row in client._outputs(job).page("first.rows", 22, 3)] == [20, 21, 22]
    reference = {"$output": {"job": job.id, "name": "first.rows"}}
    assert rows(client, client.run(ALL, {"events": reference})) == expected

    compiled = client.perform("compile-recipe", recipe=document)
    (tmp_path / "module.py").write_bytes(client.download({"$blob": compiled.result["emitted_python_ref"]}))
    command = [sys.executable, "-I", "module.py", "-i", "events=events", "-i", "names=names.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert pin_of(done.stdout) == f"sha256:{job.receipt.output_sha256}", done.stderr
    path, keys = exported(client, job, tmp_path)
    assert replay_bundle(path, [keys]).same


@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_bytes(b"PAR1 spoiled")])
def test_lost_partitions_are_computed_again(client, tmp_path, spoil):
    given = {"events": folder_of(tmp_path, a=day(1), b=day(2))}
    copy = each("copy", "events", "select * from events where service = 'search'")
    assert client.run(recipe(copy, sql("n", "select count(*) from copy")), given).succeeded
    blobs, scope = client._transport._fleet.blobs, client._transport.scope
    for path in filter(None, [blobs.plain_file(scope, blob.pin) for blob in blobs.list(scope)]):
        spoil(path)
    later = recipe(
        copy, each("n", "copy", "select count(*) from copy"), sql("m", "select count(*) from events")
    )
    job = client.run(later, given)
    assert (rows(client, job, "n.rows"), rows(client, job, "m.rows")) == ([(1,), (2,)], [(5,)])


def test_a_fault_names_its_file_and_spares_the_work_before_it(client, tmp_path):
    given = {"events": folder_of(tmp_path, a="n\n1\n", b="n\nx\n")}
    document = recipe(each("plus", "events", "select n::int + 1 from events"))
    assert "(in b.csv)" in client.run(document, given).error.message
    folder_of(tmp_path, b="n\n2\n")
    assert counts(client.run(document, given), "plus") == {"run": 1, "reused": 1}
    (tmp_path / "c.parquet").write_bytes(b"PAR1 cut short")
    assert "(in c.parquet)" in client.run(document, given).error.message


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([each("s", "event", "from events")], "`each` names 'event', but the step reads events"),
        ([{**each("s", "events", "from events"), "node_id": "validate.query"}], "gives only datasets"),
        ([step("events", "ingest.csv_rows"), each("s", "events", "from events")], "has no partitions"),
        ([step("s", "shape.limit", limit=1)], "it takes one file"),
    ],
)
def test_what_cannot_be_split_is_refused(client, tmp_path, steps, message):
    name = "rows" if steps[0].get("node_id") == "shape.limit" else "events"
    assert message in client.run(recipe(*steps), {name: folder_of(tmp_path, a=day(1))}).error.message


def test_a_folder_gives_its_data_files_and_a_file_wins_over_a_glob(client, tmp_path):
    folder_of(tmp_path, **{"b": "", "a[1]": "", ".hidden": "", "_SUCCESS": "", "~$lock": ""})
    folder_of(tmp_path / "sub [x]", c="")
    assert list(files_at(tmp_path)) == ["a[1].csv", "b.csv", "sub [x]/c.csv"]
    assert list(files_at(tmp_path / "sub [x]" / "*.csv")) == ["c.csv"]
    assert list(files_at(tmp_path / "**/[bc].csv")) == ["b.csv", "sub [x]/c.csv"]
    assert files_at(tmp_path / "a[1].csv") is None
    with pytest.raises(Refusal, match="no file matches"):
        client.upload(tmp_path / "*.json")

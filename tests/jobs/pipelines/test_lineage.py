import json
import sqlite3
from contextlib import closing

from verbfleet.jobs.pipelines.lineage_events import run_events
from verbfleet.jobs.pipelines.source_tables import tables_read_by
from verbfleet.schemas.job import PREVIEW_LABELS, JobError
from verbfleet.store.store import Store


def datasets(listed):
    return {
        (each["namespace"], each["name"]): [
            f["name"] for f in each["facets"].get("schema", {}).get("fields", ())
        ]
        for each in listed
    }


def test_a_run_names_the_tables_and_files_that_it_read_and_wrote(client, tmp_path):
    (lake := tmp_path / "lake").mkdir()
    (lake / "rates-1.csv").write_text("code,rate\nEUR,2\n")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(
            "create table orders (code text, amount int); insert into orders values ('EUR', 5)"
        )
    url = client.add_connection("shop", f"sqlite:///{tmp_path}/shop.db", writable=True).url
    client.add_connection("lake", str(lake))
    step = {"step_id": "sums", "sql": "select code, amount * rate as worth from o join r using (code)"}
    request = {
        "recipe": {"recipe_id": "worth", "title": "Worth", "goal": "Convert.", "steps": [step]},
        "inputs": {
            "o": {"$source": "shop", "query": "select * from orders"},
            "r": {"$source": "lake", "path": "rates-*.csv"},
        },
        "write": [{"output": "sums", "to": "shop", "target": "worth", "mode": "replace"}],
    }
    job, store = client.wait(client.submit("run-recipe", request)), Store(client._settings)
    assert job.succeeded, job.error
    start, complete = map(json.loads, run_events(job, store))
    assert datasets(start["inputs"]) == {
        (url, "orders"): ["code", "amount"],
        ("file", str(lake)): ["code", "rate"],
    }
    assert datasets(complete["outputs"]) == {(url, "worth"): ["code", "worth"]}
    assert complete["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 1

    job.details["writes"][0] |= {"kind": "postgresql", "url": "postgresql://app@db/shop"}
    job.details["sources"][1] |= {"kind": "s3", "url": "s3://bucket/lake", "path": "2026/*.csv"}
    job.outcome, job.error = "blocked", JobError(code="gate_failed", message="a private value")
    failed = run_events(job, store)[1]
    assert json.loads(failed)["eventType"] == "FAIL" and "gate_failed" in failed and "private" not in failed
    assert ("s3://bucket", "lake/2026") in datasets(json.loads(failed)["inputs"])
    assert list(datasets(json.loads(failed)["outputs"])) == [("postgres://db:5432", "shop.public.worth")]
    assert run_events(job.model_copy(update={"labels": PREVIEW_LABELS}), store) == []
    store.database.close()


def test_a_querys_tables_are_named_as_postgresql_names_them_and_no_query_ends_the_worker():
    query = (
        'with recent as (select * from Shop.Orders where day > $day) select * from recent, "Big Customers"'
    )
    assert set(tables_read_by(query, "postgresql")) == {"shop.orders", "Big Customers"}
    assert tables_read_by(f"select {'+'.join('1' * 49_000)} from t", "postgresql") in ((), ("t",))

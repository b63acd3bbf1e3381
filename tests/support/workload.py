"""Real runs whose right digests are known beforehand, and an audit of what a fleet made of them."""

import hashlib
import json
import random

from sqlalchemy import func, select

from verbfleet.engine.cache.redis_index import ENTRY
from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.jobs.fleet import Fleet
from verbfleet.schemas.canonical import digest
from verbfleet.settings import Settings
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.receipts import receipts

TRIAGE = "tabular-anomaly-triage"


def triage_inputs(seed, rows):
    draw = random.Random(seed)
    services = ("checkout", "search", "billing")
    ranges = ((0, 30), (90, 400), (30, 600))
    cells = (
        [f"ev{row}", draw.choice(services), *(str(draw.randrange(*r)) for r in ranges)] for row in range(rows)
    )
    lines = (",".join(row) + "\n" for row in cells)
    events = "event_id,service,errors,requests,latency_ms\n" + "".join(lines)
    return bundled_recipes()[TRIAGE]["sample_inputs"] | {"ingest_events.raw_csv": events}


def known_runs(folder, sizes):
    """Pairs of a `run-recipe` request and its output digest.

    The bundled recipes come with theirs. The triage recipe on so many rows gets its digest from an
    undisturbed run with no broker and no cache.
    """
    runs = [
        ({"recipe": name, "inputs": bundle["sample_inputs"]}, bundle["expected_run"]["output_sha256"])
        for name, bundle in bundled_recipes().items()
    ]
    with Fleet(
        Settings(home=folder / "undisturbed", broker_url=None, database_url=None, blob_url=None)
    ) as calm:
        for seed, rows in enumerate(sizes):
            request = {"recipe": TRIAGE, "inputs": triage_inputs(seed, rows)}
            job = calm.service().submit("run-recipe", request | {"use_cache": False})
            runs.append((request, calm.service().wait(job.id, 300).receipt.output_sha256))
    return runs


def count(store, *conditions):
    return store.database.first(select(func.count()).select_from(jobs).where(*conditions))[0]


def audit(store, expected):
    """Every run there is must be one of `expected` (output digests by job id), recorded whole and once."""
    assert count(store, jobs.c.verb == "run-recipe") == len(expected), "jobs were lost or doubled"
    rows = store.database.run(select(receipts))
    assert sorted(row.job_id for row in rows) == sorted(expected), "not every job has one receipt"
    for row in rows:
        job = store.jobs.get(row.job_id)
        assert job.outcome == "run_complete", job
        assert job.receipt.output_sha256 == row.output_sha256 == expected[job.id], job
        assert job.result["receipt_sha256"] == row.receipt_sha256 == digest(json.loads(row.receipt)), job
        assert json.loads(store.nouns.get(job.scope, job.result_pin)) == job.result, job
        assert store.nouns.get(job.scope, job.result["outputs_ref"]), job


def alter_cache(redis, change):
    """Rewrite each entry as a writer without the fleet's secret can, and return how many changed."""
    changed = 0
    for name in redis.scan_iter(f"{ENTRY}*"):
        record, key = redis.get(name) or b"", name.removeprefix(ENTRY.encode())
        if (
            record.startswith(b"=")
            and not key.startswith(b"value:")
            and (body := change(record[65:])) != record[65:]
        ):
            redis.set(
                name, b"=" + hashlib.sha256(key + body).hexdigest().encode() + body, keepttl=True, xx=True
            )
            changed += 1
    return changed

"""Real workers on PostgreSQL, S3 and a cache Redis of their own."""

import resource
import subprocess
from collections import Counter

import pytest

from tests.support.datasets import parquet, sql
from tests.support.fleet import VERBFLEET, RealFleet, environment
from tests.support.operating import command_json
from tests.support.recipes import TRIAGE, bundled, recipe, samples
from tests.support.servers import S3, Postgres, Redis, shared
from verbfleet import Client

HEADER = "event_id,service,errors,requests,latency_ms\n"


def events(rows, name="ev"):
    return HEADER + "".join(
        f"{name}{n},checkout,{n % 31},{100 + n % 97},{n * 7919 % 1000}\n" for n in range(rows)
    )


def inputs(rows, name):
    return samples(TRIAGE) | {"ingest_events.raw_csv": events(rows, name)}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, Redis() as cache:
        for name, value in shared(S3).env.items():
            patch.setenv(name, value)
        settings = {"database_url": shared(Postgres).new_database(), "blob_url": shared(S3).new_bucket()}
        with RealFleet(tmp_path_factory.mktemp("fleet"), cache_url=cache.url, **settings) as fleet:
            for worker in [fleet.launch_worker(name, concurrency=2, queues=[name, "any"]) for name in "ab"]:
                worker.wait_ready()
            with Client(**fleet.settings.model_dump()) as client:
                yield fleet, client


def submit(client, queue, document, given):
    return client.submit("run-recipe", {"recipe": document, "inputs": given, "meta": {"queue": queue}})


def test_one_worker_reuses_the_columns_that_another_spilled_to_s3(parts):
    fleet, client = parts
    given, variant = inputs(20_000, "s3"), bundled(TRIAGE, score_risk={"bias": -2.0})
    assert fleet.settled(submit(client, "a", TRIAGE, given)).succeeded
    assert command_json("cache", "stats", **fleet.settings.model_dump())["spilled_bytes"] > 0
    job = fleet.settled(submit(client, "b", variant, given))
    assert Counter((step.status, step.computed_by) for step in job.steps) == {
        ("reused", "a"): 8,
        ("run", "b"): 5,
    }
    assert len(client.output(job, "gate_anomalies.rejected")) > 5000


def test_any_worker_gives_a_query_the_same_bytes_from_parts_in_s3(parts, tmp_path):
    fleet, client = parts
    given = {"t": parquet(tmp_path / "t.parquet", "select i % 50 as k, sqrt(i) as x from range(200000) r(i)")}
    sums = sql("sums", "select k, sum(x) as x, first(x) as one from t group by k")
    first = fleet.settled(submit(client, "a", recipe(sums), given))
    request = {"recipe": recipe(sums), "inputs": given, "use_cache": False, "meta": {"queue": "b"}}
    fresh = fleet.settled(client.submit("run-recipe", request))
    assert (fresh.steps[0].computed_by, fresh.receipt.output_sha256) == ("b", first.receipt.output_sha256)
    longer = fleet.settled(
        submit(client, "b", recipe(sums, sql("n", "select count(*) as n from sums")), given)
    )
    assert ([step.computed_by for step in longer.steps], longer.details["metrics"]) == (
        ["a", "b"],
        {"n.rows": {"n": 50}},
    )


def test_twenty_simultaneous_runs_execute_each_shared_step_once(parts):
    fleet, client = parts
    given = inputs(300, "twenty")
    for worker in fleet.workers:
        worker.freeze()
    try:
        variants = (bundled(TRIAGE, score_risk={"bias": -3 - number / 10}) for number in range(20))
        sent = [submit(client, "any", variant, given) for variant in variants]
    finally:
        for worker in fleet.workers:
            worker.resume()
    jobs = [fleet.settled(job) for job in sent]
    executed = Counter(step for job in jobs for step in job.receipt.executed_steps)
    assert [executed[step["step_id"]] for step in bundled(TRIAGE)["steps"][:8]] == [1] * 7 + [20]
    assert {job.worker for job in jobs} == {"a", "b"}
    by_start = sorted(jobs, key=lambda job: job.started_at)
    assert by_start[1].started_at < by_start[0].finished_at


def test_with_only_the_cache_down_runs_succeed(parts):
    """A worker leaves a failed cache alone for a while, so this test has a worker and a cache of its own."""
    fleet, client = parts
    with Redis() as cache:
        worker = fleet.start_worker("c", queues=["c"], cache_url=cache.url)
        for harm in (cache.freeze, cache.kill):
            worker.slots()[0].kill()  # Its replacement has met no failure yet.
            harm()
            job = fleet.settled(submit(client, "c", TRIAGE, None))
            assert (job.checks["expected-output"], job.receipt.memo_hits) == ("pass", [])
    worker.kill()
    fleet.workers.remove(worker)


def test_a_write_that_the_disk_refuses_is_named_and_leaves_no_job_and_no_file(tmp_path):
    def at_most_a_megabyte():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    (tmp_path / "events.csv").write_text(events(400_000))
    done = subprocess.run(
        [*VERBFLEET, "run", TRIAGE, "-i", f"ingest_events.raw_csv={tmp_path / 'events.csv'}"],
        env=environment(home=tmp_path / "home"),
        preexec_fn=at_most_a_megabyte,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, "cannot be used: File too large" in done.stderr) == (1, True)
    assert "Traceback" not in done.stderr
    assert [path.name for path in (tmp_path / "home/blobs").rglob("*") if path.is_file()] in (
        [],
        ["fleet-id"],
    )
    with Client(home=tmp_path / "home") as client:
        assert client.jobs() == []

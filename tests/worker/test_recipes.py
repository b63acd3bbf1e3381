"""Real recipes on real workers."""

import json
import subprocess
import sys

import pytest

from tests.support.fleet import RealFleet
from tests.support.recipes import bundled
from tests.support.workload import TRIAGE, triage_inputs

PLAIN_CALLER = """
import json, sys
from celery import Celery
sys.modules["verbfleet"] = None
app = Celery(broker=sys.argv[1], backend=sys.argv[1])
job = app.send_task("verbfleet.run-recipe", kwargs=json.load(sys.stdin), queue="verbfleet").get(120)
print(json.dumps(job))
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with RealFleet(tmp_path_factory.mktemp("fleet")) as fleet:
        for worker in (fleet.launch_worker("first"), fleet.launch_worker("second", queues=["second"])):
            worker.wait_ready()
        yield fleet


def test_a_program_with_only_celery_reads_its_report_and_no_cell_is_logged(fleet):
    inputs = triage_inputs(1, 20)
    inputs["ingest_owners.raw_csv"] = "service,team\ncheckout,CANARY\nsearch,CANARY\nbilling,CANARY\n"
    said = subprocess.check_output(
        [sys.executable, "-c", PLAIN_CALLER, fleet.redis.url],
        input=json.dumps({"recipe": TRIAGE, "inputs": inputs}),
        text=True,
    )
    job = json.loads(said)
    assert (job["outcome"], job["worker"]) == ("run_complete", "first")
    assert any("| CANARY |" in str(value) for value in job["outputs"]["render_report"].values())

    inputs["ingest_events.raw_csv"] = "CANARY,other\n1,2\n3,4\n"
    assert "CANARY" in fleet.run("run-recipe", {"recipe": TRIAGE, "inputs": inputs}).model_dump_json()
    log = fleet.workers[0].output()
    assert job["id"] in log and "CANARY" not in log


def test_a_second_worker_reuses_the_steps_of_the_first_large_columns_too(fleet):
    inputs = triage_inputs(2, 60_000)
    assert fleet.run("run-recipe", {"recipe": TRIAGE, "inputs": inputs}).worker == "first"
    assert fleet.fleet.cache.stats().spilled_bytes > 0

    variant = {
        "recipe": bundled(TRIAGE, score_risk={"bias": -2}),
        "inputs": inputs,
        "meta": {"queue": "second"},
    }
    job = fleet.run("run-recipe", variant)
    steps = {step.step_id: (step.status, step.computed_by) for step in job.steps}
    assert (steps["latency_z"], steps["score_risk"]) == (("reused", "first"), ("run", "second"))
    assert (len(job.receipt.memo_hits), job.receipt.proof) == (8, "incremental")
    fresh = fleet.run("run-recipe", variant | {"use_cache": False})
    assert fresh.receipt.output_sha256 == job.receipt.output_sha256

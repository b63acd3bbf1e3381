"""run-batch and tune-recipe on real workers, Redis and PostgreSQL."""

import pytest

from tests.support.bundles import adopt
from tests.support.counting_fleet import CountingFleet
from tests.support.recipes import AB, bundled, recipe, samples, step
from tests.support.servers import Postgres, eventually, shared

STEPS = [each["step_id"] for each in bundled(AB)["steps"]]
SHARED, TUNED = STEPS[:7], STEPS[7:]
FIFTY = {
    "baseline": AB,
    "candidates": {
        "score_arm_b.bias": [-n / 2 for n in range(1, 11)],
        "score_arm_b.weights_csv": [f"{weight},0.01" for weight in (3, 6, 9, 12, 15)],
    },
    "weights": {"eval_arm_b.brier_score": -1},
    "round_size": 20,
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """One worker, with a single slot."""
    settings = {"database_url": shared(Postgres).new_database(), "lease_seconds": 3}
    with CountingFleet(tmp_path_factory.mktemp("fleet"), **settings) as fleet:
        fleet.start_worker("only")
        yield fleet


@pytest.fixture(scope="module")
def on_one_slot(fleet):
    fleet.forget_counts()
    job = fleet.run("tune-recipe", FIFTY)
    return job, fleet.counted("run"), fleet.counted("prove")


def children(fleet, job):
    return fleet.service.jobs(parent_id=job.id, limit=1000).jobs


def ranking(job):
    assert job.outcome == "tuning_complete", job.error
    return [(variant["params"], variant["score"], variant["round"]) for variant in job.result["ranking"]]


def test_fifty_variants_finish_on_a_single_slot_and_the_shared_steps_run_and_are_proved_once(on_one_slot):
    job, runs, proofs = on_one_slot
    assert len(ranking(job)) == 51 and [each["variants"] for each in job.result["rounds"]] == [1, 20, 20, 10]
    assert runs == proofs == dict.fromkeys(SHARED, 1) | dict.fromkeys(TUNED, 51)


def stuck_batch(fleet, scope):
    """A batch whose second case of three holds the only slot, and would for ever."""
    fleet.service = fleet.fleet.service(scope)
    adopt(fleet.service, "while inputs['text'] == 'endless': pass\n    return {'result': ''}")
    texts = [{"text": text} for text in ("first", "endless", "last")]
    job = fleet.service.submit("run-batch", {"recipe": recipe(step("own", "text.custom")), "cases": texts})
    eventually(lambda: states(fleet, job) == ["done", "running", "queued"], "the second case to start")
    return job


def states(fleet, job):
    return [child.state for child in reversed(children(fleet, job))]


def test_cancelling_a_parent_cancels_its_children_and_frees_the_slot(fleet):
    job = stuck_batch(fleet, "parent")
    waiting = fleet.service.job(job.id)
    assert (waiting.state, waiting.progress.done, waiting.progress.total) == ("waiting", 1, 3)
    assert fleet.service.cancel(job.id).state == "cancelled"
    assert fleet.run("run-recipe", {"recipe": AB}).succeeded
    assert states(fleet, job) == ["done", "cancelled", "cancelled"]


def test_a_cancelled_case_is_listed_and_the_batch_goes_on(fleet):
    job = stuck_batch(fleet, "case")
    fleet.service.cancel(children(fleet, job)[1].id)
    errors = [case["error"] and case["error"]["code"] for case in fleet.settled(job).result["cases"]]
    assert errors == [None, "cancelled", None]


@pytest.mark.long
def test_on_several_slots_the_counts_and_the_ranking_are_the_same_and_parents_survive_a_kill(
    fleet, on_one_slot
):
    doomed = fleet.start_worker("doomed", concurrency=2)
    fleet.service = fleet.fleet.service("several")
    fleet.forget_counts()
    job = fleet.run("tune-recipe", FIFTY)
    assert (fleet.counted("run"), fleet.counted("prove")) == on_one_slot[1:]
    assert ranking(job) == ranking(on_one_slot[0])
    assert {child.worker for child in children(fleet, job)} == {"only", "doomed"}

    service = fleet.service = fleet.fleet.service("killed")
    tuning = service.submit("tune-recipe", FIFTY)
    cases = [{"raw_csv": f"{samples(AB)['raw_csv']}x{n},growth,1,100,50,0\n"} for n in range(10)]
    batch = service.submit("run-batch", {"recipe": AB, "cases": cases})

    def caught_at_work():
        doomed.freeze()
        held = [job for job in service.jobs(state="running").jobs if job.worker == "doomed" and job.parent_id]
        # Both, since the end of one may already be on its way to the database.
        return len(held) == 2 or doomed.resume()

    eventually(caught_at_work, "the worker to hold two children")
    doomed.kill()
    tuning, batch = fleet.settled(tuning), fleet.settled(batch)
    assert ranking(tuning) == ranking(job) and batch.result["succeeded"] == 10
    everyone = children(fleet, tuning) + children(fleet, batch)
    assert len(everyone) == 61 and any(child.attempt > 1 for child in everyone)
    assert {service.receipt(child.id).signature for child in everyone} == {"valid"}

"""run-batch and tune-recipe on real workers, Redis and PostgreSQL."""

import pytest

from tests.support.counting_fleet import CountingFleet
from tests.support.recipes import AB, bundled, samples
from tests.support.servers import Postgres, eventually, shared

STEPS = [step["step_id"] for step in bundled(AB)["steps"]]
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
    return fleet.desk.jobs(parent_id=job.id, limit=1000).jobs


def ranking(job):
    assert job.outcome == "tuning_complete", job.error
    return [(variant["params"], variant["score"], variant["round"]) for variant in job.result["ranking"]]


def cases(count, tag):
    return [{"raw_csv": f"{samples(AB)['raw_csv']}{tag}{n},growth,1,100,50,0\n"} for n in range(count)]


def test_fifty_variants_finish_on_a_single_slot_and_the_shared_steps_run_and_are_proved_once(on_one_slot):
    job, runs, proofs = on_one_slot
    assert len(ranking(job)) == 51 and [each["variants"] for each in job.result["rounds"]] == [1, 20, 20, 10]
    assert runs == proofs == dict.fromkeys(SHARED, 1) | dict.fromkeys(TUNED, 51)


def test_cancelling_a_parent_cancels_its_children_and_frees_the_slot(fleet):
    job = fleet.desk.submit("run-batch", {"recipe": AB, "cases": cases(300, "cancelled")})
    eventually(lambda: fleet.desk.jobs(parent_id=job.id, state="done").jobs, "a case to finish")
    assert fleet.desk.job(job.id).state == "waiting"
    assert fleet.desk.cancel(job.id).state == "cancelled"
    states = [child.state for child in children(fleet, job)]
    assert set(states) == {"done", "cancelled"} and len(states) == 300
    assert fleet.run("run-recipe", {"recipe": AB, "use_cache": False}).succeeded
    assert [child.state for child in children(fleet, job)] == states


def test_a_cancelled_case_is_listed_and_the_batch_goes_on(fleet):
    job = fleet.desk.submit("run-batch", {"recipe": AB, "cases": cases(30, "one")})
    eventually(lambda: children(fleet, job), "the cases to be queued")
    fleet.desk.cancel(children(fleet, job)[0].id)
    manifest = fleet.settled(job).result
    assert (manifest["succeeded"], manifest["cases"][-1]["error"]["code"]) == (29, "cancelled")


def test_on_several_slots_the_counts_and_the_ranking_are_the_same_and_parents_survive_a_kill(
    fleet, on_one_slot
):
    doomed = fleet.start_worker("doomed", concurrency=2)
    fleet.desk = fleet.fleet.desk("several")
    fleet.forget_counts()
    job = fleet.run("tune-recipe", FIFTY)
    assert (fleet.counted("run"), fleet.counted("prove")) == on_one_slot[1:]
    assert ranking(job) == ranking(on_one_slot[0])
    assert {child.worker for child in children(fleet, job)} == {"only", "doomed"}

    desk = fleet.desk = fleet.fleet.desk("killed")
    tuning = desk.submit("tune-recipe", FIFTY)
    batch = desk.submit("run-batch", {"recipe": AB, "cases": cases(40, "killed")})

    def caught_at_work():
        doomed.freeze()
        held = [job for job in desk.jobs(state="running").jobs if job.worker == "doomed" and job.parent_id]
        return held or doomed.resume()

    eventually(caught_at_work, "the worker to hold a child")
    doomed.kill()
    tuning, batch = fleet.settled(tuning), fleet.settled(batch)
    assert ranking(tuning) == ranking(job) and batch.result["succeeded"] == 40
    everyone = children(fleet, tuning) + children(fleet, batch)
    assert len(everyone) == 91 and any(child.attempt > 1 for child in everyone)
    assert {desk.receipt(child.id).signature for child in everyone} == {"valid"}

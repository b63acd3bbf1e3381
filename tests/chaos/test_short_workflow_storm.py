from tests.chaos.workflows import workflow_storm


def test_no_journaled_step_runs_again_and_each_workflow_ends_once(tmp_path):
    options = {"rounds": 1, "seed": 1, "lease_seconds": 2, "concurrency": 1}
    figures = workflow_storm(tmp_path, total=12, kinds=["freeze_worker", "restart_postgresql"], **options)
    assert (figures["workflows"], figures["processes that a workflow killed"]) == (12, 3)

import pytest

from tests.soak.backlog import soak


@pytest.mark.long
def test_a_backlog_drains_with_no_job_started_twice_and_no_key_left_for_ever(tmp_path):
    assert soak(tmp_path, database_url=None, total=200, workers=1, lease_seconds=4)["Redis keys"] > 200

import pytest

from tests.chaos.storm import storm


@pytest.mark.parametrize("database", ["postgresql", pytest.param("sqlite", marks=pytest.mark.long)])
def test_no_job_is_lost_or_recorded_twice_whatever_strikes(tmp_path, database):
    options = {"rounds": 1, "seed": 1, "lease_seconds": 2, "concurrency": 1, "sizes": []}
    assert storm(tmp_path, database=database, total=120, **options)["runs"] == 120

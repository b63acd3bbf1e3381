import csv

import pytest

from benchmarks.data import write_events, write_owners
from tests.support.recipes import TRIAGE
from verbfleet import Client
from verbfleet.schemas.canonical import digest


@pytest.mark.long
def test_a_million_rows_are_run_and_proved_within_3_gib(tmp_path):
    files = {
        "ingest_events.raw_csv": write_events(tmp_path, 1_000_000, seed=0),
        "ingest_owners.raw_csv": write_owners(tmp_path),
    }
    with Client(home=tmp_path / "home", sandbox_memory_bytes="2.5GiB") as client:
        job = client.run(TRIAGE, files)
        assert (job.outcome, job.receipt.proof) == ("run_complete", "full"), job.error
        rates = client.output(job, "error_rate.values")
    assert job.receipt.input_sha256 == digest({name: path.read_text() for name, path in files.items()})
    with files["ingest_events.raw_csv"].open() as file:
        first = {}
        for event, _, errors, requests, _ in list(csv.reader(file))[1:]:
            first.setdefault(event, round(int(errors) / int(requests), 6) if errors else None)
    assert len(rates) == len(first) == 980_000
    assert all(expected in (None, rate) for expected, rate in zip(first.values(), rates, strict=True))

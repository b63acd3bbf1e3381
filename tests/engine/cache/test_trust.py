"""What is altered in the cache or the blob store never comes back as a signed result."""

import json

import pytest

from tests.support.operating import command, command_json
from tests.support.recipes import recipe, step
from tests.support.servers import Redis
from tests.support.workload import alter_cache
from verbfleet import Client
from verbfleet.errors import NotFound

TOTAL = recipe(
    step("read", "ingest.csv_rows"), step("sum", "agg.totals", {"rows": "read.rows"}, sum_fields=["n"])
)
ROWS = recipe(step("read", "ingest.csv_rows"))
LARGE = {"raw_csv": "n,label\n" + "".join(f"{n},row {n}\n" for n in range(20_000))}


def test_an_entry_that_was_rewritten_with_a_new_checksum_is_a_miss(tmp_path):
    with Redis() as server, Client(home=tmp_path, cache_url=server.url) as client:
        first = client.run(TOTAL, {"raw_csv": "n\n40000\n2\n"})
        assert client.run(TOTAL, {"raw_csv": "n\n40000\n2\n"}).receipt.executed_steps == []
        assert alter_cache(server.client(), lambda body: body.replace(b"40002", b"99999")) > 0
        again = client.run(TOTAL, {"raw_csv": "n\n40000\n2\n"})
        assert "40002" in json.dumps(again.outputs) and again.outputs == first.outputs


def test_a_lost_or_damaged_output_is_reported_and_a_rerun_mends_it(tmp_path):
    home = tmp_path / "home"

    def stored_files():
        return next(c for c in command_json("doctor", home=home)["checks"] if c["check"] == "stored files")

    with Client(home=home) as client:
        job = client.run(ROWS, LARGE)
        rows = client.output(job, "read.rows")
        [part] = json.loads(client._transport.noun(job.result["outputs_ref"]))["ports"]["read"]["rows"][
            "parts"
        ]
        [path] = home.glob(f"blobs/blobs/*/*/{part['pin'][-64:]}*")
        path.write_bytes(path.read_bytes()[:100] + b"rot" + path.read_bytes()[103:])
        assert client.output(client.run(ROWS, LARGE), "read.rows") == rows
    path.unlink()
    found = stored_files()
    assert found["result"] == "fail" and part["pin"] in found["detail"]
    with pytest.raises(NotFound, match=f"can be restored, but lacks.*{part['pin']}"):
        command("backup", tmp_path / "backup", home=home)
    assert "Restored 2 jobs" in command("restore", tmp_path / "backup", home=tmp_path / "new").stdout

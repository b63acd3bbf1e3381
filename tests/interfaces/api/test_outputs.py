import csv
import io
import json
import random

import pytest

from tests.support.api import assert_problem
from tests.support.recipes import AB, recipe, step
from verbfleet.schemas.canonical import pin_of, sha256

ROWS = 30_000


@pytest.fixture(scope="module")
def http(real):
    with real.http(real.token()) as client:
        yield client


@pytest.fixture(scope="module")
def run(http):
    table = "n,label\n0,=1+1\n" + "".join(f"{n},<b>{n}</b>\n" for n in range(1, ROWS))
    pin = http.post("/v1/blobs", content=table).json()["pin"]
    request = {"recipe": recipe(step("read", "ingest.csv_rows")), "inputs": {"raw_csv": {"$blob": pin}}}
    job = http.post("/v1/verbs/run-recipe?wait=80", json=request).json()
    assert job["outputs_omitted"] == ["read.rows"], job["error"]
    return job


def download(http, path, media_type):
    response = http.get(path)
    assert response.headers["content-type"].partition(";")[0] == media_type
    assert response.headers["content-disposition"].startswith("attachment;")
    assert response.headers["x-content-type-options"] == "nosniff"
    return response


def test_the_whole_download_has_the_receipts_digest(http, run):
    whole = download(http, f"/v1/jobs/{run['id']}/outputs", "application/json")
    assert sha256(whole.content) == run["receipt"]["output_sha256"]


def test_records_come_as_json_lines_csv_or_pages_and_formulas_stay_text(http, run):
    path = f"/v1/jobs/{run['id']}/outputs/read.rows"
    rows = download(http, path, "application/json").json()
    assert len(rows) == ROWS and rows[0] == {"n": 0, "label": "=1+1"}
    lines = download(http, f"{path}?format=jsonl", "application/jsonl").text.splitlines()
    assert list(map(json.loads, lines)) == rows
    text = download(http, f"{path}?format=csv", "text/csv").content.decode("utf-8-sig")
    table = list(csv.reader(io.StringIO(text)))
    assert (table[:2], len(table)) == ([["n", "label"], ["0", "'=1+1"]], ROWS + 1)
    page = http.get(f"{path}/rows", params={"offset": ROWS - 2, "limit": 5}).json()
    assert page == {"rows": rows[-2:], "total": ROWS, "columns": ["n", "label"]}


def test_a_report_downloads_as_plain_text(http):
    job = http.post("/v1/verbs/run-recipe?wait=80", json={"recipe": AB}).json()
    report = download(http, f"/v1/jobs/{job['id']}/outputs/report_md?format=text", "text/plain")
    assert report.text == job["outputs"]["decision_report"]["report_md"]


def test_a_form_that_an_output_does_not_have_is_refused(http, run):
    path = f"/v1/jobs/{run['id']}/outputs"
    assert "is metrics" in assert_problem(http.get(f"{path}/ingest_stats?format=csv"), 422)
    assert_problem(http.get(f"{path}/ingest_stats/rows"), 422)
    assert "read.rows" in assert_problem(http.get(f"{path}/rose"), 404)
    blocked = http.post("/v1/verbs/run-recipe?wait=80", json={}).json()
    assert_problem(http.get(f"/v1/jobs/{blocked['id']}/outputs"), 409, "no_outputs")


def test_blobs_and_nouns_come_back_as_their_pins_say(http):
    for data in (b"", b"<script>1</script>" + random.Random(1).randbytes(3 << 20)):
        stored = http.post("/v1/blobs", content=iter([data]), headers={"Content-Type": "text/html"})
        assert (stored.status_code, stored.json()["pin"]) == (201, pin_of(data))
        assert download(http, stored.headers["location"], "application/octet-stream").content == data
    stored = http.post("/v1/nouns", json={"b": 1, "a": "é"})
    assert pin_of(http.get(stored.headers["location"]).content) == stored.json()["pin"]

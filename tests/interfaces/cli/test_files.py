"""Files in and out of `verbfleet run`, through the real sandbox."""

import csv
import gzip
import json

import polars as pl
import pytest

from tests.support.copies import Installation
from tests.support.reading import parquet_of, sheet_of
from tests.support.recipes import TRIAGE, recipe, samples, step
from tests.support.reference import shared

ROWS = [{"site": "=Café", "kg": -1.5, "code": "007"}, {"site": "mill", "kg": 2.25, "code": "A1"}]
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
FILES = {
    "rows.json": json.dumps(ROWS).encode(),
    "rows.ndjson.gz": gzip.compress(JSON_LINES.encode()),
    "rows.parquet": parquet_of(pl.DataFrame(ROWS)),
    "ROWS.XLSX": sheet_of(["Stock"], [], list(ROWS[0]), [" =Café", -1.5, "007"], list(ROWS[1].values())),
    "rows.csv": "site;kg;code\r\n=Café;-1,5;007\r\nmill;2,25;A1\r\n".encode("cp1252"),
}


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("files"))
    for name, data in FILES.items():
        (installation.folder / name).write_bytes(data)
    return installation


def sort_each(here, files, *arguments, **options):
    """Run a recipe that has a records port for each file, and passes its rows on in their order."""
    steps = [step(f"s{number}", "shape.sort", fields=["kg"]) for number in range(len(files))]
    (here.folder / "sort.json").write_text(json.dumps(recipe(*steps)))
    bindings = [f"-is{number}.rows={name}" for number, name in enumerate(files)]
    return here.job("run", "sort.json", *bindings, *arguments, **options)


def warnings_of(job):
    return " | ".join(warning["message"] for warning in job["warnings"])


def test_every_kind_of_file_gives_the_same_records(here):
    job = sort_each(here, [*FILES, "-"], "--out", "all", "--format", "jsonl", stdin=JSON_LINES)
    assert job["outcome"] == "run_complete", job["error"]
    for number in range(len(FILES) + 1):
        lines = (here.folder / f"all/s{number}.rows.jsonl").read_text(encoding="utf-8").splitlines()
        assert list(map(json.loads, lines)) == ROWS
    assert all(assumed in warnings_of(job) for assumed in ("Windows-1252", "semicolons", "'Stock'"))


def test_out_writes_csv_that_a_spreadsheet_will_not_run(here):
    sort_each(here, ["rows.json"], "--out", "csv")
    with (here.folder / "csv/s0.rows.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [list(ROWS[0]), ["'=Café", "-1.5", "007"], ["mill", "2.25", "A1"]]


def test_out_writes_parquet_and_a_repeated_run_repeats_its_warnings(here):
    for _ in range(2):
        job = sort_each(here, ["rows.csv"], "--out", "parquet", "--format", "parquet")
        assert "Windows-1252" in warnings_of(job)
    assert pl.read_parquet(here.folder / "parquet/s0.rows.parquet").to_dicts() == ROWS


def test_a_resaved_and_compressed_sample_gives_the_published_outputs(here):
    inputs = samples(TRIAGE)
    table = inputs["ingest_events.raw_csv"].replace(",", "\t")
    events = f"Events, March\n\n{table}Total\t\t56\t1280\t1241\n".replace("\n", "\r\n")
    (here.folder / "events.txt.gz").write_bytes(gzip.compress(events.encode("utf-16")))
    files = ["-i", "ingest_events.raw_csv=events.txt.gz", "-i", "ingest_owners.raw_csv=-"]
    job = here.job("run", TRIAGE, *files, "--out", "triage", stdin=inputs["ingest_owners.raw_csv"])
    expected = shared(f"pack/expected/{TRIAGE}.outputs.json").read_bytes()
    assert (here.folder / "triage/outputs.json").read_bytes() == expected
    assert all(assumed in warnings_of(job) for assumed in ("UTF-16", "tabs", "line 3", "totals"))


def test_a_workbook_at_a_text_port_is_refused_with_the_port_and_the_remedy(here):
    files = ["-i", "ingest_events.raw_csv=ROWS.XLSX", "-i", "ingest_owners.raw_csv=rows.csv"]
    done = here.cli("run", TRIAGE, *files)
    message = " ".join((done.stdout + done.stderr).split())
    assert done.returncode == 1
    assert "'ingest_events', input 'raw_csv'" in message and "save it as CSV" in message


def test_a_parameter_named_in_a_refusal_settles_it(here):
    (here.folder / "doubt.csv").write_text("site;kg\nmill;1.200\n")
    (here.folder / "read.json").write_text(json.dumps(recipe(step("read", "ingest.csv_rows"))))
    run = ["run", "read.json", "-i", "read.raw_csv=doubt.csv"]
    assert "`decimal_mark`" in here.job(*run)["error"]["message"]
    here.cli(*run, "--set", "read.decimal_mark=,", "--out", "doubt", "--format", "jsonl")
    assert json.loads((here.folder / "doubt/read.rows.jsonl").read_text()) == {"site": "mill", "kg": 1200}

"""Datasets through the client, the HTTP API, MCP and the command line."""

import base64
import datetime
import hashlib
import io
import json
import re
from decimal import Decimal
from functools import partial

import fastexcel
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.interfaces.api.test_mcp import over_http
from tests.support.api import ServeThread, assert_problem
from tests.support.commands import commands_in
from tests.support.datasets import sql
from tests.support.recipes import recipe
from verbfleet import Client
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings

MANY = "select i, '=' || i as text, (i * 0.25)::decimal(9, 2) as half, date '2026-01-01' + i::int as day"
ROWS = recipe(sql("many", f"{MANY} from range(3000) r(i)"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    settings = Settings(home=tmp_path_factory.mktemp("home"), max_input_bytes=100_000)
    with ServeThread(Fleet(settings)) as server, Client(url=server.url) as client, server.http() as http:
        yield server, client, http, client.run(ROWS, {})


def test_any_page_is_read_and_the_parquet_file_is_the_one_that_the_receipt_names(served):
    *_, http, job = served
    base = f"/v1/jobs/{job.id}/outputs/many.rows"
    for offset, count in ((0, 3), (18, 3), (2998, 2), (4000, 0)):
        page = http.get(f"{base}/rows", params={"offset": offset, "limit": 3}).json()
        assert [row["i"] for row in page["rows"]] == list(range(offset, offset + count))
    assert (page["total"], page["types"]) == (3000, ["BIGINT", "VARCHAR", "DECIMAL(9,2)", "DATE"])
    file = http.get(base, params={"format": "parquet"}).content
    assert [f"sha256:{hashlib.sha256(file).hexdigest()}"] == job.receipt.output_parts
    assert_problem(http.get(base, params={"format": "text"}), 422)


def test_a_dataset_is_saved_in_each_format_and_its_text_stays_text(served, tmp_path):
    _, client, _, job = served
    assert [path.name for path in client.save_outputs(job, tmp_path)] == ["outputs.json", "many.rows.parquet"]
    for file_format in ("csv", "jsonl", "xlsx"):
        client.save_outputs(job, tmp_path, records_format=file_format)
    assert (tmp_path / "many.rows.csv").read_bytes().split(b"\r\n")[:3:2] == [
        b"i,text,half,day",
        b"1,'=1,0.25,2026-01-02",
    ]
    assert (tmp_path / "many.rows.jsonl").read_text().splitlines()[
        2
    ] == '{"i":2,"text":"=2","half":0.50,"day":"2026-01-03"}'
    sheet = fastexcel.read_excel(tmp_path / "many.rows.xlsx").load_sheet(0).to_polars()
    assert (sheet.height, sheet.row(1)) == (3000, (1, "=1", 0.25, datetime.datetime(2026, 1, 2)))


def test_the_client_takes_and_returns_polars_pandas_and_arrow_tables(served):
    _, client, *_ = served
    columns = {
        "id": [9007199254740993, None],
        "day": [datetime.date(2026, 1, 2)] * 2,
        "eur": [Decimal("0.10")] * 2,
    }
    table = pa.table(columns)
    frames = {
        "a": pl.DataFrame(columns),
        "b": table,
        "c": table.to_pandas(types_mapper=pd.ArrowDtype).set_index("day"),
    }
    job = client.run(recipe(sql("q", "from a union all by name from b union all by name from c")), frames)
    expected = {name: cells * 3 for name, cells in columns.items()}
    assert client.to_arrow(job).to_pydict() == client.to_polars(job).to_dict(as_series=False) == expected
    assert client.to_pandas(job)["id"][0] == 9007199254740993


def test_a_file_for_a_query_may_pass_the_limit_of_other_inputs(served):
    _, client, http, _ = served
    text = b"n\n" + b"12345\n" * 30_000
    assert "as a dataset" in http.post("/v1/blobs", content=text).json()["detail"]
    job = client.run(
        recipe(sql("q", "select count(*) as n from t")), {"t": client.upload(io.BytesIO(text), dataset=True)}
    )
    assert job.details["metrics"] == {"q.rows": {"n": 30_000}}


@pytest.mark.anyio
async def test_an_agent_pages_and_downloads_a_dataset(served):
    server, *_, job = served
    async with over_http(server) as agent:
        page = await agent("preview-output", job_id=job.id, name="rows", offset=2999)
        assert page["value"] == [{"i": 2999, "text": "=2999", "half": 749.75, "day": "2034-03-19"}]
        file, offset = b"", 0
        while offset is not None:
            piece = await agent("download-dataset", job_id=job.id, name="rows", offset=offset)
            file, offset = file + base64.b64decode(piece["base64"]), piece["next_offset"]
    assert pl.read_parquet(file).height == 3000


def test_the_command_line_runs_checks_batches_tunes_and_compares_a_sql_file(
    served, tmp_path, monkeypatch, capsys
):
    verbfleet = partial(commands_in(tmp_path, monkeypatch, capsys), url=served[0].url)
    (tmp_path / "q.sql").write_bytes(
        "\ufeffselect sum(n) * $by as total from t\r\nwhere s <> 'é';\r\n".encode()
    )
    for name, n in (("a", 1), ("b", 2)):
        (tmp_path / f"{name}.csv").write_text(f"n,s\n{n}.50,x\n9,é\n", encoding="utf-8")
    given = ("q.sql", "--set", "query.by=2")
    assert re.search(r"total\s+─+\s+3\.00", verbfleet("run", *given, "-i", "t=a.csv").stdout)
    assert verbfleet("check", *given, "-i", "t=a.csv").returncode == 0
    assert verbfleet("batch", *given, "a.csv", "b.csv", "--out", "out").returncode == 0
    assert pl.read_parquet(tmp_path / "out/b.csv/query.rows.parquet").item() == 5
    tuned = verbfleet(
        "tune", *given, "-i", "t=a.csv", "--try", "query.by=1:3:1", "--maximize", "total", "--json"
    )
    assert json.loads(tuned.stdout)["result"]["ranking"][0]["params"] == {"query.by": 3}
    (tmp_path / "one.sql").write_text("select s, n from t")
    compared = verbfleet(
        "compare", "one.sql", "--set", "query.sql=select s, n + 1 as n from t", "-i", "t=a.csv", "--key", "s"
    )
    assert "2 rows changed" in compared.stdout and "s=x: n=1.5 → n=2.5" in compared.stdout

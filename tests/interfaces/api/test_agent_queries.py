"""From a file to a charted answer, through the official MCP client."""

import base64
import csv
import json
import re
import sys
from collections import Counter
from decimal import Decimal

import mcp
import pytest

from tests.interfaces.api.test_mcp import over_http
from tests.support.datasets import sql
from tests.support.recipes import recipe, step
from tests.support.reference import ROOT
from verbfleet.interfaces.mcp.server import INSTRUCTIONS
from verbfleet.schemas.canonical import compact

pytestmark = pytest.mark.anyio

WEATHER = ROOT / "examples/rainfall/seattle-weather.csv"


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_a_file_becomes_a_right_charted_answer_in_three_short_replies(real, tmp_path):
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "verbfleet", "mcp"], env=real.fleet.env
    )
    replies = []
    async with mcp.Client(server) as client:

        async def call(tool, **arguments):
            (content,) = (result := await client.call_tool(tool, arguments)).content
            assert not result.is_error, content.text
            replies.append(content.text)
            return json.loads(content.text)

        file = await call("describe-file", path=str(WEATHER))
        answer = await call(
            "query",
            sql="select year(date) as year, sum(precipitation) as mm "
            "from days where weather = $kind group by 1",
            inputs={"days": file["input"]},
            params={"kind": "rain"},
            chart={"title": "Rain", "y": "mm"},
        )
        await call("save-output", job_id=answer["job_id"], name="chart", path=str(tmp_path / "rain.svg"))

    days, rain = list(csv.DictReader(WEATHER.read_text().splitlines())), Counter()
    for day in days:
        rain[int(day["date"][:4])] += Decimal(day["precipitation"]) * (day["weather"] == "rain")
    assert file["row_count"] == len(days) and file["columns"]["date"]["type"] == "DATE"
    assert file["columns"]["weather"]["values"] == Counter(day["weather"] for day in days)
    assert answer["rows"] == [[year, float(mm)] for year, mm in rain.items()]
    assert ">2015</text>" in (tmp_path / "rain.svg").read_text()
    assert len("".join(replies).encode()) < 3000, "a token is at least a byte"


async def test_the_examples_in_the_servers_instructions_run_and_the_chart_can_be_seen(real):
    async with over_http(real, real.token()) as agent:
        upload = await agent("upload-content", name="o.csv", content="region,quantity\nn,1\ns,2\nn,4\n")
        described = await agent("describe-input", input=upload["input"])
        assert described["sample"] == [["n", 1], ["s", 2], ["n", 4]]
        text = INSTRUCTIONS.replace("<input>", json.dumps(described["input"]))
        query, run = (
            json.JSONDecoder().raw_decode(text, found.start())[0]
            for found in re.finditer(r'\{"(sql|recipe)"', text)
        )
        answer = await agent("query", **query)
        assert answer["rows"] == [["n", 5], ["s", 2]]
        seen = await agent.client.call_tool("preview-output", {"job_id": answer["job_id"], "name": "chart"})
        assert "Units sold: a bar chart of sold by region" in seen.content[0].text
        assert base64.b64decode(seen.content[1].data).startswith(b"\x89PNG")
        ran = await agent("run-recipe", **run)
        assert ran["outputs"]["top"]["rows"] == [{"region": "n", "sold": 5}, {"region": "s", "sold": 2}]
        wrong = await agent("query", **query | {"sql": "select quantty from orders"}, fails=True)
        assert "Did you mean 'quantity'" in wrong["error"]["message"]


async def test_a_runs_reply_has_a_few_rows_and_two_digests(real):
    steps = sql("all", "select n, n * n as square from range(1344) t(n)")
    steps = steps, step("first", "shape.limit", {"rows": "all.rows"}, limit=2000)
    async with over_http(real, real.token()) as agent:
        ran = await agent("run-recipe", recipe=recipe(*steps, outputs=["all.rows", "first.rows"]))
    assert ran["outputs"]["all"]["rows"]["rows"][4] == [4, 16]
    assert ran["cut"] == {"/outputs/first/rows": "5 of 1,344 items are shown"}
    assert len(compact(ran)) < 1000 and len(re.findall(rb"[0-9a-f]{64}", compact(ran))) == 2

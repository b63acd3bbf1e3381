"""The official MCP client, over stdio and at /mcp."""

import base64
import gzip
import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import mcp
import pytest
from mcp import MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.support.fleet import VERBFLEET, environment
from tests.support.recipes import AB, recipe, step
from tests.support.reference import ROOT
from verbfleet.interfaces.mcp.bounds import MAX_BYTES
from verbfleet.verbs.registry import VERBS

pytestmark = pytest.mark.anyio

PAGE = (ROOT / "docs/guides/mcp.md").read_text()
SALES = "region,amount\nnorth,10\nsouth,4\nnorth,32\n"


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, /, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (text,) = (content.text for content in result.content)
        assert result.is_error == fails, text
        assert len(text.encode()) < MAX_BYTES * 1.2 and json.loads(text) == result.structured_content
        return result.structured_content

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


@asynccontextmanager
async def over_http(server, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90) as http,
        mcp.Client(streamable_http_client(f"{server.url}/mcp", http_client=http), **options) as client,
    ):
        yield Agent(client)


def totals_of(column):
    totals = step(
        "totals", "agg.group_by", {"rows": "sales.rows"}, group_fields=["region"], sum_fields=[column]
    )
    return recipe(step("sales", "ingest.csv_rows"), totals)


async def test_over_stdio_an_agent_goes_from_a_goal_and_a_file_to_a_receipt(real, tmp_path):
    (tmp_path / "sales.csv").write_text(SALES)
    configured = json.loads(re.search(r'title="mcp.json"\n(.*?)```', PAGE, re.S)[1])["mcpServers"][
        "verbfleet"
    ]
    arguments = ["-m", configured["command"], *configured["args"]]
    server = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=real.fleet.env)
    async with mcp.Client(server) as client:
        agent = Agent(client)
        tools = await agent.tools()
        assert [name for name in tools.keys() - VERBS.keys() if f"`{name}`" not in PAGE] == []
        (signature,) = (await agent("list-nodes", containing="AGG.GROUP_BY("))["signatures"]
        assert "sum_fields" in signature

        for path in (tmp_path, tmp_path / "absent.csv", "a\0b"):
            assert (await agent("upload-file", path=str(path), fails=True))["error"][
                "code"
            ] == "file_unreadable"
        upload = await agent("upload-file", path=str(tmp_path / "sales.csv"))
        assert upload["head"] == SALES

        job = await agent(
            "compose-recipe", goal="Sales by region.", example_inputs={"sales": upload["input"]}
        )
        assert (
            job["state"] == "waiting"
            and "cut" not in job
            and signature in job["question"]["context"]["signatures"]
        )
        job = await agent("answer-question", job_id=job["id"], answer=totals_of("amont"))
        assert "amont" in job["question"]["diagnostics"][0]["message"]
        job = await agent("answer-question", job_id=job["id"], answer=totals_of("amount"))
        run = await agent(job["next"][0]["verb"], **job["next"][0]["request"])

        rows = (await agent("preview-output", job_id=run["id"], name="totals.rows"))["value"]
        assert {row["region"]: row["amount_sum"] for row in rows} == {"north": 42, "south": 4}
        signed = await agent("get-receipt", job_id=run["id"])
        assert (signed["signature"], signed["receipt_sha256"]) == ("valid", run["result"]["receipt_sha256"])
        assert (run["actor"], run["worker"]) == ("analyst-agent", "worker-1")
        assert (
            "meta" in (await agent("verify-tools", meta={"actor": "owner"}, fails=True))["error"]["message"]
        )


def test_standard_output_carries_only_the_protocol_though_jobs_run_in_the_process(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {
            "id": 2,
            "method": "tools/call",
            "params": {"name": "run-recipe", "arguments": {"recipe": AB, "wait_seconds": 200}},
        },
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*VERBFLEET, "mcp"], env=environment(home=tmp_path), text=True, **pipes) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        replies = [json.loads(server.stdout.readline()) for _ in range(2)]
        rest, log = server.communicate()
    assert replies[1]["result"]["structuredContent"]["outcome"] == "run_complete"
    assert (rest, server.returncode) == ("", 0) and "job started" in log


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_on_the_api_no_tool_reads_the_servers_files(real, tmp_path, mode):
    (tmp_path / "sales.csv").write_text(SALES)
    async with over_http(real, real.token(), mode=mode) as agent:
        tools = await agent.tools()
        assert VERBS.keys() <= tools.keys() and "upload-file" not in tools
        for tool in tools.values():
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert len(tool.description) > 40
        with pytest.raises(MCPError, match="no tool") as raised:
            await agent("upload-file", path=str(tmp_path / "sales.csv"))
        assert raised.value.code == -32602


async def test_a_large_result_is_cut_and_can_be_read_on_but_only_in_its_scope(real):
    text = "n,label\n" + "".join(f"{n},{'é' * 200}\n" for n in range(400))
    packed = base64.b64encode(gzip.compress(text.encode())).decode()
    async with over_http(real, real.token()) as agent, over_http(real, real.token()) as stranger:
        upload = await agent("upload-content", name="wide.csv.gz", content=packed, encoding="base64")
        reading = recipe(step("read", "ingest.csv_rows"))
        run = await agent("run-recipe", recipe=reading, inputs={"raw_csv": upload["input"]})
        shown = len(run["outputs"]["read"]["rows"])
        assert run["cut"] == {"/outputs/read/rows": f"{shown} of 400 items are shown"}
        more = await agent("get-job", job_id=run["id"], pointer="/outputs/read/rows", offset=shown)
        assert more["value"][0]["n"] == shown

        assert (await agent("preview-output", job_id=run["id"]))["outputs"]["read.rows"]["rows"] == 400
        page = await agent("preview-output", job_id=run["id"], name="rows", offset=398)
        assert [row["n"] for row in page["value"]] == [398, 399]
        noun = await agent("read-noun", pin=run["result"]["recipe_ref"], pointer="/steps/0/node_id")
        assert noun == {"value": "ingest.csv_rows"}

        assert (await stranger("list-jobs"))["jobs"] == []
        for tool in ("get-job", "wait-for-job", "cancel-job", "preview-output", "get-receipt"):
            assert (await stranger(tool, job_id=run["id"], fails=True))["error"]["code"] == "not_found"


async def test_an_agents_mistakes_come_back_as_errors_that_it_can_mend(real):
    async with over_http(real, real.token()) as agent:
        for tool, arguments, cause in [
            ("describe-node", {"node_id": "ingest.csv_row"}, "Did you mean 'ingest.csv_rows'"),
            ("describe-node", {"node": "x"}, "did you mean 'node_id'"),
            ("show-examples", {"recipe_id": "ab"}, AB),
            ("upload-content", {"name": "a", "content": "é!", "encoding": "base64"}, "not base64"),
            ("run-recipe", {"recipe": AB, "wait_seconds": "long"}, "wait_seconds"),
            ("run-recipe", {"recipe": AB, "input": {}}, "did you mean 'inputs'"),
        ]:
            assert cause in (await agent(tool, **arguments, fails=True))["error"]["message"]
        example = await agent("show-examples", recipe_id=AB)
        run = await agent("run-recipe", recipe=example["recipe"], inputs=example["sample_inputs"])
        assert run["result"]["output_matches_expected"]


async def test_any_declared_verb_is_a_tool_whose_job_outlives_the_call(toys, gate):
    async with over_http(toys) as agent:
        assert "gate" in (await agent.tools())["echo"].input_schema["properties"]
        job = await agent("echo", value=[1], gate=str(gate), wait_seconds=0)
        assert "wait-for-job" in job["hint"]
        queued = await agent("echo", wait_seconds=0.01)
        assert (await agent("cancel-job", job_id=queued["id"]))["state"] == "cancelled"
        gate.touch()
        assert (await agent("wait-for-job", job_id=job["id"]))["result"] == {"value": [1]}
        assert [brief["id"] for brief in (await agent("list-jobs", state="done"))["jobs"]] == [job["id"]]

"""The example pack, installed with pip on one of two workers, and on no server or client."""

import json
import re
import subprocess
import sys

import anyio
import jsonschema
import pytest

from tests.interfaces.api.test_mcp import over_http
from tests.support.api import ServeProcess, assert_problem
from tests.support.console import Tags
from tests.support.fleet import VERBFLEET, RealFleet, environment
from tests.support.packs import SHOP, pip_install, register
from tests.support.recipes import recipe, step
from tests.support.servers import eventually
from verbfleet import AsyncClient, Client
from verbfleet.worker.status import fleet_status

REQUEST = {"order": "A-1002", "addresses": ["ada@example.org", "grace@example.org"], "cooling_off": 0}
ROUTED = """
import os
from pydantic import BaseModel
from verbfleet import Flow, Pack

pack = Pack("routed", version=os.environ["ROUTED_VERSION"])

class Request(BaseModel):
    elsewhere: str = ""

if pack.version == "2":
    class Request(Request):
        added: int = 0

    @pack.verb("added")
    def added(flow: Flow, request: Request) -> None:
        pass

@pack.verb("tour")
def tour(flow: Flow, request: Request) -> dict[str, list[int]]:
    if not request.elsewhere:
        flow.ask("go", bool, prompt="?")
    queues = [None, request.elsewhere, request.elsewhere, None]
    return {"workers": [flow.step("where", lambda: os.getppid(), queue=queue) for queue in queues]}
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    with RealFleet(folder, lease_seconds=5) as fleet:
        bare = dict(fleet.env)
        register(folder / "routed", "broken", "broken_pack:pack", "import no_such_library")
        routed = register(folder / "routed", "routed", "routed_pack:pack", ROUTED)
        fleet.env = bare | {"PYTHONPATH": routed, "ROUTED_VERSION": "2"}
        fleet.plain = fleet.launch_worker("plain", queues=["verbfleet"])
        fleet.env |= {"PYTHONPATH": f"{pip_install(SHOP, folder / 'shop')}:{routed}", "ROUTED_VERSION": "1"}
        fleet.shop = fleet.launch_worker("shop", queues=["verbfleet", "gpu"])
        server = ServeProcess(bare, folder / "api.log", database=fleet.store.database)
        with server as fleet.server:
            fleet.plain.wait_ready(), fleet.shop.wait_ready()
            fleet.token = server.token("review", "default", "grace")
            yield fleet


def assert_refunded(job, by):
    job = job if isinstance(job, dict) else job.to_json()
    assert job["outcome"] == "complete", job
    assert [job["result"][key] for key in ("refunded", "decided_by", "notified")] == ["12.50", by, 2]
    assert job["worker"] == "shop" and job["workflow_receipt"]["pack"]["name"] == "shop"


def test_through_plain_celery_with_a_timer(fleet):
    def send(task, **kwargs):
        return fleet.celery.send_task(f"verbfleet.{task}", kwargs=kwargs, queue="verbfleet")

    sent = send("shop.refund", **REQUEST | {"cooling_off": 1.2})
    question = eventually(lambda: send("job", job_id=sent.id).get(60).get("question"))
    for _ in range(2):
        answer = {"answer": {"approve": True}, "question_id": question["id"], "meta": {"actor": "ada"}}
        assert send("answer", job_id=sent.id, **answer).get(60)["id"] == sent.id
    assert_refunded(job := sent.get(120), "ada")
    assert [entry["name"] for entry in job["entries"]] == [
        "quote",
        "approve",
        "cooling-off",
        "pay",
        "report",
        "notify",
    ]
    blocked = send("shop.refund", ordre="A-1002").get(60)
    assert "unknown key 'ordre' (did you mean 'order'?); 'order' is required" in blocked["error"]["message"]


def test_through_http_where_roles_count(fleet):
    with (
        fleet.server.http(fleet.server.token("submit", "default")) as sender,
        fleet.server.http(fleet.token) as reviewer,
    ):
        job = sender.post("/v1/verbs/shop.refund?wait=60", json=REQUEST).json()
        path, query = f"/v1/jobs/{job['id']}/answer", {"question_id": job["question"]["id"], "wait": 80}
        assert_problem(sender.post(path, json={"approve": True}, params=query), 403)
        assert_problem(reviewer.post(path, json={"approve": "yes"}, params=query), 422, "answer_invalid")
        assert_refunded(job := reviewer.post(path, json={"approve": True}, params=query).json(), "grace")
        assert_problem(reviewer.post(path, json={"approve": False}, params=query), 409)
        assert "broken did not load" in assert_problem(sender.post("/v1/verbs/broken.verb", json={}), 404)
        assert "shop.add_vat" in [node["node_id"] for node in sender.get("/v1/nodes").json()]

        document = sender.get("/openapi.json").json()
        described = document["paths"]["/v1/verbs/shop.refund"]["post"]
        for value, part in ((REQUEST, described["requestBody"]), (job, described["responses"]["200"])):
            jsonschema.validate(
                value, part["content"]["application/json"]["schema"] | {"components": document["components"]}
            )


def test_through_the_command_line(fleet, tmp_path):
    def verbfleet(*arguments, status=0, stdin=None):
        env = environment(url=fleet.server.url, token=fleet.token) | {"COLUMNS": "200"}
        done = subprocess.run(
            [*VERBFLEET, *arguments], env=env, cwd=tmp_path, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout

    fields = [
        f"--set={name}={value if name == 'order' else json.dumps(value)}" for name, value in REQUEST.items()
    ]
    asked = verbfleet("submit", "shop.refund", *fields, "--wait", status=3)
    job_id, question_id = re.search(r"verbfleet answer (\S+) FILE --question (\S+)", asked).groups()
    done = verbfleet(
        "answer", job_id, "-", "--question", question_id, "--wait", "--json", stdin="approve: true"
    )
    assert_refunded(json.loads(done), "grace")
    assert "by grace" in verbfleet("jobs", job_id, "--out", "out")
    assert "| A-1002 |" in (tmp_path / "out/refunds.md").read_text()
    (tmp_path / "ledger.csv").write_text("order,amount\nA,12\n")
    assert re.search(
        r"A +1 +2.0", verbfleet("run", "shop.refunds", "-iraw_csv=ledger.csv", "--set=tax.rate=20")
    )
    listed = verbfleet("packs")
    assert re.search(r"shop +shop +1 +[0-9a-f]{12} +shop.add_vat", listed) and not re.search(
        r"plain +shop", listed
    )
    assert "broken on plain: ModuleNotFoundError: No module named 'no_such_library'" in listed
    assert "| `order` | string | required | The order's number" in verbfleet("packs", "shop")


def test_through_mcp(fleet):
    async def as_an_agent():
        async with over_http(fleet.server, fleet.token) as agent:
            assert (await agent.tools())["shop.refund"].input_schema["required"] == ["order"]
            job = await agent("shop.refund", **REQUEST)
            answer = {"answer": {"approve": True}, "question_id": job["question"]["id"], "wait_seconds": 120}
            return await agent("answer-question", job_id=job["id"], **answer)

    assert_refunded(anyio.run(as_an_agent), "grace")


def test_through_the_console(fleet):
    with fleet.server.http(follow_redirects=True) as browser:

        def submit(page, action, **fields):
            hidden = {
                tag["name"]: tag["value"]
                for tag in Tags(page.text).named("input")
                if tag.get("type") == "hidden"
            }
            return browser.post(f"/console{action}", data=hidden | fields)

        submit(browser.get("/console/sign-in"), "/sign-in", token=fleet.token)
        assert 'id="verb-shop.refund"' in browser.get("/console/verbs").text
        form = browser.get("/console/verbs/shop.refund")
        assert submit(form, "/verbs/shop.refund").status_code == 422
        sent = submit(form, "/verbs/shop.refund", **{f"/{name}": value for name, value in REQUEST.items()})
        path = sent.url.path.removeprefix("/console")
        fleet.settled(job_id := path.rpartition("/")[2])
        question = browser.get(f"/console{path}")
        assert submit(question, f"{path}/answer").status_code == 422
        submit(question, f"{path}/answer", **{"/approve": "true"})
        assert_refunded(fleet.settled(job_id), "grace")
        page = Tags(browser.get(f"/console{path}").text)
        assert "Question, answered by grace" in page.text and "2 child jobs" in page.text
        report = next(link["href"] for link in page.named("a") if "refunds.md" in link.get("href", ""))
        assert "Refunded tax" in browser.get(report).text


def test_through_the_async_client(fleet):
    async def refund():
        async with AsyncClient(url=fleet.server.url, token=fleet.token) as client:
            job = await client.wait(await client.submit("shop.refund", REQUEST), timeout=120)
            return await client.wait(await client.answer(job, {"approve": True}), timeout=120)

    assert_refunded(anyio.run(refund), "grace")


def test_a_recipe_with_a_packs_node_runs_where_the_pack_is(fleet):
    taxed = {
        "recipe": recipe(step("tax", "shop.add_vat", rate=25)),
        "cases": [{"rows": [{"amount": 10}]}] * 4,
    }
    batch = fleet.run("run-batch", taxed)
    assert batch.result["succeeded"] == 4, batch.error
    with Client(url=fleet.server.url, token=fleet.token) as client:
        for case in batch.result["cases"]:
            assert client.output(case["job_id"], "rows") == [{"amount": 10, "vat": 2.0}]


def test_a_step_goes_to_its_queue_and_a_job_waits_for_the_version_that_began_it(fleet):
    def unmet():
        return [(each.needs, each.queue, each.jobs) for each in fleet_status(fleet.store).waiting_for]

    moved = fleet.run("routed.tour", {"meta": {"queue": "gpu"}, "elsewhere": "verbfleet"})
    assert (moved.needs, moved.queue, moved.attempt) == ("routed@1", "gpu", 3)

    stuck = fleet.service.submit("routed.tour", {"meta": {"queue": "slow"}, "elsewhere": "gpu"})
    assert unmet() == [("routed", "slow", 1)]
    slow = fleet.start_worker("slow", queues=["slow"])
    here, there = slow.process.pid, fleet.shop.process.pid
    assert fleet.settled(stuck).result == {"workers": [here, there, there, here]}

    begun = fleet.run("routed.tour", {"meta": {"queue": "slow"}})
    slow.stop()
    fleet.env |= {"ROUTED_VERSION": "2"}
    fleet.start_worker("upgraded", queues=["slow"])
    fleet.service.answer(begun.id, True)
    assert fleet.run("routed.tour", {"meta": {"queue": "slow"}}).needs == "routed@2"
    assert (fleet.service.job(begun.id).state, unmet()) == ("queued", [("routed@1", "slow", 1)])

    # The one worker on `gpu` has version 1, and hands on what only version 2 can read.
    for verb, request in (("routed.added", {}), ("routed.tour", {"added": 1})):
        job = fleet.service.submit(verb, request | {"meta": {"queue": "gpu"}})
        eventually(lambda job=job: fleet.service.job(job.id).needs == "routed@2")


@pytest.mark.long
def test_the_examples_own_tests_pass_and_so_do_those_of_a_new_pack(tmp_path):
    subprocess.run([*VERBFLEET, "pack", "new", "my-team"], cwd=tmp_path, check=True, capture_output=True)
    path = f"{pip_install(tmp_path / 'my-team', tmp_path / 'installed')}:{SHOP}"
    options = {
        "env": environment() | {"PYTHONPATH": path},
        "cwd": tmp_path,
        "capture_output": True,
        "text": True,
    }
    tests = [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", "my-team/tests", SHOP / "tests"]
    assert "6 passed" in (printed := subprocess.run(tests, **options).stdout), printed

    job = json.loads(
        subprocess.run([*VERBFLEET, "submit", "my-team.greet", "--set=name=007", "--json"], **options).stdout
    )
    assert job["result"] == {"text": "Hello, 007!", "sent": True}
    verified = json.loads(subprocess.run([*VERBFLEET, "verify", "--json"], **options).stdout)
    (pack,) = verified["details"]["packs"]
    assert (verified["checks"]["packs-pass"], pack["nodes"]) == ("pass", ["my_team.shout"])
    assert pack["sha256"] == job["workflow_receipt"]["pack"]["sha256"]

"""A fleet whose workers differ, as in a rolling upgrade, and what its operator sees."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from sqlalchemy import select

from tests.support.api import ServeThread
from tests.support.copies import Installation
from tests.support.fleet import RealFleet, WorkerProcess
from tests.support.operating import command, command_json
from tests.support.recipes import recipe, step
from tests.support.servers import eventually
from verbfleet.jobs.fleet import Fleet
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.workers import WorkerInfo, this_release

INPUTS = {"raw_csv": "name\nCANARY\n"}


def using(node_id, **params):
    return recipe(
        step("read", "ingest.csv_rows"),
        step("keep", node_id, {"rows": "read.rows"}, fields=["name"], **params),
    )


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.exports.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector,
        RealFleet(tmp_path_factory.mktemp("fleet")) as fleet,
    ):
        fleet.exports = collector.exports = []
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        fleet.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        fleet.start_worker("old")
        yield fleet
        collector.shutdown()


@pytest.mark.long
def test_jobs_that_use_a_new_node_wait_for_a_worker_that_has_it(fleet, tmp_path):
    newer = Installation(tmp_path, copy=True)
    newer.edit("data/nodes/filter.py", '"filter.not_null"', '"filter.brand_new"')
    newer.repin()
    command_line = [sys.executable, "-P", "-m", "verbfleet", "worker", "--name=new", "--concurrency=1"]

    def start_newer():
        env = fleet.env | {"PYTHONPATH": str(newer.root)}
        fleet.workers.append(WorkerProcess("new", command_line, env, tmp_path / f"{len(fleet.workers)}.log"))
        return fleet.workers[-1].wait_ready()

    assert start_newer().stop() == 0
    request = {"recipe": using("filter.brand_new"), "inputs": INPUTS}
    sent = [fleet.service.submit("run-recipe", request) for _ in range(4)]
    eventually(lambda: all(fleet.service.job(job.id).needs for job in sent), "the old worker to pass them on")
    assert (
        "4 of them wait for a worker that has the nodes of"
        in command("status", home=fleet.settings.home).stdout
    )
    assert fleet.run("run-recipe", {"recipe": using("filter.nobodys"), "inputs": INPUTS}).outcome == "blocked"
    new = start_newer()
    assert {(job.outcome, job.worker) for job in map(fleet.settled, sent)} == {("run_complete", "new")}
    assert new.stop() == 0


def test_a_request_that_this_release_refuses_is_left_to_a_newer_one_while_that_is_alive(fleet):
    fleet.store.workers.heartbeat(
        WorkerInfo("next", "next", ("verbfleet",), 1, this_release() + 1, "none"), 600
    )
    job = fleet.service.submit("run-recipe", {"recipe": using("filter.not_null", new_parameter=1)})
    handed_over = select(jobs.c.state).where(jobs.c.id == job.id, jobs.c.release > this_release())
    assert eventually(lambda: fleet.store.database.first(handed_over)).state == "queued"
    fleet.store.workers.remove("next")
    assert fleet.settled(job).outcome == "blocked"


def test_versions_are_shown(fleet):
    assert command("--version").stdout == f"verbfleet {version('verbfleet')}\n"
    status = command_json("status", home=fleet.settings.home)
    assert {status["version"], *(worker["version"] for worker in status["workers"])} == {version("verbfleet")}


@pytest.mark.parametrize(("way", "trace_id"), [("http", "a1" * 16), ("celery", "b2" * 16)])
def test_a_trace_leads_from_the_caller_to_each_step_and_the_log_names_scope_and_recipe(fleet, way, trace_id):
    headers, document = {"traceparent": f"00-{trace_id}-{'c3' * 8}-01"}, using("filter.not_null")
    request = {"recipe": document, "cases": [INPUTS]}
    if way == "http":
        with ServeThread(Fleet(fleet.settings)) as api, api.http(api.token(scope=way)) as http:
            http.post("/v1/verbs/run-batch?wait=60", json=request, headers=headers)
    else:
        request["meta"] = {"scope": way}
        fleet.celery.send_task("verbfleet.run-batch", kwargs=request, queue="verbfleet", headers=headers).get(
            60
        )

    def lineages():
        exported = map(ExportTraceServiceRequest.FromString, fleet.exports)
        found = [
            span
            for each in exported
            for part in each.resource_spans
            for scope in part.scope_spans
            for span in scope.spans
        ]
        spans = {span.span_id.hex(): span for span in found if span.trace_id.hex() == trace_id}

        def lineage(span_id):
            span = spans.get(span_id)
            return (*lineage(span.parent_span_id.hex()), span.name) if span else (span_id,)

        return set(map(lineage, spans))

    wanted = {("c3" * 8, "run-batch", "run-recipe", name) for name in ("read", "keep")}
    eventually(lambda: wanted <= lineages(), "the spans")
    assert b"CANARY" not in b"".join(fleet.exports)
    lines = [line for line in fleet.workers[0].records() if line.get("scope") == way]
    parent = fleet.fleet.service(way).jobs(verb="run-batch").jobs[0]
    assert {line["recipe"] for line in lines} == {document["recipe_id"], parent.result["recipe_ref"]}

"""The client and the command line do the same directly and through VERBFLEET_URL."""

import io
import random
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.copies import Installation
from tests.support.growth import slug_node
from tests.support.recipes import AB, recipe, step
from tests.support.servers import free_port
from verbfleet import Client
from verbfleet.errors import Conflict, Forbidden, Misconfigured, NotFound, Refusal, TooLarge, Unavailable
from verbfleet.interfaces.cli.session import Session
from verbfleet.schemas.canonical import pin_of, sha256

READ = recipe(step("read", "ingest.csv_rows"))


@pytest.fixture(params=["direct", "http"])
def settings_for(request, real):
    scope = uuid.uuid4().hex
    direct = real.fleet.settings.model_dump(include={"home", "broker_url", "database_url"})

    def settings_for(actor):
        if request.param == "direct":
            return {**direct, "scope": scope}
        return {"url": real.url, "token": real.token("owner", scope, actor)}

    return settings_for


@pytest.fixture
def client(settings_for):
    with Session(actor="author", **settings_for("author")) as found:
        yield found


def test_a_large_input_goes_in_and_its_rows_and_receipt_come_out(client, tmp_path):
    text = "n,é\n" + "".join(f"{n},row {n}\n" for n in range(30_000))
    job = client.run(READ, {"raw_csv": text}, timeout=80)
    assert client.output(job, "rows")[-1] == {"n": 29_999, "é": "row 29999"}
    assert sha256(client.save_outputs(job, tmp_path)[0].read_bytes()) == job.receipt.output_sha256
    assert client.noun(job.result_pin) == job.result
    assert client.jobs() == [client.job(job.id)] == [job] and job.actor == "author"
    signed = client.transport.receipt(job.id)
    assert client.transport.receipts(job.receipt.input_sha256, by="input") == [signed]
    assert signed.key_id in [key.key_id for key in client.transport.public_keys()]


def test_a_job_can_be_watched_cancelled_and_retried(client):
    request = {"recipe": AB, "meta": {"queue": "unserved", "idempotency_key": "ключ"}}
    job, seen = client.submit("run-recipe", request), []
    assert client.submit("run-recipe", request).id == job.id
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0)

    def cancel_it(sighting):
        seen.append(sighting.state)
        client.cancel(job)

    assert client.wait(job, watch=cancel_it).error.message == "cancelled by author"
    assert set(seen) == {"queued"}
    again = client.retry(job)
    assert [found.id for found in client.jobs(state="queued", verb="run-recipe")] == [again.id]


def test_a_node_is_proposed_reviewed_adopted_and_quarantined(client, settings_for):
    asked = client.wait(client.submit("propose-node", {"need": "Slugs."}))
    proposal = client.wait(client.answer(asked, slug_node()))
    review = client.wait(client.submit("review-node", {"proposal": proposal.result_pin}))
    with pytest.raises(Forbidden, match="somebody else"):
        client.answer(review, {"decision": "accept"})
    with Client(actor="reviewer", **settings_for("reviewer")) as reviewer:
        review = reviewer.wait(reviewer.answer(review, {"decision": "accept"}))
    assert client.transport.adopt(review.result_pin) in client.transport.nodes()
    assert client.transport.quarantine("text.slugify").quarantined


def test_mistakes_raise_the_same_errors(client):
    blocked = client.run("no-such-recipe")
    assert blocked.error.code == "recipe_not_found"
    for call, kind, code in [
        (lambda: client.submit("run-recipy"), NotFound, "verb_not_found"),
        (lambda: client.answer(blocked, 1), Conflict, "conflict"),
        (lambda: client.outputs(blocked), Conflict, "no_outputs"),
        (lambda: client.transport.blob(pin_of(b"absent")), NotFound, "not_found"),
        (lambda: client.transport.jobs(limit=0), Refusal, "request_invalid"),
        (lambda: client.transport.put_noun(float("nan")), Refusal, "request_invalid"),
        (lambda: client.transport.put_noun("x" * (9 << 20)), TooLarge, "too_large"),
    ]:
        with pytest.raises(kind) as raised:
            call()
        assert raised.value.code == code
    for job_id in (
        "",
        "..",
        "../me",
        f"{blocked.id}/receipt",
        f"{blocked.id}?wait=0",
        "%2e",
        "a\nb",
        "\udcff",
    ):
        with pytest.raises(NotFound):
            client.job(job_id)


def test_the_command_line_runs_a_file_and_reports_a_blocked_job(settings_for, tmp_path):
    here, settings = Installation(tmp_path), settings_for("author")
    (tmp_path / "read.yaml").write_text(str(READ))
    job = here.job("run", "read.yaml", "-i", "raw_csv=-", "--out", "out", stdin="a;b\n1;2\n", **settings)
    assert sha256((tmp_path / "out/outputs.json").read_bytes()) == job["receipt"]["output_sha256"]
    assert (tmp_path / "out/read.rows.csv").read_text("utf-8-sig") == "a,b\n1,2\n"
    blocked = here.cli("run", "read.yaml", "--set", "read.skip_lines=many", **settings)
    assert blocked.returncode == 1 and "skip_lines" in blocked.stderr


def test_a_large_file_that_the_server_has_is_not_sent_again(toys):
    data = random.Random(1).randbytes(2 << 20)
    with Client(url=toys.url + "/") as client, toys.http() as http:
        assert [client.upload(io.BytesIO(data))["$blob"] for _ in range(2)] == [pin_of(data)] * 2
        assert '{method="POST",route="/v1/blobs",status="201"} 1.0' in http.get("/metrics").text


def test_the_servers_limit_is_named_though_it_hangs_up_on_the_upload(serve_toys):
    with Client(url=serve_toys(max_input_bytes=1000).url) as client, pytest.raises(TooLarge, match="1,000"):
        client.upload(io.BytesIO(bytes(32 << 20)))


def test_without_tokens_the_clients_actor_is_taken_on_trust(toys):
    with Client(url=toys.url, actor="réviseur 100%") as client:
        assert client.submit("echo").actor == "réviseur 100%"


class NotTheApi(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<h1>Welcome</h1>")

    def do_POST(self):
        """Hangs up, as a server that is restarting would."""
        self.server.keys.append(self.headers["Idempotency-Key"])


def test_a_wrong_address_or_a_broken_connection_is_named():
    for url in (
        "localhost:8000",
        "ftp://localhost",
        "http://user:hush@localhost",
        "http://localhost:http",
        "http://localhost:99999",
    ):
        with pytest.raises(Misconfigured, match="VERBFLEET_URL"):
            Client(url=url)
    with Client(url=f"http://127.0.0.1:{free_port()}") as client, pytest.raises(Unavailable, match="refused"):
        client.jobs()
    with ThreadingHTTPServer(("127.0.0.1", 0), NotTheApi) as server:
        server.keys = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with Client(url=f"http://127.0.0.1:{server.server_port}") as client:
            with pytest.raises(Misconfigured, match="not as a verbfleet API"):
                client.jobs()
            with pytest.raises(Unavailable):
                client.submit("run-recipe")
        server.shutdown()
    first, second = server.keys
    assert first and first == second

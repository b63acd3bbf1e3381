"""`verbfleet up`, as a user runs it."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess

import psutil
import pytest
import redis
from celery import Celery

from tests.support.fleet import VERBFLEET, environment
from tests.support.operating import command_json, fetch, wait_until_gone
from tests.support.recipes import TRIAGE, bundled, samples
from tests.support.servers import alive, eventually, free_port
from verbfleet import Client
from verbfleet.broker.connection import address, connect
from verbfleet.errors import Conflict, Misconfigured, Unavailable
from verbfleet.settings import Settings
from verbfleet.worker.local import LocalFleet, choose_port, listening

CANARY = "canary-7f3a91"


class Up:
    def __init__(self, folder, *options, **variables):
        self.home, self.log = folder / "a home", folder / "up.log"
        with self.log.open("wb") as output:
            self.process = psutil.Popen(
                [
                    *VERBFLEET,
                    "up",
                    "--workers=1",
                    "--concurrency=1",
                    f"--flower-port={free_port()}",
                    f"--api-port={free_port()}",
                    *options,
                ],
                env=environment(home=self.home) | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def __enter__(self):
        eventually(lambda: "Ctrl-C" in self.said() or self.process.poll() is not None, "the fleet", 180)
        assert self.process.poll() is None, self.said()
        self.broker_url = re.search(r"export VERBFLEET_BROKER_URL=(\S+)", self.said())[1]
        self.flower = re.search(r"Flower +(\S+)", self.said())[1]
        self.settings = {"home": self.home, "broker_url": self.broker_url}
        return self

    def __exit__(self, *_):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.terminate()
        self.process.wait(90)

    def said(self):
        return self.log.read_text()

    def end_with(self, number):
        family = self.process.children(recursive=True)
        assert len(family) >= 5
        self.process.send_signal(number)
        return self.process.wait(90), family


def assert_needs_its_password(url):
    assert connect(url).ping()
    for without in (address(url), url.replace("@", "wrong@")):
        with pytest.raises(redis.AuthenticationError):
            connect(without).ping()


@pytest.mark.long
def test_a_task_appears_in_flower_and_its_data_neither_there_nor_in_a_log(tmp_path):
    events = samples(TRIAGE)["ingest_events.raw_csv"].replace("checkout", CANARY)
    owners = f"service,team\n{CANARY},{CANARY}\n"
    good = {"recipe": TRIAGE, "inputs": {"ingest_events.raw_csv": events, "ingest_owners.raw_csv": owners}}
    failing = good | {"recipe": bundled(TRIAGE, check_contract={"required_fields": [CANARY]})}
    with Up(tmp_path, f"--port={free_port()}", VERBFLEET_LOG_LEVEL="DEBUG") as up:
        assert f"export VERBFLEET_HOME='{up.home}'" in up.said()
        assert_needs_its_password(up.broker_url)
        eventually(lambda: "worker-1" in fetch(f"{up.flower}/workers?json=1")[1], "Flower to hear the worker")
        with Celery(broker=up.broker_url, backend=up.broker_url, set_as_current=False) as app:
            app.conf.task_send_sent_event = True
            requests = [good, failing, {CANARY: CANARY}]
            sent = (
                app.send_task("verbfleet.run-recipe", kwargs=each, queue="verbfleet") for each in requests
            )
            jobs = [task.get(90) for task in sent]
        assert [job["outcome"] for job in jobs] == ["run_complete", "blocked", "blocked"]
        assert all(CANARY in json.dumps(job) for job in jobs)

        def finished():
            tasks = json.loads(fetch(f"{up.flower}/api/tasks")[1])
            shown = [tasks.get(job["id"], {}) for job in jobs]
            return [task.get("state") for task in shown] == ["SUCCESS", "FAILURE", "FAILURE"] and shown

        for job, task in zip(jobs, eventually(finished, "Flower to list the tasks"), strict=True):
            assert (task["name"], json.loads(task["result"])["outcome"]) == (
                "verbfleet.run-recipe",
                job["outcome"],
            )
            assert json.loads(task["kwargs"]) == {
                "job_id": job["id"],
                "verb": "run-recipe",
                "scope": "default",
            }
        worker = f"worker-1@{socket.gethostname()}"
        paths = ["api/tasks", "api/workers?refresh=1", f"worker/{worker}", "metrics", "broker"]
        pages = [fetch(f"{up.flower}/{path}") for path in paths + [f"task/{job['id']}" for job in jobs]]
        assert {status for status, _, _ in pages} == {200}
        assert not any("Access-Control-Allow-Origin" in headers for _, _, headers in pages)
        assert fetch(f"{up.flower}/api/worker/shutdown/{worker}", method="POST")[0] == 403

        status, family = up.end_with(signal.SIGINT)
        assert (status, [process for process in family if alive(process)]) == (0, [])
    logs = [path.read_text() for path in (up.log, *(up.home / "logs").iterdir())]
    assert any(jobs[1]["id"] in log for log in logs)
    assert not [text for text in logs + [page for _, page, _ in pages] if CANARY in text]


def test_with_no_redis_it_serves_jobs_restarts_what_dies_and_leaves_nothing_when_killed(tmp_path):
    # As in a shell that holds the line which an earlier `up` printed.
    earlier = f"redis://127.0.0.1:{free_port()}/0"
    with Up(tmp_path, PATH=os.fspath(tmp_path), VERBFLEET_BROKER_URL=earlier) as up:
        assert (address(up.broker_url), "embedded" in up.said()) == (earlier, True)
        assert_needs_its_password(up.broker_url)
        with pytest.raises(Conflict, match="running already"), LocalFleet(Settings(home=up.home)):
            pass
        [worker] = [child for child in up.process.children() if "--name=worker-1" in child.cmdline()]
        orphans = worker.children(recursive=True)
        worker.kill()
        wait_until_gone(orphans)
        with Client(**up.settings) as client:
            assert client.run(TRIAGE, timeout=120).succeeded
        assert "worker-1 ended, and was started again" in up.said()
        api = re.search(r"API +(\S+)", up.said())[1]
        assert len(json.loads(fetch(f"{api}/v1/jobs")[1])["jobs"]) == 1
        assert up.flower in fetch(re.search(r"console +(\S+)", up.said())[1])[1]
        assert command_json("cache", "stats", **up.settings)["entries"] > 13
        wait_until_gone(up.end_with(signal.SIGKILL)[1])


def test_sigterm_during_the_start_leaves_nothing(tmp_path):
    up = Up(tmp_path, f"--port={free_port()}")
    eventually((up.home / "logs" / "flower.log").exists, "the last service to be started")
    family = up.process.children(recursive=True)
    up.process.terminate()
    assert (up.process.wait(90), [process for process in family if alive(process)]) == (0, [])


def test_a_service_that_cannot_start_is_reported_in_its_own_words(tmp_path):
    with LocalFleet(Settings(home=tmp_path)) as fleet:
        fleet.start_broker(port := free_port())
        with pytest.raises(Unavailable, match=r"(?s)odd ended with status 1.*--queue 'no spaces'"):
            fleet.processes.start([fleet.worker("odd", 1, ["no spaces"])])
    assert not listening(port)


def test_a_taken_port_is_passed_over_unless_it_was_asked_for():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert choose_port(None, usual=port) != port
        with pytest.raises(Misconfigured, match=f"port {port} cannot be used"):
            choose_port(port, usual=0)

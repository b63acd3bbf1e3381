"""A job's life with no broker."""

import logging
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from sqlalchemy import Pool, event, update

from tests.support.fleet import environment
from tests.support.reference import ROOT
from tests.support.servers import eventually
from tests.support.toy_verbs import starts
from verbfleet.errors import Unavailable
from verbfleet.jobs import attempt
from verbfleet.jobs import service as service_module
from verbfleet.jobs.logs import Formatter
from verbfleet.store.database.tables.jobs import jobs

SUBMIT_AND_EXIT = """
import sys
from tests.support.toy_verbs import ToyFleet, load_settings
service = ToyFleet(load_settings()).service()
for _ in range(2):
    service.submit("echo", {"trail": sys.argv[1], "gate": sys.argv[2]})
"""


def run(service, verb, **request):
    return service.wait(service.submit(verb, request).id, 60)


def states(service):
    return [job.state for job in service.jobs().jobs]


def test_waiters_are_woken_and_do_not_poll(service, monkeypatch):
    monkeypatch.setattr(service_module, "POLL_SECONDS", 3600)
    with ThreadPoolExecutor(8) as pool:
        done = pool.map(
            lambda value: service.wait(service.submit("echo", {"value": value}).id, None), range(40)
        )
        assert [job.result["value"] for job in done] == list(range(40))


def test_a_wait_shows_progress_and_gives_up_at_its_timeout(open_fleet, gate):
    service = open_fleet(lease_seconds=1).service()
    job = service.submit("echo", {"gate": str(gate)})
    assert not service.wait(job.id, 0.05).ended
    done = service.wait(job.id, 60, lambda seen: seen.progress and seen.progress.done == 1 and gate.touch())
    assert (done.state, done.progress) == ("done", None)


def test_cancel_frees_the_slot_of_a_running_job_and_a_queued_one_never_starts(service, gate, trail):
    first, second = (service.submit("echo", {"gate": str(gate), "trail": str(trail)}) for _ in "ab")
    eventually(lambda: starts(trail))
    assert service.count_queued() == 1
    assert [service.cancel(job.id).state for job in (second, first)] == ["cancelled", "cancelled"]
    assert run(service, "echo").state == "done"
    assert [start.job_id for start in starts(trail)] == [first.id]


@pytest.mark.parametrize("verb", ["echo", "deaf"])
def test_a_job_past_its_bound_is_blocked_even_if_it_never_looks_up(open_fleet, gate, verb):
    job = run(open_fleet(max_elapsed_seconds=0.1, lease_seconds=0.5).service(), verb, gate=str(gate))
    assert (job.outcome, job.error.code) == ("blocked", "time_limit_exceeded")


def test_time_spent_waiting_is_not_running_time(open_fleet, monkeypatch):
    fleet = open_fleet(max_elapsed_seconds=3600)
    service = fleet.service()
    asking = run(service, "ask")
    a_day_ago = {name: jobs.c[name] - 86_400 for name in ("created_at", "started_at")}
    fleet.store.database.run(update(jobs).values(a_day_ago))
    monkeypatch.setattr(attempt, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 86_400))
    assert service.wait(service.answer(asking.id, 1).id, 60).outcome == "ready"


def test_a_question_that_nobody_answers_expires(open_fleet):
    service = open_fleet(question_ttl_seconds=0.05, lease_seconds=1).service()
    job = run(service, "ask")
    eventually(lambda: service.job(job.id).ended)
    assert (service.job(job.id).state, service.job(job.id).error.code) == ("failed", "question_expired")


@pytest.mark.parametrize(
    ("kind", "state", "code", "attempts"),
    [
        ("Refusal", "done", "request_invalid", 1),
        ("Crashed", "failed", "too_many_crashes", 4),
        ("Unavailable", "failed", "unavailable", 1),
        ("ValueError", "failed", "internal_error", 1),
    ],
)
def test_an_errors_text_goes_on_the_job_and_never_in_the_log(service, caplog, kind, state, code, attempts):
    caplog.set_level(logging.DEBUG, "verbfleet")
    caplog.handler.setFormatter(Formatter("local", as_json=True))
    job = run(service, "throw", value=[kind, "CANARY"])
    assert (job.state, job.error.code, job.attempt) == (state, code, attempts)
    assert "CANARY" in job.error.message
    assert job.id in caplog.text and "CANARY" not in caplog.text


def test_children_and_grandchildren_run_on_the_one_slot_and_a_bad_one_spoils_no_other(fleet):
    service = fleet.service("lab", "author")
    children = [["echo", {"value": 1}], ["echo", {"valeu": 1}], ["fan", {"value": [["echo", {"value": 2}]]}]]
    job = run(service, "fan", value=children, meta={"queue": "long"})
    assert job.result["value"] == [["done", 1], ["done", None], ["done", [["done", 2]]]]
    found = service.jobs(parent_id=job.id).jobs
    assert [(child.actor, child.queue) for child in found] == [("author", "long")] * 3


def test_closing_finishes_what_was_accepted(fleet, service):
    service.submit("fan", {"value": [["nap", {"value": 0.02}]] * 5})
    fleet.close()
    assert states(service) == ["done"] * 6


def test_so_does_the_end_of_the_program(fleet, service, trail, gate):
    gate.touch()
    command = [sys.executable, "-c", SUBMIT_AND_EXIT, trail, gate]
    subprocess.run(command, cwd=ROOT, env=environment(home=fleet.settings.home), check=True, timeout=120)
    assert states(service) == ["done", "done"]


def test_ctrl_c_while_closing_hands_the_running_job_back(fleet, service, trail, gate):
    def interrupt(*_):
        raise KeyboardInterrupt

    service.submit("echo", {"gate": str(gate), "trail": str(trail)})
    eventually(lambda: starts(trail))
    before = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
            fleet.close()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert states(service) == ["queued"]


def test_the_jobs_of_a_killed_process_are_finished_by_the_next(open_fleet, trail, gate):
    fleet = open_fleet(lease_seconds=1)
    env = environment(home=fleet.settings.home, lease_seconds=1)
    with subprocess.Popen([sys.executable, "-c", SUBMIT_AND_EXIT, trail, gate], cwd=ROOT, env=env) as first:
        eventually(lambda: starts(trail) and len(states(fleet.service())) == 2)
        first.kill()
    eventually(lambda: states(fleet.service()) == ["queued", "queued"], "a reader to see that nobody runs it")
    gate.touch()
    assert [fleet.service().wait(job.id, 60).state for job in fleet.service().jobs().jobs] == ["done", "done"]


def test_a_full_disk_is_named_and_nothing_is_half_written(fleet, service):
    def leave_one_megabyte(connection, _):
        connection.execute(f"PRAGMA max_page_count = {pages + 230}")

    run(service, "echo")
    fleet.close()
    with closing(sqlite3.connect(fleet.settings.home / "verbfleet.db")) as database:
        [(pages,)] = database.execute("PRAGMA page_count")
    event.listen(Pool, "connect", leave_one_megabyte)
    try:
        with pytest.raises(Unavailable, match="database or disk is full"):
            service.submit("echo", {"value": "x" * 2_000_000})
        job = run(service, "echo", value="x" * 400_000)
    finally:
        event.remove(Pool, "connect", leave_one_megabyte)
    assert "database or disk is full" in job.error.message
    assert (states(service), job.result_pin) == (["failed", "done"], None)
    assert fleet.store.receipts.of_job("default", job.id) is None
    fleet.close()
    assert service.wait(service.retry(job.id).id, 60).outcome == "ready"

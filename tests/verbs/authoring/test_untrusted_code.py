"""Code that the static check would have refused, with that check switched off."""

import json
import os
import socket

import pytest

from tests.support.growth import Team, json_node, slug_node
from tests.support.recipes import recipe, step
from verbfleet.jobs.fleet import Fleet
from verbfleet.sandbox import process
from verbfleet.sandbox.selftest import PROBES, canaries
from verbfleet.settings import Settings
from verbfleet.verbs.authoring import audit, node_tester, purity

SAME = (([1], [1]), ([2], [2]))
RUNAWAYS = {
    "an endless loop": ("while True: pass", "time_limit_exceeded"),
    "a runaway regex": ("import re; re.match('(a+)+$', 'a' * 64 + 'b')", "time_limit_exceeded"),
    "a huge allocation": ("held = [b'x' * 50_000_000 for _ in range(40)]", "memory_limit_exceeded"),
    "a huge output": ("value = ['x' * 10_000_000]", "output_limit_exceeded"),
}


@pytest.fixture(autouse=True)
def no_static_check(monkeypatch):
    monkeypatch.setattr(purity, "impurities", lambda *_: [])
    monkeypatch.setattr(audit, "mutants", lambda _: [])


def dormant(mischief, **more):
    """A node that passes its tests, and does this only when its input is an object."""
    return json_node(f"if isinstance(value, dict):\n    {mischief}\nreturn {{'value': value}}", *SAME, **more)


def run(team, value, node_id="test.node"):
    return team.send("run-recipe", recipe=recipe(step("only", node_id)), inputs={"value": value})


def test_adopted_code_reaches_no_canary(team, monkeypatch):
    monkeypatch.setenv("WORKER_SECRET", "canary")
    team.adopt(dormant("value = probe({'canaries': value}, {})['report']", header=PROBES.read_text()))
    with canaries() as targets:
        job = run(team, json.loads(json.dumps(targets)))
    report = job.outputs["only"]["value"]
    assert len(report["reached"]) == 11 and not any(report["reached"].values())
    assert "WORKER_SECRET" not in report["environment"]
    assert job.receipt.sandbox == "landlock+seccomp"


def test_proposed_code_reads_nothing_of_the_worker_and_the_listener_hears_nothing(team):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for attempt in (
            f"open({str(team.fleet.store.database)!r}, 'rb')",
            f"open('/proc/{os.getpid()}/environ')",
            f"import socket; socket.socket().connect({listener.getsockname()})",
        ):
            job = team.propose(json_node(f"{attempt}\nreturn inputs", *SAME), max_drafts=1)
            assert "PermissionError" in job.error.message
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_proposals_runaway_ends_its_own_job_with_a_named_cause(team, name, monkeypatch):
    mischief, code = RUNAWAYS[name]
    if code == "time_limit_exceeded":
        monkeypatch.setattr(node_tester, "TEST_SECONDS", 1)
    job = team.propose(json_node(f"{mischief}\nreturn {{'value': value}}", *SAME))
    assert (job.outcome, job.error.code) == ("blocked", code) and "test 'case 1'" in job.error.message
    assert team.propose(slug_node()).outcome == "proposal_ready"


@pytest.mark.parametrize("name", RUNAWAYS)
def test_an_adopted_runaway_ends_its_own_job_with_a_named_cause(team, name, growing_home):
    mischief, code = RUNAWAYS[name]
    team.adopt(dormant(mischief))
    limits = {"sandbox_memory_bytes": 512 << 20, "sandbox_output_bytes": 4 << 20}
    seconds = 3 if code == "time_limit_exceeded" else None
    with Fleet(Settings(home=growing_home, max_elapsed_seconds=seconds, **limits)) as fleet:
        tight = Team(fleet, team.scope)
        assert run(tight, {}).error.code == code
        assert tight.send("compile-recipe", recipe=recipe(step("only", "test.node"))).succeeded


@pytest.mark.parametrize(
    ("mischief", "cause"),
    [
        ("import os; os._exit(7)", "exited with status 7"),
        ("import os; os.abort()", "was killed"),
        ("import os; os.write(4, b'\\0\\0\\0\\2\\0\\0\\0\\0{}')", "not valid JSON"),
    ],
)
def test_code_that_wrecks_its_sandbox_fails_its_tests(team, mischief, cause):
    job = team.propose(json_node(f"{mischief}\nreturn inputs", *SAME), max_drafts=1)
    assert job.error.code == "test_failed" and cause in job.error.message


def test_too_many_threads_end_the_job(team, monkeypatch):
    monkeypatch.setattr(process, "MAX_THREADS", 200)
    body = """
        import threading, time
        for _ in range(250):
            threading.Thread(target=time.sleep, args=(60,)).start()
        time.sleep(60)
    """
    assert team.propose(json_node(body, *SAME)).error.code == "thread_limit_exceeded"

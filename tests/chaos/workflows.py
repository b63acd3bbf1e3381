"""Runs workflows with effects, questions, timers and children while faults strike, then audits them."""

import contextlib
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from tests.chaos.storm import Faults, patiently
from tests.support.fleet import RealFleet
from tests.support.packs import register
from tests.support.servers import Postgres, eventually
from tests.support.workload import count
from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.tables.events import events
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.journal import journal

KINDS = ["kill_slot", "kill_worker", "freeze_worker", "empty_redis", "collect_garbage", "restart_postgresql"]
ROUNDS, CHILDREN = 5, 3
POINTS = [
    f"{when} {name}"
    for when in ("before", "in", "after")
    for name in ("round0", "round3", "answered", "last")
]


def workflow_storm(
    folder, *, total, rounds, seed, lease_seconds, concurrency, kinds=KINDS, say=lambda _: None
):
    """On PostgreSQL. One workflow in four also kills its own process. Raises if a promise is broken."""
    draw = random.Random(seed)
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        fleet = stack.enter_context(
            RealFleet(folder, database_url=postgres.new_database(), lease_seconds=lease_seconds)
        )
        fleet.env["PYTHONPATH"] = register(folder / "packs", "storm", "tests.chaos.pack:pack")
        faults, plan = (
            Faults(fleet, postgres, draw, concurrency),
            draw.sample(kinds * rounds, len(kinds) * rounds),
        )
        numbers, over, began = {}, threading.Event(), time.monotonic()
        answering = stack.enter_context(ThreadPoolExecutor(1)).submit(_answer, fleet, numbers, over)
        stack.callback(over.set)
        for place, kind in enumerate(plan, 1):
            while (number := len(numbers) + 1) <= total * place // len(plan):
                numbers[_submit(fleet, folder, number)] = number
            time.sleep(draw.uniform(0.1, 1.5))
            say(f"{time.monotonic() - began:6.1f} s  {kind}")
            getattr(faults, kind)()
        eventually(
            lambda: answering.done() or not patiently(lambda: count(fleet.store, IS_OPEN)),
            "the workflows to end",
            240,
        )
        over.set()
        answering.result()
        faults.require_all_alive()
        return _audit(fleet, folder, numbers) | {
            "faults": dict(Counter(plan)),
            "seconds": round(time.monotonic() - began),
        }


def _submit(fleet, folder, number):
    request = {"folder": str(folder), "number": number, "rounds": ROUNDS, "children": CHILDREN}
    request["dies_at"] = "" if number % 4 else POINTS[number // 4 * 5 % len(POINTS)]
    request["meta"] = {"idempotency_key": f"order-{number}"}
    return patiently(lambda: fleet.service.submit("storm.order", request)).id


def _answer(fleet, numbers, over):
    """Always through the parent, and always twice, as a caller does who missed the reply."""
    ended = set()
    while not over.wait(0.1):
        for job_id in numbers.copy().keys() - ended:
            job = patiently(lambda job_id=job_id: fleet.service.job(job_id))
            ended |= {job_id} if job.ended else set()
            for question in (job.child_questions or [job.question] * bool(job.question)) * 2:
                answer = (job_id, 3 * int(question.prompt.strip("Triple .")), question.id)
                patiently(lambda answer=answer: fleet.service.answer(*answer))


def _audit(fleet, folder, numbers):
    run = fleet.store.database.run
    everyone = [row.id for row in run(select(jobs.c.id))]
    assert len(everyone) == len(numbers) * (1 + CHILDREN), "jobs were lost or doubled"
    ends = [row.job_id for row in run(select(events.c.job_id).where(events.c.kind == "ended"))]
    assert sorted(ends) == sorted(everyone), "not every job ended once"

    runs = defaultdict(list)
    for line in (folder / "effects").read_text().splitlines():
        job_id, name, key, token, started = line.split()
        runs[job_id, name].append((key, token, float(started)))
    steps = {(row.job_id, row.name): row for row in run(select(journal).where(journal.c.kind == "step"))}
    assert runs.keys() == {key for key in steps if key[1] != "flaky"}
    for step, found in runs.items():
        assert len({key for key, _, _ in found}) == 1, f"{step} ran under two idempotency keys"
        assert max(started for *_, started in found) < steps[step].finished_at, f"{step} ran once journaled"
    for job_id, number in numbers.items():
        job = fleet.service.job(job_id)
        assert job.outcome == "complete", job.error
        assert job.result["total"] == 3 * number + number + 300 + sum(range(CHILDREN)), job
        names = [*(f"round{each}" for each in range(ROUNDS)), "answered", "last"]
        assert [f'"{token}"' for token in job.result["runs"]] == [steps[job_id, name].value for name in names]
    return {
        "workflows": len(numbers),
        "child jobs": len(everyone) - len(numbers),
        "effects": len(runs),
        "of those, run again before they were journaled": sum(len(found) > 1 for found in runs.values()),
        "processes that a workflow killed": len(list(folder.glob("died-*"))),
    }

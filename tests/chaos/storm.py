"""Runs real jobs on three workers while faults strike at seeded moments, then audits the database."""

import contextlib
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
from kombu.exceptions import OperationalError
from redis import ResponseError
from sqlalchemy import func, select

from tests.support.fleet import RealFleet
from tests.support.servers import Postgres, eventually
from tests.support.workload import alter_cache, audit, count, known_runs
from verbfleet.engine.cache.redis_index import ENTRY
from verbfleet.errors import Unavailable
from verbfleet.store.database.jobs import IS_OPEN
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.maintenance import gc

BATCH_CASES = 5
KINDS = ["kill_slot", "kill_worker", "freeze_worker", "empty_redis", "flush_cache", "collect_garbage"]
KINDS += ["fill_redis", "alter_cache"]


def patiently(action):
    """As a caller would: what finds the database away is tried again."""

    def attempt():
        with contextlib.suppress(Unavailable):
            return [action()]

    return eventually(attempt, "the database", 120)[0]


class Faults:
    """Each kind of fault is a method, and is mended before that returns."""

    def __init__(self, fleet, postgres, draw, concurrency):
        self._fleet, self._postgres, self._draw, self._concurrency = fleet, postgres, draw, concurrency
        self._workers = fleet.start_workers(3, concurrency=concurrency)

    def kill_slot(self):
        worker = self._busy_worker()
        with contextlib.suppress(psutil.NoSuchProcess):
            self._draw.choice(eventually(worker.slots)).kill()

    def kill_worker(self):
        worker = self._busy_worker()
        worker.kill()
        self._workers[self._workers.index(worker)] = self._fleet.start_worker(concurrency=self._concurrency)

    def freeze_worker(self):
        worker = self._busy_worker()
        worker.freeze()
        time.sleep(self._fleet.settings.lease_seconds * 1.5)
        worker.resume()

    def empty_redis(self):
        self._fleet.redis.kill()
        self._fleet.redis.start()

    def flush_cache(self):
        self._fleet.fleet.cache.clear()

    def fill_redis(self):
        redis = self._fleet.redis.client()
        redis.config_set("maxmemory", 1)
        time.sleep(self._fleet.settings.lease_seconds)
        redis.config_set("maxmemory", 0)

    def alter_cache(self):
        """Entries get other digests and numbers, and values other bytes. A worker must believe none."""
        redis = self._fleet.redis.client()
        eventually(
            lambda: alter_cache(redis, lambda body: re.sub(rb"(?<=[0-9])[1-8]", b"9", body)) or self._idle()
        )
        for name in redis.scan_iter(f"{ENTRY}value:*"):
            redis.set(name, (redis.get(name) or b"=")[:-8] + b"tampered", keepttl=True, xx=True)

    def freeze_postgresql(self):
        self._postgres.freeze()
        time.sleep(self._fleet.settings.database_timeout_seconds * 1.2)
        self._postgres.resume()

    def collect_garbage(self):
        self._fleet.fleet.cache.collect(time.time())
        patiently(lambda: gc.remove_old(self._fleet.store.database, self._fleet.fleet.blobs, 86_400, 60))

    def restart_postgresql(self):
        self._draw.choice([self._postgres.stop, self._postgres.kill])()
        self._postgres.start()

    def require_all_alive(self):
        for worker in self._workers:
            assert worker.process.poll() is None, f"{worker.name} died by itself:\n{worker.output()[-4000:]}"

    def _idle(self):
        return not patiently(lambda: count(self._fleet.store, IS_OPEN))

    def _busy_worker(self):
        """A fault that hits an idle worker shows little."""
        query = select(jobs.c.worker).where(jobs.c.state == "running")
        busy = {row.worker for row in patiently(lambda: self._fleet.store.database.run(query))}
        return max(self._draw.sample(self._workers, 3), key=lambda worker: worker.name in busy)


class Callers:
    """A client that sends runs and batches, and a service that has only Celery."""

    def __init__(self, fleet, runs, draw):
        self._fleet, self._runs, self._draw = fleet, runs, draw
        self.expected, self.batches, self.plain = {}, {}, {}
        self.sent = self.resent = 0

    def send(self, total):
        while self.sent < total:
            request, digest = self._draw.choice(self._runs)
            way = self._draw.random()
            if way < 0.02 and self.sent + BATCH_CASES <= total:
                batch = {"recipe": request["recipe"], "cases": [request["inputs"]] * BATCH_CASES}
                self.batches[self._submit("run-batch", batch)] = digest
                self.sent += BATCH_CASES
                continue
            if way < 0.25:
                job_id = f"plain-{self.sent}"
                self.plain[job_id] = request
                self._send_plain(job_id)
            else:
                job_id = self._submit("run-recipe", request | {"use_cache": way < 0.9})
            self.expected[job_id] = digest
            self.sent += 1

    def resend_unaccepted(self):
        """Until a worker accepts it, a plain message is as safe as the broker, which lost or refused it."""
        unaccepted = [job_id for job_id in self.plain if not self._fleet.store.jobs.get(job_id)]
        for job_id in unaccepted:
            self._send_plain(job_id)
        self.resent += len(unaccepted)

    def collect(self):
        for job_id in self.plain:
            result = self._fleet.celery.AsyncResult(job_id)
            if not result.ready():  # It was published to a Redis that has since been emptied.
                self._send_plain(job_id)
            assert result.get(120)["receipt"]["output_sha256"] == self.expected[job_id]
        for job_id, digest in self.batches.items():
            cases = self._fleet.service.job(job_id).result["cases"]
            assert len(cases) == BATCH_CASES
            self.expected |= {case["job_id"]: digest for case in cases}

    def _submit(self, verb, request):
        keyed = request | {"meta": {"idempotency_key": f"key-{self.sent}"}}
        return patiently(lambda: self._fleet.service.submit(verb, keyed)).id

    def _send_plain(self, job_id):
        options = {"task_id": job_id, "queue": "verbfleet", "ignore_result": True, "retry": False}
        with contextlib.suppress(OperationalError, ResponseError):
            self._fleet.celery.send_task("verbfleet.run-recipe", kwargs=self.plain[job_id], **options)


def storm(folder, *, database, total, rounds, seed, lease_seconds, concurrency, sizes, say=lambda _: None):
    """Each kind of fault strikes `rounds` times. Raises if the promise is broken, else returns figures."""
    draw = random.Random(seed)
    runs = known_runs(folder, sizes)
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(Postgres()) if database == "postgresql" else None
        url = postgres and postgres.new_database()
        fleet = stack.enter_context(
            RealFleet(
                folder,
                database_url=url,
                lease_seconds=lease_seconds,
                database_timeout_seconds=lease_seconds * 1.5,
            )
        )
        faults, callers = (
            Faults(fleet, postgres, draw, concurrency),
            Callers(fleet, runs, random.Random(seed)),
        )
        kinds = [*KINDS, "restart_postgresql", "freeze_postgresql"] if postgres else KINDS
        plan = draw.sample(kinds * rounds, len(kinds) * rounds)
        began = time.monotonic()
        with ThreadPoolExecutor(1) as background:
            # Each fault gets its own share of the jobs, and strikes at a random point of their run.
            for number, kind in enumerate(plan, 1):
                before, after = callers.sent, total * number // len(plan)
                moment = before + draw.uniform(0.1, 0.6) * (after - before)
                sending = background.submit(callers.send, after)
                _wait_until_ended(fleet, moment, faults)
                say(f"{time.monotonic() - began:6.1f} s  {kind}")
                getattr(faults, kind)()
                sending.result()
                if kind in ("empty_redis", "fill_redis"):
                    patiently(callers.resend_unaccepted)
        _wait_until_ended(fleet, total, faults)
        eventually(lambda: not count(fleet.store, IS_OPEN), "the batches to end", 120)
        seconds = time.monotonic() - began
        callers.collect()
        audit(fleet.store, callers.expected)
        faults.require_all_alive()
        return {
            "runs": len(callers.expected),
            "batches": len(callers.batches),
            "sent by plain Celery": len(callers.plain),
            "of those, sent again after Redis was emptied or full": callers.resent,
            "jobs rescued": count(fleet.store, jobs.c.crashes > 0),
            "most crashes of one job": fleet.store.database.first(select(func.max(jobs.c.crashes)))[0],
            "faults": dict(Counter(plan)),
            "seconds": round(seconds),
        }


def _wait_until_ended(fleet, runs, faults):
    def enough():
        faults.require_all_alive()
        return patiently(lambda: count(fleet.store, ~IS_OPEN, jobs.c.verb == "run-recipe")) >= runs

    eventually(enough, f"{runs:.0f} runs to end", 120)

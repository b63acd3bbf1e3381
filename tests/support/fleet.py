"""A real fleet: a Redis of its own, a database, and `verbfleet worker` processes.

with RealFleet(tmp_path, lease_seconds=2) as fleet:
    first, second = fleet.start_workers(2)
    job = fleet.run("run-recipe", request)
    job = fleet.celery.send_task("verbfleet.run-recipe", kwargs=request, queue="verbfleet").get(60)
    subprocess.run([*VERBFLEET, "jobs"], env=fleet.env)
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import psutil

from tests.support.reference import ROOT
from tests.support.servers import Redis, alive, eventually
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings

VERBFLEET = [sys.executable, "-m", "verbfleet"]


def environment(**settings):
    """This process's environment, with these as its only verbfleet settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("VERBFLEET_")}
    given = {f"VERBFLEET_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return inherited | given


class WorkerProcess:
    def __init__(self, name, command, env, log):
        self.name = name
        self.log = log
        with log.open("wb") as output:
            self.process = psutil.Popen(
                command, env=env, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def wait_ready(self):
        def ready():
            assert self.process.poll() is None, f"worker {self.name} ended:\n{self.output()}"
            return "is ready" in self.output()

        eventually(ready, f"worker {self.name} to be ready", 120)
        return self

    def output(self):
        return self.log.read_text()

    def records(self):
        return [json.loads(line) for line in self.output().split("\n")[:-1] if line.startswith("{")]

    def slots(self):
        return [child for child in self.process.children() if alive(child)]

    def family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def stop(self):
        """SIGTERM, and the exit status."""
        self.process.terminate()
        return self.process.wait(120)

    def kill(self):
        family = self._signal(signal.SIGKILL)
        self.process.wait(60)
        eventually(lambda: not any(map(alive, family)), "the worker's processes to end")

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def resume(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        family = self.family()
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family


class RealFleet:
    """Keyword arguments are settings. The database is SQLite unless `database_url` is one of them."""

    fleet_class = Fleet

    def __init__(self, folder, *, redis_options=(), **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.redis = Redis(*redis_options).start()
        given = {"home": self.folder / "home", "broker_url": self.redis.url, **settings}
        self.env = environment(**given)
        self.settings = Settings(**given)
        self.fleet = self.fleet_class(self.settings)
        self.store = self.fleet.store
        self.service = self.fleet.service()
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind:
            for worker in self.workers:
                print(f"--- {worker.name}\n{worker.output()[-2000:]}")
        self.close()

    def close(self):
        for worker in self.workers:
            worker.kill()
        if "celery" in vars(self):
            self.celery.close()
        self.fleet.close()
        self.redis.close()

    def launch_worker(self, name=None, *, concurrency=1, queues=(), **settings):
        """Start a worker and do not wait for it. `settings` are for it alone."""
        name = name or f"worker-{len(self.workers) + 1}"
        env = self.env | {f"VERBFLEET_{key.upper()}": str(value) for key, value in settings.items()}
        log = self.folder / f"{len(self.workers) + 1}-{name}.log"
        self.workers.append(WorkerProcess(name, self.worker_command(name, concurrency, queues), env, log))
        return self.workers[-1]

    def worker_command(self, name, concurrency, queues):
        options = [
            f"--name={name}",
            f"--concurrency={concurrency}",
            *(f"--queue={queue}" for queue in queues),
        ]
        return [*VERBFLEET, "worker", *options]

    def start_worker(self, name=None, **options):
        return self.launch_worker(name, **options).wait_ready()

    def start_workers(self, count, **options):
        return [worker.wait_ready() for worker in [self.launch_worker(**options) for _ in range(count)]]

    def settled(self, job, seconds=90):
        job = self.service.wait(getattr(job, "id", job), seconds)
        assert job.settled, f"job {job.id} is still {job.state} after {seconds} s"
        return job

    def run(self, verb, request):
        return self.settled(self.service.submit(verb, request))

    @cached_property
    def celery(self):
        """What a service with only Celery installed has."""
        from celery import Celery

        return Celery(broker=self.redis.url, backend=self.redis.url, set_as_current=False)

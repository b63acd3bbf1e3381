"""Little verbs that do on request what real ones do by accident, and a fleet that knows them.

`python -m tests.support.toy_verbs NAME CONCURRENCY [QUEUE]...` is a worker of that fleet.
"""

import os
import signal
import sys
import time
from functools import wraps
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from verbfleet import errors
from verbfleet.engine.compiler.catalog import builtin_catalog
from verbfleet.jobs.fleet import Fleet
from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import digest
from verbfleet.schemas.job import Findings, Progress, Receipt, Request
from verbfleet.settings import load_settings
from verbfleet.workflow.durable import run_workflow
from verbfleet.workflow.verb import Done, Verb

TOYS = {}


class ToyRequest(Request):
    value: Any = None
    trail: str | None = None
    """A file that gets a line each time the verb starts."""
    gate: str | None = None
    """A file whose appearance the verb waits for."""


def toy(function):
    def perform(request, context):
        if request.trail:
            with Path(request.trail).open("a") as trail:
                trail.write(f"{context.job_id} {context.worker} {os.getpid()}\n")
        return function(request, context)

    name = function.__name__
    options = {"needs_verified_tools": False, "checks": {}, "max_elapsed_seconds": 120}
    TOYS[name] = Verb(name, "", ToyRequest, Document, "ready", perform=perform, **options)


def starts(trail):
    """The job id, worker and process id of each start so far."""
    lines = trail.read_text().split("\n")[:-1] if trail.exists() else []
    return [
        SimpleNamespace(job_id=job, worker=name, pid=int(pid)) for job, name, pid in map(str.split, lines)
    ]


def receipt_for(value):
    digests = dict.fromkeys(("recipe_sha256", "plan_sha256", "input_sha256"), digest("toy"))
    empty = {"engine": {}, "nodes": {}, "executed_steps": [], "memo_hits": []}
    return Receipt(**digests, output_sha256=digest(value), **empty, proof="skipped", sandbox="none")


def done(value):
    return Done(Findings(outcome="ready", result={"value": value}, receipt=receipt_for(value)))


def wait_for_gate(request, pulse):
    while request.gate and not Path(request.gate).exists():
        pulse()
        time.sleep(0.01)


@toy
def echo(request, context):
    context.report(Progress(done=1, total=2, label="at the gate"))
    wait_for_gate(request, context.pulse)
    return done(request.value)


@toy
def deaf(request, context):
    wait_for_gate(request, lambda: None)
    return done(request.value)


@toy
def nap(request, context):
    time.sleep(request.value)
    return done(request.value)


@toy
def die(request, context):
    os.kill(os.getpid(), signal.SIGKILL)


@toy
def throw(request, context):
    """Raises `[error class, text]`, until the gate is open."""
    if request.gate and Path(request.gate).exists():
        return done(None)
    kind, text = request.value
    raise getattr(errors, kind, ValueError)(text)


def workflow(function):
    code = {"name": "toys", "version": "1", "sha256": ""}
    return wraps(function)(
        lambda request, context: run_workflow(context, code, lambda flow: function(flow, request))
    )


@toy
@workflow
def ask(flow, request):
    """`value` holds further arguments of `flow.ask`."""
    answer = flow.ask("count", {"type": "integer"}, prompt="How many?", **(request.value or {}))
    return done({"answer": answer, "by": flow.answered_by("count")})


@toy
@workflow
def fan(flow, request):
    """Runs a child for each `[verb, request]`. Neighbours with the same verb run side by side."""
    groups = groupby(request.value, lambda child: child[0])
    children = [job for verb, group in groups for job in flow.map(verb, verb, [each for _, each in group])]
    return done([[child.state, child.result and child.result["value"]] for child in children])


class ToyFleet(Fleet):
    """It has no sandbox and verifies no code, so its workers start in a fraction of the time."""

    def __init__(self, settings, packs=None):
        super().__init__(settings, TOYS, packs)

    @property
    def resources(self):
        sandbox = SimpleNamespace(warm=lambda: None)
        parts = {"nouns": self.store.nouns, "blobs": self.blobs, "sandbox": sandbox}
        parts |= {"settings": self.settings, "cache": self.cache, "catalog": lambda _: builtin_catalog()}
        return SimpleNamespace(
            **parts, node_ids=[], status_of=None, sandbox_level="none", verify_at_boot=lambda: None
        )


if __name__ == "__main__":
    from verbfleet.worker.main import Worker

    name, concurrency, *queues = sys.argv[1:]
    sys.exit(Worker(ToyFleet(load_settings()), name=name, concurrency=int(concurrency), queues=queues).run())

"""A pack to which a test adds the one verb that it needs."""

import uuid
from collections import Counter
from typing import Any

import pytest

from verbfleet import Flow, Pack
from verbfleet.jobs.packs import InstalledPacks
from verbfleet.testing import Harness


class Lab(Harness):
    """One database serves many tests. Each gets a scope and a pack of its own."""

    def reset(self):
        scope = uuid.uuid4().hex
        self._settings = self._settings.model_copy(update={"scope": scope})
        self._transport = self._fleet.service(scope, "tester")
        self._journal._crash = self._journal._repeat_steps = False
        self.calls = Counter()

    def crash(self, *, repeat_steps=False):
        self._journal._crash, self._journal._repeat_steps = True, repeat_steps

    def install(self, *functions, version="1", **options):
        """Replace the pack `lab`. A function with no annotations takes a dict and returns any value."""
        pack = Pack("lab", version=version)
        for function in functions:
            pack.verb(function.__name__, **options)(
                function if function.__annotations__ else _typed(function)
            )
        verbs = self._fleet.verbs
        verbs.packs = InstalledPacks([pack])
        vars(verbs).pop("runnable", None)

    def start(self, function, *others, request=None, answers=None, **options):
        self.install(function, *others, **options)
        return self.perform(f"lab.{function.__name__}", request, answers=answers)

    def counted(self, name, result=None):
        def function(*arguments):
            self.calls[name] += 1
            return result

        return function


def _typed(function):
    def verb(flow: Flow, request: dict[str, Any]) -> dict[str, Any]:
        return {"value": function(flow, request)}

    return verb


def value_of(job):
    assert job.outcome == "complete", job.error or job.question
    return job.result["value"]


def first_rows(client, job, step_id):
    assert job.succeeded, job.error
    return client.noun(job.result["outputs_ref"])["ports"][step_id]["rows"]["head"]


def trail(job):
    return [(entry.name, entry.state) for entry in job.entries]


@pytest.fixture(scope="session")
def standing_lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(standing_lab):
    standing_lab.reset()
    standing_lab._fleet.store.transitions._settings = standing_lab._settings.model_copy(
        update={"max_crashes": 10**6}
    )
    return standing_lab

"""A real fleet whose workers know the toy verbs."""

import sys

from tests.support.fleet import RealFleet
from tests.support.toy_verbs import ToyFleet


class RealToyFleet(RealFleet):
    fleet_class = ToyFleet

    def worker_command(self, name, concurrency, queues):
        return [sys.executable, "-m", "tests.support.toy_verbs", name, str(concurrency), *queues]

    def send(self, task, kwargs, **options):
        return self.celery.send_task(f"verbfleet.{task}", kwargs=kwargs, **{"queue": "verbfleet", **options})

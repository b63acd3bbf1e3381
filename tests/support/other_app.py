"""`python -m tests.support.other_app REDIS_URL` is the worker of another Celery app on that Redis."""

import json
import sys

from celery import Celery

app = Celery(broker=sys.argv[1], backend=sys.argv[1])


@app.task(name="other.note")
def note(value, label):
    app.backend.client.rpush(f"notes:{label}", json.dumps(value))
    return value


@app.task(name="other.fetch")
def fetch(day):
    return {"inputs": {"raw_text": f"[INC-1] storage: critical outage on {day}"}}


app.worker_main(["worker", "--pool=solo", "--without-mingle", "--without-gossip", "--hostname=other"])

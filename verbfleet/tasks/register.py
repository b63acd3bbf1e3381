"""A Celery task for each verb and each control."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

from celery import Celery
from celery.exceptions import Reject

from verbfleet.broker.publisher import TASK_PREFIX
from verbfleet.errors import Unavailable
from verbfleet.jobs.logs import fields, whereabouts
from verbfleet.tasks.controls import CONTROLS
from verbfleet.tasks.guard import UNKNOWN_TASK, GuardedRequest
from verbfleet.tasks.handler import MessageHandler, Requeue
from verbfleet.tasks.message import Message

log = logging.getLogger(__name__)


def register_tasks(
    app: Celery, verbs: Iterable[str], handler: Callable[[], MessageHandler], back_off_seconds: float
) -> None:
    def task(self: Any, *message: Any) -> None:
        """Celery drops a message whose task raises, and it may be the only copy of a request."""
        try:
            return handler().handle(Message(*message))
        except Requeue:
            time.sleep(back_off_seconds / 10)
        except Unavailable as error:
            log.warning("message put back: %s", error.message, extra=fields(job_id=self.request.id))
            time.sleep(back_off_seconds)
        except Exception as error:
            log.error("message put back", extra=fields(job_id=self.request.id, **whereabouts(error)))
            time.sleep(back_off_seconds)
        raise Reject("put back", requeue=True)

    for name in (*(TASK_PREFIX + name for name in (*verbs, *CONTROLS)), UNKNOWN_TASK):
        app.task(
            task, name=name, bind=True, shared=False, lazy=False, Request=GuardedRequest, send_events=False
        )

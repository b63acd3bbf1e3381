"""Rewrites each message before Celery sees it, or Celery would log and broadcast the callers' data."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.request import Request

from verbfleet.broker.publisher import ACCEPTED_HEADER, TASK_PREFIX
from verbfleet.jobs.intake import new_job_id

UNKNOWN_TASK = TASK_PREFIX + "unknown"
REDACTED = "(redacted)"


class GuardedConsumer(Consumer):  # type: ignore[misc]
    """Turns every message into a call `task(name, queue, body, revoked)`, with the body still unparsed.

    Of the caller's headers only the id and the countdown survive. So no time limit, expiry or callback
    applies, no `kwargsrepr` reaches Flower, and a body that is not JSON is never dumped in a log.
    """

    def create_task_handler(self, *args: Any, **kwargs: Any) -> Callable[[Any], None]:
        handle = super().create_task_handler(*args, **kwargs)

        def guarded(message: Any) -> None:
            self._rewrite(message)
            handle(message)

        return guarded

    def _rewrite(self, message: Any) -> None:
        sent = message.headers if isinstance(message.headers, dict) else {}
        name = str(sent.get("task"))
        body = message.body or ""
        if isinstance(body, bytes):
            body = body.decode(errors="surrogateescape")
        queue = self._queue_of(message)
        task_id = str(sent.get("id") or new_job_id())
        arguments = [name, queue, None if sent.get(ACCEPTED_HEADER) else body, task_id in state.revoked]
        message.body = json.dumps([arguments, {}, {}])
        message.content_type, message.content_encoding = "application/json", "utf-8"
        message.headers = {
            "task": name if name.startswith(TASK_PREFIX) and name in self.strategies else UNKNOWN_TASK,
            "id": task_id,
            "eta": _valid_time(sent.get("eta")),
            "argsrepr": REDACTED,
            "kwargsrepr": REDACTED,
        }

    def _queue_of(self, message: Any) -> str:
        """A rescued job goes back to this queue, so it must be one that is served."""
        served: list[str] = [queue.name for queue in self.task_consumer.queues if ":" not in queue.name]
        named = message.delivery_info.get("routing_key")
        return str(named) if named in served else served[0]


class GuardedRequest(Request):  # type: ignore[misc]
    def info(self, safe: bool = False) -> Any:
        """What `celery inspect` and Flower's worker pages are told."""
        return super().info(safe=True)

    def revoked(self) -> bool:
        """Celery would drop the message and leave the job queued. The task cancels it instead."""
        return False


def _valid_time(eta: Any) -> str | None:
    try:
        datetime.fromisoformat(eta)
    except (TypeError, ValueError):
        return None
    return str(eta)

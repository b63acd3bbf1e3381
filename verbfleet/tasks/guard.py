"""Rewrites each message before Celery sees it, or Celery would log and broadcast the callers' data."""

import json
from collections.abc import Callable
from typing import Any

from celery.worker import state
from celery.worker.consumer import Consumer
from celery.worker.request import Request

from verbfleet.broker.publisher import ACCEPTED_HEADER, TASK_PREFIX
from verbfleet.jobs.intake import new_job_id
from verbfleet.tasks.message import KEPT_HEADERS

UNKNOWN_TASK = TASK_PREFIX + "unknown"
REDACTED = "(redacted)"


class GuardedConsumer(Consumer):  # type: ignore[misc]
    """Turns every message into a call with the fields of a `Message`, its body still unparsed.

    Celery itself sees only the task's name and id. So it applies no time limit, holds no message for its
    `eta`, shows no `kwargsrepr`, and never dumps a body that is not JSON in a log.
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
        is_own, task_id = bool(sent.get(ACCEPTED_HEADER)), str(sent.get("id") or new_job_id())
        options = {key: sent.get(key) for key in KEPT_HEADERS} | {
            "priority": message.properties.get("priority")
        }
        route, revoked = self._route_of(message, is_own), task_id in state.revoked
        arguments = [
            task_id,
            name.removeprefix(TASK_PREFIX),
            route,
            None if is_own else body,
            revoked,
            options,
        ]
        message.body = json.dumps([arguments, {}, {}], default=str)
        message.content_type, message.content_encoding = "application/json", "utf-8"
        message.headers = {
            "task": name if name.startswith(TASK_PREFIX) and name in self.strategies else UNKNOWN_TASK,
            "id": task_id,
            "argsrepr": REDACTED,
            "kwargsrepr": REDACTED,
        }

    def _route_of(self, message: Any, is_own: bool) -> str:
        """A plain caller's job belongs to this queue, so it must be one that is served."""
        served: list[str] = [
            queue.name for queue in self.task_consumer.queues if is_own or ":" not in queue.name
        ]
        named = message.delivery_info.get("routing_key")
        return str(named) if named in served else served[0]


class GuardedRequest(Request):  # type: ignore[misc]
    def info(self, safe: bool = False) -> Any:
        """What `celery inspect` and Flower's worker pages are told."""
        return super().info(safe=True)

    def revoked(self) -> bool:
        """Celery would drop the message and leave the job queued. The task cancels it instead."""
        return False

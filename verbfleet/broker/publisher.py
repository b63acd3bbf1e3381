"""What a fleet writes to its broker: messages, results, Flower's events and its id.

They are written here in Celery's formats. Through Celery's `send_task` and `store_result`,
cached jobs ran at 0.49 of bare Celery's rate, against 0.63 this way (`benchmarks/fleet.py`).
"""

import json
import socket
import threading
import time
import uuid
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from verbfleet.broker.connection import connect, redis_errors
from verbfleet.broker.url import RedisUrl
from verbfleet.errors import Unavailable
from verbfleet.schemas.canonical import JsonObject
from verbfleet.store.database.updates import QueuedJob

TASK_PREFIX = "verbfleet."
ACCEPTED_HEADER = "verbfleet_accepted"
"""Marks the fleet's own messages. One is sent for each queued job, and makes a slot claim whichever job of
that route is next. It names its job only because a worker of release 0.1.0 claims by id."""
OWN_PRIORITY = 9
"""The lowest, so that a plain caller's message is accepted without waiting behind a backlog."""
REPLIES_PREFIX = "verbfleet:replies:"
RESULT_PREFIX = "celery-task-meta-"
FLEET_ID_KEY = "verbfleet:fleet-id"
SETTLED_CHANNEL = "verbfleet:settled"
COMMANDS_AT_ONCE = 200

Command = tuple[str | bytes | int, ...]


class Publisher:
    """Each call raises `Unavailable` within seconds if Redis does not answer."""

    def __init__(self, url: str, result_ttl_seconds: int) -> None:
        self._redis: Any = connect(url)
        self._result_ttl = result_ttl_seconds
        server = RedisUrl.parse(url)
        self.location = server.location
        self._events_channel = f"/{server.options.db}.celeryev/task.multi"
        self.hostname = f"client@{socket.gethostname()}"
        """The sender of events. A worker sets its own name."""

    def post(
        self,
        *,
        queued: Sequence[QueuedJob] = (),
        results: Mapping[str, str] | None = None,
        about: str | None = None,
        settled: Sequence[str] = (),
        events: Sequence[JsonObject] = (),
    ) -> None:
        """Queue messages, store `results` (JSON by task id), and tell listeners of the `settled` job ids.

        Results that are `about` a job, but are not under its id or an alias, are noted for `forget`.
        """
        commands: list[Command] = [("LPUSH", own_list(job.route), _task_message(job)) for job in queued]
        if settled:
            commands.append(("PUBLISH", SETTLED_CHANNEL, " ".join(settled)))
        for task_id, result in (results or {}).items():
            key, entry = RESULT_PREFIX + task_id, _success(task_id, result)
            if about not in (None, task_id):
                replies = f"{REPLIES_PREFIX}{about}"
                commands += [("SADD", replies, task_id), ("EXPIRE", replies, self._result_ttl)]
            commands += [("SET", key, entry, "EX", self._result_ttl, "NX"), ("PUBLISH", key, entry)]
        if events:
            stamp = {"hostname": self.hostname, "timestamp": time.time()}
            body = json.dumps([event | stamp for event in events])
            commands.append(("PUBLISH", self._events_channel, _message(body, "celeryev", "task.multi", {})))
        self._execute(commands)

    def forget(self, task_ids: Sequence[str]) -> None:
        """Delete these tasks' results, and the other replies that hold their jobs."""
        replies = self._execute([("SMEMBERS", REPLIES_PREFIX + task_id) for task_id in task_ids])
        others = [task_id.decode() for members in replies for task_id in members]
        self._execute(
            [("UNLINK", RESULT_PREFIX + each, REPLIES_PREFIX + each) for each in (*others, *task_ids)]
        )

    def has_messages(self, route: str) -> bool:
        """Whether any of the fleet's own messages waits on this route."""
        with redis_errors(self.location):
            return bool(self._redis.exists(own_list(route)))

    def fleet_id(self) -> str | None:
        with redis_errors(self.location):
            found = self._redis.get(FLEET_ID_KEY)
        return found.decode(errors="replace") if isinstance(found, bytes) else None

    def claim_fleet_id(self, candidate: str) -> str:
        """The id of the fleet that this broker serves, which is `candidate` if none came before."""
        while (owner := self.fleet_id()) is None:
            with redis_errors(self.location):
                self._redis.set(FLEET_ID_KEY, candidate, nx=True)
        return owner

    def listen(self, on_settled: Callable[[list[str] | None], None], closed: threading.Event) -> None:
        """Until `closed`, call `on_settled` with job ids, or with None when some may have been missed."""
        while not closed.is_set():
            with suppress(Unavailable), redis_errors(self.location), self._redis.pubsub() as channel:
                channel.subscribe(SETTLED_CHANNEL)
                while not closed.is_set():
                    if message := channel.get_message(timeout=0.5):
                        on_settled(message["data"].decode().split() if message["type"] == "message" else None)
            closed.wait(1)

    def close(self) -> None:
        self._redis.connection_pool.disconnect(inuse_connections=False)

    def _execute(self, commands: Sequence[Command]) -> list[Any]:
        replies = []
        with redis_errors(self.location):
            for start in range(0, len(commands), COMMANDS_AT_ONCE):
                pipeline = self._redis.pipeline(transaction=False)
                for command in commands[start : start + COMMANDS_AT_ONCE]:
                    pipeline.execute_command(*command)
                replies += pipeline.execute()
        return replies


def own_list(route: str) -> str:
    """kombu's name for the route's list of that priority."""
    return f"{route}\x06\x16{OWN_PRIORITY}"


def _task_message(job: QueuedJob) -> str:
    headers = {"lang": "py", "task": TASK_PREFIX + job.verb, "id": job.job_id, ACCEPTED_HEADER: True}
    return _message("[[], {}, {}]", "", job.route, headers)


def _message(body: str, exchange: str, routing_key: str, headers: JsonObject) -> str:
    properties = {
        "delivery_info": {"exchange": exchange, "routing_key": routing_key},
        "delivery_tag": str(uuid.uuid4()),
        "priority": OWN_PRIORITY,
        "body_encoding": "base64",
    }
    content = {"content-type": "application/json", "content-encoding": "utf-8"}
    encoded = b64encode(body.encode()).decode()
    return json.dumps({"body": encoded, **content, "headers": headers, "properties": properties})


def _success(task_id: str, result: str) -> bytes:
    now = datetime.now(UTC).isoformat()
    rest: dict[str, object] = {
        "status": "SUCCESS",
        "task_id": task_id,
        "date_done": now,
        "traceback": None,
        "children": [],
    }
    return f'{{"result": {result}, {json.dumps(rest)[1:]}'.encode()

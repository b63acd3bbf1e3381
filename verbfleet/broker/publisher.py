"""What a fleet writes to its broker: messages, results and its id.

Messages and results are written here in Celery's formats. Through Celery's `send_task` and `store_result`,
cached jobs ran at 0.49 of bare Celery's rate, against 0.63 this way (`benchmarks/fleet.py`).
"""

import json
import threading
import uuid
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from verbfleet.broker.connection import address, connect, redis_errors
from verbfleet.errors import Unavailable
from verbfleet.store.database.updates import QueuedJob

TASK_PREFIX = "verbfleet."
ACCEPTED_HEADER = "verbfleet_accepted"
"""Marks a message whose job has a row already, and which therefore carries no request."""
FLEET_ID_KEY = "verbfleet:fleet-id"
SETTLED_CHANNEL = "verbfleet:settled"
COMMANDS_AT_ONCE = 200

_NO_ARGUMENTS = b64encode(b"[[], {}, {}]").decode()


class Publisher:
    """Each call raises `Unavailable` within seconds if Redis does not answer."""

    def __init__(self, url: str, result_ttl_seconds: int) -> None:
        self._redis: Any = connect(url)
        self._result_ttl = result_ttl_seconds
        self.location = address(url)

    def post(
        self,
        *,
        back: Sequence[QueuedJob] = (),
        front: Sequence[QueuedJob] = (),
        results: Mapping[str, str] | None = None,
        settled: Sequence[str] = (),
    ) -> None:
        """Queue messages, store `results` (JSON by task id), and tell listeners of the `settled` job ids."""
        commands: list[tuple[str | bytes | int, ...]] = [
            ("LPUSH", queued.route, _message(queued)) for queued in back
        ]
        commands += [("RPUSH", queued.route, _message(queued)) for queued in reversed(front)]
        if settled:
            commands.append(("PUBLISH", SETTLED_CHANNEL, " ".join(settled)))
        for task_id, result in (results or {}).items():
            key, entry = f"celery-task-meta-{task_id}", _success(task_id, result)
            commands += [("SET", key, entry, "EX", self._result_ttl, "NX"), ("PUBLISH", key, entry)]
        with redis_errors(self.location):
            for start in range(0, len(commands), COMMANDS_AT_ONCE):
                pipeline = self._redis.pipeline(transaction=False)
                for command in commands[start : start + COMMANDS_AT_ONCE]:
                    pipeline.execute_command(*command)
                pipeline.execute()

    def length(self, queue: str) -> int:
        with redis_errors(self.location):
            return int(self._redis.llen(queue))

    def next_is_plain(self, queue: str) -> bool:
        """Whether the next message to be served is a plain caller's, and not the fleet's own."""
        with redis_errors(self.location):
            message = self._redis.lindex(queue, -1)
        return isinstance(message, bytes) and ACCEPTED_HEADER.encode() not in message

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


def _message(queued: QueuedJob) -> str:
    headers = {"lang": "py", "task": TASK_PREFIX + queued.verb, "id": queued.job_id, ACCEPTED_HEADER: True}
    properties = {
        "correlation_id": queued.job_id,
        "delivery_info": {"exchange": "", "routing_key": queued.route},
        "delivery_tag": str(uuid.uuid4()),
        "body_encoding": "base64",
    }
    content = {"body": _NO_ARGUMENTS, "content-type": "application/json", "content-encoding": "utf-8"}
    return json.dumps({**content, "headers": headers, "properties": properties})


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

"""What a worker keeps of a Celery message, and how a plain caller's one is read."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from verbfleet.errors import Refusal, TooLarge
from verbfleet.jobs.intake import Sender, parse_meta
from verbfleet.schemas.canonical import MAX_DEPTH, JsonObject
from verbfleet.store.database.jobs import JOB_ID

KEPT_HEADERS = ("eta", "expires", "group", "group_index", "root_id", "traceparent")
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_CANVAS_KEYS = ("callbacks", "errbacks", "chain", "chord")


@dataclass(frozen=True)
class Message:
    task_id: str
    name: str
    """The task's name, less `verbfleet.`."""
    route: str
    body: str | None
    """Unparsed. None in the fleet's own messages."""
    revoked: bool
    options: JsonObject
    """The `KEPT_HEADERS` that it had, and its `priority`."""

    def arguments(self) -> tuple[list[Any], JsonObject]:
        if isinstance(self._parts, Refusal):
            raise self._parts
        return self._parts[0], self._parts[1]

    def request(self) -> JsonObject:
        """The kwargs, over what the task before it in a chain returned."""
        match self.arguments():
            case [] | [None], kwargs:
                return kwargs
            case [dict() as fed], kwargs if not {"id", "verb", "state"} <= fed.keys():
                return fed | kwargs
            case [dict()], _:
                raise Refusal("the task before this one returned a job; make this signature immutable (.si)")
        raise Refusal(
            "send the request as the task's kwargs, or as one object that the task before it returns"
        )

    def callbacks(self) -> JsonObject | None:
        """What Celery's `link`, `link_error`, `chain` and `chord` put on the task."""
        embedded = {} if isinstance(self._parts, Refusal) else self._parts[2]
        canvas = {key: embedded[key] for key in _CANVAS_KEYS if embedded.get(key)}
        lineage = {key: self.options.get(key) for key in ("group", "group_index", "root_id")}
        return canvas | lineage if canvas else None

    def sender(self) -> Sender:
        eta, priority = self._time("eta"), self.options.get("priority")
        return Sender(
            queue=self.route,
            # On Redis, Celery's priorities run from 0, the highest, to 9.
            priority=-min(max(priority, 0), 9) if isinstance(priority, int) else 0,
            traceparent=self.options.get("traceparent"),
            not_before=eta if eta and eta > time.time() else None,
            expires_at=self._time("expires"),
        )

    def refused_sender(self) -> Sender:
        """A refusal may quote the request, so its job belongs to the scope that the request names."""
        with suppress(Refusal):
            return Sender(queue=self.route).with_meta(parse_meta(self.arguments()[1].get("meta")))
        return Sender(queue=self.route)

    def job_named(self) -> str | None:
        """The `job_id` of a control task."""
        with suppress(Refusal):
            args, kwargs = self.arguments()
            job_id = args[0] if args else kwargs.get("job_id")
            return job_id if isinstance(job_id, str) and JOB_ID.fullmatch(job_id) else None
        return None

    def _time(self, header: str) -> float | None:
        if (text := self.options.get(header)) is None:
            return None
        try:
            moment = datetime.fromisoformat(text)
            return min(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), _LATEST)
        except (TypeError, ValueError, OverflowError):
            raise Refusal(f"the message's {header} is not an ISO 8601 time") from None

    @cached_property
    def _parts(self) -> tuple[list[Any], JsonObject, JsonObject] | Refusal:
        try:
            parts = json.loads(self.body or "")
        except RecursionError:
            return TooLarge(f"the request is nested more than {MAX_DEPTH} levels deep")
        except ValueError:
            return Refusal("the message is not JSON, which is the only serializer that workers accept")
        match parts:
            case [list() as args, dict() as kwargs, *rest]:
                return args, kwargs, rest[0] if rest and isinstance(rest[0], dict) else {}
        return Refusal("the message must be [args, kwargs, options], as in version 2 of Celery's protocol")

"""Keeps a worker alive through what would end Celery's own consumer."""

import warnings
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

from verbfleet.tasks.guard import GuardedConsumer


class ResilientConsumer(GuardedConsumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A queue item that is not JSON then causes a reconnection, where Celery would exit.
        self.channel_errors = (*self.channel_errors, JSONDecodeError)  # type: ignore[has-type]

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        # Celery often misses a slot's death until its own check, which comes every five seconds.
        hub.call_repeatedly(0.25, self.pool.maintain_pool)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        """Celery 5.7 goes on using a dead channel for the messages of running jobs, and dies of it.

        Those messages are left unacknowledged instead. If Redis still has them they come back after the
        visibility timeout, and the claim makes that harmless.
        """
        if channel := getattr(self.task_consumer, "channel", None):
            channel.do_restore = False
            channel.basic_ack = channel.basic_reject = lambda *_, **__: None
        # It also closes the connection twice, and warns of a default that `create_app` sets on purpose.
        with suppress(AttributeError), warnings.catch_warnings(action="ignore"):
            super().on_connection_error_after_connected(exc)

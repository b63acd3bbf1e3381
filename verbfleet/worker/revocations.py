"""Celery's `revoke`, as a cancellation of the job."""

import logging
from typing import Any

from celery.worker import state
from celery.worker.control import control_command, ok

from verbfleet.errors import VerbfleetError
from verbfleet.jobs.fleet import Fleet
from verbfleet.tasks.handler import revoke

RETRY_SECONDS = 5

log = logging.getLogger(__name__)


def cancel_on_revoke(fleet: Fleet) -> None:
    """The main process does it, since every slot may be busy, and with the very job that is revoked."""

    def cancel(task_ids: list[str], timer: Any) -> None:
        try:
            with fleet:  # Leaves no connection for a later fork to inherit.
                for task_id in task_ids:
                    revoke(fleet, task_id)
        except VerbfleetError as error:
            log.warning("a revocation must wait: %s", error.message)
            timer.call_after(RETRY_SECONDS, cancel, (task_ids, timer))

    def on_revoke(panel: Any, task_id: Any, **_: object) -> Any:
        """`terminate` is ignored: a cancelled job stops by itself, and a message's slot may run another."""
        task_ids = list(map(str, task_id if isinstance(task_id, list) else [task_id]))
        state.revoked.update(task_ids)  # For the messages that no worker has accepted yet.
        cancel(task_ids, panel.consumer.timer)
        return ok(f"tasks {task_ids} flagged as revoked")

    control_command(name="revoke", variadic="task_id")(on_revoke)

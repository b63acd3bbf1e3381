"""A thread that calls a function at intervals, and logs its errors."""

import logging
import threading
from collections.abc import Callable

from verbfleet.errors import VerbfleetError
from verbfleet.jobs.logs import fields, whereabouts

log = logging.getLogger(__name__)


class Ticker:
    def __init__(self, name: str, seconds: float, action: Callable[[], None]) -> None:
        self._closed = threading.Event()
        self._seconds = seconds
        self._thread = threading.Thread(
            target=self._run, args=(action,), name=f"verbfleet-{name}", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(self._seconds)

    def _run(self, action: Callable[[], None]) -> None:
        last_error = None
        while not self._closed.is_set():
            try:
                action()
                last_error = None
            except VerbfleetError as error:
                if error.message != last_error:
                    log.warning(error.message)
                last_error = error.message
            except Exception as error:
                log.error("%s failed", self._thread.name, extra=fields(**whereabouts(error)))
            self._closed.wait(self._seconds)

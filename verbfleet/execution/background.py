"""Lets the worker store one thing while the sandbox computes the next."""

import queue
import threading
from collections.abc import Callable

WORTH_A_THREAD_BYTES = 1 << 18


class Background:
    """Runs chores in the order given. Small ones run at once, so a small job starts no thread."""

    def __init__(self) -> None:
        self._chores: queue.Queue[Callable[[], None] | None] = queue.Queue(maxsize=4)
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None

    def do(self, chore: Callable[[], None], size: int) -> None:
        if self._thread is None and size >= WORTH_A_THREAD_BYTES:
            self._thread = threading.Thread(target=self._work, name="background-writes", daemon=True)
            self._thread.start()
        if self._thread is None:
            chore()
        else:
            self._chores.put(chore)

    def finish(self) -> None:
        """Wait for every chore, and raise what the first one to fail raised."""
        if self._thread is not None:
            self._chores.put(None)
            self._thread.join()
            self._thread = None
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _work(self) -> None:
        while chore := self._chores.get():
            try:
                chore()
            except Exception as error:
                self._error = self._error or error

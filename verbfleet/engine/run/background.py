"""Lets the worker store one thing while the sandbox computes the next."""

import queue
import threading
from collections.abc import Callable

WORTH_A_THREAD_BYTES = 1 << 18


class Background:
    """Starts tasks in the order given. Small ones run at once, so a small job starts no thread."""

    def __init__(self, threads: int = 1) -> None:
        self._tasks: queue.Queue[Callable[[], None] | None] = queue.Queue(maxsize=4)
        self._wanted = threads
        self._threads: list[threading.Thread] = []
        self._error: Exception | None = None

    def do(self, task: Callable[[], None], size: int) -> None:
        if len(self._threads) < self._wanted and size >= WORTH_A_THREAD_BYTES:
            self._threads.append(threading.Thread(target=self._work, name="background-writes", daemon=True))
            self._threads[-1].start()
        if self._threads:
            self._tasks.put(task)
        else:
            task()

    def finish(self) -> None:
        """Wait for every task, and raise what the first one to fail raised."""
        for _ in self._threads:
            self._tasks.put(None)
        while self._threads:
            self._threads.pop().join()
        error, self._error = self._error, None
        if error is not None:
            raise error

    def _work(self) -> None:
        while task := self._tasks.get():
            try:
                task()
            except Exception as error:
                self._error = self._error or error

"""Lets the worker store one thing while the sandbox computes the next."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

WORTH_A_THREAD_BYTES = 1 << 18
MOST_PENDING = 6


class Background(ThreadPoolExecutor):
    """Starts writes in the order given. Small ones run at once, so a small job starts no thread."""

    def __init__(self, threads: int = 1) -> None:
        super().__init__(threads, "background-writes")
        self._pending: deque[Future[None]] = deque()

    def do(self, write: Callable[[], None], size: int | None = None) -> None:
        """Give no `size` for a write that waits for the disk, however small it is."""
        if self._pending or size is None or size >= WORTH_A_THREAD_BYTES:
            self._pending.append(self.submit(write))
            self.wait(MOST_PENDING)
        else:
            write()

    def wait(self, leaving: int = 0) -> None:
        """Raises what the first write to fail raised."""
        while len(self._pending) > leaving:
            self._pending.popleft().result()

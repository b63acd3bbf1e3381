"""Spreads work over threads where Polars would use only one, as it does to spell or compress a column."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

WORTH_A_THREAD_ROWS = 100_000


def computed_ahead(compute: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on as many threads as Polars may use, and holding few results at a time."""
    threads = pl.thread_pool_size()
    if threads == 1 or (isinstance(items, Sized) and len(items) <= 1):
        yield from map(compute, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(compute, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def per_column(compute: Callable[[T], R], columns: Sequence[T], rows: int) -> list[R]:
    return list((computed_ahead if rows >= WORTH_A_THREAD_ROWS else map)(compute, columns))

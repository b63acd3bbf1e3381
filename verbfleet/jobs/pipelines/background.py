"""The threads that fire schedules and send events."""

from verbfleet.jobs.dispatch import Dispatcher
from verbfleet.jobs.pipelines.delivery import Deliverer
from verbfleet.jobs.pipelines.scheduler import Scheduler
from verbfleet.jobs.sweeper import sweep_seconds
from verbfleet.jobs.ticker import Ticker
from verbfleet.settings import Settings
from verbfleet.store.store import Store


class Background:
    """Making one checks its settings, and starts nothing."""

    def __init__(self, store: Store, dispatcher: Dispatcher, settings: Settings) -> None:
        self._actions = {
            "schedules": Scheduler(store, dispatcher, settings).fire,
            "deliveries": Deliverer(store, settings).deliver,
        }
        self._seconds = min(1, sweep_seconds(settings))
        self._tickers: list[Ticker] = []

    def start(self) -> None:
        self._tickers = [Ticker(name, self._seconds, action) for name, action in self._actions.items()]

    def close(self) -> None:
        for ticker in self._tickers:
            ticker.close()

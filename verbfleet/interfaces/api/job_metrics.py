"""How the fleet's jobs have ended since this server started, counted from the events table."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Counter, Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from verbfleet.errors import VerbfleetError
from verbfleet.jobs.fleet import Fleet

BUCKETS = (0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 86_400)
COMMIT_SECONDS = 60
"""Events can commit out of order, so those younger than this are read again at the next scrape."""


class JobMetrics(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._settled: int | None = None
        """Every event up to this one has been counted."""
        self._counted: set[int] = set()
        self._ended = Counter(
            "verbfleet_jobs_ended", "Jobs that ended.", ["verb", "state", "outcome"], registry=None
        )
        self._queued, self._ran = (
            Histogram(f"verbfleet_job_{name}_seconds", meaning, ["verb"], buckets=BUCKETS, registry=None)
            for name, meaning in (("wait", "From acceptance to start."), ("duration", "From start to end."))
        )

    def collect(self) -> Iterator[Metric]:
        with self._lock, suppress(VerbfleetError):
            self._catch_up()
        for metric in (self._ended, self._queued, self._ran):
            yield from metric.collect()

    def _catch_up(self) -> None:
        events = self._fleet.store.events
        outcomes = {verb.name: verb.ready_outcome for verb in self._fleet.verbs.all()}
        # An alert on `increase` would miss a first failure unless its series was there at zero before.
        for verb, ready in outcomes.items():
            for ending in (("done", ready), ("done", "blocked"), ("failed", ""), ("cancelled", "")):
                self._ended.labels(verb, *ending)
        if self._settled is None:
            self._settled = events.last_older_than(time.monotonic() - self._started)
        settled, after = events.last_older_than(COMMIT_SECONDS), self._settled
        while endings := events.endings_after(after):
            for job in endings:
                if job.seq not in self._counted:
                    self._counted.add(job.seq)
                    verb = job.verb if job.verb in outcomes else "other"  # A caller may name any.
                    self._ended.labels(verb, job.state, job.outcome or "").inc()
                    if job.started_at:
                        self._queued.labels(verb).observe(job.started_at - job.created_at)
                        self._ran.labels(verb).observe(job.finished_at - job.started_at)
            after = endings[-1].seq
        self._settled = max(self._settled, settled)
        self._counted = {seq for seq in self._counted if seq > self._settled}
